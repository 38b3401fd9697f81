//! Version 1 of an output folder: how it is read, and how it takes today's form.
//!
//! There, `_SUCCESS` holds a [`Manifest`] as JSON, and a job that has not committed has a marker,
//! `_pending/JOB`. Parts are named `part-NUMBER-JOB-…`. Any file that no rule here excludes is
//! data.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::record::check_version;
use crate::{
    Error, FileInfo, Result,
    storage::{
        self, Move, STAGING, Storage, beneath, file_name, in_parallel, is_remote, join,
        names::{OwnPart, SUCCESS, is_hidden, is_unique_part, random_id, without_compression},
        parent,
    },
};

pub(crate) const PENDING: &str = "_pending";
const SET_ASIDE: &str = "_set-aside";

/// Its paths are relative to the folder.
#[derive(Default, Deserialize)]
struct Manifest {
    /// The parts that have been committed.
    files: BTreeSet<String>,
    /// The jobs whose other parts are dead.
    jobs: BTreeSet<String>,
    /// The files that an overwrite has replaced, and may not have deleted, each with its version.
    replaced: BTreeMap<String, String>,
}

/// What a folder of version 1 says of its files.
pub(crate) struct Ledger {
    manifest: Option<Manifest>,
    /// The file names in the manifest, without folders and compression suffixes.
    listed: HashSet<String>,
    pending: BTreeSet<String>,
}

#[derive(PartialEq)]
enum Verdict {
    Live,
    /// It is what a killed or replaced job has left, just as that job left it.
    Dead,
    /// It is not read, but a person may have renamed it or put it there.
    Doubtful,
}

impl Ledger {
    /// `None` for a folder of any other form.
    pub(super) fn load(
        storage: &dyn Storage,
        folder: &str,
        success: Option<&FileInfo>,
        may_have_markers: bool,
    ) -> Result<Option<Self>> {
        let pending = if may_have_markers {
            markers(storage, folder)?
        } else {
            BTreeSet::new()
        };
        let manifest = match success.filter(|file| file.size > 0) {
            Some(file) => {
                Manifest::load(storage, file).map_err(|error| error.in_file(&file.path))?
            }
            None => None,
        };
        if manifest.is_none() && pending.is_empty() {
            return Ok(None);
        }
        let files = manifest.iter().flat_map(|manifest| &manifest.files);
        let listed = files
            .map(|path| without_compression(file_name(path)).to_owned())
            .collect();
        Ok(Some(Self {
            manifest,
            listed,
            pending,
        }))
    }

    /// Whether no job has marked itself since it was loaded.
    pub(super) fn has_all_markers(&self, storage: &dyn Storage, folder: &str) -> Result<bool> {
        Ok(markers(storage, folder)?.is_subset(&self.pending))
    }

    /// `relative` is the file's path inside the folder.
    pub(super) fn is_live(&self, relative: &str, file: &FileInfo) -> bool {
        self.judge(relative, file) == Verdict::Live
    }

    fn judge(&self, relative: &str, file: &FileInfo) -> Verdict {
        let name = file_name(relative);
        if self.listed.contains(without_compression(name)) {
            return Verdict::Live;
        }
        let replaced = self
            .manifest
            .as_ref()
            .and_then(|manifest| manifest.replaced.get(relative));
        let job = name
            .strip_prefix("part-")
            .and_then(|rest| rest.split(['-', '.']).nth(1))
            .unwrap_or_default();
        let has_committed = self
            .manifest
            .as_ref()
            .is_some_and(|manifest| manifest.jobs.contains(job));
        let is_pending = self.pending.contains(job);
        let is_untouched_part = OwnPart::parse(name).is_some_and(|part| part.job == job);
        if replaced == Some(&file.version) || (is_pending && !has_committed && is_untouched_part) {
            Verdict::Dead
        } else if is_pending || has_committed || (replaced.is_some() && is_unique_part(name)) {
            Verdict::Doubtful
        } else {
            Verdict::Live
        }
    }
}

impl Manifest {
    /// `None` if `_SUCCESS` holds another engine's text, or has changed since it was listed.
    fn load(storage: &dyn Storage, success: &FileInfo) -> Result<Option<Self>> {
        let Some(json) = storage.read(success)? else {
            return Ok(None);
        };
        check_version(&json, 1)?;
        let damaged = |cause| {
            Error::malformed(format!(
                "the list of the output's files is damaged ({cause})"
            ))
        };
        match serde_json::from_slice::<serde_json::Value>(&json) {
            Ok(value) if value["fatwood"] == 1 => {
                serde_json::from_value(value).map(Some).map_err(damaged)
            }
            Err(cause) if json.starts_with(b"{\"fatwood\"") => Err(damaged(cause)),
            _ => Ok(None),
        }
    }
}

fn markers(storage: &dyn Storage, folder: &str) -> Result<BTreeSet<String>> {
    Ok(storage
        .children(&join(folder, PENDING))?
        .into_iter()
        .map(|(job, _)| job)
        .collect())
}

/// Gives a folder of version 1 today's form, and leaves any other alone. Gives a message for each
/// file that it moves aside.
///
/// No step changes which rows are read, so it needs no claim, and the next write goes on from
/// wherever it is killed.
pub(crate) fn migrate(folder: &str) -> Result<Vec<String>> {
    let storage = storage::for_path(folder)?;
    let success = storage.file(&join(folder, SUCCESS))?;
    let Some(ledger) = Ledger::load(&*storage, folder, success.as_ref(), true)? else {
        return Ok(Vec::new());
    };

    let mut dead = Vec::new();
    let mut visible = Vec::new();
    for path in storage.all_files(folder)? {
        let above = parent(beneath(folder, &path));
        let name = file_name(&path);
        if above.split('/').any(is_hidden) {
            continue;
        } else if name.starts_with(STAGING) {
            // A killed job was still writing it.
            dead.push(path);
        } else if !is_hidden(name) {
            visible.push(path);
        }
    }
    let mut doubtful = Vec::new();
    for file in in_parallel(&visible, is_remote(folder), |path| storage.file(path))?
        .into_iter()
        .flatten()
    {
        match ledger.judge(beneath(folder, &file.path), &file) {
            Verdict::Live => {}
            Verdict::Dead => dead.push(file.path),
            Verdict::Doubtful => doubtful.push(file.path),
        }
    }
    let messages = doubtful
        .iter()
        .map(|path| set_aside(&*storage, folder, path))
        .collect::<Result<_>>()?;
    // That removes the folders that the moves have left empty, too.
    dead.extend(doubtful);
    storage.sync(&dead.iter().map(|path| parent(path).to_owned()).collect())?;
    storage.delete(folder, dead)?;
    storage.delete(
        folder,
        ledger
            .pending
            .iter()
            .map(|job| join(&join(folder, PENDING), job))
            .collect(),
    )?;
    if ledger.manifest.is_some() {
        storage.stamp(&join(folder, SUCCESS))?;
    }
    Ok(messages)
}

/// Moves a file to a hidden folder beside `folder`, or inside it where that is not allowed. No
/// engine reads it there.
fn set_aside(storage: &dyn Storage, folder: &str, path: &str) -> Result<String> {
    let move_into = |place: String| {
        let to = format!(
            "{}.{}.aside",
            join(&place, beneath(folder, path)),
            random_id(4)
        );
        storage
            .rename(&[Move {
                from: path.to_owned(),
                to: to.clone(),
            }])
            .map(|()| to)
    };
    let above = parent(folder);
    let name = file_name(folder.trim_end_matches('/'));
    let is_bucket = is_remote(folder) && !is_remote(above);
    let beside = if is_bucket {
        None
    } else {
        move_into(join(&join(above, SET_ASIDE), name)).ok()
    };
    let place = beside.map_or_else(|| move_into(join(folder, SET_ASIDE)), Ok)?;
    Ok(format!(
        "{path} is not in its folder's list of parts, so it was never read; it has been moved to {place}"
    ))
}
