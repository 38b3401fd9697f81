//! The graph that RDDs record: untyped nodes, joined by narrow and shuffle dependencies.
//!
//! Iterative jobs make it thousands deep, so every walk uses an explicit stack, and what must recurse goes through
//! [`Deep`].

mod deep;
mod describe;
mod node;
mod shuffle;
mod stages;

pub(crate) use deep::{Deep, with_room};
pub(crate) use describe::debug_string;
pub use node::{Dependency, Determinism, Partitions};
pub(crate) use node::{Link, Node};
pub use shuffle::Shuffle;
pub(crate) use stages::{parent_shuffles, upstream_shuffles};
