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

pub(super) fn lend(file: &Source) -> (File, Object) {
    let FileInfo {
        path,
        size,
        version,
        ..
    } = file.info().clone();
    (
        File {
            path,
            size,
            version,
            number: file.number(),
        },
        Object::new(file.clone()),
    )
}

impl Service for Source {
    type Request = ToFile;

    fn serve(&self, request: ToFile, cargo: Cargo, _: &mut [u8]) -> Result<Reply> {
        match request {
            ToFile::Fetch { range } => {
                Reply::object(Reader::new(Fetched(Some(self.fetch(range)), Bytes::new())))
            }
            ToFile::Stream {
                offset,
                expected_end,
                is_stored,
            } => {
                let open = if is_stored {
                    Self::stored
                } else {
                    Self::stream_until
                };
                Reply::object(Reader::new(open(self, offset, expected_end)?))
            }
            ToFile::Is { fact } => Reply::of(self.is(fact)?),
            ToFile::LocalPath {} => Reply::of(self.local_path()?),
            ToFile::Warn { message } => Reply::of(self.note(Note::Warning(message))?),
            ToFile::Reject {
                rejects,
                offset,
                why,
                decoding,
            } => Reply::of(self.note(Note::Reject {
                rejects,
                offset,
                why,
                decoding,
                record: cargo.bytes,
            })?),
            ToFile::Keep {} => {
                let kept = self.memo(|| Ok(Mutex::<Vec<Object>>::default()))?;
                lock(&kept).extend(cargo.objects);
                Reply::of(())
            }
        }
    }
}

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

/// The first read waits.
struct Fetched(Option<Fetch>, Bytes);

impl Read for Fetched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(wait) = self.0.take() {
            self.1 = wait()?;
        }
        (&mut self.1).reader().read(buffer)
    }
}

/// What the plugin's formats remember of each file, by its number.
static MEMOS: Mutex<BTreeMap<u64, Arc<Memos>>> = Mutex::new(BTreeMap::new());

/// The host drops it when it has no more use for that file.
struct Keeper(u64);

impl Service for Keeper {
    type Request = ();

    fn serve(&self, (): (), _: Cargo, _: &mut [u8]) -> Result<Reply> {
        Reply::of(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let forgotten = lock(&MEMOS).remove(&self.0);
        drop(forgotten);
    }
}

pub(super) fn borrow(
    File {
        path,
        size,
        version,
        number,
    }: File,
    host: Object,
) -> Result<Source> {
    let mut all = lock(&MEMOS);
    let is_new = !all.contains_key(&number);
    let memos = all.entry(number).or_default().clone();
    drop(all);
    if is_new {
        let keeper = Cargo {
            objects: vec![Object::new(Keeper(number))],
            ..Cargo::default()
        };
        host.exchange::<Nothing>(&ToFile::Keep {}, keeper, &mut [])?;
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
        Ok(Box::new(self.open(
            &ToFile::Stream {
                offset,
                expected_end,
                is_stored,
            },
            Cargo::default(),
        )?))
    }

    fn is(&self, _: &Source, fact: Fact) -> Result<bool> {
        self.ask(&ToFile::Is { fact })
    }

    fn local_path(&self, _: &Source) -> Result<PathBuf> {
        self.ask(&ToFile::LocalPath {})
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
        Ok(self
            .exchange(
                &request,
                Cargo {
                    bytes,
                    ..Cargo::default()
                },
                &mut [],
            )?
            .0)
    }

    fn opened(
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
        Ok(self
            .exchange(&ToReader::Read {}, Cargo::default(), buffer)?
            .0)
    }
}
