//! How records move between fatwood's stages: partitioners, block files, spilling, and the memory
//! budget.
//!
//! This crate serves fatwood's other crates, and knows nothing of RDDs, formats or the network.
//! Programs use it through `fatwood-core`.

mod block;
mod block_file;
mod budget;
mod codec;
mod cpu;
mod error;
mod map_output;
mod packed;
mod partition;
mod records;
mod resources;
mod scratch;
mod spill;
mod spill_file;

pub use codec::Codec;
pub use error::{Error, Result};
pub use map_output::Storage;

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        block::{Block, EncodedBlock, Fetched},
        block_file::disk_bytes_of_thread,
        budget::{MIN_TASKS_AT_ONCE, MemoryBudget, QUERY_TASK_BYTES, Reservation, query_slots},
        codec::{decode_value, encode_value},
        cpu::{SharedWork, cpu_time_of_thread},
        map_output::{BlockInfo, MapOutput, MapWriter},
        packed::{Packed, read_frame, write_frame},
        partition::{
            RangeBounds, RoundRobin, Sampler, hash_partition, partition_of_hash, range_bounds,
        },
        records::{RecordBlock, RecordWriter, decode_records},
        resources::Resources,
        scratch::Scratch,
        spill::{Aggregation, CHUNK, HashJoin, Sorter, Table},
        spill_file::{SpillFile, SpilledBlock},
    };
}
