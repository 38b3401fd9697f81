//! The folder that holds one process's shuffle and spill files.
//!
//! Its owner keeps it locked. The system releases the lock however the owner ends, so a folder that
//! can be locked was left by a killed process, and is removed.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempDir};

use crate::{Error, Result};

const PREFIX: &str = "fatwood-scratch-";

/// A private folder, made on first use and removed on drop.
#[derive(Debug)]
pub struct Scratch {
    parent: PathBuf,
    folder: Mutex<Option<LockedFolder>>,
    is_closed: AtomicBool,
}

/// A folder, and the open handle that holds its lock.
#[derive(Debug)]
struct LockedFolder {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    /// A folder inside `parent`, which is cleared of what killed processes left.
    pub fn new(parent: PathBuf) -> Self {
        Self::sweep(&parent);
        Self {
            parent,
            folder: Mutex::new(None),
            is_closed: false.into(),
        }
    }

    /// Removes what killed processes have left in `parent`.
    pub fn sweep(parent: &Path) {
        let suffix = suffix();
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let has_scratch_name = entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(&suffix));
            if has_scratch_name
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                // What cannot be removed is somebody else's, and harms nothing here.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// The folder's path. The first call makes the folder.
    pub fn path(&self) -> Result<PathBuf> {
        let mut folder = self.folder.lock();
        let locked = match &mut *folder {
            Some(locked) => locked,
            None if self.is_closed.load(SeqCst) => {
                return Err(self.error(io::Error::other("the context has ended")));
            }
            absent => absent.insert(create(&self.parent).map_err(|cause| self.error(cause))?),
        };
        Ok(locked.folder.path().to_owned())
    }

    /// Removes the folder at once, and for good. Dropping is not enough, since a thread that is
    /// just ending may keep this value alive until the process has ended.
    pub fn remove(&self) {
        self.is_closed.store(true, SeqCst);
        self.folder.lock().take();
    }

    pub(crate) fn new_file(&self) -> Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix("blocks-")
            .tempfile_in(self.path()?)
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: io::Error) -> Error {
        Error::scratch(&self.parent, cause)
    }
}

/// How the names of this machine's folders end. Only those are swept, since on a shared disk
/// another machine's lock may not be seen.
fn suffix() -> String {
    format!("@{}", rustix::system::uname().nodename().to_string_lossy())
}

/// Makes a folder in `parent` that only this user can enter, and locks it.
fn create(parent: &Path) -> io::Result<LockedFolder> {
    fs::create_dir_all(parent)?;
    loop {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(&suffix())
            .permissions(private)
            .tempdir_in(parent)?;
        let lock = File::open(folder.path()).and_then(|lock| lock.lock().map(|()| lock));
        // Another process's sweep may have come before the lock.
        if folder.path().exists() {
            return Ok(LockedFolder {
                folder,
                _lock: lock?,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_owners_folder_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let live = Scratch::new(parent.path().into());
        let live_path = live.path().unwrap();
        let dead = parent.path().join(format!("{PREFIX}x{}", suffix()));
        let foreign = parent.path().join(format!("{PREFIX}x@elsewhere"));
        fs::create_dir(&dead).unwrap();
        fs::create_dir(&foreign).unwrap();

        Scratch::new(parent.path().into());
        assert_eq!(
            [&live_path, &dead, &foreign].map(|path| path.exists()),
            [true, false, true]
        );
        drop(live);
        assert!(!live_path.exists());
    }
}
