//! A job as it is handed to the driver.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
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
    /// The flag of the job's group, which is set when the group is cancelled.
    pub group: Option<Arc<AtomicBool>>,
    /// The result stage as executors are sent it.
    pub(super) package: Option<Arc<Package>>,
    /// The parent of the spans of the job's tasks.
    pub(super) span: Arc<Span>,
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
        let group = self.group.as_ref();
        group.is_some_and(|is_cancelled| is_cancelled.load(SeqCst))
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
