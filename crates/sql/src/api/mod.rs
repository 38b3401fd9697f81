//! What a program holds and calls. A session makes DataFrames, a DataFrame knows its session, and
//! statements and writers use both, so these modules are one layer.

mod dataset;
mod frame;
mod session;
mod writer;

pub use dataset::{Dataset, Keyed};
pub use frame::{Batches, DataFrame, Grouped, Recorded};
#[cfg(test)]
pub(crate) use session::answer;
pub use session::{ColumnFacts, GlobalViews, Reader, Session, Statement, TableFacts, is_like};
pub use writer::Writer;
