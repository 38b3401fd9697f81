//! The handle through which a format reads one file.

use std::{
    any::Any,
    fmt,
    io::{self, Read},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::{Buf, Bytes};

use crate::{
    Error, FileInfo, Result,
    codec::{Codec, ReadAhead},
    notes::Notebook,
    storage::{self, Entry, Object, Pending},
};

/// One input file. Cloning it is cheap.
#[derive(Clone)]
pub struct Source {
    shared: Arc<Shared>,
    /// Only the handle that is given to one reader holds the file open, with its first bytes.
    opened: Option<(Arc<dyn Object>, Bytes)>,
    notebook: Option<Notebook>,
}

struct Shared {
    file: FileInfo,
    memos: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Source {
    pub(crate) fn new(file: FileInfo) -> Self {
        Self { shared: Arc::new(Shared { file, memos: Mutex::default() }), opened: None, notebook: None }
    }

    /// A handle for one reader, which has the first `length` bytes at hand. A store starts to fetch them now.
    pub(crate) fn open(&self, length: u64, notebook: Option<Notebook>) -> Pending<Self> {
        let (shared, length) = (self.shared.clone(), length.min(self.info().size));
        let started = self.object().map(|object| (object.clone(), (length > 0).then(|| object.request(0..length))));
        Box::new(move || {
            let (object, head) = started?;
            Ok(Self {
                shared,
                opened: Some((object, head.map(|head| head()).transpose()?.unwrap_or_default())),
                notebook,
            })
        })
    }

    /// The file as it was listed.
    pub fn info(&self) -> &FileInfo {
        &self.shared.file
    }

    /// Whether [`stream`](Self::stream) decompresses it. Its first bytes decide that.
    pub fn is_compressed(&self) -> Result<bool> {
        Ok(self.codec()?.is_some())
    }

    /// The stored bytes in `range`, all of them.
    pub fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.request(range)()?.into())
    }

    /// The content from `offset` on, decompressed. Offsets count decompressed bytes. It is not buffered.
    pub fn stream(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        self.stream_until(offset, u64::MAX)
    }

    /// Remembers one value of each type for this file, such as its footer, so that its splits need not find it again.
    ///
    /// It is only a cache: `find` may run more than once.
    pub fn memo<T: Any + Send + Sync>(&self, find: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let memos = || self.shared.memos.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = memos().iter().find_map(|memo| Arc::clone(memo).downcast().ok()) {
            return Ok(known);
        }
        let found = Arc::new(find()?);
        memos().push(found.clone());
        Ok(found)
    }

    /// A [`stream`](Self::stream) that fetches little ahead of `expected_end`.
    pub(crate) fn stream_until(&self, offset: u64, expected_end: u64) -> Result<Box<dyn Read + Send>> {
        let Some(codec) = self.codec()? else { return self.stored(offset, expected_end) };
        let mut content = ReadAhead::new(codec.decoder(self.stored(0, u64::MAX)?)?);
        io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(content))
    }

    /// The stored bytes in `range`. A store starts to fetch them now.
    pub(crate) fn request(&self, range: Range<u64>) -> Pending<Bytes> {
        self.notebook.iter().for_each(|notebook| notebook.count_read(range.end.saturating_sub(range.start)));
        let ready = match (&self.opened, self.object()) {
            _ if range.start > range.end || range.end > self.info().size => {
                Err(Error::malformed(format!("the file is truncated or corrupt: it has no bytes {range:?}")))
            }
            (Some((_, head)), _) if range.end <= head.len() as u64 => {
                Ok(head.slice(range.start as usize..range.end as usize))
            }
            (_, Ok(object)) => return object.request(range),
            (_, Err(error)) => Err(error),
        };
        Box::new(|| ready)
    }

    /// The stored bytes from `offset` on.
    pub(crate) fn stored(&self, offset: u64, expected_end: u64) -> Result<Box<dyn Read + Send>> {
        let head = self.opened.as_ref().map(|(_, head)| head.clone()).unwrap_or_default();
        let rest = self.object()?.stream(offset.max(head.len() as u64)..self.info().size, expected_end);
        let bytes = head.slice(offset.min(head.len() as u64) as usize..).reader().chain(rest);
        Ok(Box::new(Counted(bytes, self.notebook.clone())))
    }

    /// Frees what has been remembered of it.
    pub(crate) fn forget(&self) {
        self.shared.memos.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub(crate) fn is_remote(&self) -> bool {
        storage::is_remote(self.info().location())
    }

    /// Whether a local file is longer now than when it was listed.
    pub(crate) fn has_grown(&self) -> bool {
        let (path, size) = (self.info().location(), self.info().size);
        !self.is_remote()
            && matches!(storage::for_path(path).and_then(|local| local.entry(path)), Ok(Some(Entry::File(now))) if now.size > size)
    }

    /// Whether it is a local file that was written to within the last minute.
    pub(crate) fn may_still_grow(&self) -> bool {
        let modified = std::fs::metadata(self.info().location()).and_then(|file| file.modified());
        let is_fresh = modified.is_ok_and(|time| time.elapsed().unwrap_or_default().as_secs() < 60);
        is_fresh && self.info().copy.is_none() && matches!(self.codec(), Ok(None))
    }

    /// Where a task's reader reports what it leaves out.
    pub(crate) fn notebook(&self) -> Option<&Notebook> {
        self.notebook.as_ref()
    }

    fn codec(&self) -> Result<Option<Codec>> {
        const MAGIC_BYTES: u64 = 16;
        Ok(*self.memo(|| Ok(Codec::of(&self.info().path, &self.request(0..MAGIC_BYTES.min(self.info().size))()?)))?)
    }

    fn object(&self) -> Result<Arc<dyn Object>> {
        match &self.opened {
            Some((object, _)) => Ok(object.clone()),
            None => storage::for_path(self.info().location())?.open(self.info()),
        }
    }
}

struct Counted<R>(R, Option<Notebook>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.iter().for_each(|notebook| notebook.count_read(bytes as u64)))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}
