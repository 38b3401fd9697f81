//! The two traits that make a format.

use std::{io::Write, ops::Range};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::{
    Bounds, OptionSpec, Options, Predicate, Result, Source,
    linked::{LinkedInput, LinkedOutput},
};

/// The records of one byte range. The engine stops at the first error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A way to read a kind of file.
///
/// The driver calls [`describe`](Self::describe) and [`cuts`](Self::cuts). Tasks call [`read`](Self::read), on many
/// threads at once, and again for the same range after a failure. Every method blocks.
///
/// On a cluster each executor makes its own copy, so the type must have no fields. A reader learns what the driver found
/// through the schema's metadata.
///
/// **The split law:** however a file is cut, the records of its ranges, concatenated, equal the records of the whole
/// file. The usual way to keep it is to give each record to the range in which its first byte lies.
pub trait InputFormat: LinkedInput + Send + Sync + 'static {
    /// The name that users select it by, in lower case.
    fn name(&self) -> &str;

    /// The file extensions that select it, in lower case and without the dot.
    fn extensions(&self) -> &[&str];

    /// The options that it reads.
    fn options(&self) -> &[OptionSpec] {
        &[]
    }

    /// Whether a file whose extension names no format is in this one. Later formats of a registry are asked first.
    ///
    /// `name` is in lower case, and `head` is the first 32 KiB of its content, decompressed and without a byte order mark.
    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        let _ = (name, head);
        false
    }

    /// Finds one schema for all of `files`, of which there is at least one.
    fn describe(&self, files: &[Source], options: &Options, depth: Depth) -> Result<Description>;

    /// Where `file` may be cut. Never asked about a compressed file.
    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        let _ = (file, options);
        Ok(Cuts::Nowhere)
    }

    /// Reads the records of one range, with exactly the columns of [`ReadRequest::schema`].
    ///
    /// The engine stops reading by dropping the iterator.
    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches>;
}

/// How much of the data [`InputFormat::describe`] must look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// A quick look will do. A reader reports a record that contradicts it as a schema conflict.
    Sample,
    /// The same, and the input has more files than these.
    SomeFiles,
    /// A sample was wrong: the schema must fit every record.
    Whole,
}

/// The offsets at which a file may be cut.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cuts {
    /// One task reads all of it.
    Nowhere,
    /// At any byte: the reader finds the next record by itself.
    Anywhere,
    /// At these ascending offsets.
    At(Vec<u64>),
}

/// What a format knows about a set of files before reading them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The columns. Readers get it back, so its metadata can carry what inference found.
    pub schema: SchemaRef,
    /// The number of rows, known or estimated.
    pub rows: Option<u64>,
    /// The smallest and largest value of each column, for estimates only. Empty if unknown.
    pub bounds: Vec<Bounds>,
    /// Whether data outside the sample may hold columns that the schema lacks.
    pub may_lack_columns: bool,
    /// What was detected, such as the separator, for people to read.
    pub details: Vec<(String, String)>,
}

impl Description {
    /// A schema, with nothing else known.
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, rows: None, bounds: Vec::new(), may_lack_columns: false, details: Vec::new() }
    }
}

/// What [`InputFormat::read`] is asked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadRequest {
    /// The bytes whose records are wanted. A file that is read whole has the range `0..u64::MAX`.
    pub range: Range<u64>,
    /// The columns to return. With none, only the number of rows matters.
    pub schema: SchemaRef,
    /// The schema that [`InputFormat::describe`] gave, or the user's with that one's metadata.
    pub full_schema: SchemaRef,
    /// Whether it is the user's. Other columns are then ignored, and a value that does not fit its type is malformed.
    pub is_schema_given: bool,
    /// Rows that fail it may be left out. The engine filters again.
    pub predicate: Option<Predicate>,
    /// The engine wants no more rows than this.
    pub limit: Option<usize>,
    /// The user's options.
    pub options: Options,
}

/// A way to write a kind of file. To write from the tasks of a cluster, the type must have no fields.
pub trait OutputFormat: LinkedOutput + Send + Sync + 'static {
    /// The name that users select it by, in lower case.
    fn name(&self) -> &str;

    /// The file extensions that select it. Parts in a folder get the first.
    fn extensions(&self) -> &[&str];

    /// The options that it reads.
    fn options(&self) -> &[OptionSpec] {
        &[]
    }

    /// Whether a file is what one without rows holds, followed by bytes for each row that depend on no other, as in CSV.
    ///
    /// Many tasks then share the work of one file, each with many short-lived writers.
    fn has_independent_rows(&self) -> bool {
        false
    }

    /// Starts one file. The host buffers, compresses and commits `sink`.
    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Box<dyn BatchWriter + 'a>>;
}

/// Writes one file. If it is dropped before [`finish`](Self::finish), the host discards the file.
pub trait BatchWriter {
    /// Appends rows.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Writes whatever ends the file.
    fn finish(self: Box<Self>) -> Result<()>;
}
