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
//! An [`Rdd`] records how to compute its partitions. An action cuts that lineage into stages at each shuffle, and runs a
//! task for each partition of each stage on the [`Context`]'s threads.

mod context;
mod error;
pub mod events;
mod execution;
mod lineage;
mod rdd;
mod scheduler;

pub use context::{Context, ContextBuilder, parse_size};
pub use error::{Error, Result};
pub use fatwood_formats as formats;
pub use rdd::{Rdd, Record};

/// What nearly every program needs.
pub mod prelude {
    pub use crate::{Context, Rdd, Record, Result};
}

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        execution::{Fault, Job, Task},
        lineage::{Dependency, Determinism, Partitions, Shuffle},
        rdd::{Chunks, Recipe},
    };
}
