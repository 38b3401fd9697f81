//! Keeping computed partitions: in the cache, which may lose them, or in a checkpoint, which
//! replaces their lineage.

mod cache;
mod checkpoint;

pub(crate) use cache::Cache;
