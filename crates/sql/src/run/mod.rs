//! What runs inside tasks: a private copy of the stage's plan, fed by RDDs and drained into shuffle
//! blocks.

mod blocks;
mod cancel;
mod carried;
mod expressions;
mod feed;
mod guards;
mod key_set;
mod keys;
mod leaf;
mod memory;
mod plan_properties;
mod poll;
mod results;
mod route;
mod scan;
mod scatter;
mod stage;

pub(crate) use blocks::{
    HeldBatch, batch, batches, logical_size, one_row, read_blocks, row_width, with_schema,
};
pub(crate) use expressions::StandaloneExpr;
pub(crate) use feed::{FeedExec, Rows};
pub(crate) use guards::is_harmless;
#[cfg(feature = "codegen")]
pub(crate) use guards::unguarded;
pub(crate) use key_set::KeySet;
pub(crate) use keys::{SortKeys, evaluate, head};
pub(crate) use leaf::leaf;
pub(crate) use poll::{block_on, spawn};
pub(crate) use results::{conflict, results};
pub(crate) use route::{Route, Routing};
pub(crate) use scan::{Reading, RuntimeFilter, ScanCondition};
pub(crate) use scatter::write_blocks;
pub(crate) use stage::{Runtime, Totals};
