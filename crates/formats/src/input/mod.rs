//! A path, resolved to its files, their format and one schema.
//!
//! [`Files`] is what the user asks for. The driver finds its format by [`recognition`] and its
//! [`columns`], and cuts it into [splits](split). Tasks do the [`reading`].

mod columns;
mod files;
mod reading;
mod recognition;
mod split;
mod unparsed;

use std::{fmt, sync::Arc};

use arrow_schema::Schema;
pub use columns::InputOptions;
use columns::{Columns, Origin};
pub use files::Files;
pub use reading::{Piece, Reading, Stream};
use recognition::shared_format;
use serde::{Deserialize, Serialize};
pub use split::{FileRange, Split};
use split::{OPEN_COST, Splitter};
pub use unparsed::Unparsed;

use crate::{
    Batches, Cuts, Depth, DescribeRequest, Description, Error, FileInfo, Options, Predicate,
    Registry, Result, RowFilter, Source,
    format::{AnyInput, spread},
    hive,
    storage::{self, Listing},
};

/// How many files a caller that can start again shows to their format.
const DESCRIBED_FILES: usize = 64;

/// The files behind a path, read as one table. Cloning it is cheap.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

struct Shared {
    plan: Plan,
    listing: Listing,
    reading: Arc<Reading>,
    description: Description,
    depth: Depth,
}

/// What an input is opened from.
#[derive(Clone)]
pub(crate) struct Plan {
    pub path: String,
    pub options: Options,
    /// Or where to look for it.
    pub format: Result<AnyInput, Registry>,
}

/// The part of an [`Input`] that a job needs. The default is all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// Positions in the input's schema.
    pub columns: Option<Vec<usize>>,
    /// Rows that fail it may be left out.
    pub predicate: Option<Predicate>,
    /// The same for these, whose columns are positions among those that are read.
    #[doc(hidden)]
    #[serde(skip)]
    pub filters: Vec<RowFilter>,
    /// Rows of a split beyond this many may be left out.
    pub limit: Option<usize>,
}

impl Input {
    /// `Depth::SomeFiles` leaves partition folders unlisted, and looks at few files.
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

    /// The same path, with a schema inferred from every record. This is the answer to a schema
    /// conflict.
    #[doc(hidden)]
    pub fn infer_from_all(&self) -> Result<Self> {
        Self::open(self.0.plan.clone(), self.0.listing.clone(), Depth::Whole)
    }

    fn describe(plan: Plan, listing: Listing, depth: Depth) -> Result<Self> {
        let all = &listing.files;
        let root = &listing.root;
        let describe = || {
            let format = plan
                .format
                .clone()
                .or_else(|registry| shared_format(&registry, all, None))?
                .with(&plan.options)?;
            let folders = all.iter().map(|file| hive::pairs_of_file(root, &file.path));
            let mut partitions = hive::describe(
                folders.chain(listing.unlisted().map(|folder| hive::pairs(root, folder))),
            );
            let given = columns::given_in_files(&plan.options, &partitions)?
                .filter(|_| format.about().takes_schema);
            let count = if depth == Depth::SomeFiles {
                all.len().min(DESCRIBED_FILES)
            } else {
                all.len()
            };
            let files: Vec<Source> = spread(all, count).cloned().map(Source::new).collect();
            let has_no_content = given.is_some() && all.iter().all(|file| file.size == 0);
            let described = match has_no_content {
                true => Description::new(Arc::new(Schema::empty())),
                false => format.describe(&DescribeRequest {
                    files: files.clone(),
                    depth,
                    given,
                })?,
            };
            let mut described = Description {
                may_lack_columns: described.may_lack_columns || depth == Depth::SomeFiles,
                ..described
            };
            hive::restore_types(&mut partitions, &described.schema);
            let columns = Columns::new(&described, partitions, root, &plan.options)?;
            if depth == Depth::SomeFiles || columns.is_given {
                described.bounds.clear();
            }
            let seen: u64 = files.iter().map(|file| file.info().size).sum();
            described.rows = described.rows.map(|rows| scaled(rows, seen, all));
            let description = Description {
                schema: columns.table.clone(),
                ..described
            };
            Ok((
                Arc::new(Reading::new(format, plan.options.clone(), columns, &files)),
                description,
            ))
        };
        let (reading, description) =
            describe().map_err(|error: Error| error.in_file(&plan.path))?;
        Ok(Self(Arc::new(Shared {
            plan,
            listing,
            reading,
            description,
            depth,
        })))
    }

    /// The same, with all its files listed but for the partitions in which no row can pass
    /// `predicate`.
    #[doc(hidden)]
    pub fn narrowed(&self, predicate: Option<&Predicate>) -> Result<Self> {
        let Shared {
            plan,
            listing: before,
            reading,
            description,
            depth,
        } = &*self.0;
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
                hive::may_match(predicate, &hive::pairs(root, folder), column)
            })
        };
        let listing = before.clone().pruned(&is_wanted)?;
        if let (Err(registry), false) = (&plan.format, before.is_whole()) {
            let known = Some((&before.files[0], reading.format().clone()));
            shared_format(registry, &listing.files, known)
                .map_err(|error| error.in_file(&plan.path))?;
        }
        let listed = before.files.iter().map(|file| file.size).sum();
        let rows = description
            .rows
            .map(|rows| scaled(rows, listed, &listing.files));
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
        })))
    }

    /// Whether a file that an error names may be one of its own, listed yet or not.
    #[doc(hidden)]
    pub fn may_hold(&self, path: &str) -> bool {
        let listing = &self.0.listing;
        listing.files.iter().any(|file| file.path == path)
            || listing.unlisted().any(|folder| path.starts_with(folder))
    }

    /// The path that it was opened with, less any credentials in a web address.
    pub fn path(&self) -> &str {
        &self.0.plan.path
    }

    /// The name of its files' format.
    pub fn format(&self) -> &str {
        &self.0.reading.format().about().name
    }

    /// Its schema, and whatever else the format found.
    pub fn description(&self) -> &Description {
        &self.0.description
    }

    /// Its columns as the option `schema` takes them.
    #[doc(hidden)]
    pub fn schema_text(&self) -> String {
        let Columns { table, origins, .. } = &self.0.reading.columns;
        let own = table
            .fields()
            .iter()
            .zip(origins)
            .filter(|(_, origin)| **origin != Origin::FileName);
        crate::schema::to_text(own.map(|(field, _)| &**field))
    }

    /// Whether the option `file_column` has added a column.
    #[doc(hidden)]
    pub fn has_file_column(&self) -> bool {
        self.0.reading.columns.origins.contains(&Origin::FileName)
    }

    /// Whether no record can change its schema.
    #[doc(hidden)]
    pub fn is_settled(&self) -> bool {
        let reading = &self.0.reading;
        self.0.depth == Depth::Whole
            || (reading.columns.is_given && reading.format().about().takes_schema)
    }

    /// The columns that come from the names of folders.
    #[doc(hidden)]
    pub fn partition_columns(&self) -> Vec<String> {
        let files = self
            .files()
            .iter()
            .map(|file| hive::pairs_of_file(&self.0.listing.root, &file.path));
        files
            .max_by_key(Vec::len)
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
            .collect()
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

    /// Its files, in reading order.
    pub fn files(&self) -> &[FileInfo] {
        &self.0.listing.files
    }

    /// A split size that keeps `threads` busy to the end without making tasks too small to pay for
    /// themselves.
    #[doc(hidden)]
    pub fn default_split_size(&self, threads: usize) -> u64 {
        const SMALLEST: u64 = 1 << 20;
        const LARGEST: u64 = 128 << 20;
        const TASKS_PER_THREAD: u64 = 8;
        let total: u64 = self
            .files()
            .iter()
            .map(|file| file.size.max(OPEN_COST))
            .sum();
        total
            .div_ceil(threads.max(1) as u64 * TASKS_PER_THREAD)
            .clamp(SMALLEST, LARGEST)
    }

    /// Cuts and packs the files into splits of about `size` stored bytes. There is at least one.
    pub fn splits(&self, size: u64) -> Result<Vec<Split>> {
        if size == 0 {
            return Err(Error::refused("the split size must be at least one byte"));
        }
        let is_asked = |file: &FileInfo| file.size > size || !file.is_file;
        let reading = &self.0.reading;
        let large = Vec::from_iter(self.files().iter().filter(|file| is_asked(file)));
        let cuts = |info: &&FileInfo| {
            let file = reading.source(info);
            let cuts = || {
                if file.is_compressed()? {
                    Ok(Cuts::Nowhere)
                } else {
                    reading.format().cuts(&file)
                }
            };
            cuts().map_err(|error| error.in_file(&info.path))
        };
        let is_remote = large
            .first()
            .is_some_and(|file| storage::is_remote(file.location()));
        let mut cuts = storage::in_parallel(&large, is_remote, cuts)?.into_iter();
        let mut splitter = Splitter::new(size);
        for file in self.files() {
            let cuts = if is_asked(file) { cuts.next() } else { None };
            splitter
                .add(file, cuts.unwrap_or(Cuts::Nowhere))
                .map_err(|error| error.in_file(&file.path))?;
        }
        let mut splits = splitter.finish();
        for Split { ranges, hosts } in &mut splits {
            let Some(first) = ranges.first() else {
                continue;
            };
            let found = reading
                .format()
                .run(|code| code.hosts(&reading.source(&first.file), first.wanted()));
            *hosts = found.map_err(|error| error.in_file(&first.file.path))?;
        }
        Ok(splits)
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

    /// The part of it that tasks need.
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

/// The rows of `files`, if some of `bytes` have `rows`.
fn scaled(rows: u64, bytes: u64, files: &[FileInfo]) -> u64 {
    (u128::from(rows) * files.iter().map(|file| u128::from(file.size)).sum::<u128>()
        / u128::from(bytes.max(1))) as u64
}
