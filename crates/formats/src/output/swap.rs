//! A local output that is written in a hidden folder beside its place, and takes its name in one step.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

use super::{Destination, PartWriter, survey};
use crate::{
    Error, Result,
    storage::{Manifest, STAGING, SUCCESS, host},
};

pub(super) struct Swap {
    target: PathBuf,
    staging: TempDir,
    /// The system releases it however this process ends, which shows the folder to be dead.
    _lock: File,
}

impl Swap {
    /// `None` if a folder `exists`, and its file system cannot exchange two, as NFS cannot.
    pub fn start(destination: &Destination, exists: bool) -> Result<Option<Self>> {
        // Writing through a link changes what it points to, and leaves the link.
        let path = &destination.path;
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path.trim_end_matches('/')))?;
        // Missing folders are made at the commit, so that a failed job leaves none.
        let parent = target.ancestors().skip(1).find(|folder| folder.exists());
        let parent = parent.ok_or_else(|| Error::refused("this is not a place for output"))?;
        let is_occupied = exists && destination.is_folder();
        // Nor can a mount point be exchanged, the folder that this process is in, or one whose parent is not ours.
        if is_occupied
            && (device(parent)? != device(&target)?
                || std::env::current_dir().is_ok_and(|here| here.starts_with(&target)))
        {
            return Ok(None);
        }
        sweep(parent);
        let (staging, _lock) = match locked_folder(parent) {
            Err(error) if is_occupied && error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
            staging => staging?,
        };
        let [parts, output] = ["parts", "output"].map(|name| staging.path().join(name));
        fs::create_dir(&parts).and_then(|()| fs::create_dir(&output))?;
        Ok((!is_occupied || exchange(&parts, &output).is_ok()).then_some(Self { target, staging, _lock }))
    }

    /// Where attempts write.
    pub fn parts(&self) -> Result<String> {
        let parts = self.staging.path().join("parts").into_os_string();
        parts.into_string().map_err(|path| Error::refused(format!("the path {path:?} is not UTF-8")))
    }

    pub fn commit(self, destination: &Destination, writer: &PartWriter, names: Vec<String>) -> Result<()> {
        let (parts, output) = (Path::new(&writer.folder), self.staging.path().join("output"));
        let staged =
            if destination.is_folder() { gather(parts, output, &writer.job, names)? } else { parts.join(&names[0]) };
        let exists = survey::check(destination, &writer.extension, None)?;
        let parent = self.target.parent().unwrap_or(&self.target);
        if exists && destination.mode == super::Mode::Append {
            return Err(Error::refused("another job has made the folder in the meantime; run this one again"));
        } else if exists && destination.is_folder() {
            // The old folder lands in the staging folder, and goes with it.
            exchange(&staged, &self.target)?;
        } else {
            fs::create_dir_all(parent).and_then(|()| fs::rename(&staged, &self.target))?;
        }
        Ok(File::open(parent)?.sync_all()?)
    }
}

/// Moves the parts that count into `output`, and completes that.
fn gather(parts: &Path, output: PathBuf, job: &str, names: Vec<String>) -> io::Result<PathBuf> {
    let mut folders = BTreeSet::new();
    for name in &names {
        let above = Path::new(name).ancestors().skip(1).map(|folder| output.join(folder));
        above.clone().take(1).filter(|folder| !folders.contains(folder)).try_for_each(fs::create_dir_all)?;
        folders.extend(above);
        fs::rename(parts.join(name), output.join(name))?;
    }
    let mut manifest = Manifest::default();
    (manifest.files, manifest.jobs) = (names.into_iter().collect(), [job.to_owned()].into());
    let mut success = File::create(output.join(SUCCESS))?;
    success.write_all(&manifest.encode()).and_then(|()| success.sync_all())?;
    folders.iter().try_for_each(|folder| File::open(folder)?.sync_all()).map(|()| output)
}

fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

fn device(path: &Path) -> io::Result<u64> {
    Ok(std::os::unix::fs::MetadataExt::dev(&fs::metadata(path)?))
}

/// How the names of this machine's folders end. A lock may not be seen from another one.
fn suffix() -> String {
    format!("@{}", host())
}

/// The lock is on the folder itself, so a kill leaves nothing that [`sweep`] does not know, whenever it comes.
fn locked_folder(parent: &Path) -> io::Result<(TempDir, File)> {
    loop {
        let folder = tempfile::Builder::new().prefix(STAGING).suffix(&suffix()).tempdir_in(parent)?;
        // Where a folder cannot be locked, no sweep can lock it either.
        let lock = File::open(folder.path()).inspect(|lock| drop(lock.lock()));
        // Another job's sweep may have come before the lock.
        if folder.path().exists() {
            return Ok((folder, lock?));
        }
    }
}

/// Removes what killed jobs have staged in `parent`.
fn sweep(parent: &Path) {
    let suffix = suffix();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(STAGING) && name.ends_with(&suffix))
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
        let [dead, foreign] = [suffix(), "@elsewhere".into()].map(|end| parent.path().join(format!("{STAGING}x{end}")));
        [&dead, &foreign].into_iter().try_for_each(fs::create_dir).unwrap();
        sweep(parent.path());
        assert_eq!([live.path(), &dead, &foreign].map(Path::exists), [true, false, true]);
    }
}
