//! The physical plan, and the operators that run it.
//!
//! This crate serves `fatwood-sql`, and knows nothing of SQL text, names, the catalog or the
//! scheduler. Nothing here is promised to stay.
//!
//! A [`plan::Plan`] is plain data. Each task of a [`Stage`] builds its own operators from it. An
//! operator is an iterator of batches, which runs on the task's thread. It reserves memory before it
//! grows, and spills when that is refused.

#![allow(missing_docs, reason = "only fatwood's other crates use these items")]

mod batches;
mod codegen;
mod context;
pub mod exchange;
mod key_set;
mod keys;
mod operators;
pub mod plan;
mod select;
mod spill;
mod stage;
mod team;

pub use batches::{Batches, batch, lazy, logical_size, row_width, with_schema};
pub use codegen::{Codegen, compilable};
pub use context::TaskContext;
pub use exchange::HeldBatch;
pub use key_set::KeySet;
pub use keys::{integers, is_integer};
pub use operators::table_bytes;
pub use stage::{Meters, OperatorReport, Stage};
