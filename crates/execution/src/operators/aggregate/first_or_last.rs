//! `first` and `last` of each group, in the order in which its rows arrive, for values of any type.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array},
    buffer::{BooleanBuffer, NullBuffer},
    compute::{interleave, take},
    datatypes::DataType,
};
use datafusion_common::Result;
use datafusion_expr::{EmitTo, GroupsAccumulator};
use fatwood_functions::semantics::counting_rows;

use crate::batches::{BATCH_ROWS, compact};

/// The place of a group that has had no value: the null that is always kept first.
const NOWHERE: Place = Place { array: 0, row: 0 };

/// The value of each group so far. Its state is that value, and whether the group has had one.
pub(super) struct FirstOrLast {
    is_last: bool,
    ignores_nulls: bool,
    /// The values that were chosen from each batch, including those that later ones have replaced.
    kept: Vec<ArrayRef>,
    kept_values: usize,
    kept_bytes: usize,
    places: Vec<Place>,
}

/// Where a group's value is among the kept ones.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    array: u32,
    row: u32,
}

impl FirstOrLast {
    pub fn first(data_type: DataType, ignores_nulls: bool) -> Self {
        Self {
            is_last: false,
            ignores_nulls,
            kept: vec![new_null_array(&data_type, 1)],
            kept_values: 0,
            kept_bytes: 0,
            places: Vec::new(),
        }
    }

    pub fn last(data_type: DataType, ignores_nulls: bool) -> Self {
        Self {
            is_last: true,
            ..Self::first(data_type, ignores_nulls)
        }
    }

    /// Which of `values` may be chosen. `None` stands for all.
    fn candidates(&self, values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
        if self.ignores_nulls {
            counting_rows(values.logical_nulls(), filter)
        } else {
            counting_rows(None, filter)
        }
    }

    /// Keeps the first or the last of each group's `candidates` in one batch.
    fn choose(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        candidates: Option<NullBuffer>,
    ) -> Result<()> {
        let array = self.kept.len() as u32;
        let mut chosen: Vec<u32> = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            if candidates.as_ref().is_some_and(|rows| rows.is_null(row)) {
                continue;
            }
            let place = &mut self.places[group];
            if self.is_last && place.array == array {
                chosen[place.row as usize] = row as u32;
            } else if self.is_last || *place == NOWHERE {
                *place = Place {
                    array,
                    row: chosen.len() as u32,
                };
                chosen.push(row as u32);
            }
        }
        if !chosen.is_empty() {
            self.keep(&take(values, &UInt32Array::from(chosen), None)?)?;
        }
        if self.kept_values > 4 * self.places.len() + BATCH_ROWS {
            self.drop_replaced()?;
        }
        Ok(())
    }

    fn keep(&mut self, values: &ArrayRef) -> Result<()> {
        let values = compact(values)?;
        self.kept_values += values.len();
        self.kept_bytes += values.get_array_memory_size();
        self.kept.push(values);
        Ok(())
    }

    /// Keeps only the value that each group has now.
    fn drop_replaced(&mut self) -> Result<()> {
        let values = self.values_at(&self.places)?;
        self.kept.truncate(1);
        self.kept_values = 0;
        self.kept_bytes = 0;
        self.keep(&values)?;
        for (row, place) in (0..).zip(&mut self.places) {
            if *place != NOWHERE {
                *place = Place { array: 1, row };
            }
        }
        Ok(())
    }

    fn values_at(&self, places: &[Place]) -> Result<ArrayRef> {
        let arrays: Vec<&dyn Array> = self.kept.iter().map(AsRef::as_ref).collect();
        let places: Vec<(usize, usize)> = places
            .iter()
            .map(|place| (place.array as usize, place.row as usize))
            .collect();
        Ok(interleave(&arrays, &places)?)
    }
}

impl GroupsAccumulator for FirstOrLast {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.places.resize(count, NOWHERE);
        self.choose(&values[0], groups, self.candidates(&values[0], filter))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.places.resize(count, NOWHERE);
        let has_value = counting_rows(None, Some(states[1].as_boolean()));
        self.choose(&states[0], groups, has_value)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let has_value = match self.candidates(&values[0], filter) {
            Some(candidates) => candidates.into_inner(),
            None => BooleanBuffer::new_set(values[0].len()),
        };
        Ok(vec![
            values[0].clone(),
            Arc::new(BooleanArray::new(has_value, None)),
        ])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let places = emit.take_needed(&mut self.places);
        let has_value: BooleanBuffer = places.iter().map(|&place| place != NOWHERE).collect();
        Ok(vec![
            self.values_at(&places)?,
            Arc::new(BooleanArray::new(has_value, None)),
        ])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let places = emit.take_needed(&mut self.places);
        self.values_at(&places)
    }

    fn size(&self) -> usize {
        self.kept_bytes + self.places.capacity() * size_of::<Place>()
    }
}
