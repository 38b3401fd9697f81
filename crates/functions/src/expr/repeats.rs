//! Computes a costly function of one column once for each different value, and remembers the results
//! from batch to batch.
//!
//! Equal texts have equal views if they are short, or come from one of Parquet's dictionaries. So the
//! repeats are found without reading any text.

use std::{
    mem,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{Array, ArrayRef, AsArray, UInt16Array, UInt32Array},
    buffer::Buffer,
    compute::{concat, take},
    datatypes::{DataType, Field, Schema},
};
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::{Expr, Operation, StandaloneExpr};
use crate::{
    semantics::{Call, Kernel, are_same_buffers, raw_values},
    types::STRING,
};

/// A smaller batch is not searched for repeats.
const MIN_ROWS: usize = 64;

/// The table of values has two to the power of this many slots.
const SLOT_BITS: u32 = 15;

/// A memo is emptied once it has more values, bytes of results or additions than these.
const MAX_VALUES: usize = 1 << (SLOT_BITS - 1);
const MAX_BYTES: usize = 8 << 20;
const MAX_ADDITIONS: usize = 64;

/// A memo has paid if it has served so many rows for each of its values.
const MIN_ROWS_PER_VALUE: usize = 3;

/// After a memo that has not paid, so many batches are computed as they are.
const SKIPPED_BATCHES: usize = 127;

/// An expression as a function of one value.
pub(super) struct Factored {
    pub input: Expr,
    /// The expression, with column 0 in the place of the input.
    body: Expr,
}

/// The state of the kernel.
#[derive(Clone, Serialize, Deserialize)]
struct Repeats {
    body: StandaloneExpr,
    #[serde(skip)]
    memo: Arc<Mutex<Memo>>,
}

/// The different values that have come, with the result for each.
#[derive(Default)]
struct Memo {
    /// A hash table with open addressing. A slot holds a position among `values` plus one, or zero.
    slots: Vec<u16>,
    /// The bits of each number, or the view of each text.
    values: Vec<u128>,
    /// The buffers into which those views point. Holding them keeps others from taking their addresses.
    buffers: Vec<Buffer>,
    results: Option<ArrayRef>,
    /// How many batches have added results.
    additions: usize,
    served_rows: usize,
    batches_to_skip: usize,
}

/// The values of one batch, as a memo knows them.
struct Found {
    /// For each row, the position of its value in the memo.
    positions: UInt16Array,
    /// The first row of each value that is new.
    new_rows: UInt32Array,
}

impl Factored {
    /// `expr` as a function of one value, if it is worth computing once for each different one.
    pub fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        let factored = Self::by_column(expr, schema).or_else(|| Self::by_date(expr, schema))?;
        // A program's own function may count its calls, or keep other state.
        let is_registered = expr
            .functions()
            .any(|function| function.as_kernel().is_some_and(Kernel::is_registered));
        (!is_registered && !expr.is_volatile()).then_some(factored)
    }

    /// Applies if `expr` has only one column.
    fn by_column(expr: &Expr, schema: &Schema) -> Option<Self> {
        let mut columns = expr.parts().filter_map(Expr::as_column);
        let column = columns.next()?;
        if columns.any(|other| other != column) {
            return None;
        }
        let input_type = schema.field(column).data_type();
        let is_costly = |part: &Expr| {
            let Some((Operation::Call(_) | Operation::Like { .. } | Operation::Case { .. }, _)) =
                part.as_application()
            else {
                return false;
            };
            // Arithmetic is quicker than finding a repeat.
            match (input_type, part.data_type(schema)) {
                (&STRING, _) => true,
                (DataType::Date32, DataType::Timestamp(..)) => true,
                (DataType::Date32 | DataType::Int32 | DataType::Int64, result) => result == STRING,
                _ => false,
            }
        };
        expr.parts().any(is_costly).then(|| Self {
            input: Expr::Column(column),
            body: expr.renumbered(|_| 0),
        })
    }

    /// Applies if `expr` makes text of one computed date, and of constants.
    fn by_date(expr: &Expr, schema: &Schema) -> Option<Self> {
        let (call @ Operation::Call(_), [date, constants @ ..]) = expr.as_application()? else {
            return None;
        };
        let applies = expr.data_type(schema) == STRING
            && date.data_type(schema) == DataType::Date32
            && constants.iter().all(|value| value.as_literal().is_some());
        applies.then(|| Self {
            input: date.clone(),
            body: Expr::apply(
                call.clone(),
                [&[Expr::Column(0)], constants].concat(),
                STRING,
            ),
        })
    }

    /// The kernel that computes the expression from its input.
    pub fn kernel(&self, schema: &Schema) -> Result<Kernel> {
        let input = Field::new("", self.input.data_type(schema), true);
        let schema = Arc::new(Schema::new(vec![input]));
        let result = self.body.data_type(&schema);
        let repeats = Repeats {
            body: StandaloneExpr::for_each_row(self.body.clone(), schema)?,
            memo: Arc::default(),
        };
        Ok(Kernel::with(
            "for_each_value",
            result,
            repeats,
            Repeats::run,
        ))
    }
}

impl Repeats {
    fn run(&self, call: &Call) -> Result<ArrayRef> {
        let values = call.array(0)?;
        if values.len() < MIN_ROWS {
            return self.body.evaluate(vec![values]);
        }
        // The memo is put back only when it is whole. Until then another thread finds an empty one.
        let lock = || self.memo.lock().unwrap_or_else(PoisonError::into_inner);
        let mut memo = mem::take(&mut *lock());
        let results = match memo.find(&values) {
            Some(Found {
                positions,
                new_rows,
            }) => {
                if !new_rows.is_empty() {
                    memo.add_results(self.body.evaluate(vec![take(&values, &new_rows, None)?])?)?;
                }
                let known = memo.results.as_ref().expect("there is one for each value");
                take(known, &positions, None)?
            }
            None => self.body.evaluate(vec![values])?,
        };
        *lock() = memo;
        Ok(results)
    }
}

impl Memo {
    /// Looks up each of `values`, and adds the new ones. `None` if they should be computed as they are.
    fn find(&mut self, values: &ArrayRef) -> Option<Found> {
        let texts = values.as_string_view_opt();
        let buffers: &[Buffer] = texts.map_or(&[], |texts| texts.data_buffers());
        if self.is_full() || !self.can_point_into(buffers) {
            self.start_afresh();
        }
        if self.batches_to_skip > 0 {
            self.batches_to_skip -= 1;
            return None;
        }
        if self.buffers.is_empty() {
            self.buffers = buffers.to_vec();
        }

        let found = if let Some(texts) = texts {
            self.find_each(values, texts.views().iter().copied())
        } else if *values.data_type() == DataType::Int64 {
            self.find_each(
                values,
                raw_values::<u64>(values).iter().map(|&bits| bits.into()),
            )
        } else {
            self.find_each(
                values,
                raw_values::<u32>(values).iter().map(|&bits| bits.into()),
            )
        };
        match found {
            Some(_) => self.served_rows += values.len(),
            None => self.start_afresh(),
        }
        found
    }

    /// `bits` has those of each of `values`. `None` if too many are new.
    fn find_each(&mut self, values: &ArrayRef, bits: impl Iterator<Item = u128>) -> Option<Found> {
        const NULL: u128 = u128::MAX;
        self.slots.resize(1 << SLOT_BITS, 0);
        let nulls = values.nulls();
        let mut positions = vec![0; values.len()];
        let mut new_rows = Vec::new();
        for (row, (bits, position)) in bits.zip(&mut positions).enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            let value = if is_null { NULL } else { bits };
            let mut slot = (hash(value) >> (64 - SLOT_BITS)) as usize;
            while self.slots[slot] != 0 && self.values[usize::from(self.slots[slot]) - 1] != value {
                slot = (slot + 1) % (1 << SLOT_BITS);
            }
            if self.slots[slot] == 0 {
                if self.values.len() == MAX_VALUES {
                    return None;
                }
                self.values.push(value);
                self.slots[slot] = self.values.len() as u16;
                new_rows.push(row as u32);
            }
            *position = self.slots[slot] - 1;
        }
        Some(Found {
            positions: positions.into(),
            new_rows: new_rows.into(),
        })
    }

    fn add_results(&mut self, new: ArrayRef) -> Result<()> {
        self.additions += 1;
        self.results = Some(match &self.results {
            Some(known) => concat(&[known, &new])?,
            None => new,
        });
        Ok(())
    }

    fn is_full(&self) -> bool {
        let bytes = self
            .results
            .as_ref()
            .map_or(0, |results| results.get_array_memory_size());
        self.additions >= MAX_ADDITIONS || bytes > MAX_BYTES
    }

    /// Whether the same view means the same text in the memo and in a column with these `buffers`.
    fn can_point_into(&self, buffers: &[Buffer]) -> bool {
        are_same_buffers(&self.buffers, buffers) || self.buffers.is_empty() || buffers.is_empty()
    }

    /// Forgets all values, and rests unless remembering them has paid.
    fn start_afresh(&mut self) {
        let has_paid = self.served_rows >= MIN_ROWS_PER_VALUE * self.values.len();
        *self = Self {
            batches_to_skip: if has_paid { 0 } else { SKIPPED_BATCHES },
            ..Self::default()
        };
    }
}

/// A quick hash, whose high bits are the best.
#[inline]
fn hash(value: u128) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let high = ((value >> 64) as u64).wrapping_mul(ODD);
    let mixed = (value as u64 ^ high.rotate_left(32)).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD)
}

#[cfg(test)]
mod tests {
    use arrow::array::{RecordBatch, StringViewArray};

    use super::*;
    use crate::expr::evaluate;

    #[test]
    fn results_stay_right_while_the_buffers_and_the_number_of_values_change() {
        let shout = Kernel::new("shout", STRING, |call| call.each(str::to_uppercase));
        let schema = Arc::new(Schema::new(vec![Field::new("text", STRING, true)]));
        let expr = Expr::call(shout, vec![Expr::Column(0)]);
        assert!(Factored::of(&expr, &schema).is_some());
        let bound = expr.bind(&schema, 0).unwrap();

        let mut random = fastrand::Rng::with_seed(1);
        for (prefix, values) in [
            ("a", 5),
            ("a long text ", 9),
            ("a long poem ", 9),
            ("b", 900),
            ("c", 1 << 30),
        ] {
            // Long texts of different rounds have equal views, into other buffers.
            let dictionary = (0..20_000)
                .map(|number| (number % 7 > 0).then(|| format!("{prefix}{}", number % values)));
            let dictionary = StringViewArray::from_iter(dictionary);
            for _ in 0..MAX_ADDITIONS + 5 {
                let rows = (0..1000).map(|_| random.u32(..(values as u32).min(20_000)));
                let texts = take(&dictionary, &UInt32Array::from_iter_values(rows), None).unwrap();
                let expected = texts
                    .as_string_view()
                    .iter()
                    .map(|text| text.map(str::to_uppercase));
                let expected = StringViewArray::from_iter(expected);
                let batch = RecordBatch::try_new(schema.clone(), vec![texts]).unwrap();
                let found = evaluate([&bound], &batch).unwrap();
                assert_eq!(*found[0].as_string_view(), expected);
            }
        }
    }
}
