//! What one commit does to a folder. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Claim, JOURNAL, Journal};
use crate::{
    Error, FileInfo, Result,
    storage::{
        Content, Entry, Move, in_parallel, is_remote, join,
        names::{SUCCESS, is_hidden},
        parent,
    },
};

/// The version of a folder's form. Version 1 is [`legacy`](super::legacy).
pub(super) const VERSION: u32 = 2;

/// Its paths are relative to the folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// The version.
    fatwood: u32,
    /// From staged parts to their places.
    pub add: Vec<Move>,
    /// Each with the version at which it is removed, unless no other file can have its name.
    pub remove: BTreeMap<String, Option<String>>,
    /// Whether it ends the output, so that `_SUCCESS` goes too.
    pub is_last: bool,
}

/// Fails for a version above `known`. Every version starts its JSON with the same member.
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

    pub(super) fn decode(json: &[u8]) -> Result<Self> {
        let damaged = |cause: String| {
            Error::malformed(format!(
                "the record of an unfinished write is damaged ({cause})"
            ))
        };
        check_version(json, VERSION)?;
        let record: Self =
            serde_json::from_slice(json).map_err(|cause| damaged(cause.to_string()))?;
        for path in record
            .add
            .iter()
            .flat_map(|moved| [&moved.from, &moved.to])
            .chain(record.remove.keys())
        {
            if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
                return Err(damaged(format!("{path} is not inside the folder")));
            }
        }
        Ok(record)
    }

    /// Whether it removes `file`, whose relative path is `name`.
    pub(super) fn removes(&self, name: &str, file: &FileInfo) -> bool {
        self.remove.get(name).is_some_and(|version| {
            version
                .as_ref()
                .is_none_or(|version| *version == file.version)
        })
    }

    /// The files that it adds, each with its final path, wherever it is now. `None` if `claim` has
    /// ended meanwhile.
    ///
    /// It fails if one is missing while any file that it was to replace is still there.
    pub(super) fn added_files(
        &self,
        journal: &Journal,
        claim: &Claim,
    ) -> Result<Option<Vec<FileInfo>>> {
        let Journal { storage, folder } = journal;
        let mut staged = HashMap::new();
        for staging in BTreeSet::from_iter(
            self.add
                .iter()
                .map(|moved| join(folder, parent(&moved.from))),
        ) {
            staged.extend(
                storage
                    .children(&staging)?
                    .into_iter()
                    .map(|(name, entry)| (join(&staging, &name), entry)),
            );
        }
        // Files move from the first place to the second, so none is missed in this order.
        let found = in_parallel(&self.add, is_remote(folder), |Move { from, to }| {
            let from = join(folder, from);
            let to = join(folder, to);
            match staged
                .get(&from)
                .map(|listed| storage.settle(&from, listed.clone()))
                .transpose()?
            {
                Some(Some(Entry::File(file))) => Ok(Some(FileInfo {
                    path: to,
                    content: Content::Staged(from),
                    ..file
                })),
                _ => storage.file(&to),
            }
        })?;
        if let Some(missing) = found.iter().position(Option::is_none) {
            let has_old_data = self.has_data_to_remove(journal)?;
            if !claim.stands()? {
                return Ok(None);
            } else if has_old_data {
                let why = format!(
                    "an unfinished write has lost its part {}, so nothing more is deleted; keep the parts that you \
                     want, and delete {JOURNAL}",
                    self.add[missing].to
                );
                return Err(Error::refused(why).in_file(folder));
            }
        }
        Ok(Some(found.into_iter().flatten().collect()))
    }

    fn has_data_to_remove(&self, Journal { storage, folder }: &Journal) -> Result<bool> {
        for name in self
            .remove
            .keys()
            .filter(|name| !name.split('/').any(is_hidden))
        {
            if storage
                .file(&join(folder, name))?
                .is_some_and(|file| self.removes(name, &file))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether any file that it adds is in its place, which only a commit can have brought about.
    pub(super) fn has_arrived(&self, Journal { storage, folder }: &Journal) -> Result<bool> {
        let found = in_parallel(&self.add, is_remote(folder), |moved| {
            storage.file(&join(folder, &moved.to))
        })?;
        Ok(found.iter().any(Option::is_some))
    }

    /// Several jobs may do this at once, and again after a kill.
    pub(super) fn carry_out(&self, journal: &Journal, claim: &Claim) -> Result<()> {
        let Journal { storage, folder } = journal;
        let in_folder = |Move { from, to }: &Move| Move {
            from: join(folder, from),
            to: join(folder, to),
        };
        storage.rename(&self.add.iter().map(in_folder).collect::<Vec<_>>())?;
        if !self.remove.is_empty() {
            storage.sync(&folders_above(
                folder,
                self.add.iter().map(|moved| &moved.to),
            ))?;
        }
        if !claim.stands()? {
            return Ok(());
        }
        let names: Vec<&String> = self.remove.keys().collect();
        let removed = in_parallel(&names, is_remote(folder), |name| {
            let path = join(folder, name);
            let is_another = self.remove[*name].is_some()
                && storage
                    .file(&path)?
                    .is_some_and(|file| !self.removes(name, &file));
            Ok((!is_another).then_some(path))
        })?;
        storage.delete(folder, removed.into_iter().flatten().collect())?;
        if self.is_last {
            storage.delete(folder, vec![join(folder, SUCCESS)])?;
        } else {
            storage.stamp(&join(folder, SUCCESS))?;
        }
        let changed = self.add.iter().map(|moved| &moved.to).chain(names);
        storage.sync(&folders_above(folder, changed))
    }
}

/// `folder`, and each folder inside it that lies above one of the files `names`.
fn folders_above<'a>(folder: &str, names: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let mut folders = BTreeSet::from([folder.to_owned()]);
    for name in names {
        folders.extend(
            name.match_indices('/')
                .map(|(end, _)| join(folder, &name[..end])),
        );
    }
    folders
}
