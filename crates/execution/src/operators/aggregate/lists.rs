//! The values of each group that are not null, as a list, for `collect_list` and the percentiles.

use std::{mem, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, ListArray, UInt32Array, new_empty_array},
    buffer::OffsetBuffer,
    compute::{concat, filter, take},
    datatypes::{DataType, FieldRef},
};
use datafusion_common::{Result, exec_err, internal_err};
use datafusion_expr::{EmitTo, GroupsAccumulator};
use fatwood_functions::semantics::{compacted, counting_rows};

use crate::batches::{array_size, trimmed};

/// Values in the order of their arrival, which are put in the order of their groups at the end. Its
/// state is its result.
pub(super) struct Lists {
    item: FieldRef,
    values: Vec<ArrayRef>,
    value_bytes: usize,
    /// The group of each value.
    groups: Vec<u32>,
    group_count: usize,
}

impl Lists {
    pub fn new(result: DataType) -> Result<Self> {
        let DataType::List(item) = result else {
            return internal_err!("{result} is no list");
        };
        Ok(Self {
            item,
            values: Vec::new(),
            value_bytes: 0,
            groups: Vec::new(),
            group_count: 0,
        })
    }

    fn keep(&mut self, values: &ArrayRef) {
        self.value_bytes += array_size(values);
        self.values.push(trimmed(values));
    }

    fn lists(&self, lengths: impl IntoIterator<Item = usize>, items: ArrayRef) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(ListArray::try_new(
            self.item.clone(),
            offsets,
            items,
            None,
        )?))
    }
}

/// The rows of `values` that are not null and pass `filter`, unless all do.
fn collected_rows(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<BooleanArray> {
    let rows = counting_rows(values.logical_nulls(), filter)?;
    (rows.null_count() > 0).then(|| BooleanArray::new(rows.into_inner(), None))
}

impl GroupsAccumulator for Lists {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        passes: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.group_count = count;
        if let Some(rows) = collected_rows(&values[0], passes) {
            self.keep(&filter(&values[0], &rows)?);
            self.groups
                .extend(rows.values().set_indices().map(|row| groups[row] as u32));
        } else {
            self.keep(&values[0]);
            self.groups.extend(groups.iter().map(|&group| group as u32));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.group_count = count;
        let lists = compacted(&states[0])?;
        self.keep(lists.values());
        for (length, &group) in lists.offsets().lengths().zip(groups) {
            self.groups.resize(self.groups.len() + length, group as u32);
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        passes: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let lists = match collected_rows(&values[0], passes) {
            Some(rows) => self.lists(
                rows.values().iter().map(usize::from),
                filter(&values[0], &rows)?,
            )?,
            None => self.lists(vec![1; values[0].len()], values[0].clone())?,
        };
        Ok(vec![lists])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        if emit != EmitTo::All {
            return internal_err!("all groups are given at once");
        }
        if i32::try_from(self.groups.len()).is_err() {
            return exec_err!("one task cannot collect more than {} values", i32::MAX);
        }
        self.value_bytes = 0;
        let groups = mem::take(&mut self.groups);
        let values = match &mem::take(&mut self.values)[..] {
            [] => new_empty_array(self.item.data_type()),
            arrays => concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?,
        };

        let mut lengths = vec![0; mem::take(&mut self.group_count)];
        for &group in &groups {
            lengths[group as usize] += 1;
        }
        if groups.is_sorted() {
            return self.lists(lengths, values);
        }

        // A counting sort, which keeps the order of each group's values.
        let mut next_places = OffsetBuffer::<i32>::from_lengths(lengths.iter().copied()).to_vec();
        let mut positions = vec![0; groups.len()];
        for (position, &group) in (0..).zip(&groups) {
            let place = &mut next_places[group as usize];
            positions[*place as usize] = position;
            *place += 1;
        }
        self.lists(lengths, take(&values, &UInt32Array::from(positions), None)?)
    }

    fn size(&self) -> usize {
        self.value_bytes + self.groups.capacity() * size_of::<u32>()
    }
}
