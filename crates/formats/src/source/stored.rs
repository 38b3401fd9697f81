//! A file in storage, in an archive or in memory, behind a [`Source`].

use std::{
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use bytes::{Buf, Bytes};

use super::{Access, Fact, Fetch, Source, copy::LocalCopy};
use crate::{
    Error, FileInfo, Result,
    codec::{Codec, ReadAhead},
    notes::{Note, Notebook},
    paths,
    storage::{self, Content, Entry, Object, Pending},
};

/// The [`Access`] to any file but one that a plugin reads through its host.
#[derive(Default)]
pub(super) struct Stored {
    /// Only the handle that is given to one reader holds the file open, with its first bytes.
    opened: Option<OpenFile>,
    notebook: Option<Notebook>,
    /// Keeps the file's local copy for as long as this handle lasts.
    copy: OnceLock<Arc<LocalCopy>>,
    /// The source that a format has made this one from. It gets the warnings, and has the bytes of a
    /// member.
    parent: Option<Source>,
    /// The content, if a format holds it.
    held: Option<Bytes>,
}

impl Object for Bytes {
    fn request(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        Box::new(move || Ok(self.slice(range.start as usize..range.end as usize)))
    }

    fn stream(self: Arc<Self>, range: Range<u64>, _: u64) -> Box<dyn Read + Send> {
        let start = range.start.min(range.end);
        Box::new(self.slice(start as usize..range.end as usize).reader())
    }
}

struct OpenFile {
    object: Arc<dyn Object>,
    /// The file's first bytes, which may be none.
    head: Bytes,
}

/// A file that is open, and whose first bytes may still be on their way.
struct OpeningFile {
    object: Arc<dyn Object>,
    head: Option<Pending<Bytes>>,
}

impl OpeningFile {
    /// Requests the first `length` bytes of `object`.
    fn start(object: Arc<dyn Object>, length: u64) -> Self {
        let head = if length > 0 {
            Some(object.clone().request(0..length))
        } else {
            None
        };
        Self { object, head }
    }

    fn wait(self) -> Result<OpenFile> {
        let head = match self.head {
            Some(pending) => pending()?,
            None => Bytes::new(),
        };
        Ok(OpenFile {
            object: self.object,
            head,
        })
    }
}

impl Stored {
    /// The access to a source that is made from `parent`: one of its files, or bytes that are `held`.
    pub fn within(parent: &Source, held: Option<Bytes>) -> Self {
        Self {
            parent: Some(parent.clone()),
            held,
            ..Self::default()
        }
    }

    /// The codec that the file is compressed with, as its name and its first bytes show.
    fn codec(&self, file: &Source) -> Result<Option<Codec>> {
        const MAGIC_BYTES: u64 = 16;
        let info = file.info();
        if !info.is_file {
            return Ok(None);
        }
        let codec = file.memo(|| {
            let magic = self.fetch(file, 0..MAGIC_BYTES.min(info.size))()?;
            Ok(Codec::of(&info.path, &magic))
        })?;
        Ok(*codec)
    }

    /// The open file that this handle holds, or else a newly opened one.
    fn object(&self, file: &Source) -> Result<Arc<dyn Object>> {
        let info = file.info();
        if let Some(opened) = &self.opened {
            return Ok(opened.object.clone());
        }
        match (&self.held, &info.content) {
            (Some(bytes), _) => Ok(Arc::new(bytes.clone())),
            #[cfg(feature = "zip")]
            (_, Content::Member(member)) => {
                let archive = match &self.parent {
                    Some(parent) => parent.clone(),
                    None => Source::new(member.archive.clone()),
                };
                let open = || {
                    Ok(super::zip::OpenMember::new(
                        archive,
                        (**member).clone(),
                        info.size,
                    ))
                };
                Ok(file.memo(open)?)
            }
            _ if info.is_file => storage::for_path(info.location())?.open(info),
            _ => Err(Error::refused(
                "this source is not a file, and has no bytes to read",
            )),
        }
    }
}

impl Access for Stored {
    fn fetch(&self, file: &Source, range: Range<u64>) -> Fetch {
        if let Some(notebook) = &self.notebook {
            notebook.count_read(range.end.saturating_sub(range.start));
        }

        let object = self.object(file);
        if range.start > range.end || range.end > file.info().size {
            let why = format!("the file is truncated or corrupt: it has no bytes {range:?}");
            let error = Error::malformed(why);
            return Box::new(|| Err(error));
        }
        if let Some(OpenFile { head, .. }) = &self.opened
            && range.end <= head.len() as u64
        {
            let bytes = head.slice(range.start as usize..range.end as usize);
            return Box::new(|| Ok(bytes));
        }
        match object {
            Ok(object) => object.request(range),
            Err(error) => Box::new(|| Err(error)),
        }
    }

    fn stream(
        &self,
        file: &Source,
        offset: u64,
        expected_end: u64,
        is_stored: bool,
    ) -> Result<Box<dyn Read + Send>> {
        if !is_stored && let Some(codec) = self.codec(file)? {
            let mut content = ReadAhead::new(codec.decoder(file.stored(0, u64::MAX)?)?);
            io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
            return Ok(Box::new(content));
        }

        let head = match &self.opened {
            Some(opened) => opened.head.clone(),
            None => Bytes::new(),
        };
        let head_length = head.len() as u64;
        let rest = self
            .object(file)?
            .stream(offset.max(head_length)..file.info().size, expected_end);
        let wanted_head = head.slice(offset.min(head_length) as usize..);
        Ok(Box::new(CountingReader {
            inner: wanted_head.reader().chain(rest),
            notebook: self.notebook.clone(),
        }))
    }

    fn is(&self, file: &Source, fact: Fact) -> Result<bool> {
        let path = file.info().location();
        let size = file.info().size;
        Ok(match fact {
            Fact::Compressed => self.codec(file)?.is_some(),
            Fact::Remote => paths::is_remote(path) && self.held.is_none(),
            Fact::Grown | Fact::Fresh if !is_on_disk(file.info()) => false,
            Fact::Grown => match storage::for_path(path)?.entry(path)? {
                Some(Entry::File(current)) => current.size > size,
                _ => false,
            },
            Fact::Fresh => {
                let age = std::fs::metadata(path)?
                    .modified()?
                    .elapsed()
                    .unwrap_or_default();
                age.as_secs() < 60
                    && file.info().content == Content::AtPath
                    && self.codec(file)?.is_none()
            }
        })
    }

    fn local_path(&self, file: &Source) -> Result<PathBuf> {
        if is_on_disk(file.info()) && !file.is_compressed()? {
            if file.info().is_file {
                // This fails if the file cannot be opened.
                self.object(file)?;
            }
            return Ok(file.info().location().into());
        }
        let shared = file.memo(|| Ok(LocalCopy::default()))?;
        self.copy.get_or_init(|| shared).path(file)
    }

    fn note(&self, file: &Source, note: Note) -> Result<bool> {
        match (&self.notebook, &self.parent) {
            (Some(notebook), _) => notebook.add(file.info(), note).map(|()| true),
            // A skipped record's offset would mean nothing in the parent.
            (None, Some(parent)) if matches!(note, Note::Warning(_)) => parent.note(note),
            _ => Ok(false),
        }
    }

    fn files(&self, source: &Source) -> Result<Vec<Source>> {
        let info = source.info();
        let files = match info.content {
            Content::Folder => files_beneath(&info.path)?,
            #[cfg(feature = "zip")]
            _ => super::zip::members(source)?,
            #[cfg(not(feature = "zip"))]
            _ => return Err(Error::refused("this build lacks the feature zip")),
        };
        let inner = |file| Source::of(file, Arc::default(), Arc::new(Self::within(source, None)));
        Ok(files.into_iter().map(inner).collect())
    }

    fn for_reader(
        self: Arc<Self>,
        file: &Source,
        length: u64,
        notebook: Option<Notebook>,
    ) -> Pending<Arc<dyn Access>> {
        let length = length.min(file.info().size);
        let opening = if file.info().is_file {
            Some(
                self.object(file)
                    .map(|object| OpeningFile::start(object, length)),
            )
        } else {
            None
        };
        Box::new(move || {
            let opened = match opening {
                Some(opening) => Some(opening?.wait()?),
                None => None,
            };
            Ok(Arc::new(Self {
                opened,
                notebook,
                copy: OnceLock::new(),
                parent: self.parent.clone(),
                held: self.held.clone(),
            }))
        })
    }
}

/// Whether `file` is a file or a folder of this machine's file system.
fn is_on_disk(file: &FileInfo) -> bool {
    !paths::is_remote(file.location()) && !file.is_member() && file.content != Content::Held
}

fn files_beneath(folder: &str) -> Result<Vec<FileInfo>> {
    let storage = storage::for_path(folder)?;
    let paths = storage.all_files(folder)?;
    let files = storage::in_parallel(&paths, paths::is_remote(folder), |path| storage.file(path))?;
    Ok(files.into_iter().flatten().collect())
}

/// Counts the bytes that are read in a task's notebook.
struct CountingReader<R> {
    inner: R,
    notebook: Option<Notebook>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if let Some(notebook) = &self.notebook {
            notebook.count_read(length as u64);
        }
        Ok(length)
    }
}
