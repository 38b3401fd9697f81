//! From a file, a folder or a glob to the files that it names.
//!
//! A listing goes a level at a time, and may put off partition folders until a query's filter says
//! which are wanted. It [watches](Watch) the outputs that it meets, and starts again if a job has
//! committed to one in the meantime.

mod archives;
mod name_rules;
mod spark_stream;

use std::{collections::HashSet, sync::Arc, thread, time::Duration};

pub(crate) use archives::Archives;
pub(crate) use name_rules::NameRules;
use name_rules::Nesting;

use crate::{
    Error, Result,
    error::unless_denied,
    journal::{Watch, enclosing_folders},
    paths::{file_name, is_remote, is_web, join, shown, url},
    storage::{
        Child, Content, Entry, FileInfo, FolderIdentity, Local, Storage, for_path, in_parallel,
        names::{
            JOURNAL, PENDING, SPARK_STREAM_LOG, SUCCESS, is_hidden, is_partition, is_unfinished,
        },
    },
};

/// How often a listing is tried. Each try is lost only to a job that commits during it.
const MAX_TRIES: u32 = 50;
/// Up to this many names are listed in one step, on any disk and in any store.
const FEW_NAMES: usize = 100;

/// The files that a path names, as far as they have been listed.
#[derive(Clone)]
pub(crate) struct Listing {
    storage: Arc<dyn Storage>,
    /// The part of the path before its first pattern. Only folders beneath it are partitions.
    pub root: String,
    /// The segments of the path after the root.
    pattern: Vec<String>,
    /// The files that have been found, in natural order: `part-2` before `part-10`.
    pub files: Vec<FileInfo>,
    /// The folders that are still to be listed.
    unlisted: Vec<UnlistedFolder>,
    /// The outputs that have been met, each as it was before it was listed.
    watches: Vec<Arc<Watch>>,
    /// How often the listing has started from the root.
    starts: usize,
    /// The error's message if no file is found.
    why_empty: &'static str,
    name_rules: NameRules,
    /// How zip archives are entered. Without it, they are files like any other.
    pub archives: Option<Archives>,
}

/// A folder that is still to be listed.
#[derive(Clone)]
struct UnlistedFolder {
    folder: String,
    /// The segments of the pattern that are left for it.
    pattern: Vec<String>,
    /// The watches on this folder or above it that change what it holds: those with an unfinished
    /// commit, or a ledger of version 1.
    overlays: Vec<Arc<Watch>>,
    /// The names of the only files that are data, if it lies in the output of a Spark stream.
    committed: Option<Arc<HashSet<String>>>,
    /// The folders that the listing has passed through on its way here.
    ancestors: Vec<FolderIdentity>,
    nesting: Nesting,
}

/// The result of listing one folder.
#[derive(Default)]
struct Visit {
    files: Vec<FileInfo>,
    subfolders: Vec<UnlistedFolder>,
    watch: Option<Arc<Watch>>,
}

impl Listing {
    /// A listing of `path` in which no folder has been listed yet. A path that exists is taken
    /// literally, so `report [final].csv` needs no escaping.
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
        Self {
            storage,
            root: root.to_owned(),
            pattern: Vec::new(),
            files: Vec::new(),
            unlisted: Vec::new(),
            watches: Vec::new(),
            starts: 0,
            why_empty: "no such file or folder",
            name_rules: NameRules::default(),
            archives: None,
        }
    }

    /// This listing with other rules. No folder may have been listed yet.
    pub fn with_name_rules(mut self, rules: &NameRules) -> Result<Self> {
        rules.retain_files(&mut self.files, Nesting::Named)?;
        self.name_rules = rules.clone();
        Ok(self)
    }

    /// A URL that a format claims, as one file of `size`.
    pub fn of_source(url: &str, size: u64) -> Self {
        let file = FileInfo {
            is_file: false,
            ..FileInfo::new(url.to_owned(), size, String::new())
        };
        Self {
            files: vec![file],
            ..Self::empty(Arc::new(Local), url)
        }
    }

    /// The `parts` of the table at `root`.
    pub fn of_parts(root: &str, parts: Vec<FileInfo>) -> Self {
        Self {
            files: parts,
            ..Self::empty(Arc::new(Local), root)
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

    /// All the files of this listing, which is of `path`, and then those of `others`. The root
    /// becomes the folder that they share.
    pub fn followed_by(self, path: &str, others: &[String]) -> Result<Self> {
        let mut all = self.whole(path)?;
        for other in others {
            let listing = Self {
                archives: all.archives.clone(),
                ..Self::new(other)?.with_name_rules(&all.name_rules)?
            };
            all.files.extend(listing.whole(other)?.files);
            while !all.root.is_empty() && !other.starts_with(&format!("{}/", all.root)) {
                all.root.truncate(all.root.rfind('/').unwrap_or(0));
            }
        }
        Ok(all)
    }

    /// Divides the glob `path` into a root and a pattern, and starts at that root.
    fn start_at_pattern(&mut self, path: &str) -> Result<()> {
        // The root is at least the bucket, or the slash of an absolute path.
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

    /// Forgets all that has been listed, and makes the root the next folder to list.
    fn start(&mut self) -> Result<()> {
        self.starts += 1;
        self.files.clear();
        self.watches.clear();
        // A commit to a whole output changes its partitions too.
        for folder in enclosing_folders(&self.root) {
            if let Some(watch) = unless_denied(Watch::load(folder, true).map(Some))? {
                self.watches.push(Arc::new(watch));
            }
        }
        let overlays = self
            .watches
            .iter()
            .filter(|watch| !watch.is_plain())
            .cloned()
            .collect();
        self.unlisted = vec![UnlistedFolder {
            folder: self.root.clone(),
            pattern: self.pattern.clone(),
            overlays,
            committed: None,
            ancestors: Vec::new(),
            nesting: Nesting::Named,
        }];
        Ok(())
    }

    /// Whether no folder is left to list.
    pub fn is_whole(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// The partition folders that have been put off.
    pub fn unlisted(&self) -> impl Iterator<Item = &str> {
        self.unlisted.iter().map(|unlisted| &*unlisted.folder)
    }

    /// Lists only the first and the last partition folder of each level, unless those are empty.
    /// Fails if there is no file at all.
    pub fn sampled(self, path: &str) -> Result<Self> {
        let listing = self.walk(&|_| true, true)?;
        if listing.files.is_empty() {
            listing.whole(path)
        } else {
            Ok(listing)
        }
    }

    /// Lists all the rest. Fails if there is no file at all.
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

    /// Lists the `wanted` folders, and does so again until no commit has come in between.
    fn walk(mut self, wanted: &dyn Fn(&str) -> bool, is_sample: bool) -> Result<Self> {
        if self.is_whole() {
            return self.with_members();
        }
        for tries in 0..MAX_TRIES {
            self.descend(wanted, is_sample)?;
            if self.is_current()? {
                sort_naturally(&mut self.files);
                self.files.dedup();
                self.storage.take_fingerprints(&mut self.files);
                return self.with_members();
            }
            thread::sleep(Duration::from_millis(fastrand::u64(..1 << tries.min(8))));
            self.start()?;
        }
        Err(Error::refused(
            "jobs keep changing the folder while it is being listed; run this one again",
        )
        .in_file(&self.root))
    }

    /// Replaces the zip archives that have been found by their members, if archives are entered.
    fn with_members(mut self) -> Result<Self> {
        if let Some(archives) = &self.archives
            && !self.files.is_empty()
        {
            self.files = archives.expand(self.files)?;
            if self.files.is_empty() {
                self.why_empty = "the archive holds no such data file";
            }
        }
        Ok(self)
    }

    /// Whether no commit has changed a watched folder.
    fn is_current(&self) -> Result<bool> {
        let has_changed =
            |watch: &Arc<Watch>| unless_denied(watch.is_current().map(|is_current| !is_current));
        let changes = in_parallel(&self.watches, is_remote(&self.root), has_changed)?;
        Ok(!changes.contains(&true))
    }

    /// Lists the unlisted folders that are `wanted`, and those beneath them, a level at a time.
    fn descend(&mut self, wanted: &dyn Fn(&str) -> bool, is_sample: bool) -> Result<()> {
        let mut level = std::mem::take(&mut self.unlisted);
        while !level.is_empty() {
            level.retain(|unlisted| wanted(&unlisted.folder));
            let visits = in_parallel(&level, is_remote(&self.root), |unlisted| {
                visit(&*self.storage, unlisted, &self.name_rules)
            })?;
            level.clear();
            for visit in visits {
                self.files.extend(visit.files);
                self.watches.extend(visit.watch);
                level.extend(visit.subfolders);
            }
            if is_sample {
                self.put_off_partitions(&mut level);
            }
        }
        Ok(())
    }

    /// Takes all partition folders but the first and the last out of `level`, to be listed later.
    fn put_off_partitions(&mut self, level: &mut Vec<UnlistedFolder>) {
        // Under an overlay, a folder may hold only dead files, and its name then says nothing about
        // the columns.
        let may_wait = |unlisted: &mut UnlistedFolder| {
            is_partition(file_name(&unlisted.folder)) && unlisted.overlays.is_empty()
        };
        let mut partitions: Vec<UnlistedFolder> = level.extract_if(.., may_wait).collect();
        partitions.sort_by(|a, b| natord::compare(&a.folder, &b.folder));
        if let Some(last) = partitions.pop() {
            level.push(last);
        }
        if !partitions.is_empty() {
            level.push(partitions.swap_remove(0));
        }
        self.unlisted.append(&mut partitions);
    }
}

/// Sorts `files` by their paths, in which numbers count by their values.
fn sort_naturally(files: &mut [FileInfo]) {
    // The folder that all share is often most of each path, and decides nothing.
    let mut shared = files.first().map_or("", |file| &file.path);
    for file in &*files {
        while !file.path.starts_with(shared) {
            shared = shared.rsplit_once('/').map_or("", |(folder, _)| folder);
        }
    }
    let start = shared.rfind('/').map_or(0, |slash| slash + 1);
    files.sort_by(|a, b| {
        let (a, b) = (&a.path[start..], &b.path[start..]);
        natord::compare(a, b).then_with(|| a.cmp(b))
    });
}

/// Lists one folder: the data files and the folders in it that its pattern matches.
fn visit(
    storage: &dyn Storage,
    unlisted: &UnlistedFolder,
    name_rules: &NameRules,
) -> Result<Visit> {
    let UnlistedFolder {
        folder,
        pattern,
        overlays,
        committed,
        ancestors,
        nesting,
    } = unlisted;
    // A link back to a folder above leads only to files that are listed anyway, and would be followed
    // without end.
    let identity = storage.folder_identity(folder);
    let has_no_end = pattern.first().is_none_or(|segment| segment == "**");
    if has_no_end && identity.is_some_and(|identity| ancestors.contains(&identity)) {
        return Ok(Visit::default());
    }

    let mut children = storage.children(folder)?;
    let mut visit = Visit::default();
    let mut overlays = overlays.clone();
    let has = |wanted: &str| children.iter().any(|child| child.name == wanted);
    if let Some(kind) = table_kind(storage, folder, &|name| Ok(has(name)))? {
        let why = format!(
            "this is {} table, whose files include deleted rows; {}",
            kind.wording,
            if kind.source == "hudi" {
                "it is not supported"
            } else {
                "a query reads it by the path of its folder alone, and with no other format"
            }
        );
        return Err(Error::refused(why).in_file(folder));
    }
    let committed = if has(SPARK_STREAM_LOG) {
        Some(Arc::new(spark_stream::committed_names(storage, folder)?))
    } else {
        committed.clone()
    };

    if has(SUCCESS) || has(JOURNAL) || has(PENDING) {
        let watch = Arc::new(Watch::load(folder, has(PENDING))?);
        // Only what is listed after the watch has begun is covered by it.
        children = storage.children(folder)?;
        if !watch.is_plain() {
            overlays.push(watch.clone());
        }
        visit.watch = Some(watch);
    } else if should_watch_unmarked(folder, &children) {
        visit.watch = Some(Arc::new(Watch::of_unmarked(folder)?));
    }
    for watch in &overlays {
        watch.complete(folder, &mut children);
    }

    let to_list = |folder: String, pattern: &[String]| UnlistedFolder {
        folder,
        pattern: pattern.to_vec(),
        overlays: overlays.clone(),
        committed: committed.clone(),
        ancestors: ancestors.clone(),
        nesting: *nesting,
    };
    let (segment, rest) = match pattern.split_first() {
        Some((segment, rest)) => (segment.as_str(), rest),
        None => ("*", &[][..]),
    };
    let is_any_depth = segment == "**";
    if is_any_depth && !rest.is_empty() {
        visit.subfolders.push(to_list(folder.clone(), rest));
    }
    // A name that exists is taken literally.
    if !pattern.is_empty() && children.iter().any(|child| child.name == segment) {
        children.retain(|child| child.name == segment);
    } else {
        name_rules.retain_matches(&mut children, segment)?;
    }

    // A store has told each entry already. On a disk that takes a call for each.
    let entries = in_parallel(&children, false, |child| {
        storage.resolve_entry(&join(folder, &child.name), child.entry.clone())
    })?;
    for (Child { name, .. }, entry) in children.iter().zip(entries) {
        match entry {
            Some(Entry::File(file))
                if rest.is_empty() && (!is_unfinished(name) || is_hidden(segment)) =>
            {
                visit.files.push(file)
            }
            Some(Entry::Folder) => {
                let pattern_left = if is_any_depth { pattern } else { rest };
                let mut subfolder = to_list(join(folder, name), pattern_left);
                if pattern.is_empty() {
                    subfolder.nesting = nesting.of_subfolder(name);
                }
                if has_no_end {
                    subfolder.ancestors.extend(identity);
                }
                visit.subfolders.push(subfolder);
            }
            _ => {}
        }
    }

    name_rules.retain_files(&mut visit.files, *nesting)?;
    visit
        .files
        .retain(|file| overlays.iter().all(|watch| watch.is_live(file)));
    if let Some(committed) = &committed {
        visit
            .files
            .retain(|file| committed.contains(file_name(&file.path)));
    }
    Ok(visit)
}

/// Whether a folder that shows no sign of a job is watched all the same. It is if it is no
/// partition itself, and takes more than one step to list, so that a commit could come in between.
fn should_watch_unmarked(folder: &str, children: &[Child]) -> bool {
    if is_partition(file_name(folder.trim_end_matches('/'))) {
        return false;
    }
    children.len() > FEW_NAMES || children.iter().any(|child| is_partition(&child.name))
}

/// A kind of table with a log of its own.
pub(crate) struct TableKind {
    /// The name of the table source that reads it.
    pub source: &'static str,
    /// Its name in a message.
    pub wording: &'static str,
}

/// The kind of table whose top is `folder`, if any.
pub(crate) fn table_at(storage: &dyn Storage, folder: &str) -> Result<Option<TableKind>> {
    let has_folder = |name: &str| {
        let path = format!("{}/", join(folder, name));
        Ok(storage.entry(&path)?.is_some())
    };
    table_kind(storage, folder, &has_folder)
}

/// The kind of table whose top is `folder`. `has` says whether that holds a folder of some name.
fn table_kind(
    storage: &dyn Storage,
    folder: &str,
    has: &dyn Fn(&str) -> Result<bool>,
) -> Result<Option<TableKind>> {
    let kind = |source, wording| Ok(Some(TableKind { source, wording }));
    if has("_delta_log")? {
        return kind("delta", "a Delta");
    }
    if has(".hoodie")? {
        return kind("hudi", "a Hudi");
    }
    if has("metadata")? {
        let names = storage.child_names(&join(folder, "metadata"))?;
        let is_metadata =
            |name: &String| name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
        if names.iter().any(is_metadata) {
            return kind("iceberg", "an Iceberg");
        }
    }
    Ok(None)
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}
