//! Runs fatwood's tasks in other processes: on this machine, on Ray, on Slurm, or wherever you
//! start them.
//!
//! Call [`init`] at the top of `main`, and choose a master with `Context::builder().master(…)` or
//! `FATWOOD_MASTER`.
//!
//! ```
//! use fatwood_core::prelude::*;
//!
//! fn main() -> Result<()> {
//!     fatwood_cluster::init();
//!     let cx = Context::builder().master("local-cluster[2,1]").build()?;
//!     assert_eq!(cx.range(0..100, 4).map(|n| n * n).reduce(|a, b| a + b)?, Some(328_350));
//!     Ok(())
//! }
//! ```
//!
//! This crate moves bytes and starts processes. What the bytes mean is the business of
//! `fatwood-core`.

mod driver;
mod executor;
mod launch;
mod protocol;
mod transport;

use launch::EXECUTOR_FLAG;

/// Lets this program use a cluster. Call it first in `main`; that may be a `#[tokio::main]`.
///
/// An executor is another copy of this program, started with `--fatwood-executor` as its first
/// argument. There this call runs tasks until the driver is gone, and ends the process. So whatever
/// comes before it runs on every executor too, and whatever comes after it runs only on the driver.
pub fn init() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == EXECUTOR_FLAG) {
        executor::serve(executor::Options::parse(arguments));
    }
    fatwood_core::internal::LAUNCH.get_or_init(|| driver::start);
}

/// For fatwood's other crates. Nothing here is promised to stay.
#[doc(hidden)]
pub mod internal {
    pub use crate::executor::{Options, serve};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/cluster.md")]
struct Guide;
