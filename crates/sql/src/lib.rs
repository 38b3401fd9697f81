//! DataFrames, typed Datasets and SQL: three ways to write one lazy plan, which runs as RDD stages.
//!
//! ```
//! use fatwood_sql::prelude::*;
//!
//! # fn main() -> Result<()> {
//! let session = Session::local()?;
//! let numbers = session.range(500).to_df(["number"])?;
//! numbers.select([col("number") + 10])?.create_or_replace_temp_view("shifted")?;
//! let total = session.sql("SELECT sum(`number + 10`) FROM shifted")?.as_dataset::<i64>()?;
//! assert_eq!(total.map(|total| total / 500).collect()?, [259]);
//! # Ok(())
//! # }
//! ```
//!
//! Names and types are resolved here, by Spark's rules. DataFusion optimises the plan as if it had
//! one partition. The compiler then cuts it into stages, and adds every exchange itself. Each task
//! runs a private copy of its stage's plan.

mod catalog;
mod column;
mod dataset;
mod frame;
mod logical;
mod optimizer;
mod pipeline;
mod planner;
mod resolve;
mod session;
mod syntax;
mod tasks;
mod types;
mod write;

pub use column::{Case, Column, IntoColumn, Window, functions};
pub use dataset::{Dataset, Keyed};
pub use fatwood_core::{Error, Result, formats};
pub use fatwood_functions::Aggregator;
pub use frame::{Batches, DataFrame, Grouped, Join, Missing};
pub use session::{Reader, Session, Statement};
pub use types::{ColumnIndex, DataType, Field, Interval, IntervalField, Row, Schema};
pub use write::{SaveMode, Writer};

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::pipeline::Program;
}

/// What nearly every program needs.
pub mod prelude {
    pub use fatwood_core::prelude::*;

    pub use crate::{
        Aggregator, Column, DataFrame, DataType, Dataset, Join, Missing, Row, SaveMode, Schema,
        Session, Window,
        functions::{col, expr, lit, when},
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/dataframes.md")]
struct Guide;
