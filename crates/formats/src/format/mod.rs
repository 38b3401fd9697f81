//! The two traits that make a format, and formats of any type as the engine holds them.

mod about;
mod any_input;
mod any_output;
mod input;
mod output;

pub use about::{About, OptionSpec, Settings, configured, options_of};
pub use any_input::AnyInput;
pub(crate) use any_input::{Reads, SentInput};
pub use any_output::AnyOutput;
pub(crate) use any_output::{SentOutput, Writes};
pub use input::{Batches, Cuts, Depth, DescribeRequest, Description, InputFormat, ReadRequest};
pub use output::{BatchWriter, OutputFormat, Sink};
