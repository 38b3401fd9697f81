//! Reading an object in bounded ranges, each of which must come from the version that was listed.

use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, GetResult, path::Path};

use super::{Bucket, e_tag, file_info, start};
use crate::{
    Error, ErrorKind, FileInfo, Result,
    storage::{Content, Object, Pending, secrets::shown_in},
};

const SMALLEST_REQUEST: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const REQUESTS_AHEAD: usize = 4;
/// The client retries a request, and a body that breaks off only if it has an ETag.
const TRIES_AT_A_BODY: usize = 4;

pub(super) struct Remote {
    pub bucket: Bucket,
    pub key: Path,
    pub file: FileInfo,
}

impl Remote {
    async fn get(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let changed =
            || Error::refused("the object changed while it was being read; run the job again");
        let mut failure = String::new();
        for _ in 0..TRIES_AT_A_BODY {
            let response = match self.start_to_get(range.clone()).await {
                Err(
                    object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. },
                ) => Err(changed()),
                response => response.map_err(|error| self.bucket.explain(&error)),
            }?;
            // Not every server heeds the condition. A copy of a staged file has a version of its
            // own.
            let is_staged = matches!(self.file.content, Content::Staged(_));
            if !is_staged && !is_same(&self.file, &file_info(String::new(), &response.meta)) {
                return Err(changed());
            }
            failure = match response.bytes().await {
                Ok(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(bytes),
                Ok(bytes) => format!("only {} bytes of {range:?} came", bytes.len()),
                Err(error) => shown_in(&error.to_string()),
            };
        }
        Err(Error::new(ErrorKind::Transient, failure))
    }

    async fn start_to_get(&self, range: Range<u64>) -> object_store::Result<GetResult> {
        let store = &self.bucket.store;
        let options = GetOptions::new().with_range(Some(range));
        // A weak ETag matches nothing.
        let if_match = e_tag(&self.file).filter(|tag| !tag.starts_with("W/"));
        let failure = match store
            .get_opts(&self.key, options.clone().with_if_match(if_match))
            .await
        {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        match (&self.file.content, self.bucket.key(&self.file.path)) {
            (Content::Staged(_), Ok(moved)) => {
                store.get_opts(&moved, options).await.map_err(|_| failure)
            }
            _ => Err(failure),
        }
    }
}

/// A listing and a header may differ in the quotes around an ETag.
fn is_same(listed: &FileInfo, found: &FileInfo) -> bool {
    listed.size == found.size
        && match e_tag(listed).zip(e_tag(found)) {
            Some((listed, found)) => listed.trim_matches('"') == found.trim_matches('"'),
            None => listed.version.split(' ').next() == found.version.split(' ').next(),
        }
}

impl Object for Remote {
    fn request(self: Arc<Self>, Range { start: first, end }: Range<u64>) -> Pending<Bytes> {
        let starts = stream::iter((first..end).step_by(LARGEST_REQUEST as usize));
        let pieces = starts
            .map(move |at| self.clone().get(at..end.min(at + LARGEST_REQUEST)))
            .buffered(REQUESTS_AHEAD);
        start(async move {
            let mut pieces: Vec<Bytes> = pieces.try_collect().await?;
            Ok(if pieces.len() == 1 {
                pieces.remove(0)
            } else {
                pieces.concat().into()
            })
        })
    }

    fn stream(self: Arc<Self>, unasked: Range<u64>, expected_end: u64) -> Box<dyn Read + Send> {
        let expected_end = expected_end.saturating_add(SMALLEST_REQUEST / 4);
        Box::new(Prefetch {
            object: self,
            unasked,
            expected_end,
            asked: VecDeque::new(),
            piece: Bytes::new(),
            received: 0,
        })
    }
}

/// It asks for more, and further ahead, the longer it is read: many readers only want a look at the
/// start.
struct Prefetch {
    object: Arc<Remote>,
    unasked: Range<u64>,
    expected_end: u64,
    asked: VecDeque<Pending<Bytes>>,
    piece: Bytes,
    received: usize,
}

impl Prefetch {
    fn ask(&mut self) {
        let Range { start, end } = self.unasked;
        let grown = (SMALLEST_REQUEST << (2 * (self.received + self.asked.len())).min(10))
            .min(LARGEST_REQUEST);
        let stop = if start < self.expected_end {
            end.min(self.expected_end)
        } else {
            end
        };
        self.unasked.start = stop.min(start + grown);
        self.asked
            .push_back(self.object.clone().request(start..self.unasked.start));
    }
}

impl Read for Prefetch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() && !buffer.is_empty() {
            let is_wanted =
                |this: &Self| this.asked.is_empty() || this.unasked.start < this.expected_end;
            while !self.unasked.is_empty()
                && self.asked.len() <= self.received.min(REQUESTS_AHEAD - 1)
                && is_wanted(self)
            {
                self.ask();
            }
            self.piece = self
                .asked
                .pop_front()
                .map(|piece| piece())
                .transpose()?
                .unwrap_or_default();
            self.received += 1;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
