//! The caller's end of a running job.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use super::{
    Driver, Task,
    driver::Request,
    task::{Output, Work},
};
use crate::{
    Context, Error, Rdd, Result,
    lineage::{Shuffle, parent_shuffles},
    rdd::Chunks,
    scheduler::JobId,
};

/// Yields the result of each task, in partition order. Dropping it cancels the rest, and waits for them to stop.
pub struct Job<R> {
    driver: Arc<Driver>,
    /// `None` once it has ended.
    id: Option<JobId>,
    remaining: Range<usize>,
    result: PhantomData<fn() -> R>,
}

impl<R: Send + 'static> Job<R> {
    /// Runs `work` on every partition of `rdd`, at most `window` partitions ahead of the results taken.
    pub fn start<T: Send + 'static>(
        rdd: &Rdd<T>,
        window: usize,
        work: impl Fn(Chunks<T>, &Task) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (node, rdd) = (rdd.node(), rdd.clone());
        let work: Work =
            Arc::new(move |task| Ok(Box::new(work(rdd.compute(task.partition(), task)?, task)?) as Output));
        let request =
            Request { name: node.name.clone(), tasks: node.resolve()?, parents: parent_shuffles(node), window, work };
        Self::submit(&node.context, request)
    }

    /// A job that only runs map stages.
    pub(crate) fn only_shuffles(context: &Context, parents: Vec<Arc<Shuffle>>) -> Result<Self> {
        let work: Work = Arc::new(|_| unreachable!("this result stage has no tasks"));
        Self::submit(context, Request { name: "".into(), tasks: 0, parents, window: 0, work })
    }

    fn submit(context: &Context, request: Request) -> Result<Self> {
        if Task::is_running_on_this_thread() {
            return Err(Error::Invalid(
                "an action was called inside a task; run it beforehand and pass in its result, or use a join".into(),
            ));
        }
        let (driver, remaining) = (context.driver().clone(), 0..request.tasks);
        Ok(Self { id: Some(driver.submit(request)?), driver, remaining, result: PhantomData })
    }

    /// Waits for all the results. The window must cover them. Until it returns, any of them can still be computed again.
    pub fn finish(mut self) -> Result<Vec<R>> {
        let outputs = self.id.take().map_or(Ok(Vec::new()), |id| self.driver.end(id, false))?;
        Ok(outputs.into_iter().map(typed).collect())
    }
}

impl<R: 'static> Iterator for Job<R> {
    type Item = Result<R>;

    fn next(&mut self) -> Option<Result<R>> {
        let result = self.driver.take_result(self.id?, self.remaining.next()?);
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
            let _ = self.driver.end(id, true);
        }
    }
}

fn typed<R: 'static>(output: Output) -> R {
    *output.downcast().expect("a job's results have its type")
}
