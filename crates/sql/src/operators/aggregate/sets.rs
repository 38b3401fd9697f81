//! Grouping sets. Rows are grouped once by all the keys, and each set is merged from the smallest
//! one that contains it.

use std::cmp::Reverse;

use datafusion::{
    arrow::array::{ArrayRef, RecordBatch, new_null_array},
    common::{Result, ScalarValue},
    logical_expr::EmitTo,
    physical_plan::{
        ExecutionPlan,
        aggregates::{AggregateExec, evaluate_group_by},
    },
};

use crate::{
    operators::{BATCH_ROWS, keys::KeyTable},
    run::batch,
};

/// The groups of one set.
pub(super) struct Groups {
    /// One for each of all the keys, unless the set lacks it.
    pub keys: Vec<Option<ArrayRef>>,
    /// Each function's.
    pub states: Vec<Vec<ArrayRef>>,
    pub count: usize,
}

/// The number that tells each set from the others. `rows` are any of the input, at least one.
pub(super) fn ids(stock: &AggregateExec, rows: &RecordBatch) -> Result<Vec<ScalarValue>> {
    let sets = evaluate_group_by(stock.group_expr(), &rows.slice(0, 1))?;
    sets.iter()
        .map(|keys| ScalarValue::try_from_array(&keys[keys.len() - 1], 0))
        .collect()
}

/// The states of each set, as a partial aggregate gives them.
pub(super) fn roll_up(
    stock: &AggregateExec,
    ids: &[ScalarValue],
    finest: Groups,
) -> Result<Vec<RecordBatch>> {
    let mut sets = Vec::from_iter(stock.group_expr().groups().iter().zip(ids));
    sets.sort_by_key(|(lacks, _)| Reverse(lacks.iter().filter(|lacks| !**lacks).count()));
    let schema = stock.schema();
    let mut known = vec![finest];
    let mut batches = Vec::new();
    for (lacks, id) in sets {
        let contains = |groups: &&Groups| {
            groups
                .keys
                .iter()
                .zip(lacks)
                .all(|(key, lacks)| key.is_some() || *lacks)
        };
        let source = known
            .iter()
            .filter(contains)
            .min_by_key(|groups| groups.count)
            .unwrap_or(&known[0]);
        let groups = source.without(lacks, stock)?;
        let keys = groups.keys.iter().zip(schema.fields());
        let keys = keys.map(|(key, field)| {
            key.clone()
                .unwrap_or_else(|| new_null_array(field.data_type(), groups.count))
        });
        let columns = keys
            .chain([id.to_array_of_size(groups.count)?])
            .chain(groups.states.concat());
        batches.push(batch(&schema, columns.collect(), groups.count)?);
        known.push(groups);
    }
    Ok(batches)
}

impl Groups {
    fn without(&self, lacks: &[bool], stock: &AggregateExec) -> Result<Self> {
        if self
            .keys
            .iter()
            .zip(lacks)
            .all(|(key, lacks)| key.is_none() == *lacks)
        {
            return Ok(Self {
                keys: self.keys.clone(),
                states: self.states.clone(),
                count: self.count,
            });
        }
        let kept = Vec::from_iter(
            self.keys
                .iter()
                .zip(lacks)
                .filter_map(|(key, lacks)| key.clone().filter(|_| !lacks)),
        );
        let types = Vec::from_iter(kept.iter().map(|key| key.data_type().clone()));
        let mut table = (!kept.is_empty()).then(|| KeyTable::new(&types, 0));
        let accumulators = stock
            .aggr_expr()
            .iter()
            .map(|function| function.create_groups_accumulator());
        let mut accumulators = accumulators.collect::<Result<Vec<_>>>()?;
        let mut scratch = Default::default();
        let mut ids = Vec::new();
        let mut count = 1;
        for start in (0..self.count).step_by(BATCH_ROWS) {
            let length = BATCH_ROWS.min(self.count - start);
            let sliced = |columns: &[ArrayRef]| {
                Vec::from_iter(columns.iter().map(|column| column.slice(start, length)))
            };
            ids.resize(length, 0);
            if let Some(table) = &mut table {
                table.insert(&sliced(&kept), &mut scratch, &mut ids);
                count = table.len();
            }
            for (accumulator, states) in accumulators.iter_mut().zip(&self.states) {
                accumulator.merge_batch(&sliced(states), &ids, count)?;
            }
        }
        let mut keys = table
            .map(|mut table| table.take())
            .transpose()?
            .into_iter()
            .flatten();
        let states = accumulators
            .iter_mut()
            .map(|accumulator| accumulator.state(EmitTo::All))
            .collect::<Result<_>>()?;
        Ok(Self {
            keys: lacks
                .iter()
                .map(|lacks| if *lacks { None } else { keys.next() })
                .collect(),
            states,
            count,
        })
    }
}
