//! Drops rows that cannot be among the first few of their group, as they stream past.
//!
//! It remembers only the [prefixes](Prefixes) of each group's best rows so far, and holds no row. So it
//! lets through more than the first few, and a window above it finds those.

use arrow::{
    array::{Array, RecordBatch},
    buffer::BooleanBuffer,
    compute::filter_record_batch,
    datatypes::{DataType, Schema},
};
use datafusion_common::Result;
use fatwood_functions::{
    expr::{BoundExpr, evaluate},
    semantics::Prefixes,
};

use crate::{
    batches::Batches,
    context::{Memory, TaskContext},
    keys::{KeyTable, Keys, Scratch},
    plan::{GroupLimit, SortKey},
    select::bind_all,
};

/// With so many groups, the table has outgrown the cache, and must show that it drops rows.
const CACHED_GROUPS: usize = 1 << 16;

/// Runs `group_limit` over `input`, whose rows have the columns of `schema`.
pub(crate) fn group_limit(
    group_limit: &GroupLimit,
    schema: &Schema,
    input: Batches,
    context: &TaskContext,
) -> Result<Batches> {
    let types: Vec<DataType> = group_limit
        .groups
        .iter()
        .map(|key| key.data_type(schema))
        .collect();
    let mut best_rows = Some(BestRows {
        groups: bind_all(&group_limit.groups, schema, context.partition)?,
        value: group_limit
            .first_key
            .value
            .bind(schema, context.partition)?,
        first_key: group_limit.first_key.clone(),
        count: group_limit.count,
        table: KeyTable::new(&types, 0)?,
        scratch: Scratch::default(),
        ids: Vec::new(),
        best: Vec::new(),
        rows: 0,
        memory: context.memory(),
    });
    Ok(Box::new(input.map(move |rows| {
        let Some(running) = &mut best_rows else {
            return rows;
        };
        let kept = running.contenders(&rows?);
        if !running.is_worth_going_on() {
            best_rows = None;
        }
        kept
    })))
}

/// The best rows of each group so far.
struct BestRows {
    groups: Vec<BoundExpr>,
    value: BoundExpr,
    first_key: SortKey,
    count: usize,
    table: KeyTable,
    scratch: Scratch,
    ids: Vec<usize>,
    /// For each group, the `count` least of its rows' words, in order. The rest are `u64::MAX`.
    best: Vec<u64>,
    rows: usize,
    memory: Memory,
}

impl BestRows {
    /// Those of `rows` that fewer than `count` earlier rows of their group are known to beat.
    fn contenders(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let keys = Keys {
            columns: &evaluate(&self.groups, rows)?,
            rows: rows.num_rows(),
        };
        self.table.group(keys, &mut self.scratch, &mut self.ids)?;
        self.best.resize(self.table.len() * self.count, u64::MAX);
        self.rows += rows.num_rows();

        let mut passes = Vec::with_capacity(rows.num_rows());
        for (word, &id) in self.words(rows)?.into_iter().zip(&self.ids) {
            let best = &mut self.best[id * self.count..][..self.count];
            let last = best[best.len() - 1];
            passes.push(word <= last);
            if word < last {
                let place = best.partition_point(|&other| other <= word);
                best.copy_within(place..best.len() - 1, place + 1);
                best[place] = word;
            }
        }
        let passes = BooleanBuffer::collect_bool(passes.len(), |row| passes[row]);
        Ok(filter_record_batch(rows, &passes.into())?)
    }

    /// A word for each row. A row comes before every row with a greater word.
    fn words(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        let values = self.value.evaluate(rows)?.into_array(rows.num_rows())?;
        let mut words = Prefixes::of(&values).words;
        if self.first_key.is_descending {
            for word in &mut words {
                *word = !*word;
            }
        }
        if let Some(nulls) = values.logical_nulls() {
            for row in (!nulls.inner()).set_indices() {
                words[row] = if self.first_key.nulls_first {
                    0
                } else {
                    u64::MAX
                };
            }
        }
        Ok(words)
    }

    /// False once the groups fill the memory, or are many and too small to have rows to drop.
    fn is_worth_going_on(&mut self) -> bool {
        let has_large_groups = self.rows >= 2 * self.best.len();
        let bytes = self.table.bytes() + 8 * self.best.capacity();
        (self.table.len() < CACHED_GROUPS || has_large_groups) && self.memory.try_hold(bytes)
    }
}
