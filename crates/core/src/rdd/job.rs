//! The caller's end of a running job.

use std::{any::Any, ops::Range, sync::Arc};

use fatwood_formats::internal::Function;
use fatwood_shuffle::internal::{MapOutput, decode_value};

use super::{
    Rdd, State,
    work::{Evaluate, Evaluation, Write, WriteBlocks},
};
use crate::{
    Context, Record, Result,
    context::JobGroup,
    driver::JobRequest,
    executor::{Output, Work},
    lineage::{Reducers, Shuffle, parent_shuffles},
    protocol::{Product, StoredBlocks},
    scheduler::JobId,
    step::Site,
};

/// A running job, as an iterator over the blocks of each task, in partition order.
///
/// Dropping it cancels the remaining tasks, and waits for them to stop.
pub struct Job {
    /// The context also keeps the scratch folder alive, for results that lie there.
    context: Context,
    /// `None` once the job has ended.
    id: Option<JobId>,
    /// The partitions whose results have not been taken.
    remaining: Range<usize>,
}

/// Why an action runs its tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The tasks run for what they give. A straggler may get a speculative attempt.
    Results,
    /// The tasks run for what they do outside. Only a failure repeats one.
    Effects,
}

impl Job {
    /// Runs a job to its end, and gives what `evaluate` has made of each partition of `rdd`.
    pub fn run<T: Send + 'static, S: State, R: Record>(
        rdd: &Rdd<T>,
        site: Site,
        purpose: Purpose,
        state: S,
        evaluate: Evaluation<S, T, R>,
    ) -> Result<Vec<R>> {
        let work = Evaluate {
            site: site.clone(),
            rdd: rdd.upstream(),
            state,
            evaluate: Function(evaluate),
        };
        let mut request = request_over(rdd, Arc::new(work))?;
        request.has_effects = purpose == Purpose::Effects;
        let outputs = Self::submit(rdd.context(), request)?.finish()?;

        let codec = rdd.context().resources().codec;
        let mut results = Vec::with_capacity(outputs.len());
        for (partition, output) in outputs.into_iter().enumerate() {
            results.push(match output {
                Output::Value(value) => {
                    let value: Box<dyn Any> = value;
                    *value.downcast().expect("a job's results have its type")
                }
                Output::Product(Product::Value(bytes)) => {
                    site.guard(partition, || Ok(decode_value(&bytes, codec)?))?
                }
                _ => unreachable!("this stage gives values"),
            });
        }
        Ok(results)
    }

    /// Starts to `write` each partition of `rdd` into blocks, a few partitions ahead of those that
    /// the caller has taken.
    pub fn stream<T: Send + 'static>(
        rdd: &Rdd<T>,
        site: Site,
        write: Write<(), T>,
    ) -> Result<Self> {
        let work = WriteBlocks {
            site,
            rdd: rdd.upstream(),
            reducers: Reducers::exactly(1),
            state: (),
            write: Function(write),
        };
        let mut request = request_over(rdd, Arc::new(work))?;
        request.window = rdd.context().default_parallelism() + 1;
        Self::submit(rdd.context(), request)
    }

    /// Runs the missing map tasks of `shuffle`, as a job whose result stage has no tasks.
    pub(super) fn run_shuffle(shuffle: &Arc<Shuffle>) -> Result<()> {
        let last = shuffle.map_side();
        let request = JobRequest::new(last, vec![shuffle.clone()], 0, shuffle.work().clone());
        Self::submit(&Context::of(last), request)?.finish()?;
        Ok(())
    }

    fn submit(context: &Context, mut request: JobRequest) -> Result<Self> {
        request.group = JobGroup::current();
        let tasks = request.tasks;
        let id = context.driver().submit(request)?;
        Ok(Self {
            context: context.clone(),
            id: Some(id),
            remaining: 0..tasks,
        })
    }

    /// Waits for the results that have not been taken. Until this returns, any of them can still be
    /// computed again.
    fn finish(&mut self) -> Result<Vec<Output>> {
        match self.id.take() {
            Some(id) => self.context.driver().finish_job(id),
            None => Ok(Vec::new()),
        }
    }

    fn cancel(&mut self) {
        if let Some(id) = self.id.take() {
            self.context.driver().cancel_job(id);
        }
    }
}

/// The request for a job that does `work` over each partition of `rdd`.
fn request_over<T>(rdd: &Rdd<T>, work: Arc<dyn Work>) -> Result<JobRequest> {
    let last = rdd.node();
    let tasks = last.resolve()?;
    Ok(JobRequest::new(last, parent_shuffles(last), tasks, work))
}

impl Iterator for Job {
    type Item = Result<Arc<MapOutput>>;

    fn next(&mut self) -> Option<Self::Item> {
        let id = self.id?;
        let Some(partition) = self.remaining.next() else {
            return match self.finish() {
                Ok(_) => None,
                Err(error) => Some(Err(error)),
            };
        };
        match self.context.driver().take_result(id, partition) {
            Ok(Output::Blocks(StoredBlocks::Local(blocks), _)) => Some(Ok(blocks)),
            Ok(_) => unreachable!("this stage's blocks come to the driver"),
            Err(error) => {
                self.cancel();
                Some(Err(error))
            }
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel();
    }
}
