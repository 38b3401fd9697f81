//! Ending a stage in a shuffle, and starting the next from it.

use std::{ops::Range, sync::Arc};

use datafusion::{
    arrow::array::RecordBatch,
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::ExecutionPlanProperties,
};
use fatwood_core::{
    Rdd,
    internal::{Chunks, Partitions, Portion, Reducers, Shuffle, ShuffleSizes, Site, Volume},
};

use super::{Compiler, Fragment, Layout, Node, Size};
use crate::{
    Result,
    plan::one_partition,
    run::{Route, Routing, read_blocks, write_blocks},
};

/// Hash tables of about this size stay near the processor.
const REDUCER_BYTES: f64 = 8e6;
/// Less than this is not worth a task of its own.
const SMALLEST_TASK_BYTES: f64 = 256e3;
const TASKS_PER_THREAD: usize = 8;
const MAX_REDUCERS: usize = 4096;

/// A stage that has run.
pub(super) struct Exchange {
    shuffle: Arc<Shuffle>,
    maps: usize,
    /// The sampled keys, each with the number of rows that it stands for.
    pub sample: Vec<(Vec<u8>, f64)>,
    pub by_reducer: Vec<Size>,
    /// What the original node claims of its rows.
    facts: EquivalenceProperties,
}

impl Compiler {
    /// Runs `fragment`, which was compiled from `origin`, and routes its rows.
    pub(super) fn exchange(&mut self, fragment: &Fragment, origin: &Node, route: Route) -> Result<Exchange> {
        self.exchange_rows(self.rdd(fragment)?, fragment, origin, route)
    }

    /// The same, for `rows` that are some of the fragment's partitions.
    pub(super) fn exchange_rows(
        &mut self,
        rows: Rdd<RecordBatch>,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let (reducers, maps) = (route.reducers(), rows.num_partitions()?);
        let purpose = match &route {
            Route::Gather => "kept".to_owned(),
            Route::Sample(_) => "kept and sampled".to_owned(),
            Route::Hash(keys, _) => {
                format!("by hash of {}", keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            Route::Range(..) => "by range".to_owned(),
            Route::RoundRobin(_) => "round robin".to_owned(),
        };
        let is_positional = matches!(route, Route::RoundRobin(_));
        let shuffle = Shuffle::new(
            &rows,
            Site::here("exchange"),
            Reducers::exactly(reducers),
            is_positional,
            Arc::new(Routing(route, fragment.plan.schema())),
            |routing, chunks, task, _, output| write_blocks(chunks, &routing.0, task, output),
        );
        let sizes = if self.explanation.is_some() {
            self.note(&format!("stage {}, {purpose}", shuffle.stage()), fragment);
            ShuffleSizes::default()
        } else {
            shuffle.materialize()?
        };
        let real = |Volume { records, bytes }| Size { rows: records as f64, bytes: bytes as f64 };
        let mut by_reducer: Vec<Size> = sizes.by_reducer.into_iter().map(real).collect();
        if self.explanation.is_some() {
            let Size { rows, bytes } = fragment.estimate();
            by_reducer.resize(reducers, Size { rows: rows / reducers as f64, bytes: bytes / reducers as f64 });
        }
        let weighted = |(volume, keys): (Volume, Vec<Vec<u8>>)| {
            let weight = volume.records as f64 / keys.len() as f64;
            keys.into_iter().map(move |key| (key, weight))
        };
        let sample = sizes.by_map.into_iter().flatten().flat_map(weighted).collect();
        Ok(Exchange { shuffle, maps, sample, by_reducer, facts: origin.equivalence_properties().clone() })
    }

    /// All of a fragment's rows in one partition, in order.
    pub(super) fn gather(&mut self, fragment: Fragment, origin: &Node) -> Result<Fragment> {
        if fragment.partitions == 1 { Ok(fragment) } else { self.exchange(&fragment, origin, Route::Gather)?.whole() }
    }

    /// How many ways to hash an input that may be this large. Too many is cheap, since small reducers share a task.
    pub(super) fn reducers_for(&self, size: Size) -> usize {
        let for_memory = size.bytes / REDUCER_BYTES.min(self.task_memory() / 8.0).max(SMALLEST_TASK_BYTES);
        let reducers = (for_memory as usize).max(self.context.default_parallelism() * TASKS_PER_THREAD);
        self.partitions.unwrap_or(reducers.min(MAX_REDUCERS))
    }

    /// Groups neighbouring reducers into tasks, from the bytes that each has in all of a stage's `inputs`.
    pub(super) fn tasks_for(&self, inputs: &[&Exchange]) -> Vec<Range<usize>> {
        let bytes = |reducer: usize| inputs.iter().map(|input| input.by_reducer[reducer].bytes).sum::<f64>();
        let total: f64 = inputs.iter().map(|input| input.size().bytes).sum();
        let even = total / (self.context.default_parallelism() * TASKS_PER_THREAD) as f64;
        let target = even.min(REDUCER_BYTES).min(self.task_memory() / 8.0).max(SMALLEST_TASK_BYTES);
        let (mut tasks, mut in_last) = (Vec::<Range<usize>>::new(), 0.0);
        for reducer in 0..inputs[0].by_reducer.len() {
            in_last += bytes(reducer);
            match tasks.last_mut() {
                Some(last) if in_last <= target && self.partitions.is_none() => last.end += 1,
                _ => {
                    tasks.push(reducer..reducer + 1);
                    in_last = bytes(reducer);
                }
            }
        }
        tasks
    }
}

impl Exchange {
    pub fn size(&self) -> Size {
        self.size_of(&(0..self.by_reducer.len()))
    }

    pub fn size_of(&self, reducers: &Range<usize>) -> Size {
        self.by_reducer[reducers.clone()].iter().fold(Size::default(), |sum, size| sum + *size)
    }

    /// One partition with everything.
    pub fn whole(&self) -> Result<Fragment> {
        self.read(vec![(0..self.maps, 0..self.by_reducer.len())], None, self.by_reducer.len() == 1)
    }

    /// The partitions that went in.
    pub fn by_map(&self) -> Result<Fragment> {
        let parts = (0..self.maps).map(|map| (map..map + 1, 0..self.by_reducer.len())).collect();
        self.read(parts, None, self.by_reducer.len() == 1)
    }

    /// A partition for each group of reducers. Rows that agree on `keys` share one.
    pub fn by_reducers(
        &self,
        tasks: &[Range<usize>],
        keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
        keeps_order: bool,
    ) -> Result<Fragment> {
        self.read(tasks.iter().map(|reducers| (0..self.maps, reducers.clone())).collect(), keys, keeps_order)
    }

    /// The same after a hash shuffle, which a later join on the same keys can build on.
    pub fn laid_out(&self, tasks: Vec<Range<usize>>, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Fragment> {
        let fragment = self.by_reducers(&tasks, Some(keys), false)?;
        Ok(Fragment { layout: Some(Arc::new(Layout { reducers: self.by_reducer.len(), tasks })), ..fragment })
    }

    /// The same, but a group with more than `bytes` is cut into several partitions.
    pub fn by_reducers_within(&self, tasks: &[Range<usize>], bytes: f64) -> Result<Fragment> {
        let cut = |reducers: &Range<usize>| {
            let (pieces, reducers) =
                (((self.size_of(reducers).bytes / bytes).ceil() as usize).clamp(1, self.maps), reducers.clone());
            (0..pieces)
                .map(move |piece| (self.maps * piece / pieces..self.maps * (piece + 1) / pieces, reducers.clone()))
        };
        self.read(tasks.iter().flat_map(cut).collect(), None, false)
    }

    fn read(
        &self,
        parts: Vec<(Range<usize>, Range<usize>)>,
        keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
        keeps_order: bool,
    ) -> Result<Fragment> {
        let (shuffle, label) = (self.shuffle.clone(), format!("stage {}", self.shuffle.stage()));
        let (count, parts) = (Partitions::Fixed(parts.len()), Arc::new(parts));
        let portions = parts.clone();
        let recipe =
            shuffle.recipe(Site::here(&*label)).partitions(count).reading(move |own, _| match &portions[own] {
                (maps, _) if maps.len() == 1 => (0, Portion::Map(maps.start)),
                (_, reducers) => (0, Portion::Partitions(reducers.clone())),
            });
        let rows = recipe.build((shuffle.reader(), parts), |(shuffle, parts), partition, task| {
            let (maps, reducers) = parts[partition].clone();
            Ok(Chunks::new(task, read_blocks(shuffle.read(Some(maps), reducers, task)).map(|batch| Ok(vec![batch?]))))
        });
        let mut facts = self.facts.clone();
        if !keeps_order {
            facts.clear_orderings();
        }
        let statistics = self.size().statistics(facts.schema());
        Fragment::feed(&label, rows, one_partition(facts, keys), statistics)
    }
}
