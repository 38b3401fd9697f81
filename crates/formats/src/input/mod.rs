//! A path, resolved to its files, their format and one schema.
//!
//! [`Files`] is what the user asks for. The driver finds its format by [`recognition`] and its
//! [`columns`], and cuts it into [splits](split). Tasks do the [`reading`].

mod columns;
mod files;
mod own_listing;
mod pipe;
mod reading;
mod recognition;
mod search;
mod split;
mod table;
#[cfg(any(feature = "json", feature = "records"))]
mod typed;
mod unparsed;

use std::{fmt, sync::Arc};

use arrow_schema::Schema;
use columns::{Columns, Origin};
pub use files::Files;
pub use pipe::PipeCopy;
pub use reading::{Piece, Reading, Stream};
use recognition::shared_format;
use serde::{Deserialize, Serialize};
pub use split::{FileRange, Split};
use split::{OPEN_COST, Splitter};
pub use table::Selection;
#[cfg(any(feature = "json", feature = "records"))]
pub use typed::Reader;
pub use unparsed::Unparsed;

use crate::{
    Batches, Cuts, Depth, DescribeRequest, Description, Error, FileInfo, Options, Predicate,
    Registry, Result, RowFilter, Source, Usage, any_format::AnyInput, format::spread, hive,
    listing::Listing, paths, storage, table_source::Snapshot,
};

/// How many files their format is shown at [`Depth::SomeFiles`], which is for a caller that can
/// start again.
const DESCRIBED_FILES: usize = 64;

/// The files behind a path, read as one table. Cloning it is cheap.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

/// What the clones of an [`Input`] share.
struct Shared {
    plan: Plan,
    listing: Listing,
    reading: Arc<Reading>,
    description: Description,
    depth: Depth,
    /// What is read of a table. Without it, the listing alone decides.
    table: Option<Selection>,
}

/// What an input is opened from.
#[derive(Clone)]
pub(crate) struct Plan {
    pub path: String,
    pub options: Options,
    /// The format if it is known, and otherwise the registry in which to look for it.
    pub format: Result<AnyInput, Registry>,
}

/// The part of an [`Input`] that a job needs. The default is all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// Positions in the input's schema.
    pub columns: Option<Vec<usize>>,
    /// A condition on rows. Those that fail it may be left out.
    pub predicate: Option<Predicate>,
    /// More conditions by which rows may be left out. Their columns are positions among those that
    /// are read.
    #[doc(hidden)]
    #[serde(skip)]
    pub filters: Vec<RowFilter>,
    /// What is needed of each column that is read. If this is empty, every value is.
    #[doc(hidden)]
    #[serde(default)]
    pub usage: Vec<Usage>,
    /// Rows of a split beyond this many may be left out.
    pub limit: Option<usize>,
}

impl Input {
    /// Lists the files and settles their schema. `Depth::SomeFiles` leaves partition folders
    /// unlisted, and looks at few files.
    pub(crate) fn open(plan: Plan, listing: Listing, depth: Depth) -> Result<Self> {
        if depth != Depth::SomeFiles {
            return Self::describe(plan.clone(), listing.whole(&plan.path)?, depth);
        }
        let listing = listing.sampled(&plan.path)?;
        let is_all = listing.is_whole() && listing.files.len() <= DESCRIBED_FILES;
        if is_all {
            return Self::describe(plan, listing, Depth::Sample);
        }
        match Self::describe(plan.clone(), listing.clone(), depth) {
            Ok(input) if !input.0.reading.columns.stored.fields().is_empty() => Ok(input),
            // The few may have been empty.
            _ => Self::open(plan, listing, Depth::Sample),
        }
    }

    /// This input, with a schema inferred from every record. This is the answer to a schema
    /// conflict.
    #[doc(hidden)]
    pub fn infer_from_all(&self) -> Result<Self> {
        if self.0.table.is_some() {
            return Ok(self.clone());
        }
        Self::open(self.0.plan.clone(), self.0.listing.clone(), Depth::Whole)
    }

    /// Settles the format and the columns of the files that have been listed.
    fn describe(plan: Plan, listing: Listing, depth: Depth) -> Result<Self> {
        let (reading, description) =
            describe_files(&plan, &listing, depth).map_err(|error| error.in_file(&plan.path))?;
        Ok(Self(Arc::new(Shared {
            plan,
            listing,
            reading: Arc::new(reading),
            description,
            depth,
            table: None,
        })))
    }

    /// This input, with all its files listed but for the partitions in which no row can pass
    /// `predicate`.
    #[doc(hidden)]
    pub fn narrowed(&self, predicate: Option<&Predicate>) -> Result<Self> {
        let Shared {
            plan,
            listing: before,
            reading,
            description,
            depth,
            table: selection,
        } = &*self.0;
        if let Some(selection) = selection {
            return self.narrowed_table(selection, predicate);
        }
        let Columns {
            table,
            origins,
            root,
            ..
        } = &reading.columns;
        if before.is_whole() && (predicate.is_none() || !origins.contains(&Origin::Folder)) {
            return Ok(self.clone());
        }

        let column = |name: &str| table.field_with_name(name).ok();
        let is_wanted = |folder: &str| {
            predicate.is_none_or(|predicate| {
                hive::may_match(predicate, &hive::partition_values(root, folder), column)
            })
        };
        let listing = before.clone().pruned(&is_wanted)?;
        // Files that have only just been listed must be in the format of the others.
        if let Err(registry) = &plan.format
            && !before.is_whole()
        {
            let known = Some((&before.files[0], reading.format().clone()));
            shared_format(registry, &listing.files, known)
                .map_err(|error| error.in_file(&plan.path))?;
        }

        let listed_bytes = before.files.iter().map(|file| file.size).sum();
        let rows = description
            .rows
            .map(|rows| scaled(rows, listed_bytes, &listing.files));
        let description = Description {
            rows,
            ..description.clone()
        };
        Ok(Self(Arc::new(Shared {
            plan: plan.clone(),
            listing,
            reading: reading.clone(),
            description,
            depth: *depth,
            table: None,
        })))
    }

    /// Whether a file that an error names may be one of this input's, listed yet or not.
    #[doc(hidden)]
    pub fn may_hold(&self, path: &str) -> bool {
        let listing = &self.0.listing;
        listing.files.iter().any(|file| file.path == path)
            || listing.unlisted().any(|folder| path.starts_with(folder))
    }

    /// The path that the input was opened with, less any credentials in a web address.
    pub fn path(&self) -> &str {
        &self.0.plan.path
    }

    /// The snapshot that the input reads, if it is of a [table](crate::table).
    pub fn snapshot(&self) -> Option<&Arc<dyn Snapshot>> {
        self.0.table.as_ref().map(Selection::snapshot)
    }

    /// The name of the files' format.
    pub fn format(&self) -> &str {
        &self.0.reading.format().about().name
    }

    /// The input's schema, and whatever else the format found.
    pub fn description(&self) -> &Description {
        &self.0.description
    }

    /// The input's columns, as the option `schema` takes them.
    #[doc(hidden)]
    pub fn schema_text(&self) -> String {
        let Columns { table, origins, .. } = &self.0.reading.columns;
        let fields = table
            .fields()
            .iter()
            .zip(origins)
            .filter(|(_, origin)| **origin != Origin::FileName);
        crate::schema::to_text(fields.map(|(field, _)| &**field))
    }

    /// Whether the option `file_column` has added a column.
    #[doc(hidden)]
    pub fn has_file_column(&self) -> bool {
        self.0.reading.columns.origins.contains(&Origin::FileName)
    }

    /// Whether no record can change the input's schema.
    #[doc(hidden)]
    pub fn is_settled(&self) -> bool {
        let reading = &self.0.reading;
        self.0.depth == Depth::Whole
            || (reading.columns.is_given && reading.format().about().takes_schema)
    }

    /// Whether the type of the column at this position was inferred from text: from cells, as in
    /// CSV, or from the names of folders.
    #[doc(hidden)]
    pub fn is_inferred_from_text(&self, column: usize) -> bool {
        let reading = &self.0.reading;
        let is_text = match reading.columns.origins[column] {
            Origin::Stored(_) => reading.format().about().has_option("text_columns"),
            Origin::Folder => true,
            Origin::FileName => false,
        };
        is_text && !reading.columns.is_given
    }

    /// The columns that come from the names of folders.
    #[doc(hidden)]
    pub fn partition_columns(&self) -> Vec<String> {
        if let Some(snapshot) = self.snapshot() {
            return snapshot.partition_columns();
        }
        let deepest = self
            .files()
            .iter()
            .map(|file| hive::partition_values_of_file(&self.0.listing.root, &file.path))
            .max_by_key(Vec::len)
            .unwrap_or_default();
        deepest.into_iter().map(|value| value.column).collect()
    }

    /// How much of the data the schema rests on.
    #[doc(hidden)]
    pub fn depth(&self) -> Depth {
        self.0.depth
    }

    /// Whether no partition folder has been put off.
    pub(crate) fn is_listed_whole(&self) -> bool {
        self.0.listing.is_whole()
    }

    /// The input's files, in reading order.
    pub fn files(&self) -> &[FileInfo] {
        &self.0.listing.files
    }

    /// A split size that keeps `threads` busy to the end without making tasks too small to pay for
    /// themselves.
    #[doc(hidden)]
    pub fn default_split_size(&self, threads: usize) -> u64 {
        const MIN_SIZE: u64 = 1 << 20;
        const MAX_SIZE: u64 = 128 << 20;
        // Each task costs a set-up, and aggregates its own rows, so more threads get fewer each.
        let threads = threads.max(1) as u64;
        let tasks = (4 * threads).max(16).min(8 * threads);
        let total: u64 = self
            .files()
            .iter()
            .map(|file| file.size.max(OPEN_COST))
            .sum();
        total.div_ceil(tasks).clamp(MIN_SIZE, MAX_SIZE)
    }

    /// Cuts and packs the files into splits of about `size` stored bytes. There is at least one.
    pub fn splits(&self, size: u64) -> Result<Vec<Split>> {
        if size == 0 {
            return Err(Error::refused("the split size must be at least one byte"));
        }

        // Only for these files is the format asked where they can be cut.
        let may_be_cut = |file: &FileInfo| file.size > size || !file.is_file;
        let large: Vec<&FileInfo> = self
            .files()
            .iter()
            .filter(|file| may_be_cut(file))
            .collect();
        let is_remote = large
            .first()
            .is_some_and(|file| paths::is_remote(file.location()));
        let cuts_of_large = storage::in_parallel(&large, is_remote, |file| {
            self.cuts(file).map_err(|error| error.in_file(&file.path))
        })?;

        let mut cuts_of_large = cuts_of_large.into_iter();
        let mut splitter = Splitter::new(size);
        for file in self.files() {
            let cuts = if may_be_cut(file) {
                cuts_of_large.next()
            } else {
                None
            };
            splitter
                .add(file, cuts.unwrap_or(Cuts::Nowhere))
                .map_err(|error| error.in_file(&file.path))?;
        }
        let mut splits = splitter.finish();

        let reading = &self.0.reading;
        for split in &mut splits {
            let Some(first) = split.ranges.first() else {
                continue;
            };
            split.hosts = reading
                .format()
                .call_guarded(|code| code.hosts(&reading.source(&first.file), first.wanted()))
                .map_err(|error| error.in_file(&first.file.path))?;
        }
        Ok(splits)
    }

    /// Where `file` can be cut.
    fn cuts(&self, file: &FileInfo) -> Result<Cuts> {
        let reading = &self.0.reading;
        let source = reading.source(file);
        if !file.is_in_table() && (file.is_member() || source.is_compressed()?) {
            Ok(Cuts::Nowhere)
        } else {
            reading.format().cuts(&source)
        }
    }

    /// Reads one split. Its files are opened one at a time, as the iterator reaches them.
    ///
    /// It skips no malformed record, since only a context keeps a rejects file.
    pub fn read(&self, split: &Split, scan: &Scan) -> Batches {
        Piece {
            input: self.0.reading.clone(),
            split: split.clone(),
            notebook: None,
        }
        .read(scan)
    }

    /// The part of the input that tasks need.
    #[doc(hidden)]
    pub fn reading(&self) -> &Arc<Reading> {
        &self.0.reading
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}'", self.format(), self.path())
    }
}

/// Finds the format of the listed files, and has it describe them. Returns how to read them, and
/// the description of the whole table, with the columns from folders' names.
fn describe_files(plan: &Plan, listing: &Listing, depth: Depth) -> Result<(Reading, Description)> {
    let files = &listing.files;
    let root = &listing.root;
    let is_of_some_files = depth == Depth::SomeFiles;
    let format = match &plan.format {
        Ok(format) => format.clone(),
        Err(registry) => shared_format(registry, files, None)?,
    };
    let format = format.with(&plan.options)?;

    let listed_values = files
        .iter()
        .map(|file| hive::partition_values_of_file(root, &file.path));
    let unlisted_values = listing
        .unlisted()
        .map(|folder| hive::partition_values(root, folder));
    let mut partitions = hive::describe(listed_values.chain(unlisted_values));
    let given = columns::given_in_files(&plan.options, &partitions)?;
    let given = if format.about().takes_schema {
        given
    } else {
        None
    };

    let sample_size = if is_of_some_files {
        files.len().min(DESCRIBED_FILES)
    } else {
        files.len()
    };
    let sample: Vec<Source> = spread(files, sample_size)
        .cloned()
        .map(Source::new)
        .collect();
    let has_no_content = given.is_some() && files.iter().all(|file| file.size == 0);
    let mut description = if has_no_content {
        Description::new(Arc::new(Schema::empty()))
    } else {
        format.describe(&DescribeRequest {
            files: sample.clone(),
            depth,
            given,
        })?
    };
    description.may_lack_columns |= is_of_some_files;

    hive::restore_types(&mut partitions, &description.schema);
    let columns = Columns::new(&description, partitions, root, &plan.options)?;
    if is_of_some_files || columns.is_given {
        description.bounds.clear();
    }
    let sample_bytes: u64 = sample.iter().map(|file| file.info().size).sum();
    description.rows = description
        .rows
        .map(|rows| scaled(rows, sample_bytes, files));
    description.schema = columns.table.clone();

    let reading = Reading::new(format, plan.options.clone(), columns, &sample);
    Ok((reading, description))
}

/// An estimate of the rows in `files`, if a sample of this many `bytes` has this many `rows`.
fn scaled(rows: u64, bytes: u64, files: &[FileInfo]) -> u64 {
    let total_bytes: u128 = files.iter().map(|file| u128::from(file.size)).sum();
    (u128::from(rows) * total_bytes / u128::from(bytes.max(1))) as u64
}
