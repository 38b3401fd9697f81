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
    paths::shown_in,
    storage::{Content, Object, Pending},
};

const MIN_REQUEST_BYTES: u64 = 64 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 20;
const REQUESTS_AHEAD: usize = 4;
/// How often the body of a response is tried. The client retries a request, but it retries a body
/// that breaks off only if that has an ETag.
const MAX_BODY_TRIES: usize = 4;

/// An object in a bucket, at the version that was listed.
pub(super) struct RemoteObject {
    pub bucket: Bucket,
    pub key: Path,
    pub file: FileInfo,
}

impl RemoteObject {
    /// Fetches `range`, and fails if the object has changed.
    async fn get(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let changed =
            || Error::refused("the object changed while it was being read; run the job again");
        let mut failure = String::new();
        for _ in 0..MAX_BODY_TRIES {
            let response = match self.start_to_get(range.clone()).await {
                Ok(response) => response,
                Err(object_store::Error::NotFound { .. }) if self.file.is_in_table() => {
                    return Err(crate::storage::gone_from_table());
                }
                Err(
                    object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. },
                ) => return Err(changed()),
                Err(error) => return Err(self.bucket.explain(&error)),
            };
            // Not every server heeds the condition. A copy of a staged file has a version of its
            // own.
            let is_staged = matches!(self.file.content, Content::Staged(_));
            if self.file.is_in_table() {
                if response.meta.size != self.file.size {
                    return Err(crate::storage::not_as_logged());
                }
            } else if !is_staged && !is_same(&self.file, &file_info(String::new(), &response.meta))
            {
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

    /// Sends the request for `range`. If that fails for a staged file, its final place is tried
    /// too.
    async fn start_to_get(&self, range: Range<u64>) -> object_store::Result<GetResult> {
        let store = &self.bucket.store;
        let options = GetOptions::new().with_range(Some(range));
        // A weak ETag matches nothing.
        let if_match = e_tag(&self.file).filter(|tag| !tag.starts_with("W/"));
        let conditional = options.clone().with_if_match(if_match);
        let failure = match store.get_opts(&self.key, conditional).await {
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

/// Whether two descriptions are of one version of an object. A listing and a header may differ in
/// the quotes around an ETag.
fn is_same(listed: &FileInfo, served: &FileInfo) -> bool {
    if listed.size != served.size {
        return false;
    }
    match (e_tag(listed), e_tag(served)) {
        (Some(listed), Some(served)) => listed.trim_matches('"') == served.trim_matches('"'),
        // Only the times can be compared.
        _ => listed.version.split(' ').next() == served.version.split(' ').next(),
    }
}

impl Object for RemoteObject {
    fn request(self: Arc<Self>, Range { start: first, end }: Range<u64>) -> Pending<Bytes> {
        let starts = stream::iter((first..end).step_by(MAX_REQUEST_BYTES as usize));
        let pieces = starts
            .map(move |at| self.clone().get(at..end.min(at + MAX_REQUEST_BYTES)))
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

    fn stream(self: Arc<Self>, unrequested: Range<u64>, expected_end: u64) -> Box<dyn Read + Send> {
        let expected_end = expected_end.saturating_add(MIN_REQUEST_BYTES / 4);
        Box::new(Prefetch {
            object: self,
            unrequested,
            expected_end,
            requests: VecDeque::new(),
            piece: Bytes::new(),
            pieces_received: 0,
        })
    }
}

/// Reads a range in order. It asks for more, and further ahead, the longer it is read: many readers
/// only want a look at the start.
struct Prefetch {
    object: Arc<RemoteObject>,
    /// The bytes that have not been requested yet.
    unrequested: Range<u64>,
    expected_end: u64,
    requests: VecDeque<Pending<Bytes>>,
    /// The unread rest of the latest answer.
    piece: Bytes,
    pieces_received: usize,
}

impl Prefetch {
    /// Whether another request should be started before the next answer is awaited.
    fn should_request(&self) -> bool {
        let has_room = self.requests.len() <= self.pieces_received.min(REQUESTS_AHEAD - 1);
        // Past the expected end, nothing is requested before it is needed.
        let is_wanted = self.requests.is_empty() || self.unrequested.start < self.expected_end;
        !self.unrequested.is_empty() && has_room && is_wanted
    }

    /// Starts the next request. Each may be four times as large as the one before, up to the limit.
    fn request_next(&mut self) {
        let Range { start, end } = self.unrequested;
        let earlier_requests = self.pieces_received + self.requests.len();
        let size = (MIN_REQUEST_BYTES << (2 * earlier_requests).min(10)).min(MAX_REQUEST_BYTES);
        let limit = if start < self.expected_end {
            end.min(self.expected_end)
        } else {
            end
        };
        let range = start..limit.min(start + size);
        self.unrequested.start = range.end;
        self.requests.push_back(self.object.clone().request(range));
    }
}

impl Read for Prefetch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() && !buffer.is_empty() {
            while self.should_request() {
                self.request_next();
            }
            self.piece = match self.requests.pop_front() {
                Some(pending) => pending()?,
                None => Bytes::new(),
            };
            self.pieces_received += 1;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
