//! Reading the splits of an input, in the process that listed it or in another.

use std::{
    collections::HashMap,
    iter, panic,
    sync::{Arc, Mutex, PoisonError},
};

use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::{
    Batches, Error, FileInfo, FileRange, InputFormat, Options, ReadRequest, Result, Scan, Source, Split,
    error::panic_message, linked::Linked,
};

/// What a reader yields. Its consumer stops at the first error.
pub type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// An input without its list of files, which may be long. Each split names its own.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    format: Linked<dyn InputFormat>,
    options: Options,
    schema: SchemaRef,
    /// One handle for each file, so that its splits share what has been found out about it.
    #[serde(skip)]
    sources: Mutex<HashMap<FileInfo, Source>>,
}

impl Reading {
    pub(crate) fn new(format: Arc<dyn InputFormat>, options: Options, schema: SchemaRef, files: &[Source]) -> Self {
        let sources = Mutex::new(files.iter().map(|file| (file.info().clone(), file.clone())).collect());
        Self { format: Linked(format), options, schema, sources }
    }

    pub(crate) fn format(&self) -> &Arc<dyn InputFormat> {
        &self.format.0
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// The schema that its format described.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The handle of one of its files.
    pub fn source(&self, file: &FileInfo) -> Source {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.entry(file.clone()).or_insert_with(|| Source::new(file.clone())).clone()
    }

    /// Reads one split. Its files are opened one at a time, as the iterator reaches them.
    pub fn read(self: &Arc<Self>, split: &Split, scan: &Scan) -> Batches {
        let format = self.format().clone();
        self.read_with(split, scan, move |file, request| format.read(file, request))
    }

    /// The same, with `read` in place of the format's reader.
    pub fn read_with<T: Send + 'static>(
        self: &Arc<Self>,
        split: &Split,
        scan: &Scan,
        read: impl Fn(&Source, &ReadRequest) -> Result<Stream<T>> + Send + 'static,
    ) -> Stream<T> {
        let (input, scan) = (self.clone(), scan.clone());
        Box::new(split.ranges.clone().into_iter().flat_map(move |range| {
            let opened = guarded(|| read(&input.source(&range.file), &input.request(&range, &scan)?));
            let mut batches = opened.unwrap_or_else(|error| Box::new(iter::once(Err(error))));
            let batches = iter::from_fn(move || guarded(|| batches.next().transpose()).transpose());
            batches.map(move |batch| batch.map_err(|error| error.in_file(&range.file.path)))
        }))
    }

    fn request(&self, range: &FileRange, scan: &Scan) -> Result<ReadRequest> {
        let schema = match &scan.columns {
            Some(columns) => self.schema.project(columns).map_err(Error::refused)?.into(),
            None => self.schema.clone(),
        };
        Ok(ReadRequest {
            range: range.start..if range.end == range.file.size { u64::MAX } else { range.end },
            schema,
            full_schema: self.schema.clone(),
            predicate: scan.predicate.clone(),
            limit: scan.limit,
            options: self.options.clone(),
        })
    }
}

/// Decoders are known to panic on corrupt bytes. That is a fault in the file, and is reported as one.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(panic::AssertUnwindSafe(decode)).unwrap_or_else(|payload| {
        let message = panic_message(&*payload);
        Err(Error::malformed(format!("the file could not be decoded ({})", message.unwrap_or("no reason given"))))
    })
}
