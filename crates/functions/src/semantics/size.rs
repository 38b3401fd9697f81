//! How large values are, and how large a function may make them.
//!
//! An *expanding* function, such as `repeat`, can give far more bytes than its arguments hold. It
//! asks an [`Allowance`] first. A caller that has [set a limit](with_output_limit) learns when that
//! stopped one, and tries fewer rows. For any other caller, one batch may take as much as one value.

use std::cell::Cell;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::DataType,
};

/// No function makes one value that is larger than this, whatever the memory budget.
const MAX_VALUE_BYTES: usize = 1 << 30;
const VIEW_BYTES: usize = 16;
const OFFSET_BYTES: usize = 4;

thread_local! {
    /// The bytes that one call of an expanding function may give, if its caller has set a limit.
    static OUTPUT_LIMIT: Cell<Option<usize>> = const { Cell::new(None) };
    /// Whether a call has failed for that limit.
    static WAS_EXCEEDED: Cell<bool> = const { Cell::new(false) };
}

/// The bytes of an array's own values, not counting the rest of any buffers that it shares.
pub fn array_size(array: &ArrayRef) -> usize {
    let length = array.len();
    let of_items = |items: &dyn Array, offsets: &[i32]| {
        let own = items.slice(offsets[0] as usize, (offsets[length] - offsets[0]) as usize);
        OFFSET_BYTES * length + array_size(&own)
    };
    match array.data_type() {
        fixed if let Some(width) = fixed.primitive_width() => width * length,
        DataType::Utf8View => {
            let texts = array.as_string_view();
            if texts.data_buffers().is_empty() {
                return VIEW_BYTES * length;
            }
            VIEW_BYTES * length + texts.total_buffer_bytes_used()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            of_items(lists.values(), lists.value_offsets())
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            of_items(maps.entries(), maps.value_offsets())
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(array_size).sum(),
        _ => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_array_memory_size()),
    }
}

/// What has come of computing under a limit.
pub struct Limited<R> {
    pub outcome: R,
    /// Whether a function has failed because it would have given more than the limit.
    pub was_exceeded: bool,
}

/// Runs `compute`, in which each call of an expanding function may give so many `bytes`.
pub fn with_output_limit<R>(bytes: usize, compute: impl FnOnce() -> R) -> Limited<R> {
    /// Puts the earlier limit back, even after a panic.
    struct Restore(Option<usize>);

    impl Drop for Restore {
        fn drop(&mut self) {
            OUTPUT_LIMIT.set(self.0);
        }
    }

    let _earlier = Restore(OUTPUT_LIMIT.replace(Some(bytes)));
    WAS_EXCEEDED.set(false);
    Limited {
        outcome: compute(),
        was_exceeded: WAS_EXCEEDED.take(),
    }
}

/// The bytes that one call of an expanding function may still give.
pub struct Allowance {
    function: &'static str,
    left: usize,
}

impl Allowance {
    pub fn of(function: &'static str) -> Self {
        Self {
            function,
            left: OUTPUT_LIMIT.get().unwrap_or(MAX_VALUE_BYTES),
        }
    }

    /// Counts a value of `count` pieces, each of so many `bytes`, before it is made.
    #[inline]
    pub fn spend(&mut self, count: usize, bytes: usize) -> Result<(), String> {
        let total = count.saturating_mul(bytes);
        if total > self.left.min(MAX_VALUE_BYTES) {
            return Err(self.refusal(total));
        }
        self.left -= total;
        Ok(())
    }

    #[cold]
    fn refusal(&self, bytes: usize) -> String {
        let function = self.function;
        if bytes > MAX_VALUE_BYTES {
            return format!("{function} would make a value of over 1 GiB");
        }
        let Some(limit) = OUTPUT_LIMIT.get() else {
            return format!(
                "{function} would make over 1 GiB for one batch of rows; make it a column of a subquery"
            );
        };
        WAS_EXCEEDED.set(true);
        let megabytes = (limit - self.left + bytes).div_ceil(1_000_000);
        format!(
            "out of memory: {function} would make {megabytes} MB for one row; raise the memory budget"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_bounded_where_no_caller_has_set_a_limit() {
        let mut allowance = Allowance::of("repeat");
        for _ in 0..1024 {
            allowance.spend(1 << 20, 1).unwrap();
        }
        let refusal = allowance.spend(1, 1).unwrap_err();
        assert!(refusal.starts_with("repeat would make over 1 GiB for one batch"));
    }
}
