//! The trait for reading, and what passes through it.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::{Bounds, Error, Predicate, Result, RowFilter, Source, Usage, storage::in_parallel};

/// The records of one range. The engine stops at the first error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A way to read a kind of file, or a source that a URL names. The type's fields are its
/// [options](Settings).
///
/// It needs a name, [`describe`](Self::describe) and [`read`](Self::read). All else is for speed,
/// and may be left out.
///
/// The *driver* is the process that plans a job. *Tasks* run on many threads at once, there or in
/// other processes, so they share nothing with the driver but the options and the schema, whose
/// metadata can carry what was found. Every method may block. A panic counts as an error, and the
/// engine adds the file's path to each.
///
/// **The split law:** however a file is cut, the records of its ranges, concatenated, equal the
/// records of the whole file. The usual way to keep it is to give each record to the range in which
/// its first byte lies.
///
/// ```
/// use fatwood_formats::{splitters::fixed_length, *};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, schemars::JsonSchema)]
/// struct Levels;
///
/// #[derive(Serialize, Deserialize)]
/// struct Row {
///     level: i32,
/// }
///
/// impl InputFormat for Levels {
///     const NAME: &str = "levels";
///
///     fn describe(&self, _: &DescribeRequest) -> Result<Description> {
///         Description::of::<Row>()
///     }
///
///     fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
///         let parse = |bytes: &[u8]| Ok(Row { level: bytes[0].into() });
///         request.batches(fixed_length(file, 0, 1, request.range.clone(), parse)?)
///     }
/// }
///
/// Registry::default().add_input(Levels);
/// ```
pub trait InputFormat: Settings {
    /// The name that users select the format by, in lower case.
    const NAME: &'static str;

    /// The file extensions that select the format, in lower case and without the dot. Those of
    /// codecs are looked through.
    const EXTENSIONS: &'static [&'static str] = &[];

    /// The URL schemes that select the format, for sources that are not files.
    ///
    /// Such a URL is one [`Source`] that has no bytes. Its size is what [`measure`](Self::measure)
    /// says.
    const SCHEMES: &'static [&'static str] = &[];

    /// Whether [`ReadRequest::schema`] may be only the columns that a query uses. Otherwise it has
    /// all.
    const PROJECTS: bool = false;

    /// Whether the format reads values straight into the types of a schema that the user gives,
    /// finding columns by name.
    ///
    /// Otherwise it is only ever asked for what it has described, and the engine converts that.
    const TAKES_SCHEMA: bool = false;

    /// Whether the format lists its own inputs. A folder or a zip archive is then one [`Source`], if it
    /// has one of the format's extensions, or if the user names it together with the format.
    ///
    /// Such a folder has no bytes, but [files](Source::files). [`list`](Self::list) may choose among them.
    const LISTS: bool = false;

    /// Finds one schema for the files. An error ends the query.
    ///
    /// The driver calls it once for each input of a query, and once more, for [`Depth::Whole`],
    /// after a schema conflict.
    fn describe(&self, request: &DescribeRequest) -> Result<Description>;

    /// Reads the records of one range, with exactly the columns of [`ReadRequest::schema`].
    ///
    /// A task calls it for each range of its split, and stops early by dropping the iterator. The
    /// same range must always give the same records, since it is read again after a
    /// [transient](crate::ErrorKind::Transient) error, when a task's output is lost, and when a
    /// task is slow. Any other error fails the job, but for a schema conflict.
    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches>;

    /// The names of the [files](Source::files) in `source` that are its inputs, in the order in which
    /// they are read. With `None`, which is the default, `source` itself is one input.
    ///
    /// The driver calls it before anything else, for each source of a format that [lists](Self::LISTS).
    /// An error ends the query.
    fn list(&self, source: &Source) -> Result<Option<Vec<String>>> {
        let _ = source;
        Ok(None)
    }

    /// Where `file` may be cut. The default is nowhere. An error ends the query.
    ///
    /// The driver calls it, perhaps on several threads, for each file that is larger than a split
    /// and not compressed, and for each source.
    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let _ = file;
        Ok(Cuts::Nowhere)
    }

    /// The names of the machines that hold a range. A task runs on one of them if it can. An error
    /// ends the query.
    ///
    /// The driver calls it for the first range of each split.
    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>> {
        let _ = (file, range);
        Ok(Vec::new())
    }

    /// About how many bytes the source at a URL of its [schemes](Self::SCHEMES) amounts to, which
    /// sets the number of splits.
    ///
    /// The driver calls it before anything else. An error ends the query. The default makes one
    /// split.
    fn measure(&self, url: &str) -> Result<u64> {
        let _ = url;
        Ok(1)
    }

    /// Whether a file whose extension names no format is in this one. Later formats of a registry
    /// are asked first.
    ///
    /// The driver calls it for each such file, with the default options. `name` is in lower case,
    /// and `head` is the first 32 KiB of its content, decompressed and without a byte order mark.
    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        let _ = (name, head);
        false
    }
}

/// What [`InputFormat::describe`] is asked about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DescribeRequest {
    /// The files to describe. There is at least one.
    pub files: Vec<Source>,
    /// How much of the files to look at.
    pub depth: Depth,
    /// The user's columns, for a format that [takes them](InputFormat::TAKES_SCHEMA). It still
    /// describes what it finds.
    pub given: Option<SchemaRef>,
}

impl DescribeRequest {
    /// What `look` finds in each file, in order. It runs on many threads where that saves waiting.
    pub fn each_file<T: Send>(&self, look: impl Fn(&Source) -> Result<T> + Sync) -> Result<Vec<T>> {
        let look =
            |file: &Source| look(file).map_err(|error: Error| error.in_file(&file.info().path));
        in_parallel(&self.files, self.files[0].is_remote(), look)
    }
}

/// How much of the data [`InputFormat::describe`] must look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Depth {
    /// A quick look will do. A reader reports a record that contradicts it as a schema conflict.
    Sample,
    /// As [`Sample`](Self::Sample), and the input has more files than those of the request.
    SomeFiles,
    /// A sample was wrong: the schema must fit every record.
    Whole,
}

/// Where a file may be cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cuts {
    /// One task reads the whole file.
    Nowhere,
    /// At any byte: the reader finds the next record by itself.
    Anywhere,
    /// At these ascending offsets.
    At(Vec<u64>),
    /// Not by bytes, but between any two of the keys that number its records, such as a table's row
    /// ids.
    Keys(Range<u64>),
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
        Self {
            schema,
            rows: None,
            bounds: Vec::new(),
            may_lack_columns: false,
            details: Vec::new(),
        }
    }
}

/// What [`InputFormat::read`] is asked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadRequest {
    /// The bytes, or the [keys](Cuts::Keys), whose records are wanted.
    ///
    /// A file's last range of bytes ends at `u64::MAX`, which stands for no end. A file whose cuts
    /// have not been asked for has the one range `0..u64::MAX`.
    pub range: Range<u64>,
    /// The columns to return. With none, only the number of rows matters.
    pub schema: SchemaRef,
    /// The schema that [`InputFormat::describe`] gave, or the user's with that one's metadata.
    pub full_schema: SchemaRef,
    /// Whether the full schema is the user's, as only a format that [takes
    /// one](InputFormat::TAKES_SCHEMA) is told.
    ///
    /// Other columns are then ignored, and a value that does not fit its type is malformed.
    pub is_schema_given: bool,
    /// A condition that names only columns of the full schema. Rows that fail it may be left out.
    /// The engine filters again.
    pub predicate: Option<Predicate>,
    /// Tests of rows. A row that fails any of them may be left out. Only a linked format that
    /// [projects](InputFormat::PROJECTS) is given them.
    pub filters: Vec<RowFilter>,
    /// What is needed of each column of `schema`. If this is empty, every value is. Only a linked format
    /// that [projects](InputFormat::PROJECTS) is told of less.
    pub usage: Vec<Usage>,
    /// Rows after the first so many may be left out. There is no limit together with a predicate or
    /// filters.
    pub limit: Option<usize>,
}
