//! What one commit does to a folder. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Claim, Journal};
use crate::{
    Error, FileInfo, Result,
    paths::{is_remote, join, parent},
    storage::{
        Content, Entry, Move, in_parallel,
        names::{JOURNAL, SUCCESS, is_hidden},
    },
};

/// The version of a folder's form. Version 1 is [`legacy`](super::legacy).
pub(super) const VERSION: u32 = 2;

/// The files that one commit adds and removes. All paths are relative to the folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// The [`VERSION`] of the form in which the record was written.
    fatwood: u32,
    /// The moves from staged parts to their final places.
    pub add: Vec<Move>,
    /// The files to remove, each with the version that it must have to be removed. The version is
    /// `None` if no other file can have that name.
    pub remove: BTreeMap<String, Option<String>>,
    /// Whether the commit ends the output, so that `_SUCCESS` goes too.
    pub is_last: bool,
}

/// Fails if `json` has a version above `known`. Every version starts its JSON with the same member.
pub(super) fn check_version(json: &[u8], known: u32) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        fatwood: u32,
    }
    match serde_json::from_slice(json) {
        Ok(Versioned { fatwood }) if fatwood > known => Err(Error::refused(format!(
            "this output has version {fatwood}; upgrade fatwood"
        ))),
        _ => Ok(()),
    }
}

impl Record {
    pub fn new() -> Self {
        Self {
            fatwood: VERSION,
            add: Vec::new(),
            remove: BTreeMap::new(),
            is_last: false,
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it holds only text")
    }

    /// Parses a stored record. Fails if it is too new or damaged, or names a path outside the
    /// folder.
    pub(super) fn decode(json: &[u8]) -> Result<Self> {
        let damaged = |cause: String| {
            Error::malformed(format!(
                "the record of an unfinished write is damaged ({cause})"
            ))
        };
        check_version(json, VERSION)?;
        let record: Self =
            serde_json::from_slice(json).map_err(|cause| damaged(cause.to_string()))?;

        let moved_paths = record.add.iter().flat_map(|moved| [&moved.from, &moved.to]);
        for path in moved_paths.chain(record.remove.keys()) {
            if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
                return Err(damaged(format!("{path} is not inside the folder")));
            }
        }
        Ok(record)
    }

    /// Whether this commit removes `file`, whose relative path is `name`.
    pub(super) fn removes(&self, name: &str, file: &FileInfo) -> bool {
        match self.remove.get(name) {
            Some(Some(version)) => *version == file.version,
            Some(None) => true,
            None => false,
        }
    }

    /// The files that this commit adds, each with its final path, whether or not it has been moved
    /// there yet. `None` if `claim` has ended meanwhile.
    ///
    /// Fails if one is missing while any file that the commit was to replace is still there.
    pub(super) fn added_files(
        &self,
        journal: &Journal,
        claim: &Claim,
    ) -> Result<Option<Vec<FileInfo>>> {
        let Journal { storage, folder } = journal;
        // Files move from their staging folder to their place, so none is missed if the staging
        // folders are looked at first.
        let staged = self.list_staging_folders(journal)?;
        let files = in_parallel(&self.add, is_remote(folder), |Move { from, to }| {
            let from = join(folder, from);
            let to = join(folder, to);
            if let Some(listed) = staged.get(&from)
                && let Some(Entry::File(file)) = storage.resolve_entry(&from, listed.clone())?
            {
                return Ok(Some(FileInfo {
                    path: to,
                    content: Content::Staged(from),
                    ..file
                }));
            }
            storage.file(&to)
        })?;

        if let Some(missing) = files.iter().position(Option::is_none) {
            let has_old_data = self.has_data_to_remove(journal)?;
            if !claim.stands()? {
                return Ok(None);
            }
            if has_old_data {
                let why = format!(
                    "an unfinished write has lost its part {}, so nothing more is deleted; keep \
                     the parts that you want, and delete {JOURNAL}",
                    self.add[missing].to
                );
                return Err(Error::refused(why).in_file(folder));
            }
        }
        Ok(Some(files.into_iter().flatten().collect()))
    }

    /// What lies in the folders from which this commit moves parts, by its full path.
    fn list_staging_folders(&self, journal: &Journal) -> Result<HashMap<String, Option<Entry>>> {
        let Journal { storage, folder } = journal;
        let staging_folders: BTreeSet<String> = self
            .add
            .iter()
            .map(|moved| join(folder, parent(&moved.from)))
            .collect();
        let mut staged = HashMap::new();
        for staging in staging_folders {
            for child in storage.children(&staging)? {
                staged.insert(join(&staging, &child.name), child.entry);
            }
        }
        Ok(staged)
    }

    /// Whether any data file that this commit removes is still there.
    fn has_data_to_remove(&self, journal: &Journal) -> Result<bool> {
        let Journal { storage, folder } = journal;
        for name in self.remove.keys() {
            if name.split('/').any(is_hidden) {
                continue;
            }
            if let Some(file) = storage.file(&join(folder, name))?
                && self.removes(name, &file)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether any file that this record adds is in its place, which only a commit can have brought
    /// about.
    pub(super) fn has_arrived(&self, journal: &Journal) -> Result<bool> {
        let Journal { storage, folder } = journal;
        let files = in_parallel(&self.add, is_remote(folder), |moved| {
            storage.file(&join(folder, &moved.to))
        })?;
        Ok(files.iter().any(Option::is_some))
    }

    /// Moves the added files to their places, deletes the removed ones, and renews `_SUCCESS`, or
    /// deletes it if the output ends. Stops after the moves if `claim` has ended.
    ///
    /// Several jobs may do this at once, and again after a kill.
    pub(super) fn carry_out(&self, journal: &Journal, claim: &Claim) -> Result<()> {
        let Journal { storage, folder } = journal;
        let in_folder = |Move { from, to }: &Move| Move {
            from: join(folder, from),
            to: join(folder, to),
        };
        let moves: Vec<Move> = self.add.iter().map(in_folder).collect();
        storage.rename(&moves)?;
        let added = self.add.iter().map(|moved| &moved.to);
        if !self.remove.is_empty() {
            storage.sync(&folders_above(folder, added.clone()))?;
        }
        if !claim.stands()? {
            return Ok(());
        }

        let names: Vec<&String> = self.remove.keys().collect();
        let removed = in_parallel(&names, is_remote(folder), |name| {
            let path = join(folder, name);
            let is_other_version = self.remove[*name].is_some()
                && storage
                    .file(&path)?
                    .is_some_and(|file| !self.removes(name, &file));
            Ok((!is_other_version).then_some(path))
        })?;
        storage.delete(folder, removed.into_iter().flatten().collect())?;

        if self.is_last {
            storage.delete(folder, vec![join(folder, SUCCESS)])?;
        } else {
            storage.stamp(&join(folder, SUCCESS))?;
        }
        storage.sync(&folders_above(folder, added.chain(names)))
    }
}

/// `folder`, and each folder inside it that lies above one of the files `names`.
fn folders_above<'a>(folder: &str, names: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let mut folders = BTreeSet::from([folder.to_owned()]);
    for name in names {
        for (end, _) in name.match_indices('/') {
            folders.insert(join(folder, &name[..end]));
        }
    }
    folders
}
