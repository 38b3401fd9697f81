//! A file on both sides: the host lends a [`Source`], and the plugin makes one of its own that asks
//! the host.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use bytes::{Buf, Bytes};

use super::{
    messages::{File, Nothing, ToFile, ToReader},
    object::{Cargo, Object, Reply, Service},
};
use crate::{
    Fetch, FileInfo, Result, Source,
    notes::{Note, Notebook},
    panics::lock,
    source::{Access, Fact, Memos},
    storage::Pending,
};

/// On the host: what a plugin is told of a file, and the object through which it reads that.
pub(super) fn lend(file: &Source) -> (File, Object) {
    let FileInfo {
        path,
        size,
        version,
        ..
    } = file.info().clone();
    let message = File {
        path,
        size,
        version,
        number: file.number(),
    };
    (message, Object::new(file.clone()))
}

impl Service for Source {
    type Request = ToFile;

    fn serve(&self, request: ToFile, cargo: Cargo, _: &mut [u8]) -> Result<Reply> {
        match request {
            ToFile::Fetch { range } => {
                let fetched = Fetched {
                    pending: Some(self.fetch(range)),
                    bytes: Bytes::new(),
                };
                Reply::object(Reader::new(fetched))
            }
            ToFile::Stream {
                offset,
                expected_end,
                is_stored,
            } => {
                let stream = if is_stored {
                    self.stored(offset, expected_end)?
                } else {
                    self.stream_until(offset, expected_end)?
                };
                Reply::object(Reader::new(stream))
            }
            ToFile::Is { fact } => Reply::of(self.is(fact)?),
            ToFile::LocalPath {} => Reply::of(self.local_path()?),
            ToFile::Files {} => {
                let (files, objects): (Vec<File>, _) = self.files()?.iter().map(lend).unzip();
                let cargo = Cargo {
                    objects,
                    ..Cargo::default()
                };
                Reply::with(files, cargo)
            }
            ToFile::Warn { message } => Reply::of(self.note(Note::Warning(message))?),
            ToFile::Reject {
                rejects,
                offset,
                why,
                decoding,
            } => {
                let note = Note::Reject {
                    rejects,
                    offset,
                    why,
                    decoding,
                    record: cargo.bytes,
                };
                Reply::of(self.note(note)?)
            }
            ToFile::Keep {} => {
                let kept = self.memo(|| Ok(Mutex::<Vec<Object>>::default()))?;
                lock(&kept).extend(cargo.objects);
                Reply::of(())
            }
        }
    }
}

/// Bytes of a file, which the host offers to a plugin.
struct Reader(Mutex<Box<dyn Read + Send>>);

impl Reader {
    fn new(bytes: impl Read + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(bytes)))
    }
}

impl Service for Reader {
    type Request = ToReader;

    fn serve(&self, ToReader::Read {}: ToReader, _: Cargo, buffer: &mut [u8]) -> Result<Reply> {
        Reply::of(lock(&self.0).read(buffer)?)
    }
}

/// A reader of a range that is being fetched. The first read waits for it.
struct Fetched {
    pending: Option<Fetch>,
    bytes: Bytes,
}

impl Read for Fetched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(wait) = self.pending.take() {
            self.bytes = wait()?;
        }
        (&mut self.bytes).reader().read(buffer)
    }
}

/// What the plugin's formats remember of each file, by its number.
static MEMOS: Mutex<BTreeMap<u64, Arc<Memos>>> = Mutex::new(BTreeMap::new());

/// An object that keeps a file's entry in [`MEMOS`]. The host drops it when it has no more use for
/// that file.
struct Keeper {
    file_number: u64,
}

impl Service for Keeper {
    type Request = ();

    fn serve(&self, (): (), _: Cargo, _: &mut [u8]) -> Result<Reply> {
        Reply::of(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // The memos are dropped after the lock has been released.
        let forgotten = lock(&MEMOS).remove(&self.file_number);
        drop(forgotten);
    }
}

/// In the plugin: a source that reads `file` through the object that the host has lent.
pub(super) fn borrow(file: File, host: Object) -> Result<Source> {
    let File {
        path,
        size,
        version,
        number,
    } = file;
    let mut memos_by_file = lock(&MEMOS);
    let is_new = !memos_by_file.contains_key(&number);
    let memos = memos_by_file.entry(number).or_default().clone();
    drop(memos_by_file);

    if is_new {
        let keeper = Object::new(Keeper {
            file_number: number,
        });
        let cargo = Cargo {
            objects: vec![keeper],
            ..Cargo::default()
        };
        host.exchange::<Nothing>(&ToFile::Keep {}, cargo, &mut [])?;
    }
    Ok(Source::of(
        FileInfo::new(path, size, version),
        memos,
        Arc::new(host),
    ))
}

impl Access for Object {
    fn fetch(&self, file: &Source, range: Range<u64>) -> Fetch {
        // The host refuses a range beyond the file at the first read, so there is one even for no
        // bytes.
        let length = range.end.saturating_sub(range.start).min(file.info().size) as usize;
        let reader = self.open(&ToFile::Fetch { range }, Cargo::default());
        Box::new(move || {
            let mut reader = reader?;
            let mut bytes = vec![0; length];
            let first = reader.read(&mut bytes)?;
            reader.read_exact(&mut bytes[first..])?;
            Ok(bytes.into())
        })
    }

    fn stream(
        &self,
        _: &Source,
        offset: u64,
        expected_end: u64,
        is_stored: bool,
    ) -> Result<Box<dyn Read + Send>> {
        let request = ToFile::Stream {
            offset,
            expected_end,
            is_stored,
        };
        Ok(Box::new(self.open(&request, Cargo::default())?))
    }

    fn is(&self, _: &Source, fact: Fact) -> Result<bool> {
        self.ask(&ToFile::Is { fact })
    }

    fn local_path(&self, _: &Source) -> Result<PathBuf> {
        self.ask(&ToFile::LocalPath {})
    }

    fn files(&self, _: &Source) -> Result<Vec<Source>> {
        let (files, cargo): (Vec<File>, _) =
            self.exchange(&ToFile::Files {}, Cargo::default(), &mut [])?;
        let lent = files.into_iter().zip(cargo.objects);
        lent.map(|(file, host)| borrow(file, host)).collect()
    }

    fn note(&self, _: &Source, note: Note) -> Result<bool> {
        let (request, bytes) = match note {
            Note::Warning(message) => (ToFile::Warn { message }, Vec::new()),
            Note::Reject {
                rejects,
                offset,
                why,
                decoding,
                record,
            } => (
                ToFile::Reject {
                    rejects,
                    offset,
                    why,
                    decoding,
                },
                record,
            ),
        };
        let cargo = Cargo {
            bytes,
            ..Cargo::default()
        };
        let (is_noted, _) = self.exchange(&request, cargo, &mut [])?;
        Ok(is_noted)
    }

    fn for_reader(
        self: Arc<Self>,
        _: &Source,
        _: u64,
        _: Option<Notebook>,
    ) -> Pending<Arc<dyn Access>> {
        Box::new(|| Ok(self))
    }
}

impl Read for Object {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (filled, _) = self.exchange(&ToReader::Read {}, Cargo::default(), buffer)?;
        Ok(filled)
    }
}
