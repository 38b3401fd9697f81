//! Ending a stage in a shuffle, and starting the next from it.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use fatwood_core::{
    Rdd,
    internal::{
        Chunks, MapTaskSize, Partitions, Portion, Reducers, Shuffle, ShuffleSizes, Site, Volume,
    },
};
use fatwood_execution::exchange::{Route, read_blocks, write_blocks};
use fatwood_functions::expr::Expr;
use serde::{Deserialize, Serialize};

use super::{
    Compiler, Fragment, Node, Rule, Size,
    clustering::{Clustering, Layout},
    hot_key::KeySampler,
    shape::Shape,
};
use crate::{
    Result,
    tasks::{batches, context_of},
};

/// A stage that has run.
#[derive(Clone)]
pub(super) struct Exchange {
    shuffle: Arc<Shuffle>,
    /// The number of map tasks.
    pub maps: usize,
    /// The sampled keys, each with the number of rows that it stands for.
    pub sample: Vec<(Vec<u8>, f64)>,
    pub by_reducer: Vec<Size>,
    schema: SchemaRef,
}

/// The shuffle blocks that one task reads: those that some map tasks wrote for some reducers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BlockRange {
    pub maps: Range<usize>,
    pub reducers: Range<usize>,
}

/// One side of a shuffled join.
pub(super) struct JoinInput {
    pub fragment: Fragment,
    pub largest_task_bytes: f64,
}

impl Compiler<'_> {
    /// Runs `fragment`, which gives all the rows of `origin`, and routes them. Later estimates start
    /// from their real number.
    pub(super) fn exchange(
        &mut self,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let exchange = self.exchange_reduced(fragment, origin, route)?;
        let estimate = (*self.estimates.of(origin)).clone();
        self.estimates
            .note(origin, estimate.with_rows(exchange.size().rows));
        Ok(exchange)
    }

    /// Runs `fragment`, and routes its rows. They may be fewer than those of `origin`, as they are
    /// after a partial aggregate or a sort with a limit.
    pub(super) fn exchange_reduced(
        &mut self,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let shape = if self.is_enabled(Rule::ReuseExchanges) {
            Shape::of(fragment, &route)
        } else {
            None
        };
        let Some(shape) = shape else {
            return self.exchange_rows(self.rdd(fragment), fragment, origin, route);
        };

        let mut is_new = false;
        let exchange = self.exchanges.clone().get(shape, || {
            is_new = true;
            self.exchange_rows(self.rdd(fragment), fragment, origin, route)
        })?;
        if !is_new {
            let stage = exchange.stage();
            let decision = format!("stage {stage} is read again for {}", fragment.name());
            self.record_decision(Rule::ReuseExchanges, decision);
        }
        Ok(Exchange {
            schema: fragment.plan.schema.clone(),
            ..exchange
        })
    }

    /// Runs `rows`, which are some or all of the partitions of `fragment`, as a new stage, and
    /// routes them.
    pub(super) fn exchange_rows(
        &mut self,
        rows: Rdd<RecordBatch>,
        fragment: &Fragment,
        origin: &Node,
        route: Route,
    ) -> Result<Exchange> {
        let reducers = route.reducers();
        let maps = rows.num_partitions()?;
        let purpose = describe(&route, &fragment.plan.schema);
        let is_positional = matches!(route, Route::RoundRobin(_));
        let sampled_keys = match &route {
            Route::Hash(keys, 2..) if self.settings.context.has_event_log() => Some(keys.clone()),
            _ => None,
        };
        let schema = fragment.plan.schema.clone();
        let shuffle = Shuffle::new(
            &rows,
            Site::here("exchange"),
            Reducers::exactly(reducers),
            is_positional,
            Arc::new((
                route,
                sampled_keys.clone().map(|keys| (keys, schema.clone())),
            )),
            |state, chunks, task, _, output| {
                let (route, sampled_keys) = &*state;
                let context = context_of(task, task.partition());
                let Some((keys, schema)) = sampled_keys else {
                    return write_blocks(batches(chunks), route, &context, output);
                };

                let mut sampler = KeySampler::new(keys, schema, task.partition())?;
                let sampled = batches(chunks).map(|batch| {
                    let batch = batch?;
                    sampler.offer(&batch)?;
                    Ok(batch)
                });
                write_blocks(sampled, route, &context, output)?;
                output.set_sample(sampler.finish());
                Ok(())
            },
        );
        let sizes = if self.explanation.is_some() {
            self.explain_fragment(&format!("stage {}, {purpose}", shuffle.stage()), fragment);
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
        let exchange = Exchange {
            shuffle,
            maps,
            sample,
            by_reducer,
            schema,
        };
        if let Some(keys) = sampled_keys {
            self.announce_hot_key(&exchange, &keys, &exchange.schema);
        }
        Ok(exchange)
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

    /// Whether the stage is sure to give the same rows if its output is lost and computed again.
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

    /// Reads all the rows as one partition.
    pub fn whole(&self) -> Result<Fragment> {
        let all = BlockRange {
            maps: 0..self.maps,
            reducers: 0..self.by_reducer.len(),
        };
        self.read(vec![all])
    }

    /// Reads the rows in the partitions that went in, one for each map task.
    pub fn by_map(&self) -> Result<Fragment> {
        let parts = (0..self.maps)
            .map(|map| BlockRange {
                maps: map..map + 1,
                reducers: 0..self.by_reducer.len(),
            })
            .collect();
        self.read(parts)
    }

    /// A partition for each group of reducers.
    pub fn by_reducers(&self, tasks: &[Range<usize>]) -> Result<Fragment> {
        let parts = tasks
            .iter()
            .map(|reducers| BlockRange {
                maps: 0..self.maps,
                reducers: reducers.clone(),
            })
            .collect();
        self.read(parts)
    }

    /// Reads a hash shuffle as a partition for each group of reducers, and records that layout,
    /// which a later join on the same keys can build on.
    pub fn laid_out(&self, tasks: Vec<Range<usize>>, keys: Vec<Expr>) -> Result<Fragment> {
        let fragment = self.by_reducers(&tasks)?;
        let layout = Layout {
            reducers: self.by_reducer.len(),
            tasks,
        };
        Ok(Fragment {
            clustering: Some(Clustering::new(keys, Some(layout))),
            ..fragment
        })
    }

    /// Reads a hash shuffle as one side of a join, with a partition for each group of reducers.
    pub fn for_join(&self, tasks: Vec<Range<usize>>, keys: Vec<Expr>) -> Result<JoinInput> {
        let largest_task_bytes = tasks
            .iter()
            .map(|task| self.size_of(task).bytes)
            .fold(0.0, f64::max);
        Ok(JoinInput {
            fragment: self.laid_out(tasks, keys)?,
            largest_task_bytes,
        })
    }

    /// Divides the map tasks into up to `count` consecutive runs.
    pub fn pieces(&self, count: usize) -> Vec<Range<usize>> {
        let count = count.min(self.maps).max(1);
        (0..count)
            .map(|piece| self.maps * piece / count..self.maps * (piece + 1) / count)
            .collect()
    }

    /// A partition for each group of reducers, but a group with more than `bytes` is cut into
    /// several partitions.
    pub fn by_reducers_within(&self, tasks: &[Range<usize>], bytes: f64) -> Result<Fragment> {
        let mut parts = Vec::new();
        for reducers in tasks {
            let count = (self.size_of(reducers).bytes / bytes).ceil() as usize;
            for maps in self.pieces(count) {
                parts.push(BlockRange {
                    maps,
                    reducers: reducers.clone(),
                });
            }
        }
        self.read(parts)
    }

    /// Reads each of `parts` as a partition.
    pub fn read(&self, parts: Vec<BlockRange>) -> Result<Fragment> {
        let shuffle = self.shuffle.clone();
        let label = format!("stage {}", self.shuffle.stage());
        let count = Partitions::Fixed(parts.len());
        let parts = Arc::new(parts);
        let portions = parts.clone();
        let identity = format!("{label} {parts:?}");
        let recipe = shuffle
            .recipe(Site::here(&*label))
            .partitions(count)
            .reading(move |partition, _| {
                let BlockRange { maps, reducers } = &portions[partition];
                if maps.len() == 1 {
                    (0, Portion::Map(maps.start))
                } else {
                    (0, Portion::Partitions(reducers.clone()))
                }
            });
        let rows = recipe.build(
            (shuffle.reader(), parts),
            |(shuffle, parts), partition, task| {
                let BlockRange { maps, reducers } = parts[partition].clone();
                Ok(Chunks::new(
                    task,
                    read_blocks(shuffle.read(Some(maps), reducers, task))
                        .map(|batch| Ok(vec![batch?])),
                ))
            },
        );

        let feed = Fragment::feed(&label, rows, &self.schema, self.size())?;
        Ok(feed.with_identity(identity))
    }
}

/// What `EXPLAIN` says that a stage does with its output.
fn describe(route: &Route, schema: &Schema) -> String {
    match route {
        Route::Gather => "kept".to_owned(),
        Route::Sample(_) => "kept and sampled".to_owned(),
        Route::Hash(keys, _) => format!("by hash of {}", Expr::list_text(keys, schema)),
        Route::Range(..) => "by range".to_owned(),
        Route::RoundRobin(_) => "round robin".to_owned(),
    }
}
