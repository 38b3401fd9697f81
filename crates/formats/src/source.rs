//! The handle through which a format reads one file.

use std::{
    any::Any,
    fmt,
    io::{self, Read},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    Error, FileInfo, Result,
    codec::{self, Codec},
    storage::{self, Object},
};

/// One input file. Cloning it is cheap, and it holds nothing open.
#[derive(Clone)]
pub struct Source(Arc<Shared>);

struct Shared {
    file: FileInfo,
    /// An error here matters only to a reader that wants the content.
    codec: Result<Option<Codec>>,
    memos: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Source {
    pub(crate) fn new(file: FileInfo) -> Self {
        let codec = codec::extension_and_codec(&file.path).map(|(_, codec)| codec);
        Self(Arc::new(Shared { file, codec, memos: Mutex::default() }))
    }

    /// The file as it was listed.
    pub fn info(&self) -> &FileInfo {
        &self.0.file
    }

    /// Whether [`stream`](Self::stream) decompresses it.
    pub fn is_compressed(&self) -> bool {
        !matches!(self.0.codec, Ok(None))
    }

    /// The stored bytes in `range`, all of them.
    pub fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.info().size {
            return Err(Error::malformed(format!("the file is truncated or corrupt: it has no bytes {range:?}")));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.stored(range.start)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The content from `offset` on, decompressed. Offsets count decompressed bytes. It is not buffered.
    pub fn stream(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        match self.0.codec.clone()? {
            Some(codec) => {
                let mut content = codec.decoder(self.stored(0)?);
                io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
                Ok(content)
            }
            None => Ok(Box::new(self.stored(offset)?)),
        }
    }

    /// Remembers one value of each type for this file, such as its footer, so that its splits need not find it again.
    ///
    /// It is only a cache: `find` may run more than once.
    pub fn memo<T: Any + Send + Sync>(&self, find: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let memos = || self.0.memos.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = memos().iter().find_map(|memo| Arc::clone(memo).downcast().ok()) {
            return Ok(known);
        }
        let found = Arc::new(find()?);
        memos().push(found.clone());
        Ok(found)
    }

    fn stored(&self, offset: u64) -> Result<Stored> {
        let file = self.info();
        Ok(Stored { object: storage::for_path(&file.path)?.open(file)?, offset, end: file.size })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

/// The stored bytes, up to the listed size and no less.
struct Stored {
    object: Arc<dyn Object>,
    offset: u64,
    end: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        match self.object.read_at(&mut buffer[..wanted], self.offset)? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it shrank while it was being read")),
            read => {
                self.offset += read as u64;
                Ok(read)
            }
        }
    }
}
