//! The handle through which a format reads one file.

mod copy;
mod stored;
#[cfg(feature = "zip")]
mod zip;

use std::{
    any::Any,
    fmt,
    io::Read,
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
pub use copy::remove_copies;
use serde::{Deserialize, Serialize};

use crate::{
    Error, FileInfo, Result,
    notes::{Note, Notebook},
    panics::lock,
    paths,
    storage::{Content, Pending},
};

/// Bytes that may be on their way already. Calling it waits for them.
pub type Fetch = Box<dyn FnOnce() -> Result<Bytes> + Send>;

/// One input file, wherever it is stored. Cloning it is cheap.
#[derive(Clone)]
pub struct Source {
    file: Arc<FileInfo>,
    memos: Arc<Memos>,
    access: Arc<dyn Access>,
}

/// What is remembered of a file, which all its handles share.
pub(crate) struct Memos {
    /// At most one value of each type.
    values: Mutex<Vec<Memo>>,
    /// A number that no other file of this process has.
    file_number: u64,
}

type Memo = Arc<dyn Any + Send + Sync>;

/// How a handle reaches its file: in storage, or from inside a loaded plugin through its host.
pub(crate) trait Access: Send + Sync {
    /// Requests the stored bytes in `range`.
    fn fetch(&self, file: &Source, range: Range<u64>) -> Fetch;
    /// The bytes from `offset` on: as they are stored if `is_stored`, and otherwise decompressed.
    fn stream(
        &self,
        file: &Source,
        offset: u64,
        expected_end: u64,
        is_stored: bool,
    ) -> Result<Box<dyn Read + Send>>;
    /// Whether `fact` is true of the file.
    fn is(&self, file: &Source, fact: Fact) -> Result<bool>;
    /// A local file with the content of `file`.
    fn local_path(&self, file: &Source) -> Result<PathBuf>;
    /// The files in a folder or a zip archive, in any order.
    fn files(&self, source: &Source) -> Result<Vec<Source>>;
    /// Reports `note`. Returns false if nobody takes notes.
    fn note(&self, file: &Source, note: Note) -> Result<bool>;
    /// An access for one reader, whose notes go to `notebook`. It has the first `length` bytes at
    /// hand if that helps.
    fn for_reader(
        self: Arc<Self>,
        file: &Source,
        length: u64,
        notebook: Option<Notebook>,
    ) -> Pending<Arc<dyn Access>>;
}

/// What can be asked of a file. It is a part of the plugin interface.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Fact {
    Compressed,
    Remote,
    /// The file is local, and longer than when it was listed.
    Grown,
    /// The file is local, and was written to within the last minute.
    Fresh,
}

impl Default for Memos {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            values: Mutex::default(),
            file_number: NEXT.fetch_add(1, Relaxed),
        }
    }
}

impl Source {
    pub(crate) fn new(file: FileInfo) -> Self {
        Self::of(file, Arc::default(), Arc::new(stored::Stored::default()))
    }

    pub(crate) fn of(file: FileInfo, memos: Arc<Memos>, access: Arc<dyn Access>) -> Self {
        Self {
            file: Arc::new(file),
            memos,
            access,
        }
    }

    /// A handle for one reader, which has the first `length` bytes at hand. A store starts to fetch
    /// them now.
    pub(crate) fn open(&self, length: u64, notebook: Option<Notebook>) -> Pending<Self> {
        let source = self.clone();
        let opening = self.access.clone().for_reader(self, length, notebook);
        Box::new(move || {
            Ok(Self {
                access: opening()?,
                ..source
            })
        })
    }

    /// A handle of the same file, which remembers nothing yet.
    pub(crate) fn afresh(&self) -> Self {
        Self {
            memos: Arc::default(),
            ..self.clone()
        }
    }

    /// A source with this one's path, whose content is `bytes`. It lets a format hand what it has
    /// decoded or unwrapped to code that reads a `Source`, such as a
    /// [built-in reader](crate::FormatReader).
    ///
    /// It keeps this source alive, so [remember](Self::memo) the bytes and not the result.
    #[must_use]
    pub fn with_content(&self, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let FileInfo { path, version, .. } = self.info().clone();
        let file = FileInfo {
            content: Content::Held,
            // No cache may take these bytes for others that were made from the same file.
            ..FileInfo::new(
                path,
                bytes.len() as u64,
                format!("{version} {}", fastrand::u64(..)),
            )
        };
        let access = stored::Stored::within(self, Some(bytes));
        Self::of(file, Arc::default(), Arc::new(access))
    }

    /// Every file in this source, which is a folder or a zip archive, at any depth and in natural order.
    /// Each one's path is this one's, a slash and its name.
    ///
    /// Only a format that [lists its inputs](crate::InputFormat::LISTS) is given a folder. A member of
    /// an archive never gives more bytes than its [size](FileInfo::size).
    pub fn files(&self) -> Result<Vec<Self>> {
        let mut files = self.access.files(self)?;
        files.sort_by(|a, b| natord::compare(&a.file.path, &b.file.path));
        Ok(files)
    }

    /// The one of the [files](Self::files) in this source that has this name, such as `data/2024.csv`.
    pub fn file(&self, name: &str) -> Result<Self> {
        let path = paths::join(&self.file.path, name);
        let mut files = self.access.files(self)?.into_iter();
        files
            .find(|file| file.file.path == path)
            .ok_or_else(|| Error::refused(format!("it holds no file {name}")))
    }

    /// The file as it was listed.
    pub fn info(&self) -> &FileInfo {
        &self.file
    }

    /// Whether [`stream`](Self::stream) decompresses the file. Its first bytes decide that.
    pub fn is_compressed(&self) -> Result<bool> {
        self.is(Fact::Compressed)
    }

    /// Whether each request takes tens of milliseconds, so that few and large ones are best.
    pub fn is_remote(&self) -> bool {
        self.is(Fact::Remote).unwrap_or(false)
    }

    /// The content from `offset` on, decompressed. Offsets count decompressed bytes. It is not
    /// buffered.
    pub fn stream(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        self.stream_until(offset, u64::MAX)
    }

    /// A [`stream`](Self::stream) that goes on past `expected_end`, but fetches little ahead from
    /// there.
    pub fn stream_until(&self, offset: u64, expected_end: u64) -> Result<Box<dyn Read + Send>> {
        self.access.stream(self, offset, expected_end, false)
    }

    /// The stored bytes from `offset` on, which are not decompressed. The stream goes on past
    /// `expected_end`, but fetches little ahead from there.
    pub fn stored(&self, offset: u64, expected_end: u64) -> Result<Box<dyn Read + Send>> {
        self.access.stream(self, offset, expected_end, true)
    }

    /// The stored bytes in `range`, all of them.
    pub fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.fetch(range)()?.into())
    }

    /// The stored bytes in `range`, later and without a copy. A store starts to send them now.
    pub fn fetch(&self, range: Range<u64>) -> Fetch {
        self.access.fetch(self, range)
    }

    /// A local file with this file's content, for a library that wants a path. It lasts as long as
    /// this handle or a clone.
    ///
    /// A remote or compressed file is first copied, whole, to the system's temporary folder.
    pub fn local_path(&self) -> Result<PathBuf> {
        self.access.local_path(self)
    }

    /// Tells the user something about the file that a task is reading. Each message is shown once.
    pub fn warn(&self, message: impl fmt::Display) {
        let _ = self.note(Note::Warning(format!("{}: {message}", self.file.path)));
    }

    /// Remembers one value of each type for this file, such as its footer, so that its splits need
    /// not find it again.
    ///
    /// It is only a cache: `find` may run more than once.
    pub fn memo<T: Any + Send + Sync>(&self, find: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let remembered = |memos: &[Memo]| {
            memos
                .iter()
                .find_map(|memo| Arc::clone(memo).downcast().ok())
        };
        if let Some(value) = remembered(&lock(&self.memos.values)) {
            return Ok(value);
        }

        // No lock is held while `find` runs, so another thread may get there first.
        let value = Arc::new(find()?);
        let mut memos = lock(&self.memos.values);
        if let Some(earlier) = remembered(&memos) {
            return Ok(earlier);
        }
        memos.push(value.clone());
        Ok(value)
    }

    /// Frees what has been remembered of the file.
    pub(crate) fn forget(&self) {
        let forgotten = std::mem::take(&mut *lock(&self.memos.values));
        drop(forgotten);
    }

    /// A number that all handles of this file share, and no other file of this process has.
    pub(crate) fn number(&self) -> u64 {
        self.memos.file_number
    }

    pub(crate) fn is(&self, fact: Fact) -> Result<bool> {
        self.access.is(self, fact)
    }

    pub(crate) fn note(&self, note: Note) -> Result<bool> {
        self.access.note(self, note)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}
