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
mod driver;
mod error;
pub mod events;
mod executor;
mod lineage;
mod protocol;
mod rdd;
mod record;
mod scheduler;
mod sharing;
mod stack;
mod step;

pub use context::{Context, ContextBuilder};
pub use error::{BoxError, Error, Result};
pub use fatwood_formats as formats;
pub use fatwood_formats::Files;
pub use fatwood_shuffle::{Codec, Storage};
#[cfg(feature = "text")]
pub use rdd::{Emitter, Text};
pub use rdd::{HashPartitioner, Iter, Number, Output, Partition, Partitioner, Pending, Rdd, Stats};
pub use record::Record;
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
    pub use fatwood_formats::internal::{SigningKey, remove_copies};

    pub use crate::{
        context::{
            ClusterSettings, EXECUTOR_WAIT, JobGroup, LAUNCH, MAX_THREADS, Master, MasterKind,
            default_memory, parse_size,
        },
        driver::{Capacity, DriverEndpoint, ExecutorInfo, TaskProgress},
        error::Detailed,
        events::{log::EVENT_LOG_VERSION, totals::OperatorTotals},
        executor::{Executor, Task, partition_of_thread, task_of_thread},
        lineage::{
            Dependency, MapTaskSize, Partitions, Portion, Reducers, Shuffle, ShuffleReader,
            ShuffleSizes, Volume,
        },
        protocol::{
            BlockRequest, Executors, Fault, Link, MapSummary, Order, Piece, Product, Question,
            Reply, Sealed, TaskDescription, Unseal,
        },
        rdd::{Chunks, Job, Purpose, Recipe, Upstream},
        scheduler::ExecutorId,
        step::{Determinism, Site},
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rdd-guide.md")]
struct Guide;
