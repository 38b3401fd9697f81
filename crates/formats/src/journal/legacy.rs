//! Version 1 of an output folder: how it is read, and how it is migrated to the current form.
//!
//! There, `_SUCCESS` holds a [`Manifest`] as JSON, and a job that has not committed has a marker,
//! `_pending/JOB`. Parts are named `part-NUMBER-JOB-…`. Any file that no rule here excludes is
//! data.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::record::check_version;
use crate::{
    Error, FileInfo, Result,
    paths::{beneath, file_name, is_remote, join, parent},
    storage::{
        self, Move, STAGING, Storage, in_parallel,
        names::{
            PENDING, PartName, SUCCESS, is_hidden, is_unique_part, random_id, without_compression,
        },
    },
};

/// The hidden folder to which a migration moves the files that are in doubt.
const SET_ASIDE: &str = "_set-aside";

/// The content of `_SUCCESS` in version 1. All paths are relative to the folder.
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
    /// The jobs that have a marker.
    pending: BTreeSet<String>,
}

/// Whether a file in a folder of version 1 is data.
#[derive(PartialEq)]
enum FileState {
    Live,
    /// The file is what a killed or replaced job has left, just as that job left it.
    Dead,
    /// The file is not read, but a person may have renamed it or put it there.
    Doubtful,
}

impl Ledger {
    /// Reads the folder's markers and manifest. `None` unless the folder is of version 1.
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

    /// Whether no job has added a marker since the ledger was loaded.
    pub(super) fn has_all_markers(&self, storage: &dyn Storage, folder: &str) -> Result<bool> {
        Ok(markers(storage, folder)?.is_subset(&self.pending))
    }

    /// Whether `file` is data. `relative` is its path inside the folder.
    pub(super) fn is_live(&self, relative: &str, file: &FileInfo) -> bool {
        self.judge(relative, file) == FileState::Live
    }

    fn judge(&self, relative: &str, file: &FileInfo) -> FileState {
        let name = file_name(relative);
        if self.listed.contains(without_compression(name)) {
            return FileState::Live;
        }

        let replaced_version = self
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
        let is_untouched_part = PartName::parse(name).is_some_and(|part| part.job == job);

        let is_replaced = replaced_version == Some(&file.version);
        let is_uncommitted_part = is_pending && !has_committed && is_untouched_part;
        if is_replaced || is_uncommitted_part {
            FileState::Dead
        } else if is_pending
            || has_committed
            || (replaced_version.is_some() && is_unique_part(name))
        {
            FileState::Doubtful
        } else {
            FileState::Live
        }
    }
}

impl Manifest {
    /// Reads the manifest in `_SUCCESS`. `None` if that holds another engine's text, or has changed
    /// since it was listed.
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

/// The jobs that have a marker in `folder`.
fn markers(storage: &dyn Storage, folder: &str) -> Result<BTreeSet<String>> {
    let jobs = storage.child_names(&join(folder, PENDING))?;
    Ok(jobs.into_iter().collect())
}

/// Gives a folder of version 1 the current form, and leaves any other alone. Returns a message for
/// each file that it moves aside.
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
        }
        if name.starts_with(STAGING) {
            // A killed job was still writing it.
            dead.push(path);
        } else if !is_hidden(name) {
            visible.push(path);
        }
    }

    let mut doubtful = Vec::new();
    let files = in_parallel(&visible, is_remote(folder), |path| storage.file(path))?;
    for file in files.into_iter().flatten() {
        match ledger.judge(beneath(folder, &file.path), &file) {
            FileState::Live => {}
            FileState::Dead => dead.push(file.path),
            FileState::Doubtful => doubtful.push(file.path),
        }
    }

    let mut messages = Vec::new();
    for path in &doubtful {
        messages.push(set_aside(&*storage, folder, path)?);
    }
    // Deleting their old paths removes the folders that the moves have left empty.
    dead.extend(doubtful);
    let changed_folders = dead.iter().map(|path| parent(path).to_owned()).collect();
    storage.sync(&changed_folders)?;
    storage.delete(folder, dead)?;

    let marker_folder = join(folder, PENDING);
    let marker_paths = ledger.pending.iter().map(|job| join(&marker_folder, job));
    storage.delete(folder, marker_paths.collect())?;
    if ledger.manifest.is_some() {
        storage.stamp(&join(folder, SUCCESS))?;
    }
    Ok(messages)
}

/// Moves a file to a hidden folder beside `folder`, or inside it where that is not allowed. No
/// engine reads it there. Returns a message for the user.
fn set_aside(storage: &dyn Storage, folder: &str, path: &str) -> Result<String> {
    let move_into = |place: String| -> Result<String> {
        let kept_path = join(&place, beneath(folder, path));
        let to = format!("{kept_path}.{}.aside", random_id(4));
        storage.rename(&[Move {
            from: path.to_owned(),
            to: to.clone(),
        }])?;
        Ok(to)
    };

    let above = parent(folder);
    let name = file_name(folder.trim_end_matches('/'));
    let is_bucket = is_remote(folder) && !is_remote(above);
    let beside = if is_bucket {
        None
    } else {
        move_into(join(&join(above, SET_ASIDE), name)).ok()
    };
    let place = match beside {
        Some(place) => place,
        None => move_into(join(folder, SET_ASIDE))?,
    };
    Ok(format!(
        "{path} is not in its folder's list of parts, so it was never read; it has been moved to \
         {place}"
    ))
}
