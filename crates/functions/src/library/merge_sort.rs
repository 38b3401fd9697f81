//! Sorts all the arrays of a batch by a lambda. A lambda runs on many values at once, so all the merges
//! of one level go forward together, one comparison at a time.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::Int64Type,
};
use datafusion_common::{Result, exec_err};

use super::pool::take_at;
use crate::semantics::{Call, compacted};

/// Two sorted runs of one array that are being merged, as the places in the order that are left of each.
struct Merge {
    row: usize,
    earlier: Range<usize>,
    later: Range<usize>,
    /// Where the next item goes in the merged order.
    target: usize,
}

/// The first argument of `call`, with each array sorted. Items that tie keep their order.
///
/// `compare` takes two columns of items and the row of each pair. It gives a negative `BIGINT` where the
/// first is less.
pub(super) fn merge_sort(
    call: &Call,
    compare: impl Fn(ArrayRef, ArrayRef, &[usize]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (_, offsets, items, nulls) = compacted(&call.array(0)?)?.into_parts();
    let mut order: Vec<usize> = (0..items.len()).collect();
    let longest = offsets.lengths().max().unwrap_or(0);

    let mut width = 1;
    while width < longest {
        let mut merges = merges_of_runs(&offsets, width);
        let mut merged = order.clone();
        while !merges.is_empty() {
            let later = merges.iter().map(|merge| Some(order[merge.later.start]));
            let earlier = merges.iter().map(|merge| Some(order[merge.earlier.start]));
            let rows: Vec<usize> = merges.iter().map(|merge| merge.row).collect();
            let signs = compare(take_at(&items, later)?, take_at(&items, earlier)?, &rows)?;
            if signs.null_count() > 0 {
                return exec_err!("the lambda of array_sort has given a null");
            }
            let mut signs = signs.as_primitive::<Int64Type>().values().iter();
            merges.retain_mut(|merge| {
                let is_later_less = signs.next().is_some_and(|&sign| sign < 0);
                merge.advance(is_later_less, &order, &mut merged)
            });
        }
        order = merged;
        width *= 2;
    }

    let sorted = take_at(&items, order.into_iter().map(Some))?;
    Ok(call.lists(offsets, sorted, nulls))
}

/// A merge for each pair of neighbouring runs of `width` items, in the arrays that `offsets` bound.
fn merges_of_runs(offsets: &[i32], width: usize) -> Vec<Merge> {
    let mut merges = Vec::new();
    for (row, bounds) in offsets.windows(2).enumerate() {
        let end = bounds[1] as usize;
        for middle in (bounds[0] as usize + width..end).step_by(2 * width) {
            merges.push(Merge {
                row,
                earlier: middle - width..middle,
                later: middle..end.min(middle + width),
                target: middle - width,
            });
        }
    }
    merges
}

impl Merge {
    /// Moves the lesser head to `merged`, and says whether another comparison is needed.
    fn advance(&mut self, is_later_less: bool, order: &[usize], merged: &mut [usize]) -> bool {
        let (taken, other) = if is_later_less {
            (&mut self.later, &self.earlier)
        } else {
            (&mut self.earlier, &self.later)
        };
        merged[self.target] = order[taken.start];
        self.target += 1;
        taken.start += 1;
        if taken.start < taken.end {
            return true;
        }
        merged[self.target..][..other.len()].copy_from_slice(&order[other.clone()]);
        false
    }
}
