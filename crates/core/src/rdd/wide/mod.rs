//! Steps that bring records together from many partitions. Each ends a stage in a shuffle, and each
//! spills.

mod combine;
mod combiner;
mod exchange;
mod group;
mod join;
mod map_side;
mod partitioner;
mod radix;
mod repartition;
mod sets;
mod sort;
mod summary;

use combiner::Combiner;
pub(super) use combiner::{Combine, reducing, starting_from};
pub(super) use map_side::MapSide;
pub(super) use partitioner::Placement;
pub use partitioner::{HashPartitioner, Partitioner};
pub(super) use sort::total_order;
