//! From a file, a folder or a glob to the files that it names.
//!
//! It goes a level at a time, and may put off partition folders until a query's filter says which are wanted.

use std::{collections::HashMap, sync::Arc};

use globset::GlobBuilder;

use super::{Entry, FileInfo, Ledger, PENDING, SUCCESS, Storage, for_path, in_parallel, is_remote, is_web, join, url};
use crate::{Error, Result, hive};

#[derive(Clone)]
pub(crate) struct Listing {
    storage: Arc<dyn Storage>,
    /// The part of the path before its first pattern. Only folders beneath it are partitions.
    pub root: String,
    /// In natural order: `part-2` before `part-10`.
    pub files: Vec<FileInfo>,
    unlisted: Vec<Place>,
    ledgers: Vec<Ledger>,
    why_empty: &'static str,
}

/// A folder, and the segments of the pattern that are left for it.
#[derive(Clone)]
struct Place(String, Vec<String>);

#[derive(Default)]
struct Found {
    files: Vec<FileInfo>,
    places: Vec<Place>,
    ledger: Option<Ledger>,
}

impl Listing {
    /// Nothing is listed yet. A path that exists is taken literally, so `report [final].csv` needs no escaping.
    pub fn new(path: &str) -> Result<Self> {
        let (storage, (files, unlisted, ledgers)) = (for_path(path)?, Default::default());
        let mut listing =
            Self { storage, root: path.to_owned(), files, unlisted, ledgers, why_empty: "no such file or folder" };
        match listing.storage.entry(path)? {
            Some(Entry::File(file)) => listing.files.push(file),
            Some(Entry::Folder) => listing.start(Vec::new(), "the folder holds no data files")?,
            None if is_pattern(path) && !is_web(path) => listing.start_at_pattern(path)?,
            None => {}
        }
        Ok(listing)
    }

    /// A URL that a format claims, as one file of `size`.
    pub fn of_source(url: &str, size: u64) -> Self {
        let files = vec![FileInfo { path: url.to_owned(), size, version: String::new(), copy: None, is_file: false }];
        let (storage, (unlisted, ledgers)) = (Arc::new(super::local::Local), Default::default());
        Self { storage, root: url.to_owned(), files, unlisted, ledgers, why_empty: "" }
    }

    /// The copy of a pipe, under the pipe's name.
    pub fn of_copy(name: &str, copy: &str) -> Result<Self> {
        let mut listing = Self::new(copy)?;
        listing.root = name.to_owned();
        listing.files.iter_mut().for_each(|file| (file.path, file.copy) = (name.to_owned(), Some(copy.to_owned())));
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
        let mut segments = path[top..].split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).peekable();
        self.root = path[..top].to_owned();
        while let Some(segment) = segments.peek()
            && (!is_pattern(segment) || self.storage.entry(&join(&self.root, segment))?.is_some())
        {
            self.root = join(&self.root, segment);
            segments.next();
        }
        self.start(segments.collect(), "no file matches this pattern")
    }

    fn start(&mut self, pattern: Vec<String>, why_empty: &'static str) -> Result<()> {
        (self.unlisted, self.why_empty) = (vec![Place(self.root.clone(), pattern)], why_empty);
        // One partition of an output is ruled by the output's ledger.
        let mut folder = self.root.trim_end_matches('/');
        while let (above, name) = folder.rsplit_once('/').unwrap_or(("", folder))
            && hive::is_partition(name)
        {
            folder = above;
            self.ledgers.push(Ledger::load(&*self.storage, folder)?);
        }
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// The partition folders that have been put off.
    pub fn unlisted(&self) -> impl Iterator<Item = &str> {
        self.unlisted.iter().map(|Place(folder, _)| &**folder)
    }

    /// Lists only the first and the last partition folder of each level, unless those are empty. It finds some file.
    pub fn sampled(self, path: &str) -> Result<Self> {
        let listing = self.walk(&|_| true, true)?;
        if listing.files.is_empty() { listing.whole(path) } else { Ok(listing) }
    }

    /// Lists all the rest. It finds some file.
    pub fn whole(self, path: &str) -> Result<Self> {
        let listing = self.walk(&|_| true, false)?;
        if listing.files.is_empty() { Err(Error::refused(listing.why_empty).in_file(path)) } else { Ok(listing) }
    }

    /// Lists the rest, and keeps only what lies in folders that are `wanted`.
    pub fn pruned(mut self, wanted: &dyn Fn(&str) -> bool) -> Result<Self> {
        self.files.retain(|file| wanted(file.path.rsplit_once('/').map_or("", |(folder, _)| folder)));
        self.walk(wanted, false)
    }

    fn walk(mut self, wanted: &dyn Fn(&str) -> bool, is_sample: bool) -> Result<Self> {
        let (mut level, is_remote) = (std::mem::take(&mut self.unlisted), is_remote(&self.root));
        if level.is_empty() {
            return Ok(self);
        }
        while !level.is_empty() {
            level.retain(|Place(folder, _)| wanted(folder));
            let found = in_parallel(&level, is_remote, |place| visit(&*self.storage, place))?;
            level.clear();
            for Found { files, places, ledger } in found {
                self.files.extend(files);
                self.ledgers.extend(ledger);
                level.extend(places);
            }
            if is_sample {
                let is_partition = |Place(folder, _): &mut Place| hive::is_partition(super::file_name(folder));
                let mut partitions: Vec<Place> = level.extract_if(.., is_partition).collect();
                partitions.sort_by(|a, b| natord::compare(&a.0, &b.0));
                level.extend(
                    partitions.pop().into_iter().chain((!partitions.is_empty()).then(|| partitions.swap_remove(0))),
                );
                self.unlisted.append(&mut partitions);
            }
        }
        self.drop_dead_files()?;
        self.files.sort_by(|a, b| natord::compare(&a.path, &b.path).then_with(|| a.path.cmp(&b.path)));
        self.files.dedup();
        Ok(self)
    }

    fn drop_dead_files(&mut self) -> Result<()> {
        let catch_up = |ledger: &Ledger| {
            let mut ledger = ledger.clone();
            ledger.catch_up(&*self.storage).map(|()| ledger)
        };
        self.ledgers = in_parallel(&self.ledgers, is_remote(&self.root), catch_up)?;
        let ledgers: HashMap<&str, &Ledger> =
            self.ledgers.iter().map(|ledger| (ledger.folder.trim_end_matches('/'), ledger)).collect();
        self.files.retain(|file| {
            let above = file.path.match_indices('/').map(|(end, _)| &file.path[..end]).chain([""]);
            above.filter_map(|folder| ledgers.get(folder)).all(|ledger| ledger.is_live(file))
        });
        Ok(())
    }
}

fn visit(storage: &dyn Storage, Place(folder, pattern): &Place) -> Result<Found> {
    let (mut children, mut found) = (storage.children(folder)?, Found::default());
    let has = |wanted: &str| children.iter().any(|(name, _)| name == wanted);
    if let Some(kind) = table_kind(storage, folder, &has)? {
        let why = format!("this is {kind} table, whose files include deleted rows; it is not supported");
        return Err(Error::refused(why).in_file(folder));
    }
    if has(SUCCESS) || has(PENDING) {
        // The files must be listed after the ledger is read, or a commit in between would show only some of its parts.
        found.ledger = Some(Ledger::load(storage, folder)?);
        children = storage.children(folder)?;
    }
    let (segment, rest) = pattern.split_first().map_or(("*", &[][..]), |(segment, rest)| (segment, rest));
    let is_any_depth = segment == "**";
    if is_any_depth && !rest.is_empty() {
        found.places.push(Place(folder.clone(), rest.to_vec()));
    }
    if children.iter().any(|(name, _)| name == segment) && !pattern.is_empty() {
        children.retain(|(name, _)| name == segment);
    } else {
        let glob = GlobBuilder::new(segment).build().map_err(Error::refused)?.compile_matcher();
        children.retain(|(name, _)| glob.is_match(name) && (!is_hidden(name) || is_hidden(segment)));
    }
    for (name, listed) in children {
        let path = join(folder, &name);
        match storage.settle(&path, listed)? {
            Some(Entry::File(file)) if rest.is_empty() && (!is_unfinished(&name) || is_hidden(segment)) => {
                found.files.push(file)
            }
            Some(Entry::Folder) => found.places.push(Place(path, if is_any_depth { pattern } else { rest }.to_vec())),
            _ => {}
        }
    }
    Ok(found)
}

/// The raw files of these include rows that the table has deleted.
fn table_kind(storage: &dyn Storage, folder: &str, has: &dyn Fn(&str) -> bool) -> Result<Option<&'static str>> {
    let is_iceberg = |(name, _): &(String, _)| name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
    let is_iceberg = has("metadata") && storage.children(&join(folder, "metadata"))?.iter().any(is_iceberg);
    let kinds = [(has("_delta_log"), "a Delta"), (has(".hoodie"), "a Hudi"), (is_iceberg, "an Iceberg")];
    Ok(kinds.into_iter().find(|(is_it, _)| *is_it).map(|(_, kind)| kind))
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

/// Markers, checksums, editors' leftovers and unfinished copies. `_id=3` and `kind=a.tmp` are partition folders.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (!hive::is_partition(name) && (name.starts_with('_') || is_unfinished(name)))
}

fn is_unfinished(name: &str) -> bool {
    let name = name.to_lowercase();
    [".tmp", "._copying_", "~", ".crdownload", ".partial", ".inprogress", "_$folder$"]
        .iter()
        .any(|end| name.ends_with(end))
        || matches!(&*name, "thumbs.db" | "desktop.ini")
}
