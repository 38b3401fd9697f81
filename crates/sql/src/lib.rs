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
//! A query passes through the folders of this crate in order, and imports form no cycle.
//! `parser` and `column` make syntax trees, and `plan` puts them in one unresolved plan.
//! `analyzer` settles its names and types by Spark's rules, with the `catalog` and the session's
//! `environment`, and gives a `logical` plan. `optimizer` rewrites that, `planner` cuts it into
//! stages of `tasks`, and `write` makes files of the last stage. `api` is what a program calls.

mod analyzer;
mod api;
mod catalog;
mod column;
mod environment;
mod home;
mod logical;
mod optimizer;
mod parser;
mod plan;
mod planner;
mod tasks;
mod types;
mod write;

pub use api::{Batches, DataFrame, Dataset, Grouped, Keyed, Reader, Session, Statement, Writer};
pub use column::{Case, Column, IntoColumn, Window, functions};
pub use fatwood_core::{Error, Result, formats};
pub use fatwood_functions::Aggregator;
#[doc(hidden)]
pub use fatwood_functions::library::help as function_help;
#[doc(hidden)]
pub use fatwood_tables::register as add_table_sources;
#[doc(hidden)]
pub use home::at_home;
pub use plan::{Join, Missing};
pub use types::{ColumnIndex, DataType, Field, Interval, IntervalField, Row, Schema};
pub use write::SaveMode;

/// For the Spark Connect server. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        analyzer::{UPDATE_FIELDS, spark_name},
        api::{ColumnFacts, GlobalViews, Recorded, TableFacts, is_like},
        column::case_of,
        environment::{TableCall, TableFunction},
        parser::{
            Matching, Merge, MergeAction, MergeClause, NewValue, TABLE_ARGUMENT, all_rows_named,
            ast, call, in_backticks, in_quotes, numbered_parameter, type_named,
        },
        plan::{CORRELATED_VIEW, column_at, untagged},
    };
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
