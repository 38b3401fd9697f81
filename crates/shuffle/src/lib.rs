//! How records move between fatwood's stages: partitioners, block files, spilling, and the memory budget.
//!
//! This crate serves fatwood's other crates, and knows nothing of RDDs, formats or the network. Programs use it
//! through `fatwood-core`.

mod aggregate;
mod block_file;
mod budget;
mod error;
mod map_output;
mod partition;
mod records;
mod scratch;

pub use error::{Error, Result};

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        aggregate::{Aggregation, Table},
        budget::{MemoryBudget, Reservation},
        map_output::{Block, BlockFetcher, BlockInfo, Fetched, MapOutput, MapWriter, Resources},
        partition::{RangeBounds, RoundRobin, Sampler, hash_partition, partition_of_hash},
        records::{RecordWriter, decode_records},
        scratch::Scratch,
    };
}
