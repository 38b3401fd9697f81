//! A local file, or a new local folder, that is written in a hidden folder beside its place and
//! takes its name in one step.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, RenameFlags, renameat_with},
    io::Errno,
};
use tempfile::TempDir;

use super::{Part, inside::text_of};
use crate::{
    Error, Result,
    paths::{self, join},
    storage::{self, Move, STAGING, copy_permissions, host, names::SUCCESS, step},
};

/// A write that is staged in a hidden folder beside its target. Dropping it removes all that has
/// not taken its name.
pub(super) struct Beside {
    target: PathBuf,
    staging: TempDir,
    /// A lock on the staging folder. The system releases it however this process ends, which shows
    /// the folder to be dead.
    _lock: File,
}

impl Beside {
    /// Makes and locks a staging folder for an output at `path`.
    pub fn start(path: &str) -> Result<Self> {
        let target = target(path)?;
        let parent = nearest_parent(&target)
            .ok_or_else(|| Error::refused("this is not a place for output"))?;
        let (staging, _lock) = step(path, || Ok(locked_folder(parent)?))?;
        Ok(Self {
            target,
            staging,
            _lock,
        })
    }

    /// The folder in which attempts write their parts.
    pub fn staging(&self) -> Result<String> {
        text_of(self.staging.path().into())
    }

    /// Gives the file `part` the target's name. Returns false if a file is there that it may not
    /// replace.
    pub fn commit_file(&self, part: &Part, replaces: bool) -> Result<bool> {
        let staged = self.staging.path().join(&part.staged);
        if replaces && self.target.exists() {
            copy_permissions(&self.target, &staged)?;
        }
        self.publish(&staged, replaces)
    }

    /// Gives a folder of `parts` the target's name. If another job has made the folder first, this
    /// returns false and leaves the parts staged.
    pub fn commit_folder(&self, parts: &[Part]) -> Result<bool> {
        let storage = storage::for_path("")?;
        let staging = self.staging()?;
        let output = join(&staging, "output");
        let place = |part: &Part| Move {
            from: join(&staging, &part.staged),
            to: join(&output, &part.name),
        };
        let moves: Vec<Move> = parts.iter().map(place).collect();
        fs::create_dir(&output)?;
        storage.rename(&moves)?;
        if let Some(missing) = moves.iter().find(|moved| !Path::new(&moved.to).exists()) {
            return Err(Error::refused(format!(
                "the part {} that was written for it is gone",
                missing.from
            )));
        }

        storage.stamp(&join(&output, SUCCESS))?;
        let folders: BTreeSet<String> = moves
            .iter()
            .flat_map(|moved| Path::new(&moved.to).ancestors().skip(1))
            .filter(|folder| folder.starts_with(&output))
            .map(|folder| folder.display().to_string())
            .collect();
        storage.sync(&folders)?;

        let is_published = self.publish(Path::new(&output), false)?;
        if !is_published {
            let moves_back: Vec<Move> = moves
                .into_iter()
                .map(|Move { from, to }| Move { from: to, to: from })
                .collect();
            storage.rename(&moves_back)?;
        }
        Ok(is_published)
    }

    /// Renames `staged` to the target, durably. Returns false if the name is taken.
    fn publish(&self, staged: &Path, replaces: bool) -> Result<bool> {
        // Missing folders are made only now, so that a failed job leaves none.
        let parent = self.target.parent().unwrap_or(&self.target);
        step(&self.target.to_string_lossy(), || {
            fs::create_dir_all(parent)?;
            let renamed = if replaces {
                fs::rename(staged, &self.target)
            } else {
                rename_new(staged, &self.target)
            };
            if let Err(error) = renamed {
                return match error.kind() {
                    io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty => Ok(false),
                    _ => Err(error.into()),
                };
            }
            File::open(parent)?.sync_all()?;
            Ok(true)
        })
    }
}

/// The absolute path that an output at `path` takes. Writing through a link changes what the link
/// points to, and leaves the link.
fn target(path: &str) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path.trim_end_matches('/')))
}

/// The nearest folder above `target` that exists.
fn nearest_parent(target: &Path) -> Option<&Path> {
    target.ancestors().skip(1).find(|folder| folder.exists())
}

/// Renames a file or a folder, unless its new name is taken.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS cannot do that. But no rename replaces a folder that holds anything, and no link
        // replaces a file.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match fs::hard_link(from, to) {
            Err(_) if to.exists() => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
            linked => linked,
        },
        renamed => Ok(renamed?),
    }
}

/// How the names of this machine's staging folders end. A lock may not be seen from another
/// machine.
fn suffix() -> String {
    format!("@{}", host())
}

/// Makes a staging folder in `parent`, and locks it.
///
/// The lock is on the folder itself, so a kill leaves nothing that [`sweep`] does not know,
/// whenever it comes.
fn locked_folder(parent: &Path) -> io::Result<(TempDir, File)> {
    let suffix = suffix();
    let mut builder = tempfile::Builder::new();
    // What it holds may be about to replace a file that others cannot read.
    builder
        .prefix(STAGING)
        .suffix(&suffix)
        .permissions(fs::Permissions::from_mode(0o700));
    loop {
        let folder = builder.tempdir_in(parent)?;
        let lock = File::open(folder.path());
        if let Ok(file) = &lock {
            // Where a folder cannot be locked, no sweep can lock it either.
            let _ = file.lock();
        }
        // Another job's sweep may have come before the lock.
        if folder.path().exists() {
            return Ok((folder, lock?));
        }
    }
}

/// Removes what killed jobs have staged beside `path`, if that is local.
pub fn sweep_beside(path: &str) {
    if paths::is_remote(path) {
        return;
    }
    if let Ok(target) = target(path)
        && let Some(parent) = nearest_parent(&target)
    {
        sweep(parent);
    }
}

/// Removes what killed jobs have staged in the local folder `parent`.
pub(super) fn sweep(parent: &Path) {
    let suffix = suffix();
    let Ok(entries) = fs::read_dir(parent) else {
        return;
    };
    for entry in entries.flatten() {
        let has_staging_name = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(STAGING) && name.ends_with(&suffix));
        if has_staging_name
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            // What cannot be removed is somebody else's, and is hidden.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_even_an_empty_dead_folder_but_no_live_or_foreign_one() {
        let parent = tempfile::tempdir().unwrap();
        let (live, _lock) = locked_folder(parent.path()).unwrap();
        let dead = parent.path().join(format!("{STAGING}x{}", suffix()));
        let foreign = parent.path().join(format!("{STAGING}x@elsewhere"));
        fs::create_dir(&dead).unwrap();
        fs::create_dir(&foreign).unwrap();
        sweep(parent.path());
        assert_eq!(
            [live.path(), &dead, &foreign].map(Path::exists),
            [true, false, true]
        );
    }
}
