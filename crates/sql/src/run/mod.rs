//! What runs inside tasks: a private copy of the stage's plan, fed by RDDs and drained into shuffle blocks.

mod blocks;
mod feed;
mod memory;
mod poll;
mod route;
mod scatter;
mod stage;

pub(crate) use blocks::{batches, logical_size, read_blocks, results, row_width, with_schema};
pub(crate) use feed::FeedExec;
pub(crate) use poll::block_on;
pub(crate) use route::{Route, SortKeys};
pub(crate) use scatter::write_blocks;
pub(crate) use stage::Runtime;
