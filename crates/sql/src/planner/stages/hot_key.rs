//! Finding the key that skews a hash shuffle, for the report.
//!
//! If the context has an event log, each map task spells a few of its keys, evenly spaced. The driver
//! counts those if one reducer has got far more rows than the others. No plan depends on this.

use std::collections::BTreeMap;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::Schema,
};
use fatwood_functions::{
    error::Translate,
    expr::{BoundExpr, Expr, evaluate},
    semantics::render,
};
use fatwood_shuffle::internal::{Sampler, hash_partition};

use super::{Compiler, exchange::Exchange};
use crate::Result;

/// A map task keeps from so many keys to twice as many.
const SAMPLED_KEYS: usize = 64;
/// A longer value is cut short.
const MAX_VALUE_CHARS: usize = 80;
/// A key with fewer rows holds no task up.
const MIN_HOT_ROWS: f64 = 10_000.0;
/// A hot key has more rows than so many average reducers, or else most of all rows.
const HOT_REDUCERS: f64 = 2.0;
/// A key that is in the sample less often may be there by chance.
const MIN_OCCURRENCES: usize = 8;

/// Samples the keys of one map task, as text.
pub(super) struct KeySampler {
    keys: Vec<BoundExpr>,
    sampler: Sampler<Vec<u8>>,
    partition: usize,
}

impl KeySampler {
    pub fn new(keys: &[Expr], schema: &Schema, partition: usize) -> Result<Self> {
        let keys = keys
            .iter()
            .map(|key| key.bind(schema, partition).computed());
        Ok(Self {
            keys: keys.collect::<Result<_>>()?,
            sampler: Sampler::new(SAMPLED_KEYS),
            partition,
        })
    }

    /// Looks at those rows of `batch` that the sample takes, which are none in most batches.
    pub fn offer(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        // Without this every task would take the same positions, and on periodic data err alike.
        let shift = hash_partition(&self.partition, rows);
        self.sampler.offer(rows, |row| {
            let row = (row + shift) % rows;
            let values = evaluate(&self.keys, &batch.slice(row, 1)).computed()?;
            let texts: Vec<String> = values.iter().map(spelled).collect();
            Ok(texts.join(", ").into_bytes())
        })
    }

    pub fn finish(self) -> Vec<Vec<u8>> {
        self.sampler.finish()
    }
}

/// The only value of an array, much as a literal spells it.
fn spelled(value: &ArrayRef) -> String {
    let Some(mut text) = render(value, 0) else {
        return "NULL".into();
    };
    if let Some((end, _)) = text.char_indices().nth(MAX_VALUE_CHARS) {
        text.replace_range(end.., "…");
    }
    if value.data_type().is_string() {
        format!("'{text}'")
    } else {
        text
    }
}

/// How often a key is in the sample, and how many rows that stands for.
#[derive(Default)]
struct Tally {
    occurrences: usize,
    rows: f64,
}

impl Compiler<'_> {
    /// Tells the listeners of the commonest value of `keys` in the sample of `exchange`, if that is hot.
    pub(super) fn announce_hot_key(&self, exchange: &Exchange, keys: &[Expr], schema: &Schema) {
        let total = exchange.size().rows;
        let average = total / exchange.by_reducer.len() as f64;
        let hot_rows = (HOT_REDUCERS * average).min(0.6 * total).max(MIN_HOT_ROWS);
        let reducers = exchange.by_reducer.iter();
        let largest = reducers.map(|size| size.rows).fold(0.0, f64::max);
        if largest < hot_rows {
            return;
        }

        let mut tallies: BTreeMap<&[u8], Tally> = BTreeMap::new();
        for (value, rows) in &exchange.sample {
            let tally = tallies.entry(value).or_default();
            tally.occurrences += 1;
            tally.rows += rows;
        }
        let commonest = tallies
            .into_iter()
            .max_by(|(_, a), (_, b)| a.rows.total_cmp(&b.rows));
        let Some((value, tally)) = commonest else {
            return;
        };
        if tally.rows < hot_rows || tally.occurrences < MIN_OCCURRENCES {
            return;
        }

        let names = Expr::list_text(keys, schema);
        let value = String::from_utf8_lossy(value);
        let key = match keys {
            [_] => format!("{names} = {value}"),
            _ => format!("({names}) = ({value})"),
        };
        // All of a key's rows are in one reducer, which bounds the estimate.
        let rows = tally.rows.min(largest);
        let context = &self.settings.context;
        context.announce_hot_key(exchange.stage(), key, rows as u64, total as u64);
    }
}
