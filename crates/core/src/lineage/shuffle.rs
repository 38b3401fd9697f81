//! A shuffle dependency: how its map tasks write, and the outputs that the scheduler has accepted.

use std::{ops::Range, sync::Arc};

use fatwood_shuffle::internal::{BlockFetcher, Fetched, MapOutput, MapWriter};
use parking_lot::RwLock;

use super::{Deep, Dependency, Determinism, Node, Reducers, Site, node::Link};
use crate::{
    Rdd, Result,
    execution::{Job, Task},
    rdd::{Chunks, Recipe, State},
    scheduler::{AttemptId, StageId},
};

type MapTask<S, T> = fn(S, Chunks<T>, &Task, usize, &mut MapWriter) -> Result<()>;
type Write = dyn Fn(&Task, usize, &mut MapWriter) -> Result<()> + Send + Sync;

/// The boundary between two stages. Dropping the last handle frees its blocks.
pub struct Shuffle {
    stage: StageId,
    map_side: Arc<Node>,
    reducers: Reducers,
    is_indeterminate: bool,
    write: Deep<Box<Write>>,
    outputs: RwLock<Vec<Option<Accepted>>>,
}

type Accepted = (AttemptId, Arc<MapOutput>);

impl Shuffle {
    /// A shuffle whose map tasks run `write` over a partition of `rdd`, given the number of reducers.
    ///
    /// `is_positional` says that what a reducer gets depends on the order of the input.
    pub fn new<T: Send + 'static, S: State>(
        rdd: &Rdd<T>,
        site: Site,
        reducers: Reducers,
        is_positional: bool,
        state: S,
        write: MapTask<S, T>,
    ) -> Arc<Self> {
        let (map_side, rdd) = (rdd.node().clone(), rdd.upstream());
        let stable_up_to = if is_positional { Determinism::Ordered } else { Determinism::Unordered };
        Arc::new(Self {
            stage: map_side.context.driver().new_id(),
            is_indeterminate: map_side.determinism > stable_up_to,
            map_side,
            reducers,
            write: Deep::new(Box::new(move |task, reducers, output| {
                let chunks = rdd.compute(task.partition(), task)?;
                site.guard(task.partition(), || write(state.clone(), chunks, task, reducers, output))
            })),
            outputs: RwLock::default(),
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
    pub fn reader(self: &Arc<Self>, site: Site) -> Recipe {
        Recipe::new(&self.map_side.context, site, vec![self.dependency()])
    }

    pub(crate) fn reducers(&self) -> &Reducers {
        &self.reducers
    }

    /// Runs whatever map tasks are missing, and gives the output of each, so that a planner can see their sizes.
    pub fn materialize(self: &Arc<Self>) -> Result<Vec<Arc<MapOutput>>> {
        loop {
            let maps = self.map_side.resolve()?;
            Job::<()>::only_shuffle(self)?.finish()?;
            let outputs: Vec<_> = self.outputs.read().iter().flatten().map(|(_, output)| output.clone()).collect();
            // Another job may have found one lost in the meantime.
            if outputs.len() == maps {
                return Ok(outputs);
            }
        }
    }

    /// The blocks of `maps` for `reducers`, in map order. A block that cannot be had is reported to the scheduler.
    pub fn read(
        self: &Arc<Self>,
        maps: Option<Range<usize>>,
        reducers: Range<usize>,
        task: &Task,
    ) -> impl Iterator<Item = Result<Fetched>> + Send + use<> {
        let (shuffle, task) = (self.clone(), task.clone());
        let mut maps = maps.unwrap_or(0..self.map_side.known_partitions());
        let mut current: Option<(usize, Accepted, Range<usize>)> = None;
        std::iter::from_fn(move || {
            loop {
                if let Some((map, (producer, output), positions)) = &mut current
                    && let Some(position) = positions.next()
                {
                    task.record(|figures| figures.shuffle_records_read += u64::from(output.index()[position].records));
                    let lost = |error: fatwood_shuffle::Error| {
                        task.lose_input(shuffle.stage, *map, Some(*producer), error.into())
                    };
                    return Some(task.check_cancelled().and_then(|()| output.fetch(position).map_err(lost)));
                }
                let map = maps.next()?;
                let Some(accepted) = shuffle.outputs.read().get(map).cloned().flatten() else {
                    let error = crate::Error::Invalid(format!(
                        "map output {map} of stage {} is being recomputed",
                        shuffle.stage
                    ));
                    return Some(Err(task.lose_input(shuffle.stage, map, None, error)));
                };
                let positions = accepted.1.positions(reducers.clone());
                current = Some((map, accepted, positions));
            }
        })
    }

    pub(crate) fn map_side(&self) -> &Arc<Node> {
        &self.map_side
    }

    pub(crate) fn is_indeterminate(&self) -> bool {
        self.is_indeterminate
    }

    pub(crate) fn run_map_task(&self, task: &Task) -> Result<Arc<MapOutput>> {
        task.write_blocks(|output| (self.write)(task, self.reducers.known(), output))
    }

    pub(crate) fn set_output(&self, map: usize, output: Option<Accepted>) {
        let mut outputs = self.outputs.write();
        outputs.resize(self.map_side.known_partitions(), None);
        outputs[map] = output;
    }
}

impl Drop for Shuffle {
    fn drop(&mut self) {
        self.map_side.context.driver().release(self.stage);
    }
}
