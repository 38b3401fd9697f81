//! The graph that RDDs record: untyped nodes, joined by narrow and shuffle dependencies.
//!
//! Iterative jobs make it thousands deep, so every walk uses an explicit stack, and what must recurse goes through
//! [`Deep`].

mod deep;
mod describe;
mod node;
mod reducers;
mod shuffle;
mod site;
mod stages;

pub(crate) use deep::{Deep, with_room};
pub(crate) use describe::{debug_string, dot};
pub use node::{Dependency, Determinism, Partitions};
pub(crate) use node::{Header, Link, Node};
pub use reducers::Reducers;
pub use shuffle::Shuffle;
pub use site::Site;
pub(crate) use site::unwound;
pub(crate) use stages::{parent_shuffles, upstream_shuffles};
