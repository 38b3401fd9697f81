//! SQL over files, compiled to RDD stages.
//!
//! ```
//! use fatwood_sql::prelude::*;
//!
//! # fn main() -> Result<()> {
//! let session = Session::local()?;
//! let half = session.sql("SELECT 7 / 2 AS Half")?;
//! let mut csv = Vec::new();
//! half.write().format("csv").stream_to(&mut csv)?;
//! assert_eq!(csv, b"Half\n3.5\n");
//! # Ok(())
//! # }
//! ```
//!
//! DataFusion parses and optimises a query as if it had one partition. The compiler then cuts that plan into stages,
//! and adds every exchange itself. Each task runs a private copy of its stage's plan.

mod compile;
mod data_frame;
mod error;
mod plan;
mod run;
mod semantics;
mod session;
mod write;

pub use data_frame::DataFrame;
pub use error::{Error, Result};
pub use fatwood_core::formats;
pub use session::Session;
pub use write::{SaveMode, Writer};

/// What nearly every program needs.
pub mod prelude {
    pub use fatwood_core::{Context, Files, Rdd};

    pub use crate::{DataFrame, Result, SaveMode, Session};
}
