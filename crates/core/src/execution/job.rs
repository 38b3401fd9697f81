//! The caller's end of a running job.

use std::{
    any::Any,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use fatwood_formats::internal::Function;
use fatwood_shuffle::internal::{MapOutput, decode_value};
use tracing::Span;

use super::{
    JobGroup, Output, Work, Write, WriteBlocks,
    attempt::forbids_actions,
    work::{Evaluate, Evaluation},
};
use crate::{
    Context, Error, Rdd, Record, Result,
    lineage::{Node, Reducers, Shuffle, Site, parent_shuffles, upstream_shuffles},
    rdd::State,
    remote::{Held, Package, Product},
    scheduler::JobId,
};

/// Why an action runs its tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// For what they give. A straggler may get a second attempt.
    Results,
    /// For what they do outside. Only a failure repeats one.
    Effects,
}

/// A job's result stage, as the driver is given it.
pub(super) struct Request {
    pub last: Arc<Node>,
    pub parents: Vec<Arc<Shuffle>>,
    pub tasks: usize,
    pub window: usize,
    pub has_effects: bool,
    pub work: Arc<dyn Work>,
    pub package: Option<Arc<Package>>,
    pub span: Arc<Span>,
    group: Option<Arc<AtomicBool>>,
}

impl Request {
    fn new(
        last: &Arc<Node>,
        parents: Vec<Arc<Shuffle>>,
        tasks: usize,
        work: Arc<dyn Work>,
    ) -> Self {
        let Site { name, place } = work.site();
        let span = Arc::new(tracing::info_span!(
            "job",
            action = &**name,
            place = &**place
        ));
        let last = last.clone();
        let group = JobGroup::current();
        Self {
            last,
            parents,
            tasks,
            window: usize::MAX,
            has_effects: false,
            work,
            package: None,
            span,
            group,
        }
    }

    fn over(last: &Arc<Node>, work: impl Work + 'static) -> Result<Self> {
        let tasks = last.resolve()?;
        Ok(Self::new(
            last,
            parent_shuffles(last),
            tasks,
            Arc::new(work),
        ))
    }

    pub fn action(&self) -> &Site {
        self.work.site()
    }

    /// Whether its group has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.group
            .as_ref()
            .is_some_and(|is_cancelled| is_cancelled.load(SeqCst))
    }

    fn submit(mut self) -> Result<Job> {
        if forbids_actions() {
            let why = "an action was called inside a task or a listener; run it beforehand and pass in its result";
            return Err(Error::Invalid(format!("{}: {why}", self.action())));
        }
        let context = self.last.context.clone();
        // Every stage is packed now, so that one that cannot be sent is refused before any runs.
        if let Some(executors) = context.driver().executors() {
            let pack = |work: &dyn Work| Package::new(work, executors, context.resources().codec);
            for (shuffle, _) in upstream_shuffles(&self.parents, Shuffle::is_complete) {
                shuffle.set_package(pack(&**shuffle.work())?);
            }
            self.package = (self.tasks > 0).then(|| pack(&*self.work)).transpose()?;
        }
        let remaining = 0..self.tasks;
        Ok(Job {
            id: Some(context.driver().submit(self)?),
            context,
            remaining,
        })
    }
}

/// Yields the blocks of each task, in partition order. Dropping it cancels the rest, and waits for
/// them to stop.
pub struct Job {
    /// It keeps the scratch folder alive for results that lie there.
    context: Context,
    /// `None` once it has ended.
    id: Option<JobId>,
    remaining: Range<usize>,
}

impl Job {
    /// What `evaluate` makes of each partition of `rdd`.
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
        let request = Request {
            has_effects: purpose == Purpose::Effects,
            ..Request::over(rdd.node(), work)?
        };
        let typed = |(partition, output)| match output {
            Output::Value(value) => Ok(*(value as Box<dyn Any>)
                .downcast()
                .expect("a job's results have its type")),
            Output::Product(Product::Value(bytes)) => site.guard(partition, || {
                Ok(decode_value(&bytes, rdd.context().resources().codec)?)
            }),
            _ => unreachable!("this stage gives values"),
        };
        request
            .submit()?
            .finish()?
            .into_iter()
            .enumerate()
            .map(typed)
            .collect()
    }

    /// Starts to `write` each partition of `rdd` into blocks, a few partitions ahead of those
    /// taken.
    pub fn stream<T: Send + 'static>(
        rdd: &Rdd<T>,
        site: Site,
        write: Write<(), T>,
    ) -> Result<Self> {
        let reducers = Reducers::exactly(1);
        let window = rdd.context().default_parallelism() + 1;
        let work = WriteBlocks {
            site,
            rdd: rdd.upstream(),
            reducers,
            state: (),
            write: Function(write),
        };
        Request {
            window,
            ..Request::over(rdd.node(), work)?
        }
        .submit()
    }

    /// Only runs a map stage.
    pub(crate) fn run_shuffle(shuffle: &Arc<Shuffle>) -> Result<()> {
        Request::new(
            shuffle.map_side(),
            vec![shuffle.clone()],
            0,
            shuffle.work().clone(),
        )
        .submit()?
        .finish()
        .map(drop)
    }

    /// Waits for all the results. Until it returns, any of them can still be computed again.
    fn finish(mut self) -> Result<Vec<Output>> {
        self.id
            .take()
            .map_or(Ok(Vec::new()), |id| self.context.driver().end(id, false))
    }
}

impl Iterator for Job {
    type Item = Result<Arc<MapOutput>>;

    fn next(&mut self) -> Option<Self::Item> {
        let driver = self.context.driver();
        let Some(partition) = self.remaining.next() else {
            return driver.end(self.id.take()?, false).err().map(Err);
        };
        let result = driver.take_result(self.id?, partition);
        if result.is_err() {
            // That gives the same error.
            let _ = driver.end(self.id.take()?, true);
        }
        Some(result.map(|output| match output {
            Output::Blocks(Held::Here(blocks), _) => blocks,
            _ => unreachable!("this stage's blocks come to the driver"),
        }))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // The caller has seen the error, or has stopped listening.
            let _ = self.context.driver().end(id, true);
        }
    }
}
