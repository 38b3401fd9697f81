//! The files of a table's own records, on a disk or in a store. They are reached with the same
//! credentials, retries and limits as all other files.

use std::{
    collections::BTreeSet,
    io::Write,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;

use crate::{
    Error, FileInfo, Result, Source,
    paths::{self, is_remote, join},
    storage::{
        self, Creation, Entry, for_path, is_link,
        names::{ATTEMPT_ID_LENGTH, is_table_part, random_id},
    },
};

/// The same place as `path`, in a spelling that holds in any working folder and has no `file:` scheme.
pub fn absolute(path: &str) -> Result<String> {
    let path = crate::folder::Folder::absolute(path)?;
    Ok(path.trim_end_matches('/').to_owned())
}

/// A URL as it may be shown, without its password.
pub fn shown(url: &str) -> String {
    paths::shown(url).into_owned()
}

/// Fails if the records at `from` may not name the file at `path`. Whoever can write a table must not lead
/// its readers to another web server, nor from a store to their own disks.
pub fn check_reach(from: &str, path: &str) -> Result<()> {
    let server = |url: &str| Vec::from_iter(url.split('/').take(3)).join("/");
    let is_within_reach = if paths::is_web(path) {
        server(path) == server(from)
    } else {
        is_remote(path) || !is_remote(from)
    };
    if is_within_reach {
        return Ok(());
    }
    Err(Error::refused(format!(
        "the table names the file {}, which is in another kind of place than the table",
        shown(path)
    )))
}

/// The file at `path`, if there is one.
pub fn find(path: &str) -> Result<Option<FileInfo>> {
    for_path(path)?.file(path)
}

/// A handle through which `file` is read.
pub fn open(file: FileInfo) -> Source {
    Source::new(file)
}

/// All of the file at `path`, if there is one.
pub fn read(path: &str) -> Result<Option<Bytes>> {
    let storage = for_path(path)?;
    while let Some(file) = storage.file(path)? {
        // It may have been replaced in between.
        if let Some(content) = storage.read(&file)? {
            return Ok(Some(content));
        }
    }
    Ok(None)
}

/// The files directly inside `folder` whose names are `wanted`, in the order of their names. A missing
/// folder has none.
pub fn files_in(folder: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<FileInfo>> {
    let storage = for_path(folder)?;
    let mut files = Vec::new();
    for child in storage.children(folder)? {
        if wanted(&child.name)
            && let Some(Entry::File(file)) =
                storage.resolve_entry(&join(folder, &child.name), child.entry)?
        {
            files.push(file);
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// The files beneath `folder`, at any depth. What has a name that is not `wanted` is passed over, and so
/// is a link.
pub fn files_beneath(folder: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<FileInfo>> {
    let storage = for_path(folder)?;
    let mut level = vec![folder.to_owned()];
    let mut files = Vec::new();
    while !level.is_empty() {
        let listings = in_parallel(&level, folder, |folder| storage.children(folder))?;
        for (folder, children) in std::mem::take(&mut level).iter().zip(listings) {
            for child in children {
                let path = join(folder, &child.name);
                if !wanted(&child.name) || is_link(&path) {
                    continue;
                }
                match storage.resolve_entry(&path, child.entry)? {
                    Some(Entry::File(file)) => files.push(file),
                    Some(Entry::Folder) => level.push(path),
                    None => {}
                }
            }
        }
    }
    Ok(files)
}

/// When a file that has been found or listed was last written. A store gives whole seconds.
pub fn modified(file: &FileInfo) -> Option<SystemTime> {
    if !is_remote(&file.path) {
        return storage::time_in(&file.version);
    }
    let (seconds, _) = file.version.split_once(' ')?;
    Some(UNIX_EPOCH + Duration::from_secs(seconds.parse().ok()?))
}

/// Fails unless the storage of `folder` can [`create_new`] safely. Some stores ignore the condition.
pub fn check_conditional_writes(folder: &str) -> Result<()> {
    let scratch = join(folder, &format!(".probe-{}", random_id(ATTEMPT_ID_LENGTH)));
    if for_path(folder)?.heeds_conditions(&scratch)? {
        return Ok(());
    }
    Err(no_conditions(folder))
}

/// Writes a file in one step, unless it exists. Returns whether it was written.
pub fn create_new(path: &str, content: Vec<u8>) -> Result<bool> {
    match for_path(path)?.create_new(path, content)? {
        Creation::Created => Ok(true),
        Creation::AlreadyThere => Ok(false),
        Creation::Unsupported => Err(no_conditions(path)),
    }
}

fn no_conditions(path: &str) -> Error {
    let why = "the store has no conditional writes, so two writers could lose each other's rows";
    Error::refused(why).in_file(path)
}

/// Writes a file with what `fill` gives. It appears whole or not at all, and replaces any that is there.
pub fn write(path: &str, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
    let mut sink = for_path(path)?.create(path)?;
    fill(&mut sink)
        .and_then(|()| Ok(sink.finish()?))
        .map_err(|error| error.in_file(path))
}

/// Whether the file at `path` has been written for a transaction, by this engine.
pub fn is_for_table(path: &str) -> bool {
    is_table_part(paths::file_name(path))
}

/// Whether a file of this name is one that this engine has begun to write and not finished.
pub fn is_unfinished(name: &str) -> bool {
    name.starts_with(storage::STAGING)
}

/// Makes the names of these files, which lie beneath `folder`, survive a crash of the machine.
pub(crate) fn sync<'a>(folder: &str, paths: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in paths {
        let mut above = paths::parent(path);
        while above.len() >= folder.len() && folders.insert(above.to_owned()) {
            above = paths::parent(above);
        }
    }
    for_path(folder)?.sync(&folders)
}

/// Removes files beneath `folder`, and the folders that this leaves empty.
pub fn delete(folder: &str, paths: Vec<String>) -> Result<()> {
    for_path(folder)?.delete(folder, paths)
}

/// What `work` makes of each item, in order. It runs on as many threads as suit the storage of `place`.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    place: &str,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    storage::in_parallel(items, is_remote(place), work)
}
