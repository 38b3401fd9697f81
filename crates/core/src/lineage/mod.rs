//! The graph that RDDs record: untyped nodes, joined by narrow and shuffle dependencies.
//!
//! Iterative jobs make it thousands deep, so every walk uses an explicit stack, and what must
//! recurse goes through [`Deep`].

mod deep;
mod describe;
mod locality;
mod node;
mod reader;
mod reducers;
mod shuffle;
mod site;
mod stages;
mod statuses;

pub(crate) use deep::{Deep, with_room};
pub(crate) use describe::{debug_string, dot};
pub use locality::Portion;
pub(crate) use locality::{Machines, Reads, Stored, preferences};
pub use node::{Dependency, Determinism, Partitions};
pub(crate) use node::{Header, Link, Node};
pub use reader::ShuffleReader;
pub use reducers::Reducers;
pub use shuffle::Shuffle;
pub use site::Site;
pub(crate) use site::{caught, unwound};
pub(crate) use stages::{parent_shuffles, upstream_shuffles};
pub use statuses::{ShuffleSizes, Volume};
