//! A job as it is handed to the driver.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use fatwood_shuffle::Codec;
use tracing::Span;

use crate::{
    Result,
    executor::Work,
    lineage::{Node, Package, Shuffle, upstream_shuffles},
    protocol::Executors,
    step::Site,
};

/// A job's result stage. Its other stages follow from the lineage.
pub(crate) struct JobRequest {
    /// The last step of the result stage.
    pub last: Arc<Node>,
    /// The shuffles that the result stage reads.
    pub parents: Vec<Arc<Shuffle>>,
    pub tasks: usize,
    /// How many tasks may run ahead of the results that the caller has taken.
    pub window: usize,
    /// Whether the tasks act on the outside, so that a straggler gets no speculative attempt.
    pub has_effects: bool,
    pub work: Arc<dyn Work>,
    /// What tells whether the job's group is cancelled.
    pub group: Option<Arc<Cancellation>>,
    /// The result stage as executors are sent it.
    pub(super) package: Option<Arc<Package>>,
    /// The parent of the spans of the job's tasks.
    pub(super) span: Arc<Span>,
}

/// Whether a group of jobs has been cancelled, by itself or with a group that it lies in.
pub(crate) struct Cancellation {
    is_cancelled: AtomicBool,
    outer: Option<Arc<Self>>,
}

impl Cancellation {
    pub fn inside(outer: Option<Arc<Self>>) -> Self {
        Self {
            is_cancelled: AtomicBool::new(false),
            outer,
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
    }
}

impl JobRequest {
    /// A job without effects or a group, whose tasks may all run at once.
    pub fn new(
        last: &Arc<Node>,
        parents: Vec<Arc<Shuffle>>,
        tasks: usize,
        work: Arc<dyn Work>,
    ) -> Self {
        let Site { name, place } = work.site();
        let span = tracing::info_span!("job", action = &**name, place = &**place);
        Self {
            last: last.clone(),
            parents,
            tasks,
            window: usize::MAX,
            has_effects: false,
            work,
            group: None,
            package: None,
            span: Arc::new(span),
        }
    }

    /// The action that started the job.
    pub fn action(&self) -> &Site {
        self.work.site()
    }

    /// Whether the job's group has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        iter::successors(self.group.as_ref(), |group| group.outer.as_ref())
            .any(|group| group.is_cancelled.load(SeqCst))
    }

    /// Packs every stage that may run, so that one that cannot be sent is refused before any runs.
    pub(super) fn pack(&mut self, executors: &Arc<dyn Executors>, codec: Codec) -> Result<()> {
        for stage in upstream_shuffles(&self.parents, Shuffle::is_complete) {
            let package = Package::new(&**stage.shuffle.work(), executors, codec)?;
            stage.shuffle.set_package(package);
        }
        if self.tasks > 0 {
            self.package = Some(Package::new(&*self.work, executors, codec)?);
        }
        Ok(())
    }
}
