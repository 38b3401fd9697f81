//! Computes a function of one column of text once for each different value in a batch.
//!
//! Equal texts have equal views if they are short, or come from one of Parquet's dictionaries. So the
//! repeats are found without reading any text.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array},
    compute::take,
    datatypes::Schema,
};
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::{Expr, Operation, StandaloneExpr};
use crate::{
    semantics::{Call, Kernel},
    types::STRING,
};

/// A smaller batch is not searched for repeats.
const MIN_ROWS: usize = 64;

/// A batch must have so many rows for each different value, or it is computed as it is.
const MIN_ROWS_PER_VALUE: usize = 3;

/// After a batch with too many different values, so many batches are not searched.
const SKIPPED_BATCHES: usize = 31;

/// The table of views has two to the power of this many slots.
const SLOT_BITS: u32 = 13;

/// The state of the kernel.
#[derive(Clone, Serialize, Deserialize)]
struct Repeats {
    body: StandaloneExpr,
    #[serde(skip)]
    batches_to_skip: Arc<AtomicUsize>,
}

/// The different values of a batch.
struct Distinct {
    /// A row that has each value. A value may be listed more than once.
    rows: UInt32Array,
    /// For each row of the batch, the position of its value among `rows`.
    positions: UInt32Array,
}

/// The column of text that `expr` is a function of, if it has no other and is worth computing once for
/// each value.
pub(super) fn only_column(expr: &Expr, schema: &Schema) -> Option<usize> {
    let mut column = None;
    let mut is_costly = false;
    for part in expr.parts() {
        if let Some(used) = part.as_column()
            && (*column.get_or_insert(used) != used || *schema.field(used).data_type() != STRING)
        {
            return None;
        }
        let operation = part.as_application().map(|(operation, _)| operation);
        // A program's own function may count its calls, or keep other state.
        if matches!(operation, Some(Operation::Call(function)) if function.as_kernel().is_some_and(Kernel::is_registered))
        {
            return None;
        }
        is_costly |= matches!(
            operation,
            Some(Operation::Call(_) | Operation::Like { .. } | Operation::Case { .. })
        );
    }
    if !is_costly || expr.is_volatile() {
        return None;
    }
    column
}

/// The kernel that computes `expr` from its only `column`.
pub(super) fn kernel(expr: &Expr, column: usize, schema: &Schema) -> Result<Kernel> {
    let repeats = Repeats {
        body: StandaloneExpr::for_each_row(
            expr.renumbered(|_| 0),
            Arc::new(schema.project(&[column])?),
        )?,
        batches_to_skip: Arc::default(),
    };
    Ok(Kernel::with(
        "for_each_value",
        expr.data_type(schema),
        repeats,
        Repeats::run,
    ))
}

impl Repeats {
    fn run(&self, call: &Call) -> Result<ArrayRef> {
        let texts = call.array(0)?;
        let Some(Distinct { rows, positions }) = self.distinct(texts.as_string_view()) else {
            return self.body.evaluate(vec![texts]);
        };
        let results = self.body.evaluate(vec![take(&texts, &rows, None)?])?;
        Ok(take(&results, &positions, None)?)
    }

    fn distinct(&self, texts: &StringViewArray) -> Option<Distinct> {
        let skip_one = |batches: usize| batches.checked_sub(1);
        if texts.len() < MIN_ROWS
            || self
                .batches_to_skip
                .fetch_update(Relaxed, Relaxed, skip_one)
                .is_ok()
        {
            return None;
        }
        let distinct = Distinct::of(texts);
        if distinct.is_none() {
            self.batches_to_skip.store(SKIPPED_BATCHES, Relaxed);
        }
        distinct
    }
}

impl Distinct {
    /// `None` if there are too many different views. `texts` must not be empty.
    fn of(texts: &StringViewArray) -> Option<Self> {
        const NULL_VIEW: u128 = u128::MAX;
        let view_at = |row: usize| {
            if texts.is_valid(row) {
                texts.views()[row]
            } else {
                NULL_VIEW
            }
        };

        // A slot holds the position of the last view that hashed to it, which at first is row 0's.
        let mut slots = vec![0_u32; 1 << SLOT_BITS];
        let mut views = vec![view_at(0)];
        let mut rows = vec![0];
        let mut positions = Vec::with_capacity(texts.len());
        for row in 0..texts.len() {
            let view = view_at(row);
            let slot = &mut slots[(view_hash(view) >> (64 - SLOT_BITS)) as usize];
            if views[*slot as usize] != view {
                if views.len() * MIN_ROWS_PER_VALUE > texts.len() {
                    return None;
                }
                *slot = views.len() as u32;
                views.push(view);
                rows.push(row as u32);
            }
            positions.push(*slot);
        }
        Some(Self {
            rows: rows.into(),
            positions: positions.into(),
        })
    }
}

/// A quick hash of a text's view, whose high bits are the best.
#[inline]
fn view_hash(view: u128) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let high = ((view >> 64) as u64).wrapping_mul(ODD);
    (view as u64 ^ high.rotate_left(32)).wrapping_mul(ODD)
}
