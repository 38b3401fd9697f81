//! Which reducer each row goes to.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        datatypes::{Schema, SchemaRef},
        row::{RowConverter, Rows, SortField},
    },
    common::{
        Result,
        hash_utils::{RandomState, create_hashes},
    },
    physical_expr::{PhysicalExpr, PhysicalSortExpr},
};
use fatwood_shuffle::internal::{RangeBounds, RoundRobin, partition_of_hash};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::expressions::{SentKeys, SentOrder};

/// Not a seed that DataFusion's own hash tables use.
const SEED: u64 = 0x0066_6174_776f_6f64;

/// The rule of one shuffle.
pub(crate) enum Route {
    /// All to one reducer.
    Gather,
    /// All to one reducer, with a sample of the keys for the driver.
    Sample(Arc<SortKeys>),
    Hash(Vec<Arc<dyn PhysicalExpr>>, usize),
    Range(Arc<SortKeys>, RangeBounds<Vec<u8>>),
    RoundRobin(usize),
}

/// Turns rows into bytes that compare as the rows do.
pub(crate) struct SortKeys {
    order: Vec<PhysicalSortExpr>,
    converter: RowConverter,
}

impl SortKeys {
    pub fn new(order: &[PhysicalSortExpr], schema: &Schema) -> Result<Arc<Self>> {
        let field = |key: &PhysicalSortExpr| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options));
        let converter = RowConverter::new(order.iter().map(field).collect::<Result<_>>()?)?;
        Ok(Arc::new(Self { order: order.to_vec(), converter }))
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&evaluate(self.order.iter().map(|key| &key.expr), batch)?)?)
    }
}

impl Route {
    pub fn reducers(&self) -> usize {
        match self {
            Self::Gather | Self::Sample(_) => 1,
            Self::Hash(_, reducers) | Self::RoundRobin(reducers) => *reducers,
            Self::Range(_, bounds) => bounds.partitions(),
        }
    }

    /// Appends the reducer of each row to `reducers`.
    pub(super) fn assign(&self, batch: &RecordBatch, turns: &mut RoundRobin, reducers: &mut Vec<u32>) -> Result<()> {
        match self {
            Self::Gather | Self::Sample(_) => reducers.resize(reducers.len() + batch.num_rows(), 0),
            Self::RoundRobin(_) => reducers.extend((0..batch.num_rows()).map(|_| turns.next_partition() as u32)),
            Self::Hash(keys, count) => {
                let mut hashes = vec![0; batch.num_rows()];
                create_hashes(&evaluate(keys, batch)?, &RandomState::with_seed(SEED), &mut hashes)?;
                reducers.extend(hashes.into_iter().map(|hash| partition_of_hash(hash, *count) as u32));
            }
            Self::Range(keys, bounds) => {
                let rows = keys.encode(batch)?;
                let heads = Vec::from_iter(bounds.keys().iter().map(|bound| head(bound)));
                let partition = |key: &[u8]| {
                    let own = head(key);
                    let below = heads.partition_point(|&bound| bound < own);
                    if heads.get(below) == Some(&own) { bounds.partition(|bound| &bound[..] <= key) } else { below }
                };
                reducers.extend(rows.iter().map(|row| partition(row.data()) as u32));
            }
        }
        Ok(())
    }
}

/// The first eight bytes of a key, with zeros for any that are missing. They settle most comparisons.
#[inline]
pub(crate) fn head(key: &[u8]) -> u64 {
    let short =
        || key.iter().zip((0..64).step_by(8).rev()).fold(0, |sum, (&byte, shift)| sum | u64::from(byte) << shift);
    key.first_chunk().map_or_else(short, |eight| u64::from_be_bytes(*eight))
}

pub(crate) fn evaluate<'a>(
    keys: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    keys.into_iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// A route with the schema of its rows, which an executor needs to decode its keys.
pub(crate) struct Routing(pub Route, pub SchemaRef);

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
            Self::Range(order, bounds) => Route::Range(SortKeys::new(&order.open(schema)?, schema)?, bounds),
            Self::RoundRobin(reducers) => Route::RoundRobin(reducers),
        })
    }
}

impl Serialize for Routing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (Sent::new(&self.0).map_err(ser::Error::custom)?, &self.1).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Routing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (route, schema) = <(Sent, SchemaRef)>::deserialize(deserializer)?;
        Ok(Self(route.open(&schema).map_err(de::Error::custom)?, schema))
    }
}
