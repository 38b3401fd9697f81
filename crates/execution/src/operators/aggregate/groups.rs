//! The groups that an aggregate holds in memory.

use std::{mem, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, StructArray},
    datatypes::DataType,
};
use datafusion_common::Result;
use datafusion_expr::{EmitTo, GroupsAccumulator};

use super::{Source, Spec, sets};
use crate::{
    batches::{batch, slices},
    context::Memory,
    keys::{KeyTable, Keys, Scratch},
    operators::arguments::Input,
    plan::Level,
};

/// A table of keys, and each function's state for each of them.
pub(super) struct Groups {
    spec: Arc<Spec>,
    table: KeyTable,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: Memory,
    scratch: Scratch,
    /// The group of each row of the latest batch.
    ids: Vec<usize>,
}

impl Groups {
    pub fn new(spec: &Arc<Spec>) -> Result<Self> {
        Ok(Self {
            spec: spec.clone(),
            table: KeyTable::new(&spec.key_types, 0)?,
            accumulators: spec.new_accumulators()?,
            memory: spec.context.memory(),
            scratch: Scratch::default(),
            ids: Vec::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Adds `rows` to their groups, and tells whether all groups still fit in memory.
    pub fn add(&mut self, source: &Source, rows: &RecordBatch) -> Result<bool> {
        let inputs = source.inputs(&self.spec, rows)?;
        let keys = Keys {
            columns: &source.keys(&self.spec, rows)?,
            rows: rows.num_rows(),
        };
        self.table.group(keys, &mut self.scratch, &mut self.ids)?;

        let count = self.table.len();
        for (position, Input { values, filter }) in inputs.iter().enumerate() {
            let accumulator = &mut self.accumulators[position];
            if source.gives_states(&self.spec, position) {
                accumulator.merge_batch(values, &self.ids, count)?;
            } else {
                accumulator.update_batch(values, &self.ids, filter.as_ref(), count)?;
            }
        }

        let bytes = self.bytes();
        Ok(self.memory.try_hold(bytes) && count < i32::MAX as usize)
    }

    /// Keeps the groups although they do not fit their share of the memory, or fails.
    pub fn keep_in_memory(&mut self) -> Result<()> {
        let bytes = self.bytes();
        let sizes = self.accumulators.iter().map(|states| states.size());
        self.memory
            .require(bytes, || self.spec.largest_state(sizes))
    }

    pub fn bytes(&self) -> usize {
        let states = self.accumulators.iter().map(|states| states.size());
        self.table.bytes() + states.sum::<usize>()
    }

    /// A row of states for each of `rows`, as if each were a group of its own.
    pub fn ungrouped_states(&self, source: &Source, rows: &RecordBatch) -> Result<RecordBatch> {
        let inputs = source.inputs(&self.spec, rows)?;
        let mut columns = source.keys(&self.spec, rows)?;
        for (position, Input { values, filter }) in inputs.into_iter().enumerate() {
            if source.gives_states(&self.spec, position) {
                columns.extend(values);
            } else {
                let accumulator = &self.accumulators[position];
                columns.extend(accumulator.convert_to_state(&values, filter.as_ref())?);
            }
        }
        batch(&self.spec.state_schema, columns, rows.num_rows())
    }

    /// Removes all groups, and gives their keys and states. With grouping sets, it gives the groups
    /// of every set. The table keeps its room.
    pub fn take_states(&mut self) -> Result<Vec<RecordBatch>> {
        let count = self.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        let keys = self.table.take()?;
        let mut states: Vec<Vec<ArrayRef>> = Vec::new();
        for mut full in mem::replace(&mut self.accumulators, self.spec.new_accumulators()?) {
            states.push(full.state(EmitTo::All)?);
        }

        let outputs = if self.spec.sets.is_empty() {
            let columns = [keys, states.concat()].concat();
            vec![batch(&self.spec.state_schema, columns, count)?]
        } else {
            let finest = sets::SetGroups {
                keys: keys.into_iter().map(Some).collect(),
                states,
                count,
            };
            sets::roll_up(&self.spec, finest)?
        };
        Ok(outputs.into_iter().flat_map(slices).collect())
    }

    /// The keys and the results of all groups, with the memory that was reserved for them.
    pub fn into_results(mut self) -> Result<(Vec<RecordBatch>, Memory)> {
        let count = self.len();
        if count == 0 {
            return Ok((Vec::new(), self.memory));
        }
        let mut columns = self.table.take()?;
        for (mut accumulator, call) in self.accumulators.into_iter().zip(&self.spec.calls) {
            let result = self.spec.schema.field(columns.len()).data_type();
            columns.push(match (call.level, result) {
                (Level::Lower, DataType::Struct(fields)) => {
                    let states = accumulator.state(EmitTo::All)?;
                    Arc::new(StructArray::try_new(fields.clone(), states, None)?)
                }
                _ => accumulator.evaluate(EmitTo::All)?,
            });
        }
        let results = batch(&self.spec.schema, columns, count)?;
        Ok((slices(results).collect(), self.memory))
    }
}
