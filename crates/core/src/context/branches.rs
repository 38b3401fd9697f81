//! Running several sequences of actions at the same time, so that their stages overlap.

use std::{
    panic,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use parking_lot::Mutex;
use tracing::{Span, dispatcher};

use super::{Context, JobGroup};
use crate::{Error, Result, driver::Progress};

/// The most threads that a context has for branches. They mostly wait for jobs.
const MAX_THREADS: usize = 64;
/// A branch may plan a query that nests deeply. Untouched pages of the stack cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// A branch that has ended.
struct Ended<R> {
    position: usize,
    outcome: Result<R>,
    progress: Progress,
}

/// The right to start one thread for branches, which is given back on drop.
struct Permit<'a>(&'a AtomicUsize);

impl Context {
    /// Calls `run` for each of `branches`, on several threads, and gives the results in order. When
    /// one fails, the jobs of the others are cancelled.
    #[doc(hidden)]
    pub fn run_branches<T: Send, R: Send>(
        &self,
        branches: Vec<T>,
        run: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let driver = self.driver();
        let group = JobGroup::inside(JobGroup::current(), self);
        let mut progress = driver.suspend();
        let count = branches.len();
        let waiting = Mutex::new(branches.into_iter().enumerate());
        let next_branch = || waiting.lock().next();
        let run_some = || {
            let mut ended = Vec::new();
            while let Some((position, branch)) = next_branch() {
                driver.resume(progress.branch());
                let outcome = group.run(|| run(branch));
                if outcome.is_err() {
                    group.cancel();
                }
                ended.push(Ended {
                    position,
                    outcome,
                    progress: driver.suspend(),
                });
            }
            ended
        };

        let mut ended = self.on_threads(count, run_some);
        ended.sort_by_key(|branch| branch.position);
        let mut results = Vec::with_capacity(count);
        let mut errors = Vec::new();
        for branch in ended {
            progress.wait_for(branch.progress);
            match branch.outcome {
                Ok(result) => results.push(result),
                Err(error) => errors.push(error),
            }
        }
        driver.resume(progress);

        // A branch may have been cancelled only because another one failed.
        let is_cancellation = |error: &Error| matches!(error, Error::Cancelled);
        match errors.into_iter().min_by_key(is_cancellation) {
            Some(error) => Err(error),
            None => Ok(results),
        }
    }

    /// Calls `work` on this thread and on others, up to `wanted` in all, and joins what they give.
    fn on_threads<R: Send>(&self, wanted: usize, work: impl Fn() -> Vec<R> + Sync) -> Vec<R> {
        let limit = (2 * (self.default_parallelism() - 1)).min(MAX_THREADS);
        let subscriber = dispatcher::get_default(Clone::clone);
        let span = Span::current();
        let traced_work = || dispatcher::with_default(&subscriber, || span.in_scope(&work));
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            for _ in 1..wanted {
                let Some(permit) = Permit::take(&self.0.branch_threads, limit) else {
                    break;
                };
                let builder = thread::Builder::new()
                    .name("fatwood-branch".into())
                    .stack_size(STACK_BYTES);
                // The others do the share of a thread that cannot be started.
                helpers.extend(builder.spawn_scoped(scope, move || {
                    let _held = permit;
                    traced_work()
                }));
            }

            let mut results = work();
            for helper in helpers {
                match helper.join() {
                    Ok(more) => results.extend(more),
                    Err(payload) => panic::resume_unwind(payload),
                }
            }
            results
        })
    }
}

impl<'a> Permit<'a> {
    /// Counts one more of the `threads`, unless there are as many as the `limit`.
    fn take(threads: &'a AtomicUsize, limit: usize) -> Option<Self> {
        let one_more = |count| (count < limit).then_some(count + 1);
        threads.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Self(threads))
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
