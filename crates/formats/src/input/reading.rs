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
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Origin};
use crate::{
    Batches, Error, FileInfo, FileRange, Options, ReadRequest, Result, Scan, Source, Split,
    format::AnyInput,
    hive,
    notes::Notebook,
    panics::{caught, lock},
    schema::{is_named, stored::Arrangement},
    storage::{self, Pending, file_name},
};

/// A file up to this size is read in one go: the first if it is local, and the second if a store
/// holds it.
const SMALL_FILES: (u64, u64) = (256 << 10, 2 << 20);
const SMALL_OBJECTS_AHEAD: usize = 16;

/// What a reader yields. Its consumer stops at the first error.
pub type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// An input without its list of files, which may be long. Each split names its own.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// With its options set.
    format: AnyInput,
    options: Options,
    pub(crate) columns: Columns,
    /// One handle for each file, so that its splits share what has been found out about it.
    #[serde(skip)]
    sources: Mutex<HashMap<FileInfo, Source>>,
}

/// One split, as one task reads it.
pub struct Piece {
    /// The input.
    pub input: Arc<Reading>,
    /// The split.
    pub split: Split,
    /// Where to report what is left out. Without one, a malformed record is an error even if it
    /// could be skipped.
    pub notebook: Option<Notebook>,
}

impl Reading {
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
        }
    }

    pub(crate) fn format(&self) -> &AnyInput {
        &self.format
    }

    /// The schema of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.columns.table
    }

    /// The handle of one of its files.
    pub fn source(&self, file: &FileInfo) -> Source {
        let mut sources = lock(&self.sources);
        sources
            .entry(file.clone())
            .or_insert_with(|| Source::new(file.clone()))
            .clone()
    }

    fn start_notes(&self, split: &Split, notebook: &Notebook) {
        notebook.expect(split.size());
        self.columns
            .warnings
            .iter()
            .for_each(|warning| notebook.warn(warning.clone()));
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

    fn request(&self, range: &FileRange, schema: SchemaRef) -> ReadRequest {
        ReadRequest {
            range: range.wanted(),
            schema,
            full_schema: self.columns.stored.clone(),
            is_schema_given: self.columns.is_given,
            predicate: None,
            filters: Vec::new(),
            limit: None,
        }
    }

    fn read(&self, file: &Source, range: &FileRange, scan: &Scan) -> Result<Batches> {
        let Columns {
            table,
            stored,
            origins,
            root,
            is_given,
            ..
        } = &self.columns;
        let wanted = scan
            .columns
            .clone()
            .unwrap_or_else(|| (0..origins.len()).collect());
        let schema = Arc::new(table.project(&wanted).map_err(Error::refused)?);
        let pairs = hive::pairs_of_file(root, &file.info().path);
        let is_known = |key: &String| table.fields().iter().any(|field| is_named(field, key));
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !is_given && !is_known(key)) {
            return Err(Error::schema_conflict(format!(
                "its folder has the new column {key}"
            )));
        }
        // Whether a record is skipped must not depend on the columns that a query happens to use.
        let skips = self.options.get("rejects").is_some() && *is_given;
        let mut asked: Vec<usize> = if skips {
            (0..stored.fields().len()).collect()
        } else {
            Vec::new()
        };
        let mut sources: Vec<Result<usize, ArrayRef>> = Vec::new();
        for (field, &column) in schema.fields().iter().zip(&wanted) {
            sources.push(match (origins[column], hive::find(&pairs, field.name())) {
                (Origin::FileName, _) => {
                    Err(Arc::new(StringViewArray::from(vec![&*file.info().path])))
                }
                (Origin::Stored(position), None) if skips => Ok(position),
                (Origin::Stored(position), None) => {
                    asked.push(position);
                    Ok(asked.len() - 1)
                }
                (_, value) => Err(hive::value(
                    field,
                    value.and_then(Option::as_deref),
                    *is_given,
                )?),
            });
        }
        let mut request = self.request(range, Arc::new(stored.project(&asked)?));
        // A folder's value overrides the file's, whose statistics then say nothing.
        if !stored
            .fields()
            .iter()
            .any(|field| hive::find(&pairs, field.name()).is_some())
        {
            let is_stored = |name: &str| stored.field_with_name(name).is_ok();
            request.predicate = scan
                .predicate
                .as_ref()
                .and_then(|predicate| predicate.within(&is_stored));
            let position = |column: usize| sources[column].as_ref().ok().copied();
            request.filters = scan
                .filters
                .iter()
                .filter_map(|filter| filter.moved(position))
                .collect();
            request.limit = scan
                .limit
                .filter(|_| scan.predicate.is_none() && scan.filters.is_empty());
        }
        let assemble = move |batch: RecordBatch| {
            let repeated = |value| {
                arrow_select::take::take(value, &UInt32Array::from(vec![0; batch.num_rows()]), None)
            };
            let columns = sources.iter().map(|source| {
                source
                    .as_ref()
                    .map_or_else(|value| repeated(value), |&at| Ok(batch.column(at).clone()))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns.collect::<Result<_, _>>()?,
                &options,
            )?)
        };
        Ok(Box::new(
            self.read_stored(file, request, &range.place())?
                .map(move |batch| assemble(batch?)),
        ))
    }

    /// Does what the format has not opted in to: choosing columns, and converting them to the
    /// user's types.
    fn read_stored(&self, file: &Source, mut request: ReadRequest, place: &str) -> Result<Batches> {
        let about = self.format.about();
        let projects = about.projects;
        let converts = request.is_schema_given && !about.takes_schema;
        if projects && !converts {
            return self.format.read(file, &request, place);
        }
        request.filters.clear();
        let own = if converts {
            self.columns.described.clone()
        } else {
            self.columns.stored.clone()
        };
        let arrangement = Arrangement::new(
            &own,
            &ReadRequest {
                is_schema_given: true,
                ..request.clone()
            },
        )?;
        request.schema = if projects {
            Arc::new(own.project(arrangement.needed())?)
        } else {
            own.clone()
        };
        if converts {
            (
                request.full_schema,
                request.is_schema_given,
                request.predicate,
            ) = (own, false, None);
        }
        Ok(Box::new(self.format.read(file, &request, place)?.map(
            move |batch| {
                arrangement.apply(&if projects {
                    batch?
                } else {
                    batch?.project(arrangement.needed())?
                })
            },
        )))
    }
}

impl Piece {
    /// Its batches. Its files are opened one at a time, as the iterator reaches them.
    pub fn read(self, scan: &Scan) -> Batches {
        self.read_as(scan, Ok)
    }

    /// The same, with `convert` applied to each. An error from that gets the file's name.
    pub fn read_as<T: Send + 'static>(
        self,
        scan: &Scan,
        convert: impl Fn(RecordBatch) -> Result<T> + Clone + Send + 'static,
    ) -> Stream<T> {
        let scan = scan.clone();
        self.each_file(move |input, file, range| {
            let convert = convert.clone();
            Ok(Box::new(
                input
                    .read(file, range, &scan)?
                    .map(move |batch| convert(batch?)),
            ))
        })
    }

    /// What `read` makes of each file, in place of the format's reader.
    pub fn read_with<T: Send + 'static>(
        self,
        read: impl Fn(&Source, &ReadRequest, &Options) -> Result<Stream<T>> + Send + 'static,
    ) -> Stream<T> {
        self.each_file(move |input, file, range| {
            read(
                file,
                &input.request(range, input.columns.stored.clone()),
                &input.options,
            )
        })
    }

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
        let mut opening = VecDeque::<(FileRange, Pending<Source>)>::new();
        let next_file = move || {
            let is_remote = |(range, _): &(FileRange, _)| storage::is_remote(range.file.location());
            while opening.back().is_none_or(is_remote)
                && opening.len() < SMALL_OBJECTS_AHEAD
                && let Some(range) = ranges.next()
            {
                let source = input.source(&range.file);
                let is_small = is_whole(&range)
                    && range.end
                        <= if source.is_remote() {
                            SMALL_FILES.1
                        } else {
                            SMALL_FILES.0
                        };
                let opened = source.open(if is_small { range.end } else { 0 }, notebook.clone());
                opening.push_back((range, opened));
            }
            let (range, opened) = opening.pop_front()?;
            let opened = guarded(|| {
                let file = opened()?;
                let items = read(&input, &file, &range);
                // No other split will want what is known of this file, and there may be very many.
                is_whole(&range).then(|| file.forget());
                items
            });
            let mut items = opened.unwrap_or_else(|error| Box::new(iter::once(Err(error))));
            let items = iter::from_fn(move || guarded(|| items.next().transpose()).transpose());
            Some(items.map(move |item| item.map_err(|error| error.in_file(&range.file.path))))
        };
        Box::new(iter::from_fn(next_file).flatten())
    }
}

fn is_whole(range: &FileRange) -> bool {
    range.end - range.start == range.file.size
}

/// Decoders are known to panic on corrupt bytes. That is a fault in the file, and is reported as
/// one.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    caught(decode).unwrap_or_else(|why| Err(Error::undecodable(&why)))
}
