//! The two traits that make a format, what passes through them, and formats of any type as the
//! engine holds them.

mod about;
mod any_input;
mod any_output;
mod input;
mod options;
mod output;
mod predicate;
#[cfg(feature = "records")]
mod records;
mod row_filter;
mod sample;

pub use about::{About, OptionSpec, Settings, configured, options_of};
pub use any_input::AnyInput;
pub(crate) use any_input::{Reads, SentInput};
pub use any_output::AnyOutput;
pub(crate) use any_output::{SentOutput, Writes};
pub use input::{Batches, Cuts, Depth, DescribeRequest, Description, InputFormat, ReadRequest};
pub use options::Options;
pub use output::{BatchWriter, OutputFormat, Sink};
pub use predicate::{Bounds, Comparison, Predicate, Value};
pub use row_filter::RowFilter;
pub(crate) use sample::spread;
pub use sample::{Seen, Tally};
