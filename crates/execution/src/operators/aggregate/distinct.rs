//! Any call with `DISTINCT`: a set of each group's values, which the function takes at the end.

use std::{fmt, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array},
    buffer::BooleanBuffer,
    compute::filter,
    datatypes::{DataType, FieldRef, UInt32Type},
};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::{Accumulator, EmitTo, GroupsAccumulator};
use fatwood_functions::semantics::{compacted, structs};
use parking_lot::Mutex;

use super::{
    Spec,
    lists::{by_group, collected_rows, singletons},
};
use crate::keys::{KeyTable, Keys, Scratch};

/// The distinct values of each group. A state is a list of them, or of structs if the call has several
/// inputs.
pub(super) struct DistinctValues {
    /// The item of a state.
    item: FieldRef,
    input_count: usize,
    /// The keys are the inputs, and then the number of the group unless there is only one.
    table: KeyTable,
    has_groups: bool,
    group_count: usize,
    /// Only one thread uses it, but an [`Accumulator`] must be `Sync`.
    function: Mutex<Box<dyn GroupsAccumulator>>,
    scratch: Scratch,
    ids: Vec<usize>,
}

impl DistinctValues {
    /// Empty sets for the call at `position`.
    pub fn new(spec: &Spec, position: usize) -> Result<Self> {
        let call = &spec.calls[position];
        let DataType::List(item) = call.state_fields()?[0].data_type().clone() else {
            return internal_err!("distinct values are a list");
        };
        let mut types = call.input_types.clone();
        if !spec.is_total {
            types.push(DataType::UInt32);
        }
        Ok(Self {
            item,
            input_count: call.input_types.len(),
            table: KeyTable::new(&types, 0)?,
            has_groups: !spec.is_total,
            group_count: usize::from(spec.is_total),
            function: Mutex::new(spec.new_plain_accumulator(position)?),
            scratch: Scratch::default(),
            ids: Vec::new(),
        })
    }

    /// Adds rows of the call's inputs, which belong to these `groups`.
    fn insert(
        &mut self,
        mut columns: Vec<ArrayRef>,
        groups: impl Iterator<Item = usize>,
    ) -> Result<()> {
        if self.has_groups {
            let groups = UInt32Array::from(Vec::from_iter(groups.map(|group| group as u32)));
            columns.push(Arc::new(groups));
        }
        let keys = Keys {
            rows: columns[0].len(),
            columns: &columns,
        };
        self.table.group(keys, &mut self.scratch, &mut self.ids)
    }

    /// Takes out the distinct rows of inputs, with the group of each.
    fn take(&mut self) -> Result<(Vec<ArrayRef>, Vec<u32>)> {
        let mut columns = self.table.take()?;
        let groups = match columns.pop_if(|_| self.has_groups) {
            Some(groups) => groups.as_primitive::<UInt32Type>().values().to_vec(),
            None => vec![0; columns[0].len()],
        };
        Ok((columns, groups))
    }

    /// Rows of `inputs` as items of a state.
    fn items(&self, inputs: &[ArrayRef]) -> Result<ArrayRef> {
        Ok(match inputs {
            [only] => only.clone(),
            several => structs(
                self.item.data_type(),
                several.to_vec(),
                None,
                several[0].len(),
            )?,
        })
    }
}

/// The columns of a call's `count` inputs, from the `items` of its states.
pub(super) fn inputs_in(items: &ArrayRef, count: usize) -> Vec<ArrayRef> {
    if count == 1 {
        vec![items.clone()]
    } else {
        items.as_struct().columns().to_vec()
    }
}

/// Gives `function` these `inputs`, which may leave some of its `count` groups without any.
pub(super) fn update_some(
    function: &mut dyn GroupsAccumulator,
    inputs: &[ArrayRef],
    groups: &[usize],
    count: usize,
) -> Result<()> {
    // Without a filter, an accumulator may assume that each group has had a row.
    let all = BooleanArray::new(BooleanBuffer::new_set(groups.len()), None);
    function.update_batch(inputs, groups, Some(&all), count)
}

impl GroupsAccumulator for DistinctValues {
    fn update_batch(
        &mut self,
        inputs: &[ArrayRef],
        groups: &[usize],
        passes: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.group_count = count;
        let Some(rows) = collected_rows(None, passes) else {
            return self.insert(inputs.to_vec(), groups.iter().copied());
        };
        let passing = inputs.iter().map(|input| filter(input, &rows));
        let groups = rows.values().set_indices().map(|row| groups[row]);
        self.insert(passing.collect::<Result<_, _>>()?, groups)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.group_count = count;
        let lists = compacted(&states[0])?;
        let lengths = lists.offsets().lengths().zip(groups);
        let groups = lengths.flat_map(|(length, &group)| std::iter::repeat_n(group, length));
        self.insert(inputs_in(lists.values(), self.input_count), groups)
    }

    fn convert_to_state(
        &self,
        inputs: &[ArrayRef],
        passes: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = collected_rows(None, passes);
        Ok(vec![singletons(&self.item, &self.items(inputs)?, rows)?])
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let (inputs, groups) = self.take()?;
        Ok(vec![by_group(
            &self.item,
            self.items(&inputs)?,
            &groups,
            self.group_count,
        )?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (inputs, groups) = self.take()?;
        let groups = Vec::from_iter(groups.into_iter().map(|group| group as usize));
        let function = self.function.get_mut();
        update_some(&mut **function, &inputs, &groups, self.group_count)?;
        function.evaluate(emit)
    }

    fn size(&self) -> usize {
        self.table.bytes()
    }
}

/// The set of an aggregate that has one group.
impl Accumulator for DistinctValues {
    fn update_batch(&mut self, inputs: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, inputs, &[], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &[], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = GroupsAccumulator::state(self, EmitTo::All)?.remove(0);
        Ok(vec![ScalarValue::List(Arc::new(values.as_list().clone()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&GroupsAccumulator::evaluate(self, EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        self.table.bytes()
    }
}

impl fmt::Debug for DistinctValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} distinct values", self.table.len())
    }
}
