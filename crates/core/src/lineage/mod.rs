//! The graph that RDDs record on the driver: untyped nodes, joined by narrow and shuffle
//! dependencies.
//!
//! Iterative jobs make the graph thousands deep, so every walk uses an explicit stack, and what must
//! recurse goes through [`crate::stack`].

mod describe;
mod locality;
mod node;
mod package;
mod reader;
mod reducers;
mod shuffle;
mod stages;
mod statuses;

pub(crate) use describe::{debug_string, dot};
pub use locality::Portion;
pub(crate) use locality::{Machines, Reads, Stored, preferences};
pub use node::{Dependency, Partitions};
pub(crate) use node::{KeyRoute, Link, Node, Owner};
pub(crate) use package::{Attachment, Package, PortableStep, Values, is_packing, with_packer};
pub use reader::ShuffleReader;
pub use reducers::Reducers;
pub use shuffle::Shuffle;
pub(crate) use stages::{parent_shuffles, upstream_shuffles};
pub use statuses::{MapTaskSize, ShuffleSizes, Volume};
