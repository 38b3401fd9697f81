//! A shuffle dependency: how its map tasks write, and the outputs that the scheduler has accepted.

use std::sync::Arc;

use fatwood_formats::internal::Function;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::{
    Deep, Dependency, Determinism, Node, Reducers, ShuffleReader, ShuffleSizes, Site, node::Link,
    statuses::MapStatuses,
};
use crate::{
    Rdd, Result,
    execution::{Job, Work, Write, WriteBlocks},
    rdd::{Recipe, State},
    remote::{Held, Location, MapSummary, Package},
    scheduler::{AttemptId, StageId},
};

/// The boundary between two stages. Dropping the last handle frees its blocks.
pub struct Shuffle {
    stage: StageId,
    map_side: Arc<Node>,
    reducers: Reducers,
    is_indeterminate: bool,
    work: Deep<Arc<dyn Work>>,
    package: Mutex<Option<Arc<Package>>>,
    statuses: RwLock<MapStatuses>,
}

impl Shuffle {
    /// A shuffle whose map tasks run `write` over a partition of `rdd`, given the number of
    /// reducers.
    ///
    /// `is_positional` says that what a reducer gets depends on the order of the input.
    pub fn new<T: Send + 'static, S: State>(
        rdd: &Rdd<T>,
        site: Site,
        reducers: Reducers,
        is_positional: bool,
        state: S,
        write: Write<S, T>,
    ) -> Arc<Self> {
        let map_side = rdd.node().clone();
        let rdd = rdd.upstream();
        let stable_up_to = if is_positional {
            Determinism::Ordered
        } else {
            Determinism::Unordered
        };
        let work = WriteBlocks {
            site,
            rdd,
            reducers: reducers.clone(),
            state,
            write: Function(write),
        };
        Arc::new(Self {
            stage: map_side.context.driver().new_id(),
            is_indeterminate: map_side.determinism > stable_up_to,
            map_side,
            reducers,
            work: Deep::new(Arc::new(work)),
            package: Mutex::default(),
            statuses: RwLock::default(),
        })
    }

    /// The dependency of an RDD that reads it.
    pub fn dependency(self: &Arc<Self>) -> Dependency {
        Dependency(Link::Shuffle(self.clone()))
    }

    /// The number of its map stage.
    pub fn stage(&self) -> StageId {
        self.stage
    }

    /// Starts an RDD that reads it, with a partition for each reducer.
    pub fn recipe(self: &Arc<Self>, site: Site) -> Recipe {
        Recipe::new(&self.map_side.context, site, vec![self.dependency()])
    }

    /// What that RDD's tasks read it with.
    pub fn reader(self: &Arc<Self>) -> ShuffleReader {
        ShuffleReader::new(self.clone())
    }

    /// Runs whatever map tasks are missing, so that a planner can see what they have written.
    pub fn materialize(self: &Arc<Self>) -> Result<ShuffleSizes> {
        self.map_side.resolve()?;
        Job::run_shuffle(self)?;
        Ok(self.statuses().sizes().clone())
    }

    /// Whether it is sure to hold the same records if it is lost and computed again.
    pub fn is_repeatable(self: &Arc<Self>) -> bool {
        !self.dependency().rests_on_chance()
    }

    pub(crate) fn reducers(&self) -> &Reducers {
        &self.reducers
    }

    pub(crate) fn map_side(&self) -> &Arc<Node> {
        &self.map_side
    }

    pub(crate) fn is_indeterminate(&self) -> bool {
        self.is_indeterminate
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.statuses().is_complete()
    }

    pub(crate) fn work(&self) -> &Arc<dyn Work> {
        &self.work
    }

    pub(crate) fn package(&self) -> Option<Arc<Package>> {
        self.package.lock().clone()
    }

    pub(crate) fn set_package(&self, package: Arc<Package>) {
        let replaced = self.package.lock().replace(package);
        drop(replaced);
    }

    pub(crate) fn accept(
        &self,
        map: usize,
        producer: AttemptId,
        blocks: Held,
        summary: MapSummary,
    ) {
        let mut statuses = self.statuses.write();
        statuses.make_room(self.map_side.known_partitions(), self.reducers.known());
        statuses.accept(map, producer, blocks, summary);
    }

    pub(crate) fn forget(&self, map: usize) {
        self.statuses.write().forget(map);
    }

    /// For each map task, the attempt that counts and where its output is.
    pub(crate) fn locations(&self) -> Vec<Option<(AttemptId, Location)>> {
        let statuses = self.statuses();
        let locate = |map| {
            statuses
                .accepted(map)
                .and_then(|(producer, blocks)| Some((*producer, blocks.location()?)))
        };
        (0..self.map_side.known_partitions()).map(locate).collect()
    }

    pub(super) fn statuses(&self) -> RwLockReadGuard<'_, MapStatuses> {
        self.statuses.read()
    }
}

impl Drop for Shuffle {
    fn drop(&mut self) {
        self.map_side.context.driver().release(self.stage);
    }
}
