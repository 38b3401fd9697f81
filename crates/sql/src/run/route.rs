//! Which reducer each row goes to.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::RecordBatch,
        datatypes::{Schema, SchemaRef},
    },
    common::{
        Result,
        hash_utils::{RandomState, create_hashes},
    },
    physical_expr::PhysicalExpr,
};
use fatwood_shuffle::internal::{RangeBounds, RoundRobin, partition_of_hash};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{
    SortKeys, evaluate,
    expressions::{SentKeys, SentOrder},
    head,
};

/// The seed of hash routes. It differs from those that DataFusion's own hash tables use.
const SEED: u64 = 0x0066_6174_776f_6f64;

/// The rule of one shuffle.
pub(crate) enum Route {
    /// All to one reducer.
    Gather,
    /// All to one reducer, with a sample of the keys for the driver.
    Sample(Arc<SortKeys>),
    /// By the hash of the keys, to this many reducers.
    Hash(Vec<Arc<dyn PhysicalExpr>>, usize),
    /// By the range that the sort key falls in.
    Range(Arc<SortKeys>, RangeBounds<Vec<u8>>),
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

/// A route, as one map task follows it.
pub(super) struct Router<'a> {
    route: &'a Route,
    turns: RoundRobin,
    /// The [`head`] of each bound, if the route is by range.
    heads: Vec<u64>,
}

impl<'a> Router<'a> {
    pub fn new(route: &'a Route, partition: usize) -> Self {
        let heads = match route {
            Route::Range(_, bounds) => bounds.keys().iter().map(|bound| head(bound)).collect(),
            _ => Vec::new(),
        };
        Self {
            route,
            turns: RoundRobin::new(partition, route.reducers()),
            heads,
        }
    }

    /// Appends the reducer of each row to `reducers`.
    pub fn assign(&mut self, batch: &RecordBatch, reducers: &mut Vec<u32>) -> Result<()> {
        let Self {
            route,
            turns,
            heads,
        } = self;
        match route {
            Route::Gather | Route::Sample(_) => {
                reducers.resize(reducers.len() + batch.num_rows(), 0)
            }
            Route::RoundRobin(_) => {
                reducers.extend((0..batch.num_rows()).map(|_| turns.next_partition() as u32))
            }
            Route::Hash(keys, count) => {
                let mut hashes = vec![0; batch.num_rows()];
                create_hashes(
                    &evaluate(keys, batch)?,
                    &RandomState::with_seed(SEED),
                    &mut hashes,
                )?;
                reducers.extend(
                    hashes
                        .into_iter()
                        .map(|hash| partition_of_hash(hash, *count) as u32),
                );
            }
            Route::Range(keys, bounds) => {
                let rows = keys.encode(batch)?;
                let heads = &heads[..];
                let partition = |key: &[u8]| {
                    let key_head = head(key);
                    let below = heads.partition_point(|&bound| bound < key_head);
                    if heads.get(below) == Some(&key_head) {
                        bounds.partition(|bound| &bound[..] <= key)
                    } else {
                        below
                    }
                };
                reducers.extend(rows.iter().map(|row| partition(row.data()) as u32));
            }
        }
        Ok(())
    }
}

/// A route with the schema of its rows, which an executor needs to decode its keys.
pub(crate) struct Routing {
    pub route: Route,
    schema: SchemaRef,
}

impl Routing {
    /// Copies `route`. The keys are encoded and decoded once, so that they are guarded on threads
    /// as they are in an executor.
    pub fn new(route: &Route, schema: SchemaRef) -> Result<Self> {
        Ok(Self {
            route: Sent::new(route)?.open(&schema)?,
            schema,
        })
    }
}

/// The encoded form of a [`Route`].
#[derive(Serialize, Deserialize)]
enum Sent {
    Gather,
    Sample(SentOrder),
    Hash(SentKeys, usize),
    Range(SentOrder, RangeBounds<Vec<u8>>),
    RoundRobin(usize),
}

impl Sent {
    fn new(route: &Route) -> Result<Self> {
        Ok(match route {
            Route::Gather => Self::Gather,
            Route::Sample(keys) => Self::Sample(SentOrder::new(&keys.order)?),
            Route::Hash(keys, reducers) => Self::Hash(SentKeys::new(keys)?, *reducers),
            Route::Range(keys, bounds) => Self::Range(SentOrder::new(&keys.order)?, bounds.clone()),
            Route::RoundRobin(reducers) => Self::RoundRobin(*reducers),
        })
    }

    fn open(self, schema: &Schema) -> Result<Route> {
        Ok(match self {
            Self::Gather => Route::Gather,
            Self::Sample(order) => Route::Sample(SortKeys::new(&order.open(schema)?, schema)?),
            Self::Hash(keys, reducers) => Route::Hash(keys.open(schema)?, reducers),
            Self::Range(order, bounds) => {
                Route::Range(SortKeys::new(&order.open(schema)?, schema)?, bounds)
            }
            Self::RoundRobin(reducers) => Route::RoundRobin(reducers),
        })
    }
}

impl Serialize for Routing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = Sent::new(&self.route).map_err(ser::Error::custom)?;
        (sent, &self.schema).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Routing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (route, schema) = <(Sent, SchemaRef)>::deserialize(deserializer)?;
        Ok(Self {
            route: route.open(&schema).map_err(de::Error::custom)?,
            schema,
        })
    }
}
