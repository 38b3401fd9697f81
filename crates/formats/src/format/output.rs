//! The traits for writing.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::Settings;
use crate::Result;

/// Where one file's bytes go. The engine buffers, compresses and commits them.
pub type Sink<'a> = Box<dyn Write + Send + 'a>;

/// A way to write a kind of file. The type's fields are its [options](Settings).
///
/// The engine compresses the file as its name or the option `compression` asks, unless the format
/// has that option itself.
pub trait OutputFormat: Settings {
    /// The name that users select the format by, in lower case.
    const NAME: &'static str;

    /// The file extensions that select the format. Parts in a folder get the first.
    const EXTENSIONS: &'static [&'static str] = &[];

    /// Whether a file is what one without rows holds, followed by bytes for each row that depend on
    /// no other, as in CSV.
    ///
    /// Many tasks then share the work of one file, each with many short-lived writers.
    const HAS_INDEPENDENT_ROWS: bool = false;

    /// Starts one file. A schema that the format cannot hold should be refused here.
    ///
    /// Each attempt of a task calls it for each part of a folder, on many threads at once and
    /// perhaps in other processes. For a single file, the driver does. After an error or a panic,
    /// here or in the writer, the job leaves no output.
    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>>;
}

/// Writes one file. If it is dropped before [`finish`](Self::finish), the engine discards the file.
pub trait BatchWriter: Send {
    /// Appends rows, which have the writer's schema. Text may be `Utf8` or `Utf8View`.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Writes whatever ends the file.
    fn finish(self: Box<Self>) -> Result<()>;
}
