//! Where bytes live. Formats reach it only through [`Source`](crate::Source).

mod listing;
mod local;

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize};

pub(crate) use listing::list;
pub(crate) use local::unseen;

use crate::{Error, Result};

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Its path, starting the way the user wrote it.
    pub path: String,
    /// Its stored size in bytes.
    pub size: u64,
    /// Changes when the content does.
    pub version: String,
}

pub(crate) enum Entry {
    File(FileInfo),
    Folder,
}

/// One kind of place that holds files.
pub(crate) trait Storage: Send + Sync {
    /// What is at `path`, if anything.
    fn entry(&self, path: &str) -> Result<Option<Entry>>;

    /// The names directly inside a folder, in any order.
    fn names(&self, folder: &str) -> Result<Vec<String>>;

    /// Opens a file, provided that it is still the one that was listed.
    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>>;
}

/// An open file.
pub(crate) trait Object: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

pub(crate) fn for_path(path: &str) -> Result<&'static dyn Storage> {
    match path.split_once("://") {
        Some((scheme, _)) if !scheme.contains('/') => {
            Err(Error::refused(format!("{scheme}:// URLs are not supported; give a local path")).in_file(path))
        }
        _ => Ok(&local::Local),
    }
}
