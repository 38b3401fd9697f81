//! A path, resolved to its files, their format and one schema.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Batches, Cuts, Depth, Description, Error, InputFormat, Options, Predicate, Registry, Result, Source, Split,
    reading::{Reading, guarded},
    split::{OPEN_COST, Splitter},
    storage,
};

/// The files behind a path, read as one table. Cloning it is cheap.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

struct Shared {
    path: String,
    files: Vec<Source>,
    reading: Arc<Reading>,
    description: Description,
    depth: Depth,
}

/// The part of an [`Input`] that a job needs. The default is all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// Positions in the input's schema.
    pub columns: Option<Vec<usize>>,
    /// Rows that fail it may be left out.
    pub predicate: Option<Predicate>,
    /// Rows of a split beyond this many may be left out.
    pub limit: Option<usize>,
}

impl Input {
    /// Lists a file, folder or glob, and infers its schema from a sample.
    ///
    /// Without the name of a `format`, the files' extensions choose it.
    pub(crate) fn open(registry: &Registry, path: &str, format: Option<&str>, options: Options) -> Result<Self> {
        let files = list(path)?;
        let format = match format {
            Some(name) => registry.input(name)?,
            None => shared_format(registry, &files).map_err(|error| error.in_file(path))?,
        };
        Self::describe(path, format, options, files, Depth::Sample)
    }

    pub(crate) fn open_as(path: &str, format: Arc<dyn InputFormat>, options: Options) -> Result<Self> {
        Self::describe(path, format, options, list(path)?, Depth::Sample)
    }

    /// The same files, with a schema inferred from every record. This is the answer to a schema conflict.
    pub fn infer_from_all(&self) -> Result<Self> {
        let Shared { path, files, reading, .. } = &*self.0;
        // New handles forget whatever was concluded from the sample.
        let files = files.iter().map(|file| Source::new(file.info().clone())).collect();
        Self::describe(path, reading.format().clone(), reading.options().clone(), files, Depth::Whole)
    }

    fn describe(
        path: &str,
        format: Arc<dyn InputFormat>,
        options: Options,
        files: Vec<Source>,
        depth: Depth,
    ) -> Result<Self> {
        let description = guarded(|| format.describe(&files, &options, depth)).map_err(|error| error.in_file(path))?;
        let reading = Arc::new(Reading::new(format, options, description.schema.clone(), &files));
        Ok(Self(Arc::new(Shared { path: path.to_owned(), files, reading, description, depth })))
    }

    /// The path that it was opened with.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The format of its files.
    pub fn format(&self) -> &dyn InputFormat {
        &**self.0.reading.format()
    }

    /// Its schema, and whatever else the format found.
    pub fn description(&self) -> &Description {
        &self.0.description
    }

    /// How much of the data the schema rests on.
    pub fn depth(&self) -> Depth {
        self.0.depth
    }

    /// Its files, in reading order.
    pub fn files(&self) -> &[Source] {
        &self.0.files
    }

    /// A split size that keeps `threads` busy to the end without making tasks too small to pay for themselves.
    pub fn default_split_size(&self, threads: usize) -> u64 {
        const SMALLEST: u64 = 1 << 20;
        const LARGEST: u64 = 128 << 20;
        const TASKS_PER_THREAD: u64 = 8;
        let total: u64 = self.files().iter().map(|file| file.info().size.max(OPEN_COST)).sum();
        total.div_ceil(threads.max(1) as u64 * TASKS_PER_THREAD).clamp(SMALLEST, LARGEST)
    }

    /// Cuts and packs the files into splits of about `size` stored bytes. There is at least one.
    pub fn splits(&self, size: u64) -> Result<Vec<Split>> {
        if size == 0 {
            return Err(Error::refused("the split size must be at least one byte"));
        }
        let mut splitter = Splitter::new(size);
        for file in self.files() {
            let info = file.info();
            let cuts = match info.size > size && !file.is_compressed() {
                true => self.format().cuts(file, self.0.reading.options()),
                false => Ok(Cuts::Nowhere),
            };
            cuts.and_then(|cuts| splitter.add(info, cuts)).map_err(|error| error.in_file(&info.path))?;
        }
        Ok(splitter.finish())
    }

    /// Reads one split. Its files are opened one at a time, as the iterator reaches them.
    pub fn read(&self, split: &Split, scan: &Scan) -> Batches {
        self.0.reading.read(split, scan)
    }

    /// The part of it that tasks need.
    #[doc(hidden)]
    pub fn reading(&self) -> &Arc<Reading> {
        &self.0.reading
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}'", self.format().name(), self.path())
    }
}

fn list(path: &str) -> Result<Vec<Source>> {
    Ok(storage::list(path)?.into_iter().map(Source::new).collect())
}

fn shared_format(registry: &Registry, files: &[Source]) -> Result<Arc<dyn InputFormat>> {
    let format_of = |file: &Source| {
        let path = &file.info().path;
        registry.input_for(path)?.ok_or_else(|| {
            let known = registry.inputs().map(|format| format.name()).collect::<Vec<_>>().join(", ");
            let why = format!("the extension names no format; choose one with --input-format ({known})");
            Error::refused(why).in_file(path)
        })
    };
    let format = format_of(&files[0])?;
    for file in files {
        if format_of(file)?.name() != format.name() {
            let (first, other) = (&files[0].info().path, &file.info().path);
            let extension = format.extensions().first().unwrap_or(&"");
            return Err(Error::refused(format!(
                "{first} and {other} are in different formats; select one kind with a glob, such as *.{extension}"
            )));
        }
    }
    Ok(format)
}
