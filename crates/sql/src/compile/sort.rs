//! A global sort is a range shuffle and a sort in each task. Top-k keeps the best of each task, and
//! then of those.

use std::sync::Arc;

use datafusion::{
    physical_expr::{LexOrdering, PhysicalSortExpr},
    physical_plan::sorts::sort::SortExec,
};
use fatwood_core::internal::Determinism;
use fatwood_shuffle::internal::RangeBounds;

use super::{Compiler, Fragment, Node};
use crate::{
    Result,
    error::Translate,
    run::{Route, SortKeys},
};

/// The largest limit that runs as a top-k, which cannot spill, and is slower than a sort when k is
/// large.
const MAX_TOP_ROWS: usize = 50_000;
const MAX_RANGE_BYTES: f64 = 32e6;
const MIN_RANGE_BYTES: f64 = 1e6;

impl Compiler {
    /// Compiles a sort. Rows that are equal on `ranged`, which is the start of the sort's order,
    /// end up in one partition.
    pub(super) fn sort(
        &mut self,
        sort: &SortExec,
        ranged: &[PhysicalSortExpr],
    ) -> Result<Fragment> {
        let origin = sort.input();
        let order = sort.expr();
        let input = self.compile(origin)?;
        let top = |input: Fragment, fetch| {
            let plan = SortExec::new(order.clone(), input.plan.clone()).with_fetch(Some(fetch));
            // Which of some tied rows make the cut depends on their order.
            input
                .with_plan(Arc::new(plan))
                .limit_determinism(Determinism::Indeterminate)
                .limited_to(fetch)
        };
        match sort.fetch() {
            Some(fetch) if fetch <= MAX_TOP_ROWS && input.partitions == 1 => Ok(top(input, fetch)),
            Some(fetch) if fetch <= MAX_TOP_ROWS => {
                let best = self.exchange(&top(input, fetch), origin, Route::Gather)?;
                let candidates = best.by_reducers(std::slice::from_ref(&(0..1)), None, false)?;
                Ok(top(candidates, fetch))
            }
            Some(fetch) => {
                let sorted = self.sort_rows(input, origin, order, order)?;
                let unlimited: Node = Arc::new(SortExec::new(order.clone(), origin.clone()));
                self.limit(sorted, &unlimited, 0, Some(fetch))
            }
            None => self.sort_rows(input, origin, order, ranged),
        }
    }

    /// Sorts all of `input` by `order`, after a range shuffle on `ranged` unless it is small.
    pub(super) fn sort_rows(
        &mut self,
        input: Fragment,
        origin: &Node,
        order: &LexOrdering,
        ranged: &[PhysicalSortExpr],
    ) -> Result<Fragment> {
        let is_small = input.partitions == 1
            && input.at_most.bytes < MIN_RANGE_BYTES
            && self.partitions.is_none();
        let input = if is_small {
            input
        } else {
            self.range_shuffle(input, origin, ranged, false)?
        };
        // The partitioning is preserved, so that a window above sees its rows together already.
        let plan =
            SortExec::new(order.clone(), input.plan.clone()).with_preserve_partitioning(true);
        Ok(input
            .with_plan(Arc::new(plan))
            .limit_determinism(Determinism::Unordered))
    }

    /// Cuts rows that are sorted by `order` again, so that no run of equal keys is divided.
    pub(super) fn by_range(
        &mut self,
        input: Fragment,
        origin: &Node,
        order: &[PhysicalSortExpr],
    ) -> Result<Fragment> {
        self.range_shuffle(input, origin, order, true)
    }

    /// Shuffles `input` into ranges of `order`. The input is kept while it is sampled, so that it
    /// is computed once, and the sample is of the very rows to be sorted.
    fn range_shuffle(
        &mut self,
        input: Fragment,
        origin: &Node,
        order: &[PhysicalSortExpr],
        keeps_order: bool,
    ) -> Result<Fragment> {
        let keys = SortKeys::new(order, &origin.schema()).planned()?;
        let mut kept = self.exchange(&input, origin, Route::Sample(keys.clone()))?;
        let clustered = || Some(order.iter().map(|key| key.expr.clone()).collect());

        let bytes = kept.size().bytes;
        let even = bytes / (4 * self.context.default_parallelism()) as f64;
        let per_range = even
            .min(MAX_RANGE_BYTES)
            .min(self.task_memory() / 8.0)
            .max(MIN_RANGE_BYTES);
        let ranges = self
            .partitions
            .unwrap_or((bytes / per_range).ceil() as usize);
        if ranges <= 1 {
            return kept.by_reducers(std::slice::from_ref(&(0..1)), clustered(), keeps_order);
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
        self.exchange(&kept.by_map()?, origin, Route::Range(keys, bounds))?
            .by_reducers(&tasks, clustered(), keeps_order)
    }
}
