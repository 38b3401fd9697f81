//! A file in storage, behind a [`Source`].

use std::{
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use bytes::{Buf, Bytes};

use super::{Access, Fact, Fetch, Source, copy::LocalCopy};
use crate::{
    Error, Result,
    codec::{Codec, ReadAhead},
    notes::{Note, Notebook},
    storage::{self, Content, Entry, Object, Pending},
};

#[derive(Default)]
pub(super) struct Stored {
    /// Only the handle that is given to one reader holds the file open, with its first bytes.
    opened: Option<(Arc<dyn Object>, Bytes)>,
    notebook: Option<Notebook>,
    copy: OnceLock<Arc<LocalCopy>>,
}

impl Stored {
    fn codec(&self, file: &Source) -> Result<Option<Codec>> {
        const MAGIC_BYTES: u64 = 16;
        let find = || {
            Ok(Codec::of(
                &file.info().path,
                &self.fetch(file, 0..MAGIC_BYTES.min(file.info().size))()?,
            ))
        };
        if file.info().is_file {
            Ok(*file.memo(find)?)
        } else {
            Ok(None)
        }
    }

    fn object(&self, file: &Source) -> Result<Arc<dyn Object>> {
        match &self.opened {
            Some((object, _)) => Ok(object.clone()),
            None if file.info().is_file => {
                storage::for_path(file.info().location())?.open(file.info())
            }
            None => Err(Error::refused(
                "this source is not a file, and has no bytes to read",
            )),
        }
    }
}

impl Access for Stored {
    fn fetch(&self, file: &Source, range: Range<u64>) -> Fetch {
        self.notebook
            .iter()
            .for_each(|notebook| notebook.count_read(range.end.saturating_sub(range.start)));
        let ready = match (&self.opened, self.object(file)) {
            _ if range.start > range.end || range.end > file.info().size => Err(Error::malformed(
                format!("the file is truncated or corrupt: it has no bytes {range:?}"),
            )),
            (Some((_, head)), _) if range.end <= head.len() as u64 => {
                Ok(head.slice(range.start as usize..range.end as usize))
            }
            (_, Ok(object)) => return object.request(range),
            (_, Err(error)) => Err(error),
        };
        Box::new(|| ready)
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
        let head = self
            .opened
            .as_ref()
            .map(|(_, head)| head.clone())
            .unwrap_or_default();
        let rest = self.object(file)?.stream(
            offset.max(head.len() as u64)..file.info().size,
            expected_end,
        );
        let bytes = head
            .slice(offset.min(head.len() as u64) as usize..)
            .reader()
            .chain(rest);
        Ok(Box::new(Counted(bytes, self.notebook.clone())))
    }

    fn is(&self, file: &Source, fact: Fact) -> Result<bool> {
        let path = file.info().location();
        let size = file.info().size;
        Ok(match fact {
            Fact::Compressed => self.codec(file)?.is_some(),
            Fact::Remote => storage::is_remote(path),
            _ if storage::is_remote(path) => false,
            Fact::Grown => {
                matches!(storage::for_path(path)?.entry(path)?, Some(Entry::File(now)) if now.size > size)
            }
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
        if !file.is_remote() && !file.is_compressed()? {
            return self.object(file).map(|_| file.info().location().into());
        }
        let shared = file.memo(|| Ok(LocalCopy::default()))?;
        self.copy.get_or_init(|| shared).path(file)
    }

    fn note(&self, file: &Source, note: Note) -> Result<bool> {
        self.notebook.as_ref().map_or(Ok(false), |notebook| {
            notebook.add(file.info(), note).map(|()| true)
        })
    }

    fn opened(
        self: Arc<Self>,
        file: &Source,
        length: u64,
        notebook: Option<Notebook>,
    ) -> Pending<Arc<dyn Access>> {
        let length = length.min(file.info().size);
        let start = |object: Arc<dyn Object>| {
            (
                object.clone(),
                (length > 0).then(|| object.request(0..length)),
            )
        };
        let started = file.info().is_file.then(|| self.object(file).map(start));
        Box::new(move || {
            let opened = match started.transpose()? {
                Some((object, head)) => Some((
                    object,
                    head.map(|head| head()).transpose()?.unwrap_or_default(),
                )),
                None => None,
            };
            Ok(Arc::new(Self {
                opened,
                notebook,
                copy: OnceLock::new(),
            }))
        })
    }
}

struct Counted<R>(R, Option<Notebook>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| {
            self.1
                .iter()
                .for_each(|notebook| notebook.count_read(bytes as u64))
        })
    }
}
