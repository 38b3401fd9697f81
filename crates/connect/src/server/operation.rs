//! Work on a thread of its own, whose responses wait for the client.
//!
//! A client that can reattach may lose its stream, and ask for the rest in a new one. So responses are kept
//! until it says that it has them.

use std::{
    collections::VecDeque,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fatwood_core::{Context, internal::JobGroup};
use fatwood_formats::internal::panic_message;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tonic::Status;

use crate::error::{Error, Result};

/// The work waits while so many bytes have not been sent. As many that have been sent are kept.
const MAX_BUFFERED_BYTES: usize = 16 << 20;
/// How long work goes on while no client is listening.
const MAX_DETACHED_TIME: Duration = Duration::from_secs(300);
/// Plans are trees, and much that handles them recurses.
const STACK_BYTES: usize = 64 << 20;

/// The messages that a call answers with.
pub type Responses = BoxStream<'static, Result<Bytes, Status>>;

pub struct Operation {
    pub tags: Vec<String>,
    is_reattachable: bool,
    /// `None` for work that runs no job.
    jobs: Option<JobGroup>,
    buffer: Mutex<Buffer>,
    has_room: Condvar,
    has_news: Notify,
}

#[derive(Default)]
struct Buffer {
    responses: VecDeque<Bytes>,
    /// The number of the first of `responses`. Those before it are gone.
    first: u64,
    /// The number of the next response to send.
    next: u64,
    unsent_bytes: usize,
    sent_bytes: usize,
    /// How the work has ended, once it has.
    outcome: Option<Result<(), Status>>,
    is_cancelled: bool,
    /// How many streams have been attached. Only the last one is served.
    streams: u64,
    detached_since: Option<Instant>,
}

/// A stream's hold on its operation.
struct Attachment {
    operation: Arc<Operation>,
    number: u64,
}

/// Runs `work` on a new thread. A panic in it becomes an error.
pub fn spawn<R>(
    work: impl FnOnce() -> Result<R> + Send + 'static,
    then: impl FnOnce(Result<R>) + Send + 'static,
) -> Result<(), Status> {
    let run = move || {
        then(
            panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
                Err(Error::Panic(
                    panic_message(&*payload).unwrap_or("no message").to_owned(),
                ))
            }),
        )
    };
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    thread
        .map(drop)
        .map_err(|cause| Status::resource_exhausted(cause.to_string()))
}

impl Operation {
    pub fn new(context: Option<&Context>, tags: Vec<String>, is_reattachable: bool) -> Arc<Self> {
        Arc::new(Self {
            tags,
            is_reattachable,
            jobs: context.map(JobGroup::new),
            buffer: Mutex::default(),
            has_room: Condvar::new(),
            has_news: Notify::new(),
        })
    }

    /// Starts `work`, whose error `describe` turns into the status that ends the responses.
    pub fn start(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<()> + Send + 'static,
        describe: impl FnOnce(&Error) -> Status + Send + 'static,
    ) -> Result<(), Status> {
        let (working, ending) = (self.clone(), self.clone());
        spawn(
            move || match &working.jobs {
                Some(jobs) => jobs.run(|| work(&working)),
                None => work(&working),
            },
            move |outcome| {
                ending.buffer.lock().outcome = Some(outcome.map_err(|error| describe(&error)));
                ending.has_news.notify_waiters();
            },
        )
    }

    /// Adds the response that `encode` makes, given its number. It waits while the client is far behind.
    pub fn respond(&self, encode: impl FnOnce(u64) -> Vec<u8>) -> Result<()> {
        let mut buffer = self.buffer.lock();
        while buffer.unsent_bytes > MAX_BUFFERED_BYTES && !buffer.is_cancelled {
            self.has_room.wait(&mut buffer);
        }
        if buffer.is_cancelled {
            return Err(Error::Cancelled);
        }
        let response = encode(buffer.first + buffer.responses.len() as u64);
        buffer.unsent_bytes += response.len();
        buffer.responses.push_back(response.into());
        self.has_news.notify_waiters();
        Ok(())
    }

    /// The responses from the one numbered `next` on. `None` if that is gone.
    pub fn attach(self: &Arc<Self>, next: u64) -> Option<Responses> {
        let mut buffer = self.buffer.lock();
        let position = next
            .checked_sub(buffer.first)
            .filter(|_| next <= buffer.next)? as usize;
        buffer.sent_bytes = buffer.responses.range(..position).map(Bytes::len).sum();
        buffer.unsent_bytes = buffer.responses.range(position..).map(Bytes::len).sum();
        buffer.next = next;
        buffer.streams += 1;
        buffer.detached_since = None;
        self.has_news.notify_waiters();

        let attachment = Attachment {
            operation: self.clone(),
            number: buffer.streams,
        };
        let next = |attachment: Option<Attachment>| async {
            let attachment = attachment?;
            let response = attachment.next().await?;
            let rest = response.is_ok().then_some(attachment);
            Some((response, rest))
        };
        Some(stream::unfold(Some(attachment), next).boxed())
    }

    /// Lets go of the responses up to the one numbered `last`.
    pub fn release_until(&self, last: u64) {
        self.buffer
            .lock()
            .drop_sent_while(|buffer| buffer.first <= last);
    }

    /// Stops the work, and says whether it was still going on.
    pub fn cancel(&self) -> bool {
        let mut buffer = self.buffer.lock();
        let was_running = buffer.outcome.is_none() && !buffer.is_cancelled;
        buffer.is_cancelled = true;
        drop(buffer);
        self.has_room.notify_all();
        if was_running && let Some(jobs) = &self.jobs {
            jobs.cancel();
        }
        was_running
    }

    /// Whether no client will come for the operation again.
    pub fn is_abandoned(&self) -> bool {
        let since = self.buffer.lock().detached_since;
        since.is_some_and(|since| !self.is_reattachable || since.elapsed() > MAX_DETACHED_TIME)
    }

    /// Whether a client is waiting for its responses.
    pub fn is_attached(&self) -> bool {
        self.buffer.lock().detached_since.is_none()
    }
}

impl Buffer {
    fn drop_sent_while(&mut self, is_needless: impl Fn(&Self) -> bool) {
        while self.first < self.next
            && is_needless(self)
            && let Some(response) = self.responses.pop_front()
        {
            self.first += 1;
            self.sent_bytes -= response.len();
        }
    }
}

impl Attachment {
    /// The next response, or the error that ends them. `None` at their end.
    async fn next(&self) -> Option<Result<Bytes, Status>> {
        let operation = &self.operation;
        loop {
            let news = operation.has_news.notified();
            {
                let mut buffer = operation.buffer.lock();
                if buffer.streams != self.number {
                    return Some(Err(Status::internal(
                        "[INVALID_CURSOR.DISCONNECTED] another call has reattached",
                    )));
                }
                if let Some(response) = buffer
                    .responses
                    .get((buffer.next - buffer.first) as usize)
                    .cloned()
                {
                    buffer.next += 1;
                    buffer.unsent_bytes -= response.len();
                    buffer.sent_bytes += response.len();
                    buffer.drop_sent_while(|buffer| {
                        !operation.is_reattachable || buffer.sent_bytes > MAX_BUFFERED_BYTES
                    });
                    operation.has_room.notify_all();
                    return Some(Ok(response));
                }
                if let Some(outcome) = &buffer.outcome {
                    return outcome.clone().err().map(Err);
                }
            }
            news.await;
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut buffer = self.operation.buffer.lock();
        if buffer.streams == self.number {
            buffer.detached_since = Some(Instant::now());
            drop(buffer);
            if !self.operation.is_reattachable {
                self.operation.cancel();
            }
        }
    }
}
