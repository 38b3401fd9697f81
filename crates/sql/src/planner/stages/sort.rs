//! A global sort is a range shuffle and a sort in each task. With a small limit, each task keeps its
//! first rows, and one task keeps the first of those.

use fatwood_core::internal::Determinism;
use fatwood_execution::{
    exchange::Route,
    plan::{Operator, SortKey},
};
use fatwood_shuffle::internal::RangeBounds;

use super::{Compiler, Fragment, Node, clustering::Clustering};
use crate::Result;

/// The largest limit for which one task sorts the first rows of all the others.
const MAX_GATHERED_ROWS: usize = 50_000;
const MAX_RANGE_BYTES: f64 = 32e6;
const MIN_RANGE_BYTES: f64 = 1e6;

impl Compiler<'_> {
    /// Compiles `node`, which sorts by `order` and keeps the first `limit` rows if there is one.
    pub(super) fn sort(
        &mut self,
        node: &Node,
        order: &[SortKey],
        limit: Option<usize>,
    ) -> Result<Fragment> {
        let origin = &node.inputs[0];
        if let Some(limit @ ..=MAX_GATHERED_ROWS) = limit {
            let bounded = self.with_bound_on_scan(origin.clone(), order, limit)?;
            return self.first_rows(&bounded, order, limit);
        }
        let input = self.compile(origin)?;
        let sorted = self.sort_rows(input, origin, order)?;
        match limit {
            Some(limit) => self.limit(sorted, node, 0, Some(limit)),
            None => Ok(sorted),
        }
    }

    /// Compiles `node`, which sorts each partition of its input by `order`.
    pub(super) fn sort_partitions(&mut self, node: &Node, order: &[SortKey]) -> Result<Fragment> {
        let sort = Operator::Sort {
            keys: order.to_vec(),
            limit: None,
        };
        Ok(self.compile(&node.inputs[0])?.then_keeping_columns(sort))
    }

    /// Compiles `origin`, and brings its first `limit` rows by `order` into one task.
    pub(super) fn first_rows(
        &mut self,
        origin: &Node,
        order: &[SortKey],
        limit: usize,
    ) -> Result<Fragment> {
        let input = self.compile(origin)?;
        let first_rows = |rows: Fragment| {
            let sort = Operator::Sort {
                keys: order.to_vec(),
                limit: Some(limit),
            };
            // Which of some tied rows make the cut depends on their order.
            rows.then_keeping_columns(sort)
                .limit_determinism(Determinism::Indeterminate)
                .limited_to(limit)
        };
        if input.partitions == 1 {
            return Ok(first_rows(input));
        }
        let candidates = self.exchange_reduced(&first_rows(input), origin, Route::Gather)?;
        Ok(first_rows(candidates.whole()?))
    }

    /// Sorts all of `input` by `order`.
    fn sort_rows(&mut self, input: Fragment, origin: &Node, order: &[SortKey]) -> Result<Fragment> {
        let is_small = input.partitions == 1
            && input.at_most.bytes < MIN_RANGE_BYTES
            && self.settings.partitions.is_none();
        let input = if is_small {
            input
        } else {
            self.range_shuffle(input, origin, order)?
        };

        let sort = Operator::Sort {
            keys: order.to_vec(),
            limit: None,
        };
        Ok(input
            .then_keeping_columns(sort)
            .limit_determinism(Determinism::Unordered))
    }

    /// Shuffles `input` into ranges of `order`. The input is kept while it is sampled, so that it
    /// is computed once, and the sample is of the very rows to be sorted.
    fn range_shuffle(
        &mut self,
        input: Fragment,
        origin: &Node,
        order: &[SortKey],
    ) -> Result<Fragment> {
        let mut kept = self.exchange(&input, origin, Route::Sample(order.to_vec()))?;

        let bytes = kept.size().bytes;
        let even = bytes / (4 * self.threads()) as f64;
        let per_range = even
            .min(MAX_RANGE_BYTES)
            .min(self.task_memory() / 8.0)
            .max(MIN_RANGE_BYTES);
        let ranges = self
            .settings
            .partitions
            .unwrap_or((bytes / per_range).ceil() as usize);
        if ranges <= 1 {
            return kept.whole();
        }

        let mut sample = std::mem::take(&mut kept.sample);
        if self.explanation.is_some() {
            // Nothing has run, so made-up keys stand in for the sample.
            sample.extend((0..ranges).map(|range| (range.to_be_bytes().to_vec(), 1.0)));
        }
        let bounds = RangeBounds::from_sample(sample, ranges);
        let tasks: Vec<_> = (0..bounds.partitions())
            .map(|range| range..range + 1)
            .collect();
        let route = Route::Range(order.to_vec(), bounds);
        let ranged = self
            .exchange(&kept.by_map()?, origin, route)?
            .by_reducers(&tasks)?;
        let keys = order.iter().map(|key| key.value.clone());
        Ok(Fragment {
            clustering: Some(Clustering::new(keys, None)),
            ..ranged
        })
    }
}
