//! Ending a stage in a shuffle, and starting the next from it.

use std::{ops::Range, sync::Arc};

use datafusion::{
    arrow::array::RecordBatch,
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        ExecutionPlanProperties,
        aggregates::{AggregateExec, AggregateMode},
    },
};
use fatwood_core::{
    Rdd,
    internal::{
        Chunks, MapTaskSize, Partitions, Portion, Reducers, Shuffle, ShuffleSizes, Site, Volume,
    },
};

use super::{Compiler, Fragment, Layout, Node, Rule, Size, shape::Shape};
use crate::{
    Result,
    error::Translate,
    plan::one_partition,
    run::{Route, Routing, read_blocks, write_blocks},
};

/// A stage that has run.
#[derive(Clone)]
pub(super) struct Exchange {
    shuffle: Arc<Shuffle>,
    pub maps: usize,
    /// The sampled keys, each with the number of rows that it stands for.
    pub sample: Vec<(Vec<u8>, f64)>,
    pub by_reducer: Vec<Size>,
    /// What the original node claims of its rows.
    facts: EquivalenceProperties,
}

impl Compiler {
    /// Runs `fragment`, which was compiled from `origin`, and routes its rows.
    pub(super) fn exchange(
        &mut self,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let shape = self
            .may(Rule::ReuseExchanges)
            .then(|| Shape::of(&fragment.plan, &route))
            .flatten();
        let exchange = match shape
            .as_ref()
            .and_then(|shape| self.exchanges.get(shape))
            .cloned()
        {
            Some(earlier) => {
                self.decided(
                    Rule::ReuseExchanges,
                    format!(
                        "stage {} is read again for {}",
                        earlier.stage(),
                        fragment.name()
                    ),
                );
                Exchange {
                    facts: origin.equivalence_properties().clone(),
                    ..earlier
                }
            }
            None => self.exchange_rows(self.rdd(fragment)?, fragment, origin, route)?,
        };
        self.exchanges
            .extend(shape.map(|shape| (shape, exchange.clone())));
        // The rows of a partial aggregate or a top-k are not those of `origin`.
        if fragment.plan.fetch().is_none()
            && !origin
                .downcast_ref()
                .is_some_and(|own: &AggregateExec| *own.mode() == AggregateMode::Partial)
        {
            let estimate = (*self.estimates.of(origin)).clone();
            self.estimates
                .note(origin, estimate.with_rows(exchange.size().rows));
        }
        Ok(exchange)
    }

    /// The same, for `rows` that are some of the fragment's partitions.
    pub(super) fn exchange_rows(
        &mut self,
        rows: Rdd<RecordBatch>,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let reducers = route.reducers();
        let maps = rows.num_partitions()?;
        let purpose = match &route {
            Route::Gather => "kept".to_owned(),
            Route::Sample(_) => "kept and sampled".to_owned(),
            Route::Hash(keys, _) => {
                format!(
                    "by hash of {}",
                    keys.iter()
                        .map(ToString::to_string)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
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
            Arc::new(Routing::new(&route, fragment.plan.schema()).planned()?),
            |routing, chunks, task, _, output| write_blocks(chunks, &routing.route, task, output),
        );
        let sizes = if self.explanation.is_some() {
            self.note(&format!("stage {}, {purpose}", shuffle.stage()), fragment);
            ShuffleSizes::default()
        } else {
            shuffle.materialize()?
        };
        let real = |Volume { records, bytes }| Size {
            rows: records as f64,
            bytes: bytes as f64,
        };
        let mut by_reducer: Vec<Size> = sizes.by_reducer.into_iter().map(real).collect();
        if self.explanation.is_some() {
            let Size { rows, bytes } = self.side(origin, fragment.clone()).expected;
            by_reducer.resize(
                reducers,
                Size {
                    rows: rows / reducers as f64,
                    bytes: bytes / reducers as f64,
                },
            );
        }
        let weighted = |map: MapTaskSize| {
            let weight = map.volume.records as f64 / map.sample.len() as f64;
            map.sample.into_iter().map(move |key| (key, weight))
        };
        let sample = sizes
            .by_map
            .into_iter()
            .flatten()
            .flat_map(weighted)
            .collect();
        Ok(Exchange {
            shuffle,
            maps,
            sample,
            by_reducer,
            facts: origin.equivalence_properties().clone(),
        })
    }

    /// All of a fragment's rows in one partition, in order.
    pub(super) fn gather(&mut self, fragment: Fragment, origin: &Node) -> Result<Fragment> {
        if fragment.partitions == 1 {
            Ok(fragment)
        } else {
            self.exchange(&fragment, origin, Route::Gather)?.whole()
        }
    }
}

impl Exchange {
    pub fn stage(&self) -> u64 {
        self.shuffle.stage()
    }

    /// Whether it is sure to hold the same rows if it is lost and computed again.
    pub fn is_repeatable(&self) -> bool {
        self.shuffle.is_repeatable()
    }

    pub fn size(&self) -> Size {
        self.size_of(&(0..self.by_reducer.len()))
    }

    pub fn size_of(&self, reducers: &Range<usize>) -> Size {
        self.by_reducer[reducers.clone()]
            .iter()
            .fold(Size::default(), |sum, size| sum + *size)
    }

    /// One partition with everything.
    pub fn whole(&self) -> Result<Fragment> {
        self.read(
            vec![(0..self.maps, 0..self.by_reducer.len())],
            None,
            self.by_reducer.len() == 1,
        )
    }

    /// The partitions that went in.
    pub fn by_map(&self) -> Result<Fragment> {
        let parts = (0..self.maps)
            .map(|map| (map..map + 1, 0..self.by_reducer.len()))
            .collect();
        self.read(parts, None, self.by_reducer.len() == 1)
    }

    /// A partition for each group of reducers. Rows that agree on `keys` share one.
    pub fn by_reducers(
        &self,
        tasks: &[Range<usize>],
        keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
        keeps_order: bool,
    ) -> Result<Fragment> {
        self.read(
            tasks
                .iter()
                .map(|reducers| (0..self.maps, reducers.clone()))
                .collect(),
            keys,
            keeps_order,
        )
    }

    /// The same after a hash shuffle, which a later join on the same keys can build on.
    pub fn laid_out(
        &self,
        tasks: Vec<Range<usize>>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Fragment> {
        let fragment = self.by_reducers(&tasks, Some(keys), false)?;
        Ok(Fragment {
            layout: Some(Arc::new(Layout {
                reducers: self.by_reducer.len(),
                tasks,
            })),
            ..fragment
        })
    }

    /// The same, with the bytes of the largest task.
    pub fn for_join(
        &self,
        tasks: Vec<Range<usize>>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<(Fragment, f64)> {
        let largest = tasks
            .iter()
            .map(|task| self.size_of(task).bytes)
            .fold(0.0, f64::max);
        Ok((self.laid_out(tasks, keys)?, largest))
    }

    /// Its map tasks, in up to `count` runs.
    pub fn pieces(&self, count: usize) -> Vec<Range<usize>> {
        let count = count.min(self.maps).max(1);
        (0..count)
            .map(|piece| self.maps * piece / count..self.maps * (piece + 1) / count)
            .collect()
    }

    /// A partition for each group of reducers, but a group with more than `bytes` is cut into
    /// several partitions.
    pub fn by_reducers_within(&self, tasks: &[Range<usize>], bytes: f64) -> Result<Fragment> {
        let cut = |reducers: &Range<usize>| {
            let pieces = self.pieces((self.size_of(reducers).bytes / bytes).ceil() as usize);
            let reducers = reducers.clone();
            pieces.into_iter().map(move |maps| (maps, reducers.clone()))
        };
        self.read(tasks.iter().flat_map(cut).collect(), None, false)
    }

    /// A partition for each pair of some map tasks and some reducers.
    pub fn read(
        &self,
        parts: Vec<(Range<usize>, Range<usize>)>,
        keys: Option<Vec<Arc<dyn PhysicalExpr>>>,
        keeps_order: bool,
    ) -> Result<Fragment> {
        let shuffle = self.shuffle.clone();
        let label = format!("stage {}", self.shuffle.stage());
        let count = Partitions::Fixed(parts.len());
        let parts = Arc::new(parts);
        let portions = parts.clone();
        let identity = format!("{label} {parts:?}");
        let recipe = shuffle
            .recipe(Site::here(&*label))
            .partitions(count)
            .reading(move |own, _| match &portions[own] {
                (maps, _) if maps.len() == 1 => (0, Portion::Map(maps.start)),
                (_, reducers) => (0, Portion::Partitions(reducers.clone())),
            });
        let rows = recipe.build(
            (shuffle.reader(), parts),
            |(shuffle, parts), partition, task| {
                let (maps, reducers) = parts[partition].clone();
                Ok(Chunks::new(
                    task,
                    read_blocks(shuffle.read(Some(maps), reducers, task))
                        .map(|batch| Ok(vec![batch?])),
                ))
            },
        );
        let mut facts = self.facts.clone();
        if !keeps_order {
            facts.clear_orderings();
        }
        let statistics = self.size().statistics(facts.schema());
        Ok(
            Fragment::feed(&label, rows, one_partition(facts, keys), statistics)?
                .known_as(identity),
        )
    }
}
