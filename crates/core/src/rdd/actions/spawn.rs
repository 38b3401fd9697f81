//! Any action in the background: awaited, waited for, or cancelled.

use std::{
    fmt,
    panic::{self, AssertUnwindSafe},
    pin::Pin,
    task::{self, Poll},
    thread::{self, JoinHandle},
};

use futures_channel::oneshot;

use crate::{Error, Rdd, Result, context::JobGroup, step::unwound};

impl<T: 'static> Rdd<T> {
    /// Calls `action` on a thread of its own, so that the caller can await it or cancel it. It
    /// starts at once.
    ///
    /// ```
    /// # use fatwood_core::prelude::*;
    /// # let cx = Context::local()?;
    /// # let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    /// # runtime.block_on(async {
    /// let count = cx.range(0..1000, 4).spawn(|numbers| numbers.count()).await?;
    /// assert_eq!(count, 1000);
    /// # Ok::<(), fatwood_core::Error>(())
    /// # })?;
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(
        alias = "countAsync",
        alias = "collectAsync",
        alias = "foreachAsync",
        alias = "takeAsync"
    )]
    pub fn spawn<R: Send + 'static>(
        &self,
        action: impl FnOnce(&Self) -> Result<R> + Send + 'static,
    ) -> Pending<R> {
        let group = JobGroup::new(self.context());
        let (sender, outcome) = oneshot::channel();
        let rdd = self.clone();
        let thread_group = group.clone();
        let span = tracing::Span::current();
        let thread = thread::spawn(move || {
            let run = move || span.in_scope(|| thread_group.run(|| action(&rdd)));
            let result = panic::catch_unwind(AssertUnwindSafe(run))
                .unwrap_or_else(|payload| Err(unwound(payload)));
            // Nobody may be listening any more.
            let _ = sender.send(result);
        });
        Pending {
            group,
            outcome,
            thread: Some(thread),
        }
    }
}

/// An action that is running in the background. Await it, or [`wait`](Self::wait). Dropping it
/// cancels the action.
#[must_use = "dropping it cancels the action"]
#[doc(alias = "FutureAction")]
pub struct Pending<R> {
    group: JobGroup,
    outcome: oneshot::Receiver<Result<R>>,
    thread: Option<JoinHandle<()>>,
}

impl<R> Pending<R> {
    /// Stops the action, whose outcome is then [`Error::Cancelled`] unless it has ended already.
    ///
    /// Each task stops when its closures have finished their current chunk of records.
    pub fn cancel(&self) {
        self.group.cancel();
    }

    /// Blocks until the action has ended.
    pub fn wait(mut self) -> Result<R> {
        if let Some(thread) = self.thread.take() {
            // The outcome comes through the channel, even if the action has panicked.
            let _ = thread.join();
        }
        match self.outcome.try_recv() {
            Ok(Some(result)) => result,
            Ok(None) | Err(_) => Err(Error::Cancelled),
        }
    }
}

impl<R> Future for Pending<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<R>> {
        Pin::new(&mut self.outcome)
            .poll(context)
            .map(|outcome| outcome.unwrap_or(Err(Error::Cancelled)))
    }
}

impl<R> Drop for Pending<R> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<R> fmt::Debug for Pending<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
