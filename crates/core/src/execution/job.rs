//! The caller's end of a running job.

use std::{
    marker::PhantomData,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use tracing::Span;

use super::{
    JobGroup, Task,
    attempt::{Output, Work, forbids_actions},
};
use crate::{
    Context, Error, Rdd, Result,
    lineage::{Shuffle, Site, parent_shuffles},
    rdd::{Chunks, State},
    scheduler::JobId,
};

/// A job's result stage, as the driver is given it.
pub(super) struct Request {
    pub action: Site,
    pub name: Arc<str>,
    pub parents: Vec<Arc<Shuffle>>,
    pub tasks: usize,
    pub window: usize,
    pub work: Work,
    pub span: Arc<Span>,
    group: Option<Arc<AtomicBool>>,
}

impl Request {
    fn new(action: Site, name: Arc<str>, parents: Vec<Arc<Shuffle>>, tasks: usize, window: usize, work: Work) -> Self {
        let span = Arc::new(tracing::info_span!("job", action = &*action.name, place = &*action.place));
        Self { action, name, parents, tasks, window, work, span, group: JobGroup::current() }
    }

    /// Whether its group has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.group.as_ref().is_some_and(|is_cancelled| is_cancelled.load(SeqCst))
    }
}

/// Yields the result of each task, in partition order. Dropping it cancels the rest, and waits for them to stop.
pub struct Job<R> {
    /// It keeps the scratch folder alive for results that lie there.
    context: Context,
    /// `None` once it has ended.
    id: Option<JobId>,
    remaining: Range<usize>,
    result: PhantomData<fn() -> R>,
}

impl<R: Send + 'static> Job<R> {
    /// Runs `work` on every partition of `rdd`, at most `window` partitions ahead of the results taken.
    pub fn start<T: Send + 'static, S: State>(
        rdd: &Rdd<T>,
        action: Site,
        window: usize,
        state: S,
        work: fn(S, Chunks<T>, &Task) -> Result<R>,
    ) -> Result<Self> {
        let (node, upstream, site) = (rdd.node(), rdd.upstream(), action.clone());
        let work: Work = Arc::new(move |task| {
            let run = || work(state.clone(), upstream.compute(task.partition(), task)?, task);
            Ok(Box::new(site.guard(task.partition(), run)?) as Output)
        });
        let (name, tasks) = (node.site.name.clone(), node.resolve()?);
        Self::submit(&node.context, Request::new(action, name, parent_shuffles(node), tasks, window, work))
    }

    /// A job that only runs a map stage.
    pub(crate) fn only_shuffle(shuffle: &Arc<Shuffle>) -> Result<Self> {
        let work: Work = Arc::new(|_| unreachable!("this result stage has no tasks"));
        let node = shuffle.map_side();
        Self::submit(&node.context, Request::new(node.site.clone(), "".into(), vec![shuffle.clone()], 0, 0, work))
    }

    fn submit(context: &Context, request: Request) -> Result<Self> {
        if forbids_actions() {
            let why = "an action was called inside a task or a listener; run it beforehand and pass in its result";
            return Err(Error::Invalid(format!("{}: {why}", request.action)));
        }
        let (context, remaining) = (context.clone(), 0..request.tasks);
        Ok(Self { id: Some(context.driver().submit(request)?), context, remaining, result: PhantomData })
    }

    /// Waits for all the results. The window must cover them. Until it returns, any of them can still be computed again.
    pub fn finish(mut self) -> Result<Vec<R>> {
        let outputs = self.id.take().map_or(Ok(Vec::new()), |id| self.context.driver().end(id, false))?;
        Ok(outputs.into_iter().map(typed).collect())
    }
}

impl<R: 'static> Iterator for Job<R> {
    type Item = Result<R>;

    fn next(&mut self) -> Option<Result<R>> {
        let result = self.context.driver().take_result(self.id?, self.remaining.next()?);
        if result.is_err() {
            self.remaining = 0..0;
        }
        Some(result.map(typed))
    }
}

impl<R> Drop for Job<R> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // The caller has seen the error, or has stopped listening.
            let _ = self.context.driver().end(id, true);
        }
    }
}

fn typed<R: 'static>(output: Output) -> R {
    *output.downcast().expect("a job's results have its type")
}
