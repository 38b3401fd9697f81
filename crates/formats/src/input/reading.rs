//! Reading the splits of an input, in the process that listed it or in another.
//!
//! A format gives the columns that its files store. Those from folders' names, and the file's own
//! name, are added here.

use std::{
    collections::{HashMap, VecDeque},
    iter,
    sync::{Arc, Mutex},
};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray, UInt32Array};
use arrow_schema::{FieldRef, SchemaRef};
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Origin};
use crate::{
    Batches, Error, FileInfo, FileRange, Options, ReadRequest, Result, Scan, Source, Split, Usage,
    any_format::AnyInput,
    hive,
    notes::Notebook,
    panics::{caught, lock},
    paths::{self, file_name},
    schema::{is_named, stored::Arrangement},
    storage::Pending,
    table_source::Snapshot,
};

/// A local file up to this size is read in one go.
const SMALL_LOCAL_FILE: u64 = 256 << 10;
/// An object in a store up to this size is read in one go.
const SMALL_REMOTE_FILE: u64 = 2 << 20;
/// How many objects of a split are being opened at once. Local files are opened one at a time.
const OBJECTS_AHEAD: usize = 16;

/// What a reader yields. Its consumer stops at the first error.
pub type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// An input without its list of files, which may be long. Each split names its own.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// The format, with its options set.
    format: AnyInput,
    options: Options,
    pub(crate) columns: Columns,
    /// One handle for each file, so that its splits share what has been found out about it.
    #[serde(skip)]
    sources: Mutex<HashMap<FileInfo, Source>>,
    /// On the driver, the snapshot of a table, which must live for as long as its parts may be read.
    #[serde(skip)]
    pub(super) snapshot: Option<Arc<dyn Snapshot>>,
}

/// One split, as one task reads it.
pub struct Piece {
    /// The input that the split belongs to.
    pub input: Arc<Reading>,
    /// The files and ranges to read.
    pub split: Split,
    /// Where to report what is left out. Without one, a malformed record is an error even if it
    /// could be skipped.
    pub notebook: Option<Notebook>,
}

/// Where one column of a scan gets its values in one file.
enum ColumnSource {
    /// The column at this position in the batches that the format reads.
    Read(usize),
    /// An array of one value, which every row has: a folder's value, or the file's name.
    Constant(ArrayRef),
}

/// A range whose file is being opened.
struct OpeningRange {
    range: FileRange,
    file: Pending<Source>,
}

impl Reading {
    /// `known` are handles of files about which something has been found out already.
    pub(crate) fn new(
        format: AnyInput,
        options: Options,
        columns: Columns,
        known: &[Source],
    ) -> Self {
        let sources = Mutex::new(
            known
                .iter()
                .map(|file| (file.info().clone(), file.clone()))
                .collect(),
        );
        Self {
            format,
            options,
            columns,
            sources,
            snapshot: None,
        }
    }

    pub(crate) fn format(&self) -> &AnyInput {
        &self.format
    }

    /// The schema of the input's batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.columns.table
    }

    /// The handle of one of the input's files.
    pub fn source(&self, file: &FileInfo) -> Source {
        let mut sources = lock(&self.sources);
        sources
            .entry(file.clone())
            .or_insert_with(|| Source::new(file.clone()))
            .clone()
    }

    /// The values in the names of a file's folders. In a table, those names mean nothing.
    fn folder_values(&self, file: &FileInfo) -> Vec<hive::PartitionValue> {
        if file.is_in_table() {
            return Vec::new();
        }
        hive::partition_values_of_file(&self.columns.root, &file.path)
    }

    /// The columns that `file` gets from its folders' names, each with its text unless it is null.
    pub fn folder_columns(&self, file: &FileInfo) -> Vec<(FieldRef, Option<String>)> {
        let values = self.folder_values(file);
        let fields = self.columns.table.fields();
        let mut columns = Vec::new();
        for (field, origin) in fields.iter().zip(&self.columns.origins) {
            let text = hive::value_of(&values, field.name());
            if text.is_some() || *origin == Origin::Folder {
                columns.push((field.clone(), text.cloned().flatten()));
            }
        }
        columns
    }

    /// Tells `notebook` of the split's size, the input's warnings and its rejects file.
    fn start_notes(&self, split: &Split, notebook: &Notebook) {
        notebook.expect(split.size());
        for warning in &self.columns.warnings {
            notebook.warn(warning.clone());
        }

        // A look at the rejects file itself, under the same options, must not remove it.
        let is_read = |path: &str| {
            split
                .ranges
                .iter()
                .any(|range| file_name(&range.file.path) == file_name(path))
        };
        if let Some(rejects) = self.options.get("rejects")
            && self.format.about().has_option("rejects")
            && !is_read(rejects)
        {
            notebook.claim(rejects);
        }
    }

    /// A request for all rows of `range`, with the stored columns in `schema`.
    fn request(&self, range: &FileRange, schema: SchemaRef) -> ReadRequest {
        ReadRequest {
            range: range.wanted(),
            schema,
            full_schema: self.columns.stored.clone(),
            is_schema_given: self.columns.is_given,
            predicate: None,
            filters: Vec::new(),
            usage: Vec::new(),
            limit: None,
        }
    }

    /// Reads one range of `file`, with the columns that `scan` asks for.
    fn read(&self, file: &Source, range: &FileRange, scan: &Scan) -> Result<Batches> {
        let Columns {
            table,
            stored,
            origins,
            is_given,
            ..
        } = &self.columns;
        let wanted = scan
            .columns
            .clone()
            .unwrap_or_else(|| (0..origins.len()).collect());
        let schema = Arc::new(table.project(&wanted).map_err(Error::refused)?);

        let folder_values = self.folder_values(file.info());
        let is_known = |key: &String| table.fields().iter().any(|field| is_named(field, key));
        let mut folder_columns = folder_values.iter().map(|value| &value.column);
        if let Some(key) = folder_columns.find(|key| !is_given && !is_known(key)) {
            return Err(Error::schema_conflict(format!(
                "its folder has the new column {key}"
            )));
        }

        // Whether a record is skipped must not depend on the columns that a query happens to use.
        let reads_all_columns = self.options.get("rejects").is_some() && *is_given;
        let mut requested: Vec<usize> = if reads_all_columns {
            (0..stored.fields().len()).collect()
        } else {
            Vec::new()
        };
        let mut sources = Vec::new();
        for (field, &column) in schema.fields().iter().zip(&wanted) {
            let source = match (
                origins[column],
                hive::value_of(&folder_values, field.name()),
            ) {
                (Origin::FileName, _) => {
                    let path = StringViewArray::from(vec![&*file.info().path]);
                    ColumnSource::Constant(Arc::new(path))
                }
                (Origin::Stored(position), None) if reads_all_columns => {
                    ColumnSource::Read(position)
                }
                (Origin::Stored(position), None) => {
                    requested.push(position);
                    ColumnSource::Read(requested.len() - 1)
                }
                (_, in_folder) => {
                    let text = in_folder.and_then(Option::as_deref);
                    ColumnSource::Constant(hive::decode_value(field, text, *is_given)?)
                }
            };
            sources.push(source);
        }

        let mut request = self.request(range, Arc::new(stored.project(&requested)?));
        // A folder's value overrides the file's, whose statistics then say nothing.
        let is_overridden = stored
            .fields()
            .iter()
            .any(|field| hive::value_of(&folder_values, field.name()).is_some());
        if !is_overridden {
            self.push_down(scan, &sources, &mut request);
        }

        let batches = self.read_stored(file, request, &range.place())?;
        Ok(Box::new(
            batches.map(move |batch| assemble(&schema, &sources, &batch?)),
        ))
    }

    /// Adds to `request` what the format can use of the scan's predicate, filters, usage and limit.
    fn push_down(&self, scan: &Scan, sources: &[ColumnSource], request: &mut ReadRequest) {
        let is_stored = |name: &str| self.columns.stored.field_with_name(name).is_ok();
        request.predicate = scan
            .predicate
            .as_ref()
            .and_then(|predicate| predicate.restricted_to(&is_stored));

        let position = |column: usize| match sources[column] {
            ColumnSource::Read(position) => Some(position),
            ColumnSource::Constant(_) => None,
        };
        request.filters = scan
            .filters
            .iter()
            .filter_map(|filter| filter.moved(position))
            .collect();

        if !scan.usage.is_empty() {
            request.usage = vec![Usage::Values; request.schema.fields().len()];
            for (column, usage) in scan.usage.iter().enumerate() {
                if let Some(position) = position(column) {
                    request.usage[position] = usage.clone();
                }
            }
        }
        if scan.predicate.is_none() && scan.filters.is_empty() {
            request.limit = scan.limit;
        }
    }

    /// Reads stored columns, and does what the format has not opted in to: choosing columns, and
    /// converting them to the user's types.
    fn read_stored(&self, file: &Source, mut request: ReadRequest, place: &str) -> Result<Batches> {
        let about = self.format.about();
        let projects = about.projects;
        let converts = request.is_schema_given && !about.takes_schema;
        if projects && !converts {
            return self.format.read(file, &request, place);
        }

        request.filters.clear();
        request.usage.clear();
        let format_schema = if converts {
            self.columns.described.clone()
        } else {
            self.columns.stored.clone()
        };
        let wanted = ReadRequest {
            is_schema_given: true,
            ..request.clone()
        };
        let arrangement = Arrangement::new(&format_schema, &wanted)?;
        request.schema = if projects {
            Arc::new(format_schema.project(arrangement.needed())?)
        } else {
            format_schema.clone()
        };
        if converts {
            request.full_schema = format_schema;
            request.is_schema_given = false;
            request.predicate = None;
        }

        let batches = self.format.read(file, &request, place)?;
        Ok(Box::new(batches.map(move |batch| {
            let mut batch = batch?;
            if !projects {
                batch = batch.project(arrangement.needed())?;
            }
            arrangement.apply(&batch)
        })))
    }
}

impl Piece {
    /// The split's batches. Its files are opened one at a time, as the iterator reaches them.
    pub fn read(self, scan: &Scan) -> Batches {
        self.read_as(scan, Ok)
    }

    /// The split's batches, with `convert` applied to each. An error from that gets the file's
    /// name.
    pub fn read_as<T: Send + 'static>(
        self,
        scan: &Scan,
        convert: impl Fn(RecordBatch) -> Result<T> + Clone + Send + 'static,
    ) -> Stream<T> {
        let scan = scan.clone();
        self.each_file(move |input, file, range| {
            let convert = convert.clone();
            let batches = input.read(file, range, &scan)?;
            Ok(Box::new(batches.map(move |batch| convert(batch?))))
        })
    }

    /// What `read` makes of each file, in place of the format's reader.
    pub fn read_with<T: Send + 'static>(
        self,
        read: impl Fn(&Source, &ReadRequest, &Options) -> Result<Stream<T>> + Send + 'static,
    ) -> Stream<T> {
        self.each_file(move |input, file, range| {
            let request = input.request(range, input.columns.stored.clone());
            read(file, &request, &input.options)
        })
    }

    /// Chains what `read` makes of each range of the split. Errors and panics get the file's name.
    fn each_file<T: Send + 'static>(
        self,
        read: impl Fn(&Reading, &Source, &FileRange) -> Result<Stream<T>> + Send + 'static,
    ) -> Stream<T> {
        let Self {
            input,
            split,
            notebook,
        } = self;
        if let Some(notebook) = &notebook {
            input.start_notes(&split, notebook);
        }

        let mut ranges = split.ranges.into_iter();
        let mut opening = VecDeque::<OpeningRange>::new();
        let next_file = move || {
            while opening.back().is_none_or(OpeningRange::is_remote)
                && opening.len() < OBJECTS_AHEAD
                && let Some(range) = ranges.next()
            {
                opening.push_back(OpeningRange::start(&input, range, notebook.clone()));
            }

            let OpeningRange {
                range,
                file: wait_for_file,
            } = opening.pop_front()?;
            let opened = guarded(|| {
                let file = wait_for_file()?;
                let items = read(&input, &file, &range);
                if is_whole(&range) {
                    // No other split will want what is known of this file, and there may be very
                    // many.
                    file.forget();
                }
                items
            });
            let mut items = opened.unwrap_or_else(|error| Box::new(iter::once(Err(error))));
            let items = iter::from_fn(move || guarded(|| items.next().transpose()).transpose());
            Some(items.map(move |item| item.map_err(|error| error.in_file(&range.file.path))))
        };
        Box::new(iter::from_fn(next_file).flatten())
    }
}

impl OpeningRange {
    /// Starts to open the file of `range`, and to fetch all of it if it is small and wanted whole.
    fn start(input: &Reading, range: FileRange, notebook: Option<Notebook>) -> Self {
        let source = input.source(&range.file);
        let max_size = if source.is_remote() {
            SMALL_REMOTE_FILE
        } else {
            SMALL_LOCAL_FILE
        };
        let head_length = if is_whole(&range) && range.end <= max_size {
            range.end
        } else {
            0
        };
        let file = source.open(head_length, notebook);
        Self { range, file }
    }

    fn is_remote(&self) -> bool {
        self.range.file.is_file && paths::is_remote(self.range.file.location())
    }
}

/// Builds a batch of `schema` from the `batch` that a format has read, and the file's constants.
fn assemble(
    schema: &SchemaRef,
    sources: &[ColumnSource],
    batch: &RecordBatch,
) -> Result<RecordBatch> {
    let mut columns = Vec::with_capacity(sources.len());
    for source in sources {
        let column = match source {
            ColumnSource::Read(position) => batch.column(*position).clone(),
            ColumnSource::Constant(value) => {
                let zeros = UInt32Array::from(vec![0; batch.num_rows()]);
                arrow_select::take::take(value, &zeros, None)?
            }
        };
        columns.push(column);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// Whether `range` is all of its file.
fn is_whole(range: &FileRange) -> bool {
    range.end - range.start == range.file.size
}

/// Runs `decode`, and turns a panic into an error. Decoders are known to panic on corrupt bytes.
/// That is a fault in the file, and is reported as one.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    caught(decode).unwrap_or_else(|why| Err(Error::undecodable(&why)))
}
