//! The values of each group that are not null, as a list, for `collect_list`, percentiles and the mode.

use std::{mem, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, ListArray, UInt32Array, new_empty_array},
    buffer::{NullBuffer, OffsetBuffer},
    compute::{concat, filter, take},
    datatypes::{DataType, Field, FieldRef},
};
use datafusion_common::{Result, exec_err, internal_err};
use datafusion_expr::{EmitTo, GroupsAccumulator};
use fatwood_functions::{
    library::Statistic,
    semantics::{array_size, compacted, counting_rows},
};

use crate::batches::trimmed;

/// Values in the order of their arrival, which are put in the order of their groups at the end.
pub(super) struct Lists {
    item: FieldRef,
    /// What is computed from each list. Without it, the lists are the results.
    statistic: Option<Statistic>,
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
        Ok(Self::of(item))
    }

    pub fn for_statistic(statistic: &Statistic, value_type: &DataType) -> Self {
        Self {
            statistic: Some(statistic.clone()),
            ..Self::of(Arc::new(Field::new_list_field(value_type.clone(), true)))
        }
    }

    fn of(item: FieldRef) -> Self {
        Self {
            item,
            statistic: None,
            values: Vec::new(),
            value_bytes: 0,
            groups: Vec::new(),
            group_count: 0,
        }
    }

    fn keep(&mut self, values: &ArrayRef) {
        self.value_bytes += array_size(values);
        self.values.push(trimmed(values));
    }

    /// Takes out the list of each group.
    fn take_lists(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        if emit != EmitTo::All {
            return internal_err!("all groups are given at once");
        }
        self.value_bytes = 0;
        let values = match &mem::take(&mut self.values)[..] {
            [] => new_empty_array(self.item.data_type()),
            arrays => concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?,
        };
        let groups = mem::take(&mut self.groups);
        by_group(
            &self.item,
            values,
            &groups,
            mem::take(&mut self.group_count),
        )
    }
}

fn lists(
    item: &FieldRef,
    lengths: impl IntoIterator<Item = usize>,
    items: ArrayRef,
) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(
        item.clone(),
        offsets,
        items,
        None,
    )?))
}

/// A list for each of `count` groups, of those `values` that `groups` puts in it.
pub(super) fn by_group(
    item: &FieldRef,
    values: ArrayRef,
    groups: &[u32],
    count: usize,
) -> Result<ArrayRef> {
    if i32::try_from(groups.len()).is_err() {
        return exec_err!("one task cannot collect more than {} values", i32::MAX);
    }
    let mut lengths = vec![0; count];
    for &group in groups {
        lengths[group as usize] += 1;
    }
    if groups.is_sorted() {
        return lists(item, lengths, values);
    }

    // A counting sort, which keeps the order of each group's values.
    let mut next_places = OffsetBuffer::<i32>::from_lengths(lengths.iter().copied()).to_vec();
    let mut positions = vec![0; groups.len()];
    for (position, &group) in (0..).zip(groups) {
        let place = &mut next_places[group as usize];
        positions[*place as usize] = position;
        *place += 1;
    }
    lists(
        item,
        lengths,
        take(&values, &UInt32Array::from(positions), None)?,
    )
}

/// A list for each of `values`, which has that value if it is among the `rows`, and else nothing.
pub(super) fn singletons(
    item: &FieldRef,
    values: &ArrayRef,
    rows: Option<BooleanArray>,
) -> Result<ArrayRef> {
    match rows {
        Some(rows) => lists(
            item,
            rows.values().iter().map(usize::from),
            filter(values, &rows)?,
        ),
        None => lists(item, vec![1; values.len()], values.clone()),
    }
}

/// The rows that are not among the `nulls` and pass `filter`, unless all do.
pub(super) fn collected_rows(
    nulls: Option<NullBuffer>,
    filter: Option<&BooleanArray>,
) -> Option<BooleanArray> {
    let rows = counting_rows(nulls, filter)?;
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
        if let Some(rows) = collected_rows(values[0].logical_nulls(), passes) {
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
        let rows = collected_rows(values[0].logical_nulls(), passes);
        Ok(vec![singletons(&self.item, &values[0], rows)?])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.take_lists(emit)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let lists = self.take_lists(emit)?;
        match &self.statistic {
            Some(statistic) => statistic.of_groups(lists),
            None => Ok(lists),
        }
    }

    fn size(&self) -> usize {
        self.value_bytes + self.groups.capacity() * size_of::<u32>()
    }
}
