//! The functions that give another row's value: `lag`, `lead`, `first`, `last` and `nth_value`.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    buffer::{BooleanBuffer, NullBuffer},
    compute::interleave,
};
use datafusion_common::Result;
use fatwood_functions::{
    expr::{Expr, Literal},
    semantics::counting_rows,
};

use super::{Function, Reach, Rows, Setting, frames::Frames, marks::Marks};
use crate::{operators::arguments::CallArguments, plan::Pick};

/// One call of such a function.
pub(super) struct Value {
    argument: CallArguments,
    /// The position of the argument among the buffer's columns.
    column: usize,
    choice: Choice,
    ignores_nulls: bool,
    /// The rows that count, unless all do.
    counted: Option<Marks>,
    /// An array of one value, for the rows that have no row to take theirs from.
    default: ArrayRef,
}

/// A [`Pick`], bound for one task.
enum Choice {
    Offset(i64),
    Nth(usize, Frames),
    Last(Frames),
}

impl Value {
    pub fn new(
        value: &Expr,
        pick: &Pick,
        filter: Option<&Expr>,
        ignores_nulls: bool,
        default: &Literal,
        setting: &Setting,
    ) -> Result<Self> {
        let choice = match pick {
            Pick::Offset(offset) => Choice::Offset(*offset),
            Pick::Nth(position, frame) => Choice::Nth(*position, Frames::new(frame, setting)?),
            Pick::Last(frame) => Choice::Last(Frames::new(frame, setting)?),
        };
        Ok(Self {
            argument: CallArguments::new([value], filter, setting.input, setting.partition)?,
            column: 0,
            choice,
            ignores_nulls,
            counted: (ignores_nulls || filter.is_some()).then(Marks::default),
            default: default.0.to_array()?,
        })
    }

    /// For each row in `range`, the row that it takes its value from, if there is one.
    fn sources(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<Vec<Option<usize>>> {
        let counted = self.counted.as_ref();
        Ok(match &mut self.choice {
            Choice::Offset(0) => range.map(Some).collect(),
            Choice::Offset(offset) => {
                let skipped = offset.unsigned_abs() as usize - 1;
                let mut place = rows.boundaries.place(range.start);
                let mut sources = Vec::with_capacity(range.len());
                for row in range {
                    rows.boundaries.advance(&mut place, row);
                    sources.push(if *offset > 0 {
                        from_start(counted, row + 1..place.partition.end, skipped)
                    } else {
                        from_end(counted, place.partition.start..row, skipped)
                    });
                }
                sources
            }
            Choice::Nth(position, frames) => {
                let frames = frames.of(rows, range)?.into_iter();
                frames
                    .map(|frame| from_start(counted, frame, *position))
                    .collect()
            }
            Choice::Last(frames) => {
                let frames = frames.of(rows, range)?.into_iter();
                frames.map(|frame| from_end(counted, frame, 0)).collect()
            }
        })
    }
}

impl Function for Value {
    fn reach(&self) -> Reach {
        Reach::Partition
    }

    fn prepare(&mut self, batch: &RecordBatch, columns: &mut Vec<ArrayRef>) -> Result<()> {
        let mut input = self.argument.evaluate(batch)?;
        let values = input.values.remove(0);
        if let Some(counted) = &mut self.counted {
            let not_null = if self.ignores_nulls {
                values.logical_nulls()
            } else {
                None
            };
            let counts = counting_rows(not_null, input.filter.as_ref());
            counted.extend(&counts.map_or_else(
                || BooleanBuffer::new_set(values.len()),
                NullBuffer::into_inner,
            ));
        }

        self.column = columns.len();
        columns.push(values);
        match &mut self.choice {
            Choice::Offset(_) => Ok(()),
            Choice::Nth(_, frames) | Choice::Last(frames) => frames.prepare(batch, columns),
        }
    }

    fn compute(&mut self, rows: &mut Rows, range: Range<usize>) -> Result<ArrayRef> {
        // The default comes first, and then the column of each batch that a value is taken from.
        let mut arrays = vec![self.default.clone()];
        let mut in_last_array = 0..0;
        let mut picked = Vec::with_capacity(range.len());
        for source in self.sources(rows, range)? {
            let Some(source) = source else {
                picked.push((0, 0));
                continue;
            };
            if !in_last_array.contains(&source) {
                let batch = rows.buffer.batch_at(source)?;
                in_last_array = batch.range();
                arrays.push(batch.rows.column(self.column).clone());
            }
            picked.push((arrays.len() - 1, source - in_last_array.start));
        }

        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&arrays, &picked)?)
    }
}

/// The row of `rows` that counts and has `skipped` such rows before it.
#[inline]
fn from_start(counted: Option<&Marks>, mut rows: Range<usize>, skipped: usize) -> Option<usize> {
    let Some(counted) = counted else {
        return rows.nth(skipped);
    };
    let mut indices = counted.count_before(rows.start)..counted.count_before(rows.end);
    Some(counted.nth(indices.nth(skipped)?))
}

/// The row of `rows` that counts and has `skipped` such rows after it.
#[inline]
fn from_end(counted: Option<&Marks>, mut rows: Range<usize>, skipped: usize) -> Option<usize> {
    let Some(counted) = counted else {
        return rows.nth_back(skipped);
    };
    let mut indices = counted.count_before(rows.start)..counted.count_before(rows.end);
    Some(counted.nth(indices.nth_back(skipped)?))
}
