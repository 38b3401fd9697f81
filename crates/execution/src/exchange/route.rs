//! Which reducer each row goes to.

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::Schema,
};
use datafusion_common::{
    Result,
    hash_utils::{RandomState, create_hashes},
};
use fatwood_functions::{
    expr::{BoundExpr, Expr, evaluate},
    semantics::{key_prefix, normalised},
};
use fatwood_shuffle::internal::{RangeBounds, RoundRobin, partition_of_hash};
use serde::{Deserialize, Serialize};

use crate::{keys::SortKeys, plan::SortKey, select::bind_all};

/// The seed of a shuffle's hashes. It is fixed, so that a retry routes each row as before.
const SEED: u64 = 0x0066_6174_776f_6f64;

/// The rule of one shuffle.
#[derive(Serialize, Deserialize)]
pub enum Route {
    /// All to one reducer.
    Gather,
    /// All to one reducer, with a sample of the keys for the driver.
    Sample(Vec<SortKey>),
    /// By the hash of the keys, to this many reducers.
    Hash(Vec<Expr>, usize),
    /// By the range that the sort key falls in.
    Range(Vec<SortKey>, RangeBounds<Vec<u8>>),
    /// To each of this many reducers in turn.
    RoundRobin(usize),
}

impl Route {
    pub fn reducers(&self) -> usize {
        match self {
            Self::Gather | Self::Sample(_) => 1,
            Self::Hash(_, reducers) | Self::RoundRobin(reducers) => *reducers,
            Self::Range(_, bounds) => bounds.partitions(),
        }
    }
}

/// A route, as one task follows it.
pub(crate) struct Router<'a> {
    pub reducers: usize,
    rule: Rule<'a>,
}

enum Rule<'a> {
    Turns(RoundRobin),
    Hash {
        keys: Vec<BoundExpr>,
        seed: u64,
    },
    Range {
        keys: SortKeys,
        bounds: &'a RangeBounds<Vec<u8>>,
        /// The [`key_prefix`] of each bound.
        prefixes: Vec<u64>,
    },
}

impl<'a> Router<'a> {
    /// The router for one attempt at `partition`, whose rows have the columns of `schema`.
    pub fn new(route: &'a Route, schema: &Schema, partition: usize) -> Result<Self> {
        let reducers = route.reducers();
        let rule = match route {
            Route::Gather | Route::Sample(_) | Route::RoundRobin(_) => {
                Rule::Turns(RoundRobin::new(partition, reducers))
            }
            Route::Hash(keys, _) => Rule::Hash {
                keys: bind_all(keys, schema, partition)?,
                seed: SEED,
            },
            Route::Range(order, bounds) => Rule::Range {
                keys: SortKeys::new(order, schema, partition)?,
                bounds,
                prefixes: bounds.keys().iter().map(|key| key_prefix(key)).collect(),
            },
        };
        Ok(Self { reducers, rule })
    }

    /// A router that divides an operator's rows for spilling. `depth` is how often they have been
    /// divided so before. Each depth hashes otherwise, and none as the shuffle that brought the rows.
    pub fn for_spilling(keys: Vec<BoundExpr>, parts: usize, depth: u32) -> Self {
        let seed = SEED.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64.wrapping_pow(depth + 1));
        Self {
            reducers: parts,
            rule: Rule::Hash { keys, seed },
        }
    }

    /// Appends the reducer of each row to `reducers`.
    pub fn assign(&mut self, batch: &RecordBatch, reducers: &mut Vec<u32>) -> Result<()> {
        match &mut self.rule {
            Rule::Turns(turns) => {
                reducers.extend((0..batch.num_rows()).map(|_| turns.next_partition() as u32));
            }
            Rule::Hash { keys, seed } => {
                let keys: Vec<ArrayRef> = evaluate(&*keys, batch)?.iter().map(normalised).collect();
                let mut hashes = vec![0; batch.num_rows()];
                create_hashes(&keys, &RandomState::with_seed(*seed), &mut hashes)?;

                let count = self.reducers;
                let reducer_of = |hash| partition_of_hash(hash, count) as u32;
                reducers.extend(hashes.into_iter().map(reducer_of));
            }
            Rule::Range {
                keys,
                bounds,
                prefixes,
            } => {
                let rows = keys.encode(batch)?;
                let prefixes = &prefixes[..];
                let reducer_of = |key: &[u8]| {
                    let prefix = key_prefix(key);
                    let below = prefixes.partition_point(|&bound| bound < prefix);
                    if prefixes.get(below) == Some(&prefix) {
                        bounds.partition(|bound| &bound[..] <= key)
                    } else {
                        below
                    }
                };
                reducers.extend(rows.iter().map(|row| reducer_of(row.data()) as u32));
            }
        }
        Ok(())
    }
}
