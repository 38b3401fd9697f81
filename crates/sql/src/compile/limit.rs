//! A limit runs its input's partitions in growing rounds, and stops when it has enough rows.

use std::sync::Arc;

use datafusion::physical_plan::{
    ExecutionPlanProperties,
    limit::{GlobalLimitExec, LocalLimitExec},
};
use fatwood_core::{
    Rdd,
    internal::{Chunks, Determinism, Recipe, Site},
};

use super::{Compiler, Fragment, Node, Size};
use crate::{Result, plan::one_partition, run::Route};

/// Each round runs this many times the partitions of all rounds before it.
const GROWTH: usize = 3;

impl Compiler {
    pub(super) fn limit(
        &mut self,
        input: Fragment,
        origin: &Node,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<Fragment> {
        let first_rows = match fetch {
            Some(fetch) if input.partitions > 1 => self.first_rows(input, origin, skip.saturating_add(fetch))?,
            _ => self.gather(input, origin)?,
        };
        let plan = Arc::new(GlobalLimitExec::new(first_rows.plan.clone(), skip, fetch));
        Ok(first_rows.with_plan(plan).at_best(Determinism::Indeterminate).limited_to(fetch.unwrap_or(usize::MAX)))
    }

    /// One partition that starts with the first `wanted` rows.
    fn first_rows(&mut self, input: Fragment, origin: &Node, wanted: usize) -> Result<Fragment> {
        let plan = Arc::new(LocalLimitExec::new(input.plan.clone(), wanted));
        let input = input.with_plan(plan).at_best(Determinism::Indeterminate);
        let all = self.rdd(&input)?;
        let (mut rounds, mut found, mut start) = (Vec::new(), Size::default(), 0);
        while start < input.partitions && (start == 0 || found.rows < wanted as f64) {
            let count = if self.explanation.is_some() {
                input.partitions
            } else {
                (start * GROWTH).clamp(1, input.partitions - start)
            };
            let some = all.only(Site::here(input.name()), start..start + count);
            let round = self.exchange_rows(some, &input, origin, Route::Gather)?.whole()?;
            (found, start) = (found + round.at_most, start + count);
            rounds.push(round);
        }
        let label = rounds.iter().map(Fragment::name).collect::<Vec<_>>().join(" and ");
        let rounds = rounds.iter().map(|round| self.rdd(round)).collect::<Result<Vec<_>>>()?;
        let recipe = Recipe::new(&self.context, Site::here(&*label), rounds.iter().map(Rdd::dependency).collect());
        let rows = recipe.build(rounds.iter().map(Rdd::upstream).collect::<Vec<_>>(), |rounds, _, task| {
            let opened = rounds.iter().map(|round| round.compute(0, task)).collect::<Result<Vec<_>, _>>()?;
            Ok(Chunks::new(task, opened.into_iter().flatten()))
        });
        Fragment::feed(
            &label,
            rows,
            one_partition(origin.equivalence_properties().clone(), None),
            found.statistics(&origin.schema()),
        )
    }
}

impl Fragment {
    /// Notes that no partition has more than `rows`.
    pub fn limited_to(self, rows: usize) -> Self {
        let kept = (rows as f64 * self.partitions as f64 / self.at_most.rows.max(1.0)).min(1.0);
        Self { at_most: Size { rows: self.at_most.rows * kept, bytes: self.at_most.bytes * kept }, ..self }
    }
}
