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

use super::new_accumulators;
use crate::{
    operators::{
        BATCH_ROWS,
        keys::{KeyTable, Scratch},
    },
    run::batch,
};

/// The groups of one grouping set.
#[derive(Clone)]
pub(super) struct Groups {
    /// A column for each key of the aggregate, or `None` where the set lacks that key.
    pub keys: Vec<Option<ArrayRef>>,
    /// The state columns of each function.
    pub states: Vec<Vec<ArrayRef>>,
    pub count: usize,
}

/// The id of each grouping set, which tells it from the others. `rows` are any rows of the input,
/// at least one.
pub(super) fn ids(stock: &AggregateExec, rows: &RecordBatch) -> Result<Vec<ScalarValue>> {
    let sets = evaluate_group_by(stock.group_expr(), &rows.slice(0, 1))?;
    sets.iter()
        .map(|keys| ScalarValue::try_from_array(&keys[keys.len() - 1], 0))
        .collect()
}

/// A batch of states for each grouping set, as a partial aggregate gives them. `finest` is grouped
/// by all the keys.
pub(super) fn roll_up(
    stock: &AggregateExec,
    ids: &[ScalarValue],
    finest: Groups,
) -> Result<Vec<RecordBatch>> {
    // A set is a flag for each key, which is true if the set lacks the key. Sets with more keys
    // come first, so that the others can be merged from them.
    let mut sets = Vec::from_iter(stock.group_expr().groups().iter().zip(ids));
    sets.sort_by_key(|(lacks, _)| Reverse(lacks.iter().filter(|is_lacking| !**is_lacking).count()));

    let schema = stock.schema();
    let mut computed = vec![finest];
    let mut batches = Vec::new();
    for (lacks, id) in sets {
        let source = computed
            .iter()
            .filter(|groups| groups.contains_set(lacks))
            .min_by_key(|groups| groups.count)
            .unwrap_or(&computed[0]);
        let groups = source.without(lacks, stock)?;

        let mut columns = Vec::new();
        for (key, field) in groups.keys.iter().zip(schema.fields()) {
            columns.push(match key {
                Some(key) => key.clone(),
                None => new_null_array(field.data_type(), groups.count),
            });
        }
        columns.push(id.to_array_of_size(groups.count)?);
        columns.extend(groups.states.concat());
        batches.push(batch(&schema, columns, groups.count)?);
        computed.push(groups);
    }
    Ok(batches)
}

impl Groups {
    /// Whether these groups have every key that `lacks` does not mark.
    fn contains_set(&self, lacks: &[bool]) -> bool {
        self.keys
            .iter()
            .zip(lacks)
            .all(|(key, &is_lacking)| key.is_some() || is_lacking)
    }

    /// Whether these groups lack exactly the keys that `lacks` marks.
    fn is_set(&self, lacks: &[bool]) -> bool {
        self.keys
            .iter()
            .zip(lacks)
            .all(|(key, &is_lacking)| key.is_none() == is_lacking)
    }

    /// Drops the keys that `lacks` marks, and merges the groups that then have equal keys.
    fn without(&self, lacks: &[bool], stock: &AggregateExec) -> Result<Self> {
        if self.is_set(lacks) {
            return Ok(self.clone());
        }

        let kept_keys: Vec<ArrayRef> = self
            .keys
            .iter()
            .zip(lacks)
            .filter(|(_, is_lacking)| !**is_lacking)
            .filter_map(|(key, _)| key.clone())
            .collect();
        let types = Vec::from_iter(kept_keys.iter().map(|key| key.data_type().clone()));
        // With no key left there is no table, and all rows go to group 0.
        let mut table = (!kept_keys.is_empty()).then(|| KeyTable::new(&types, 0));
        let mut count = 1;

        let mut accumulators = new_accumulators(stock)?;
        let mut scratch = Scratch::default();
        let mut ids = Vec::new();
        for start in (0..self.count).step_by(BATCH_ROWS) {
            let length = BATCH_ROWS.min(self.count - start);
            let sliced = |columns: &[ArrayRef]| {
                Vec::from_iter(columns.iter().map(|column| column.slice(start, length)))
            };
            ids.resize(length, 0);
            if let Some(table) = &mut table {
                table.insert(&sliced(&kept_keys), &mut scratch, &mut ids);
                count = table.len();
            }
            for (accumulator, states) in accumulators.iter_mut().zip(&self.states) {
                accumulator.merge_batch(&sliced(states), &ids, count)?;
            }
        }

        let merged_keys = match table {
            Some(mut table) => table.take()?,
            None => Vec::new(),
        };
        let mut merged_keys = merged_keys.into_iter();
        let mut keys = Vec::new();
        for &is_lacking in lacks {
            keys.push(if is_lacking { None } else { merged_keys.next() });
        }
        let states = accumulators
            .iter_mut()
            .map(|accumulator| accumulator.state(EmitTo::All))
            .collect::<Result<_>>()?;
        Ok(Self {
            keys,
            states,
            count,
        })
    }
}
