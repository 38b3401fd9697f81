//! From a file, a folder or a glob to the files that it names.
//!
//! It goes a level at a time, and may put off partition folders until a query's filter says which
//! are wanted. It [watches](Watch) the outputs that it meets, and starts again if a job has
//! committed to one in the meantime.

use std::{collections::HashSet, sync::Arc, thread, time::Duration};

use globset::GlobBuilder;

use super::{
    Content, Entry, FileInfo, Storage, file_name, for_path, in_parallel, is_remote, is_web, join,
    names::{SUCCESS, is_bookkeeping, is_hidden, is_unfinished},
    shown, spark_stream, url,
};
use crate::{
    Error, Result,
    error::unless_denied,
    hive,
    journal::{JOURNAL, Watch, enclosing_folders, legacy::PENDING},
};

/// Each is lost only to a job that commits during it.
const MOST_TRIES: u32 = 50;
/// So many names are listed in one step, on any disk and in any store.
const FEW_NAMES: usize = 100;

#[derive(Clone)]
pub(crate) struct Listing {
    storage: Arc<dyn Storage>,
    /// The part of the path before its first pattern. Only folders beneath it are partitions.
    pub root: String,
    /// The segments of the path after the root.
    pattern: Vec<String>,
    /// In natural order: `part-2` before `part-10`.
    pub files: Vec<FileInfo>,
    unlisted: Vec<Place>,
    watches: Vec<Arc<Watch>>,
    /// How often it has started from the root.
    starts: usize,
    why_empty: &'static str,
    /// Whether a name such as `__init__.py` is data.
    pub keeps_underscored: bool,
}

/// A folder that is still to be listed.
#[derive(Clone)]
struct Place {
    folder: String,
    /// The segments of the pattern that are left for it.
    pattern: Vec<String>,
    /// The watches around it that change what it holds.
    rules: Vec<Arc<Watch>>,
    /// The names of the only files that are data, if it lies in the output of a Spark stream.
    committed: Option<Arc<HashSet<String>>>,
}

#[derive(Default)]
struct Found {
    files: Vec<FileInfo>,
    places: Vec<Place>,
    watch: Option<Arc<Watch>>,
}

impl Listing {
    /// Nothing is listed yet. A path that exists is taken literally, so `report [final].csv` needs
    /// no escaping.
    pub fn new(path: &str) -> Result<Self> {
        let mut listing = Self::empty(for_path(path)?, &shown(path));
        match listing.storage.entry(path)? {
            Some(Entry::File(file)) => {
                listing.files.push(file);
                listing.storage.take_fingerprints(&mut listing.files);
            }
            Some(Entry::Folder) => {
                listing.why_empty = "the folder holds no data files";
                listing.start()?;
            }
            None if is_pattern(path) && !is_web(path) => listing.start_at_pattern(path)?,
            None => {}
        }
        Ok(listing)
    }

    fn empty(storage: Arc<dyn Storage>, root: &str) -> Self {
        let (pattern, files, unlisted, watches) = Default::default();
        let why_empty = "no such file or folder";
        Self {
            storage,
            root: root.to_owned(),
            pattern,
            files,
            unlisted,
            watches,
            starts: 0,
            why_empty,
            keeps_underscored: false,
        }
    }

    /// A URL that a format claims, as one file of `size`.
    pub fn of_source(url: &str, size: u64) -> Self {
        let file = FileInfo {
            is_file: false,
            ..FileInfo::new(url.to_owned(), size, String::new())
        };
        Self {
            files: vec![file],
            ..Self::empty(Arc::new(super::local::Local), url)
        }
    }

    /// The copy of a pipe, under the pipe's name.
    pub fn of_copy(name: &str, copy: &str) -> Result<Self> {
        let mut listing = Self::new(copy)?;
        listing.root = shown(name).into_owned();
        for file in &mut listing.files {
            file.path = listing.root.clone();
            file.content = Content::Elsewhere(copy.to_owned());
        }
        Ok(listing)
    }

    /// All the files of its own `path` and then of `others`, beneath the folder that they share.
    pub fn followed_by(self, path: &str, others: &[String]) -> Result<Self> {
        let mut all = self.whole(path)?;
        for other in others {
            all.files.extend(Self::new(other)?.whole(other)?.files);
            while !all.root.is_empty() && !other.starts_with(&format!("{}/", all.root)) {
                all.root.truncate(all.root.rfind('/').unwrap_or(0));
            }
        }
        Ok(all)
    }

    fn start_at_pattern(&mut self, path: &str) -> Result<()> {
        let top = match url(path) {
            Some((_, rest)) => path.len() - rest.len() + rest.find('/').unwrap_or(rest.len()),
            None => usize::from(path.starts_with('/')),
        };
        let mut segments = path[top..]
            .split('/')
            .filter(|segment| !segment.is_empty())
            .map(str::to_owned)
            .peekable();
        self.root = path[..top].to_owned();
        while let Some(segment) = segments.peek()
            && (!is_pattern(segment) || self.storage.entry(&join(&self.root, segment))?.is_some())
        {
            self.root = join(&self.root, segment);
            segments.next();
        }
        self.pattern = segments.collect();
        self.why_empty = "no file matches this pattern";
        self.start()
    }

    /// Forgets all that has been listed.
    fn start(&mut self) -> Result<()> {
        self.starts += 1;
        self.files.clear();
        self.watches.clear();
        // A commit to a whole output changes its partitions too.
        for folder in enclosing_folders(&self.root) {
            self.watches
                .extend(unless_denied(Watch::load(folder, true).map(Some))?.map(Arc::new));
        }
        let rules = self
            .watches
            .iter()
            .filter(|watch| !watch.is_plain())
            .cloned()
            .collect();
        self.unlisted = vec![Place {
            folder: self.root.clone(),
            pattern: self.pattern.clone(),
            rules,
            committed: None,
        }];
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// The partition folders that have been put off.
    pub fn unlisted(&self) -> impl Iterator<Item = &str> {
        self.unlisted.iter().map(|place| &*place.folder)
    }

    /// Lists only the first and the last partition folder of each level, unless those are empty. It
    /// finds some file.
    pub fn sampled(self, path: &str) -> Result<Self> {
        let listing = self.walk(&|_| true, true)?;
        if listing.files.is_empty() {
            listing.whole(path)
        } else {
            Ok(listing)
        }
    }

    /// Lists all the rest. It finds some file.
    pub fn whole(self, path: &str) -> Result<Self> {
        let listing = self.walk(&|_| true, false)?;
        if listing.files.is_empty() {
            Err(Error::refused(listing.why_empty).in_file(path))
        } else {
            Ok(listing)
        }
    }

    /// Lists the rest, and keeps only what lies in folders that are `wanted`.
    ///
    /// If what had been listed is overwritten by then, it says nothing of the columns any more,
    /// which is a conflict.
    pub fn pruned(mut self, wanted: &dyn Fn(&str) -> bool) -> Result<Self> {
        let sample = self.files.first().cloned();
        self.files
            .retain(|file| wanted(file.path.rsplit_once('/').map_or("", |(folder, _)| folder)));
        let starts = self.starts;
        let listing = self.walk(wanted, false)?;
        match sample {
            Some(sample) if listing.starts > starts && !listing.still_holds(&sample)? => {
                let why = "the folder was overwritten while it was being listed; run the job again";
                Err(Error::schema_conflict(why).in_file(sample.path))
            }
            _ => Ok(listing),
        }
    }

    /// Whether a file that was listed before the last start is still data.
    fn still_holds(&self, file: &FileInfo) -> Result<bool> {
        Ok(self.watches.iter().all(|watch| watch.is_live(file))
            && self.storage.file(&file.path)?.is_some())
    }

    fn walk(mut self, wanted: &dyn Fn(&str) -> bool, is_sample: bool) -> Result<Self> {
        if self.is_whole() {
            return Ok(self);
        }
        for tries in 0..MOST_TRIES {
            self.descend(wanted, is_sample)?;
            if self.is_current()? {
                self.files.sort_by(|a, b| {
                    natord::compare(&a.path, &b.path).then_with(|| a.path.cmp(&b.path))
                });
                self.files.dedup();
                self.storage.take_fingerprints(&mut self.files);
                return Ok(self);
            }
            thread::sleep(Duration::from_millis(fastrand::u64(..1 << tries.min(8))));
            self.start()?;
        }
        Err(Error::refused(
            "jobs keep changing the folder while it is being listed; run this one again",
        )
        .in_file(&self.root))
    }

    fn is_current(&self) -> Result<bool> {
        let has_changed =
            |watch: &Arc<Watch>| unless_denied(watch.is_current().map(|is_current| !is_current));
        Ok(!in_parallel(&self.watches, is_remote(&self.root), has_changed)?.contains(&true))
    }

    fn descend(&mut self, wanted: &dyn Fn(&str) -> bool, is_sample: bool) -> Result<()> {
        let mut level = std::mem::take(&mut self.unlisted);
        while !level.is_empty() {
            level.retain(|place| wanted(&place.folder));
            let found = in_parallel(&level, is_remote(&self.root), |place| {
                visit(&*self.storage, place, self.keeps_underscored)
            })?;
            level.clear();
            for Found {
                files,
                places,
                watch,
            } in found
            {
                self.files.extend(files);
                self.watches.extend(watch);
                level.extend(places);
            }
            if is_sample {
                // Under a rule, a folder may hold only dead files, and its name then says nothing
                // about the columns.
                let may_wait = |place: &mut Place| {
                    hive::is_partition(file_name(&place.folder)) && place.rules.is_empty()
                };
                let mut partitions: Vec<Place> = level.extract_if(.., may_wait).collect();
                partitions.sort_by(|a, b| natord::compare(&a.folder, &b.folder));
                level.extend(partitions.pop());
                if !partitions.is_empty() {
                    level.push(partitions.swap_remove(0));
                }
                self.unlisted.append(&mut partitions);
            }
        }
        Ok(())
    }
}

fn visit(storage: &dyn Storage, place: &Place, keeps_underscored: bool) -> Result<Found> {
    let Place {
        folder,
        pattern,
        rules,
        committed,
    } = place;
    let mut children = storage.children(folder)?;
    let mut found = Found::default();
    let mut rules = rules.clone();
    let has = |wanted: &str| children.iter().any(|(name, _)| name == wanted);
    if let Some(kind) = table_kind(storage, folder, &|name| Ok(has(name)))? {
        let why =
            format!("this is {kind} table, whose files include deleted rows; it is not supported");
        return Err(Error::refused(why).in_file(folder));
    }
    let committed = if has(spark_stream::LOG) {
        Some(Arc::new(spark_stream::committed_names(storage, folder)?))
    } else {
        committed.clone()
    };
    if has(SUCCESS) || has(JOURNAL) || has(PENDING) {
        let watch = Arc::new(Watch::load(folder, has(PENDING))?);
        // Only what is listed after the watch has begun is covered by it.
        children = storage.children(folder)?;
        if !watch.is_plain() {
            rules.push(watch.clone());
        }
        found.watch = Some(watch);
    } else if !hive::is_partition(file_name(folder.trim_end_matches('/')))
        && (children.len() > FEW_NAMES || children.iter().any(|(name, _)| hive::is_partition(name)))
    {
        found.watch = Some(Arc::new(Watch::of_unmarked(folder)?));
    }
    rules
        .iter()
        .for_each(|watch| watch.complete(folder, &mut children));

    let place = |folder: String, pattern: &[String]| Place {
        folder,
        pattern: pattern.to_vec(),
        rules: rules.clone(),
        committed: committed.clone(),
    };
    let (segment, rest) = pattern
        .split_first()
        .map_or(("*", &[][..]), |(segment, rest)| (segment, rest));
    let is_any_depth = segment == "**";
    if is_any_depth && !rest.is_empty() {
        found.places.push(place(folder.clone(), rest));
    }
    if children.iter().any(|(name, _)| name == segment) && !pattern.is_empty() {
        children.retain(|(name, _)| name == segment);
    } else {
        let glob = GlobBuilder::new(segment)
            .build()
            .map_err(Error::refused)?
            .compile_matcher();
        let is_shown = |name: &str| match name.starts_with('_') && keeps_underscored {
            true => !is_bookkeeping(name),
            false => !is_hidden(name),
        };
        children.retain(|(name, _)| glob.is_match(name) && (is_shown(name) || is_hidden(segment)));
    }
    for (name, listed) in children {
        let path = join(folder, &name);
        match storage.settle(&path, listed)? {
            Some(Entry::File(file))
                if rest.is_empty() && (!is_unfinished(&name) || is_hidden(segment)) =>
            {
                found.files.push(file)
            }
            Some(Entry::Folder) => found
                .places
                .push(place(path, if is_any_depth { pattern } else { rest })),
            _ => {}
        }
    }
    found
        .files
        .retain(|file| rules.iter().all(|watch| watch.is_live(file)));
    if let Some(committed) = &committed {
        found
            .files
            .retain(|file| committed.contains(file_name(&file.path)));
    }
    Ok(found)
}

/// The kind of table with a log of its own whose top is `folder`. `has` says whether that holds a
/// folder of some name.
pub(crate) fn table_kind(
    storage: &dyn Storage,
    folder: &str,
    has: &dyn Fn(&str) -> Result<bool>,
) -> Result<Option<&'static str>> {
    let is_metadata = |(name, _): &(String, _)| {
        name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
    };
    Ok(if has("_delta_log")? {
        Some("a Delta")
    } else if has(".hoodie")? {
        Some("a Hudi")
    } else if has("metadata")?
        && storage
            .children(&join(folder, "metadata"))?
            .iter()
            .any(is_metadata)
    {
        Some("an Iceberg")
    } else {
        None
    })
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}
