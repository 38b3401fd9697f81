//! Formats of any type, linked or loaded, as the engine holds them. An [`AnyInput`] or an
//! [`AnyOutput`] guards the calls to its format, and can be sent to another process.

mod input;
mod library;
mod output;
mod table;

pub use input::AnyInput;
pub(crate) use input::{Reads, SentInput};
pub(crate) use library::{Address, FormatLibrary, make_addressable};
pub use output::AnyOutput;
pub(crate) use output::{SentOutput, Writes};
