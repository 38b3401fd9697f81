//! Spark's types, casts, arithmetic and functions, and the expressions that are made of them.
//!
//! This crate serves fatwood's other crates, and knows nothing of plans, sessions or RDDs. Programs
//! use it through `fatwood-sql`. Nothing in its modules is promised to stay.
//!
//! Each module imports only from those before it: `error` and `stack`; `types`, which gives each SQL
//! type its Arrow type; `semantics`, with the casts and operators; `expr`, which is how a task gets
//! and evaluates an expression; and `library`, with the functions that a query calls by name.

#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod expr;
#[doc(hidden)]
pub mod library;
#[doc(hidden)]
pub mod semantics;
#[doc(hidden)]
pub mod stack;
#[doc(hidden)]
pub mod types;

use error::{Error, Result};
pub use library::Aggregator;
pub use types::{Interval, IntervalField};
