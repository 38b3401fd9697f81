//! A shuffle dependency: how its map tasks write, and the outputs that the scheduler has accepted.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::{
    Dependency, Link, Node, Package, Reducers, ShuffleReader, ShuffleSizes, statuses::MapStatuses,
};
use crate::{
    executor::Work,
    protocol::{Location, MapSummary, StoredBlocks},
    scheduler::{AttemptId, StageId},
    stack::Deep,
    step::Determinism,
};

/// The boundary between two stages. Dropping the last handle frees its blocks.
pub struct Shuffle {
    stage: StageId,
    map_side: Arc<Node>,
    reducers: Reducers,
    /// Whether another attempt at a map task may give a reducer other records.
    is_indeterminate: bool,
    work: Deep<Arc<dyn Work>>,
    /// The map stage as it was last packed for executors.
    package: Mutex<Option<Arc<Package>>>,
    statuses: RwLock<MapStatuses>,
}

/// Where the output of one map task is, as a reducer on an executor is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct MapLocation {
    /// The attempt that counts.
    pub producer: AttemptId,
    pub location: Location,
}

impl Shuffle {
    /// A shuffle whose map tasks do `work` over the partitions of `map_side`.
    ///
    /// `is_positional` says that what a reducer gets depends on the order of the input.
    pub(crate) fn of_work(
        map_side: Arc<Node>,
        reducers: Reducers,
        is_positional: bool,
        work: Arc<dyn Work>,
    ) -> Arc<Self> {
        let is_indeterminate = match map_side.determinism {
            Determinism::Ordered => false,
            Determinism::Unordered => is_positional,
            Determinism::Indeterminate => true,
        };
        Arc::new(Self {
            stage: map_side.owner.new_stage(),
            map_side,
            reducers,
            is_indeterminate,
            work: Deep::new(work),
            package: Mutex::default(),
            statuses: RwLock::default(),
        })
    }

    /// The dependency of an RDD that reads the shuffle.
    pub fn dependency(self: &Arc<Self>) -> Dependency {
        Dependency(Link::Shuffle(self.clone()))
    }

    /// The id of the shuffle's map stage.
    pub fn stage(&self) -> StageId {
        self.stage
    }

    /// A handle with which tasks read the shuffle's blocks.
    pub fn reader(self: &Arc<Self>) -> ShuffleReader {
        ShuffleReader::new(self.clone())
    }

    /// Whether the shuffle is sure to hold the same records if it is lost and computed again.
    pub fn is_repeatable(self: &Arc<Self>) -> bool {
        !self.dependency().has_indeterminate_source()
    }

    pub(crate) fn reducers(&self) -> &Reducers {
        &self.reducers
    }

    /// The last step of the map stage.
    pub(crate) fn map_side(&self) -> &Arc<Node> {
        &self.map_side
    }

    pub(crate) fn is_indeterminate(&self) -> bool {
        self.is_indeterminate
    }

    /// Whether every map task has an output.
    pub(crate) fn is_complete(&self) -> bool {
        self.statuses().is_complete()
    }

    pub(crate) fn sizes(&self) -> ShuffleSizes {
        self.statuses().sizes().clone()
    }

    pub(crate) fn work(&self) -> &Arc<dyn Work> {
        &self.work
    }

    pub(crate) fn package(&self) -> Option<Arc<Package>> {
        self.package.lock().clone()
    }

    pub(crate) fn set_package(&self, package: Arc<Package>) {
        let replaced = self.package.lock().replace(package);
        // Dropping a package may run the user's code, so that happens outside the lock.
        drop(replaced);
    }

    /// Makes the `blocks` of the attempt `producer` the output of a map task.
    pub(crate) fn accept(
        &self,
        map: usize,
        producer: AttemptId,
        blocks: StoredBlocks,
        summary: MapSummary,
    ) {
        let mut statuses = self.statuses.write();
        statuses.make_room(self.map_side.known_partitions(), self.reducers.known());
        statuses.accept(map, producer, blocks, summary);
    }

    /// Drops the output of a map task.
    pub(crate) fn forget(&self, map: usize) {
        self.statuses.write().forget(map);
    }

    /// For each map task, where its output is, if an executor holds one.
    pub(crate) fn locations(&self) -> Vec<Option<MapLocation>> {
        let statuses = self.statuses();
        let locate = |map| {
            let accepted = statuses.accepted(map)?;
            Some(MapLocation {
                producer: accepted.producer,
                location: accepted.blocks.location()?,
            })
        };
        (0..self.map_side.known_partitions()).map(locate).collect()
    }

    pub(super) fn statuses(&self) -> RwLockReadGuard<'_, MapStatuses> {
        self.statuses.read()
    }
}

impl Drop for Shuffle {
    fn drop(&mut self) {
        self.map_side.owner.release_stage(self.stage);
    }
}
