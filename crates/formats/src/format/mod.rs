//! The two traits that make a format, and what passes through them.

mod about;
mod input;
mod options;
mod output;
mod predicate;
mod row_filter;
mod sample;
mod usage;

pub use about::{About, OptionSpec, Settings, configured, options_of};
pub use input::{Batches, Cuts, Depth, DescribeRequest, Description, InputFormat, ReadRequest};
pub use options::{InputOptions, Options};
pub use output::{BatchWriter, OutputFormat, Sink};
pub use predicate::{Bounds, Comparison, Predicate, Value};
pub use row_filter::RowFilter;
pub(crate) use sample::spread;
pub use sample::{Seen, Tally};
pub use usage::Usage;
