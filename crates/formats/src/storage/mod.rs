//! Where bytes live: local disks, object stores and the web, behind one [`Storage`] trait. Formats
//! reach storage only through [`Source`](crate::Source).

mod local;
pub(crate) mod names;
mod parallel;
mod permissions;
#[cfg(feature = "remote")]
mod remote;
mod steps;

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
pub(crate) use local::{Local, STAGING, check_writable, host, time_in, unseen};
pub(crate) use parallel::{cores, in_parallel, on_threads};
pub(crate) use permissions::copy_permissions;
use serde::{Deserialize, Serialize};
pub use steps::observe_steps;
pub(crate) use steps::step;

use crate::{
    Result,
    codec::{Codec, FinishableSink},
    paths::{is_remote, join, url},
};

/// The URL schemes of the stores.
pub(crate) const SCHEMES: [&str; 10] = [
    "s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "http", "https",
];

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// The file's path, starting the way the user wrote it.
    pub path: String,
    /// The file's stored size in bytes.
    pub size: u64,
    /// Text that changes when the file's content does.
    pub version: String,
    pub(crate) content: Content,
    /// False for a URL that a format claims and for a folder, which have no bytes to read.
    pub(crate) is_file: bool,
    #[serde(default)]
    pub(crate) fingerprint: Fingerprint,
}

/// A hash of a local file's first and last bytes, by which one that has grown is told from one that
/// has been rewritten.
///
/// Only some listings take it, so it is no part of a file's identity, and all are equal.
#[derive(Clone, Copy, Debug, Default, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(Option<u64>);

impl PartialEq for Fingerprint {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::hash::Hash for Fingerprint {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// Where a file's bytes are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Content {
    AtPath,
    /// In the local copy of a pipe, or at the whole of a URL whose path leaves out its credentials.
    Elsewhere(String),
    /// In this staged file of a commit, until that is moved to the path, which may be at any
    /// moment.
    Staged(String),
    /// Inside a zip archive.
    Member(Box<Member>),
    /// In the memory of a format, which has made them.
    Held,
    /// In the files of the folder at the path, which a format takes as one source.
    Folder,
    /// At the path, where a table's log says that it is. It has no version, since it never changes.
    InTable(PartNotes),
}

/// What a table source has noted on a part, as JSON. It may hold a secret.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PartNotes(pub Arc<str>);

impl std::fmt::Debug for PartNotes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// Where a file lies in a zip archive, as the archive's directory says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub archive: FileInfo,
    pub header_offset: u64,
    pub compressed_size: u64,
    pub method: Method,
    pub crc: u32,
    pub is_encrypted: bool,
}

/// How a member of a zip archive is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Method {
    Stored,
    Deflate,
    /// What Windows uses for large files.
    Deflate64,
    Codec(Codec),
    Unsupported,
}

impl FileInfo {
    pub(crate) fn new(path: String, size: u64, version: String) -> Self {
        Self {
            path,
            size,
            version,
            content: Content::AtPath,
            is_file: true,
            fingerprint: Fingerprint::default(),
        }
    }

    /// Whether the file lies in a zip archive, and so can only be read from its start.
    pub(crate) fn is_member(&self) -> bool {
        matches!(self.content, Content::Member(_))
    }

    /// Whether the file is known from a table's log, and not from a listing.
    pub(crate) fn is_in_table(&self) -> bool {
        matches!(self.content, Content::InTable(_))
    }

    /// The path or URL from which the file's bytes are read.
    pub(crate) fn location(&self) -> &str {
        match &self.content {
            Content::AtPath | Content::Held | Content::Folder | Content::InTable(_) => &self.path,
            Content::Member(member) => member.archive.location(),
            Content::Elsewhere(location) | Content::Staged(location) => location,
        }
    }
}

/// An empty marker file, as one write has left it.
#[derive(Clone, PartialEq)]
pub(crate) struct Stamp {
    pub file: FileInfo,
    /// An id that differs for each write, in storage where the file's version may not.
    pub id: Option<String>,
}

/// What tells a local folder from all others, by whichever links it is reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FolderIdentity {
    device: u64,
    inode: u64,
}

/// One file's old path and its new one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: String,
    pub to: String,
}

/// How a write went that was to create a file only if there was none.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Creation {
    Created,
    AlreadyThere,
    /// The store does not take such a condition, and has written nothing.
    #[cfg_attr(not(feature = "remote"), allow(dead_code))]
    Unsupported,
}

/// What is at a path.
#[derive(Clone)]
pub(crate) enum Entry {
    File(FileInfo),
    Folder,
}

/// A name directly inside a folder.
pub(crate) struct Child {
    pub name: String,
    /// What has that name, if the folder's listing says so at no extra cost.
    pub entry: Option<Entry>,
}

/// One kind of place that holds files. The errors of its methods name their path.
pub(crate) trait Storage: Send + Sync {
    /// What is at `path`, if anything.
    fn entry(&self, path: &str) -> Result<Option<Entry>>;

    /// What lies directly inside a folder, in any order. A missing folder has no children.
    fn children(&self, folder: &str) -> Result<Vec<Child>>;

    /// The identity of a folder, in storage that has symbolic links.
    fn folder_identity(&self, _folder: &str) -> Option<FolderIdentity> {
        None
    }

    /// Opens a listed file. Reading fails once the file is no longer the one that was listed.
    fn open(&self, file: &FileInfo) -> Result<Arc<dyn Object>>;

    /// Starts a file, which appears, whole, when the sink is finished. Dropping the sink leaves
    /// nothing.
    fn create(&self, path: &str) -> Result<Box<dyn FinishableSink>>;

    /// Writes a small file in one step, unless there is one. A store that ignores the condition
    /// says `Created`.
    fn create_new(&self, path: &str, content: Vec<u8>) -> Result<Creation>;

    /// Whether [`create_new`](Self::create_new) can be trusted. Storage may try that out at the
    /// path `scratch`, and leaves nothing there.
    fn heeds_conditions(&self, scratch: &str) -> Result<bool>;

    /// Writes a small file whose content nobody relies on. It need not survive a crash of the
    /// machine.
    fn touch(&self, path: &str, content: Vec<u8>) -> Result<()>;

    /// Writes an empty file with a new [`Stamp`].
    fn stamp(&self, path: &str) -> Result<()>;

    /// The [`Stamp`] of the file at `path`, if there is one.
    fn stamp_of(&self, path: &str) -> Result<Option<Stamp>>;

    /// Moves files, and passes over those that are gone. At every moment, each is whole in at least
    /// one of its places.
    fn rename(&self, moves: &[Move]) -> Result<()>;

    /// Removes files inside `folder`, and the folders beneath it that this leaves empty. It follows
    /// no link.
    fn delete(&self, folder: &str, paths: Vec<String>) -> Result<()>;

    /// Makes the names in these folders survive a crash of the machine.
    fn sync(&self, folders: &BTreeSet<String>) -> Result<()>;

    /// If `path` can only be read once from its start, as a pipe can: a way to copy it.
    fn pipe(&self, path: &str) -> Result<Option<Pipe>>;

    /// What is at a child's `path`. Storage is asked only if the folder's listing has not said.
    fn resolve_entry(&self, path: &str, listed: Option<Entry>) -> Result<Option<Entry>> {
        match listed {
            Some(entry) => Ok(Some(entry)),
            None => self.entry(path),
        }
    }

    /// The names directly inside a folder, in any order. A missing folder has none.
    fn child_names(&self, folder: &str) -> Result<Vec<String>> {
        let children = self.children(folder)?;
        Ok(children.into_iter().map(|child| child.name).collect())
    }

    /// Takes a [`Fingerprint`] of those of the files that may grow, so that they can be read all
    /// the same.
    fn take_fingerprints(&self, _: &mut [FileInfo]) {}

    /// The file at `path`, if there is one.
    fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        match self.entry(path)? {
            Some(Entry::File(file)) => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// All of a small file. `None` if it has been replaced or removed since it was listed.
    fn read(&self, file: &FileInfo) -> Result<Option<Bytes>> {
        let content = self.open(file).and_then(|object| {
            let pending = object.request(0..file.size);
            pending()
        });
        match content {
            Ok(content) => Ok(Some(content)),
            Err(_) if self.file(&file.path)?.as_ref() != Some(file) => Ok(None),
            Err(error) => Err(error.in_file(&file.path)),
        }
    }

    /// Every file beneath `folder`, at any depth. A link counts as a file, and is not followed.
    fn all_files(&self, folder: &str) -> Result<Vec<String>> {
        let mut folders = vec![folder.to_owned()];
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            for child in self.children(&folder)? {
                let path = join(&folder, &child.name);
                let is_folder = !is_link(&path)
                    && matches!(self.resolve_entry(&path, child.entry)?, Some(Entry::Folder));
                if is_folder {
                    folders.push(path);
                } else {
                    files.push(path);
                }
            }
        }
        Ok(files)
    }
}

/// Copies the content of something that can be read only once to a writer.
pub(crate) type Pipe = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + Send>;

/// A result that may be on its way already. Calling the function waits for it.
pub(crate) type Pending<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// An open file.
pub(crate) trait Object: Send + Sync {
    /// All of `range`. A store starts to fetch it now.
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes>;

    /// All of `range`, in order. The reader will probably stop at about `expected_end`.
    fn stream(self: Arc<Self>, range: Range<u64>, expected_end: u64) -> Box<dyn Read + Send>;
}

/// The error for a file that has another size than its table's log says.
fn not_as_logged() -> crate::Error {
    crate::Error::malformed("the file's size is not the one in the table's log")
}

/// The error for a file that a table's log names, and that is not there.
fn gone_from_table() -> crate::Error {
    crate::Error::refused(
        "this version of the table needs the file, which has been deleted, as by VACUUM, or cannot \
         be seen from this machine",
    )
}

pub(crate) fn is_link(path: &str) -> bool {
    !is_remote(path) && std::path::Path::new(path).is_symlink()
}

/// The storage that holds `path`.
pub(crate) fn for_path(path: &str) -> Result<Arc<dyn Storage>> {
    match url(path) {
        None => Ok(Arc::new(Local)),
        #[cfg(feature = "remote")]
        Some((scheme, rest)) => {
            remote::bucket(path, &scheme, rest).map_err(|error| error.in_file(path))
        }
        #[cfg(not(feature = "remote"))]
        Some(_) => Err(crate::Error::refused(
            "this build lacks the features s3, gcs, azure and http",
        )
        .in_file(path)),
    }
}
