//! Lazy, partitioned collections that survive failures: the engine under fatwood.
//!
//! ```
//! use fatwood_core::prelude::*;
//!
//! # fn main() -> Result<()> {
//! let cx = Context::local()?;
//! let lines = cx.parallelize(["oak elm".to_owned(), "oak".to_owned()], 2);
//! let counts = lines
//!     .flat_map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>())
//!     .map(|word| (word, 1_u64))
//!     .reduce_by_key(|a, b| a + b); // nothing has run yet
//! let mut counts = counts.collect()?;
//! counts.sort();
//! assert_eq!(counts, [("elm".to_owned(), 1), ("oak".to_owned(), 2)]);
//! # Ok(())
//! # }
//! ```
//!
//! An [`Rdd`] records how to compute its partitions. An action cuts that lineage into stages at
//! each shuffle, and runs a task for each partition of each stage on the [`Context`]'s threads.

mod context;
mod error;
pub mod events;
mod execution;
mod lineage;
mod persistence;
mod rdd;
mod remote;
mod scheduler;
mod sharing;

pub use context::{Context, ContextBuilder};
pub use error::{BoxError, Error, Result};
pub use fatwood_formats as formats;
pub use fatwood_formats::Files;
pub use fatwood_shuffle::{Codec, Storage};
#[cfg(feature = "text")]
pub use rdd::{Emitter, Text};
pub use rdd::{
    HashPartitioner, Iter, Number, Output, Partition, Partitioner, Pending, Rdd, Record, Stats,
};
pub use sharing::{Accumulator, Broadcast};

/// What nearly every program needs.
pub mod prelude {
    pub use crate::{
        Context, Files, HashPartitioner, Output, Partitioner, Rdd, Record, Result, Storage,
    };
}

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use fatwood_formats::internal::remove_copies;

    pub use crate::{
        context::{
            ClusterSettings, EXECUTOR_WAIT, LAUNCH, MAX_THREADS, Master, MasterKind,
            default_memory, parse_size,
        },
        events::{log::EVENT_LOG_VERSION, totals::OperatorTotals},
        execution::{Desk, Fault, Job, JobGroup, Member, Purpose, Task},
        lineage::{
            Dependency, Determinism, Partitions, Portion, Reducers, Shuffle, ShuffleReader,
            ShuffleSizes, Site, Volume,
        },
        rdd::{Chunks, Recipe, Upstream},
        remote::{
            Assigned, BlockRequest, Executors, Link, MapSummary, Order, Piece, Product, Question,
            Reply, Sealed, Unseal, Worker,
        },
        scheduler::ExecutorId,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rdd-guide.md")]
struct Guide;
