//! A limit runs its input's partitions in growing rounds, and stops when it has enough rows.

use arrow::datatypes::SchemaRef;
use fatwood_core::{
    Rdd,
    internal::{Chunks, Determinism, Recipe, Site},
};
use fatwood_execution::{exchange::Route, plan::Operator};

use super::{Compiler, Fragment, Kind, Node, Rule, Size};
use crate::Result;

/// Each round runs this many times the partitions of all rounds before it.
const GROWTH: usize = 3;

impl Compiler<'_> {
    /// Compiles `origin`, and keeps `fetch` of its rows after the first `skip`.
    pub(super) fn limit_of(
        &mut self,
        origin: &Node,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<Fragment> {
        let may_skip_parts =
            matches!(origin.kind, Kind::Union) && self.is_enabled(Rule::SkipNeedless);
        let fetch = match fetch {
            Some(fetch) if may_skip_parts => fetch,
            _ => {
                let input = self.compile(origin)?;
                return self.limit(input, origin, skip, fetch);
            }
        };

        // The later parts of a union are not even compiled, since that would run their stages.
        let parts = &origin.inputs;
        let mut rounds = Vec::new();
        let wanted = skip.saturating_add(fetch);
        for (position, part) in parts.iter().enumerate() {
            if position > 0 && self.has_enough(&rounds, wanted) {
                self.record_decision(
                    Rule::SkipNeedless,
                    format!(
                        "a limit is met by {position} of the {} parts of a union",
                        parts.len()
                    ),
                );
                break;
            }
            let input = self.compile(part)?;
            self.run_rounds(input, part, wanted, &mut rounds)?;
        }
        Ok(with_global_limit(
            self.concatenate(&rounds, &origin.schema)?,
            skip,
            Some(fetch),
        ))
    }

    /// Keeps `fetch` rows after the first `skip` of `input`, which was compiled from `origin`.
    pub(super) fn limit(
        &mut self,
        input: Fragment,
        origin: &Node,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<Fragment> {
        let first_rows = match fetch {
            Some(fetch) if input.partitions > 1 => {
                let mut rounds = Vec::new();
                self.run_rounds(input, origin, skip.saturating_add(fetch), &mut rounds)?;
                self.concatenate(&rounds, &origin.schema)?
            }
            _ => self.gather(input, origin)?,
        };
        Ok(with_global_limit(first_rows, skip, fetch))
    }

    fn has_enough(&self, rounds: &[Fragment], wanted: usize) -> bool {
        self.explanation.is_none()
            && rounds.iter().map(|round| round.at_most.rows).sum::<f64>() >= wanted as f64
    }

    /// Adds to `rounds` until they have the first `wanted` rows.
    fn run_rounds(
        &mut self,
        input: Fragment,
        origin: &Node,
        wanted: usize,
        rounds: &mut Vec<Fragment>,
    ) -> Result<()> {
        let in_each_task = Operator::Limit {
            skip: 0,
            fetch: Some(wanted),
        };
        let input = input
            .then_keeping_columns(in_each_task)
            .limit_determinism(Determinism::Indeterminate);
        let all = self.rdd(&input);
        let mut start = 0;
        let tasks = input.partitions;
        let is_at_once = self.explanation.is_some() || !self.is_enabled(Rule::SkipNeedless);
        while start < tasks {
            if start > 0 && self.has_enough(rounds, wanted) {
                self.record_decision(
                    Rule::SkipNeedless,
                    format!(
                        "a limit is met by {start} of the {tasks} tasks of {}",
                        input.name()
                    ),
                );
                break;
            }
            let count = if is_at_once {
                tasks
            } else {
                (start * GROWTH).clamp(1, tasks - start)
            };
            let partitions = all.only(Site::here(input.name()), start..start + count);
            let round = self.exchange_rows(partitions, &input, origin, Route::Gather)?;
            rounds.push(round.whole()?);
            start += count;
        }
        Ok(())
    }

    /// One partition with the rows of all `rounds`.
    pub(super) fn concatenate(&self, rounds: &[Fragment], schema: &SchemaRef) -> Result<Fragment> {
        let size = rounds
            .iter()
            .fold(Size::default(), |size, round| size + round.at_most);
        let label = rounds
            .iter()
            .map(Fragment::name)
            .collect::<Vec<_>>()
            .join(" and ");
        let rounds: Vec<_> = rounds.iter().map(|round| self.rdd(round)).collect();
        let recipe = Recipe::new(
            &self.settings.context,
            Site::here(&*label),
            rounds.iter().map(Rdd::dependency).collect(),
        );
        let rows = recipe.build(
            rounds.iter().map(Rdd::upstream).collect::<Vec<_>>(),
            |rounds, _, task| {
                let opened = rounds
                    .iter()
                    .map(|round| round.compute(0, task))
                    .collect::<Result<Vec<_>, _>>()?;
                Ok(Chunks::new(task, opened.into_iter().flatten()))
            },
        );
        Fragment::feed(&label, rows, schema, size)
    }
}

fn with_global_limit(rows: Fragment, skip: usize, fetch: Option<usize>) -> Fragment {
    rows.then_keeping_columns(Operator::Limit { skip, fetch })
        .limit_determinism(Determinism::Indeterminate)
        .limited_to(fetch.unwrap_or(usize::MAX))
}
