//! Where bytes live. Formats reach it only through [`Source`](crate::Source).

mod folder;
mod ledger;
mod listing;
mod local;
mod parallel;
#[cfg(feature = "remote")]
mod remote;

use std::{
    io::{Read, Write},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
pub use folder::Folder;
pub(crate) use ledger::{Ledger, Manifest, PENDING, SUCCESS, job_of};
pub(crate) use listing::{Listing, is_hidden};
pub(crate) use local::{STAGING, host, unseen};
pub(crate) use parallel::in_parallel;
use serde::{Deserialize, Serialize};

use crate::{Result, codec::Sink};

/// The URL schemes of the stores.
pub(crate) const SCHEMES: [&str; 10] = ["s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "http", "https"];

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
    /// Where the content of a pipe has been put.
    pub(crate) copy: Option<String>,
    /// Otherwise it is a URL that a format claims.
    pub(crate) is_file: bool,
}

impl FileInfo {
    pub(crate) fn location(&self) -> &str {
        self.copy.as_deref().unwrap_or(&self.path)
    }
}

#[derive(Clone)]
pub(crate) enum Entry {
    File(FileInfo),
    Folder,
}

/// One kind of place that holds files. Its errors name their path.
pub(crate) trait Storage: Send + Sync {
    /// What is at `path`, if anything.
    fn entry(&self, path: &str) -> Result<Option<Entry>>;

    /// The names directly inside a folder, in any order, and what each is if that comes for free. A missing one has none.
    fn children(&self, folder: &str) -> Result<Vec<(String, Option<Entry>)>>;

    /// Reading fails once the file is no longer the one that was listed.
    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>>;

    /// The file appears, whole, when the sink is finished. Dropping the sink leaves nothing.
    fn create(&self, path: &str) -> Result<Box<dyn Sink>>;

    /// Writes a small file in one step, provided that it is still the `expected` one, or absent. Says whether it was.
    fn replace(&self, path: &str, content: Vec<u8>, expected: Option<&FileInfo>) -> Result<bool>;

    /// Removes files inside `folder`, and the folders beneath it that this leaves empty.
    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()>;

    /// If `path` can only be read once from its start, as a pipe can: a way to copy it.
    fn pipe(&self, path: &str) -> Result<Option<Pipe>>;

    /// What is at a child's `path`, which its listing may have said.
    fn settle(&self, path: &str, listed: Option<Entry>) -> Result<Option<Entry>> {
        listed.map_or_else(|| self.entry(path), |entry| Ok(Some(entry)))
    }
}

pub(crate) type Pipe = Box<dyn FnOnce(&mut dyn Write) -> Result<()>>;

/// Something that may be on its way already.
pub(crate) type Pending<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// An open file.
pub(crate) trait Object: Send + Sync {
    /// All of `range`. A store starts to fetch it now.
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes>;

    /// All of `range`, in order. The reader will probably stop at about `expected_end`.
    fn stream(self: Arc<Self>, range: Range<u64>, expected_end: u64) -> Box<dyn Read + Send>;
}

/// The scheme of a URL, and all after its `://`.
pub(crate) fn url(path: &str) -> Option<(String, &str)> {
    let (scheme, rest) = path.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))?;
    Some((scheme.to_lowercase(), rest))
}

pub(crate) fn is_remote(path: &str) -> bool {
    url(path).is_some()
}

/// Such a URL names one file, and is never a pattern.
fn is_web(path: &str) -> bool {
    url(path).is_some_and(|(scheme, _)| scheme.starts_with("http"))
}

pub(crate) fn file_name(path: &str) -> &str {
    let path = if is_web(path) { path.split(['?', '#']).next().unwrap_or(path) } else { path };
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// The part of `path` beneath `folder`.
pub(crate) fn beneath<'a>(folder: &str, path: &'a str) -> &'a str {
    path.strip_prefix(folder).unwrap_or_default().trim_start_matches('/')
}

pub(crate) fn for_path(path: &str) -> Result<Arc<dyn Storage>> {
    match url(path) {
        None => Ok(Arc::new(local::Local)),
        #[cfg(feature = "remote")]
        Some((scheme, rest)) => remote::bucket(path, &scheme, rest).map_err(|error| error.in_file(path)),
        #[cfg(not(feature = "remote"))]
        Some(_) => Err(crate::Error::refused("this build lacks the features s3, gcs, azure and http").in_file(path)),
    }
}
