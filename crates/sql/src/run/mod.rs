//! What runs inside tasks: a private copy of the stage's plan, fed by RDDs and drained into shuffle blocks.

mod blocks;
mod expressions;
mod facts;
mod feed;
mod memory;
mod poll;
mod results;
mod route;
mod scatter;
mod stage;

pub(crate) use blocks::{HeldBatch, batches, logical_size, read_blocks, row_width, with_schema};
pub(crate) use feed::{FeedExec, Rows};
pub(crate) use poll::block_on;
pub(crate) use results::{conflict, results};
pub(crate) use route::{Route, Routing, SortKeys};
pub(crate) use scatter::write_blocks;
pub(crate) use stage::Runtime;
