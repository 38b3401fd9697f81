//! Grouping sets. Rows are grouped once by all the keys, and each set is merged from the smallest
//! one that contains it.

use std::cmp::Reverse;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion_common::Result;
use datafusion_expr::EmitTo;

use super::Spec;
use crate::{
    batches::{BATCH_ROWS, batch},
    keys::{KeyTable, Keys, Scratch},
    plan::GroupingSet,
};

/// The groups of one grouping set.
#[derive(Clone)]
pub(super) struct SetGroups {
    /// A column for each key of the aggregate, or `None` where the set lacks that key.
    pub keys: Vec<Option<ArrayRef>>,
    /// The state columns of each function.
    pub states: Vec<Vec<ArrayRef>>,
    pub count: usize,
}

/// A batch of states for each grouping set, as a partial aggregate gives them. `finest` is grouped
/// by all the keys.
///
/// No input gives no row, even for the empty set, as in Spark.
pub(super) fn roll_up(spec: &Spec, finest: SetGroups) -> Result<Vec<RecordBatch>> {
    // Sets with more keys come first, so that the others can be merged from them.
    let mut sets = Vec::from_iter(&spec.sets);
    sets.sort_by_key(|set| Reverse(set.lacks.iter().filter(|is_lacking| !**is_lacking).count()));

    let schema = &spec.state_schema;
    let mut computed = vec![finest];
    let mut batches = Vec::new();
    for GroupingSet { lacks, id } in sets {
        let source = computed
            .iter()
            .filter(|groups| groups.contains_set(lacks))
            .min_by_key(|groups| groups.count)
            .unwrap_or(&computed[0]);
        let groups = source.without(lacks, spec)?;

        let mut columns = Vec::new();
        for (key, field) in groups.keys.iter().zip(schema.fields()) {
            columns.push(match key {
                Some(key) => key.clone(),
                None => new_null_array(field.data_type(), groups.count),
            });
        }
        columns.push(id.0.to_array_of_size(groups.count)?);
        columns.extend(groups.states.concat());
        batches.push(batch(schema, columns, groups.count)?);
        computed.push(groups);
    }
    Ok(batches)
}

impl SetGroups {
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
    fn without(&self, lacks: &[bool], spec: &Spec) -> Result<Self> {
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
        let mut table = KeyTable::new(&types, 0)?;
        let mut accumulators = spec.new_accumulators()?;
        let mut scratch = Scratch::default();
        let mut ids = Vec::new();
        for start in (0..self.count).step_by(BATCH_ROWS) {
            let length = BATCH_ROWS.min(self.count - start);
            let sliced = |columns: &[ArrayRef]| {
                Vec::from_iter(columns.iter().map(|column| column.slice(start, length)))
            };
            let keys = Keys {
                columns: &sliced(&kept_keys),
                rows: length,
            };
            table.insert(keys, &mut scratch, &mut ids)?;
            for (accumulator, states) in accumulators.iter_mut().zip(&self.states) {
                accumulator.merge_batch(&sliced(states), &ids, table.len())?;
            }
        }

        let count = table.len();
        let mut merged_keys = table.take()?.into_iter();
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
