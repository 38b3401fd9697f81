//! The local file system.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    sync::Arc,
};

use super::{Entry, FileInfo, Object, Storage};
use crate::{Error, Result};

pub(super) struct Local;

impl Storage for Local {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let refuse = |why| Err(Error::refused(why).in_file(path));
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
            Ok(found) if found.is_file() => {
                Ok(Some(Entry::File(FileInfo { path: path.to_owned(), size: found.len(), version: version(&found) })))
            }
            Ok(_) => refuse("not a regular file; save the data to a file first"),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                match fs::symlink_metadata(path) {
                    Ok(_) => refuse("the link's target does not exist"),
                    Err(_) => Ok(None),
                }
            }
            Err(error) => Err(Error::from(error).in_file(path)),
        }
    }

    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let names = || -> Result<Vec<String>> {
            let entries = fs::read_dir(if folder.is_empty() { "." } else { folder })?;
            let not_text = |name| Error::refused(format!("the name {name:?} is not UTF-8; rename that file"));
            entries.map(|entry| entry?.file_name().into_string().map_err(not_text)).collect()
        };
        names().map_err(|error| error.in_file(folder))
    }

    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>> {
        let opened = File::open(&file.path).map_err(|error| unseen("the file", error))?;
        let now = opened.metadata()?;
        // A log that has only grown is still good up to its listed size.
        let has_grown = now.len() > file.size && file.version.starts_with(&format!("{}-", now.ino()));
        if version(&now) != file.version && !has_grown {
            return Err(Error::refused(
                "the file changed while it was being read, or is not the same on every machine; run the job again",
            ));
        }
        Ok(Arc::new(opened))
    }
}

/// An error in reaching `what` the driver has seen or made. On a cluster, the likely cause is another machine's disk.
pub(crate) fn unseen(what: &str, error: io::Error) -> Error {
    if error.kind() != io::ErrorKind::NotFound {
        return error.into();
    }
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Error::refused(format!(
        "{what} is gone, or cannot be seen on {host}; every machine of a cluster must share a local path"
    ))
}

fn version(file: &Metadata) -> String {
    format!("{}-{}-{}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Object for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }
}
