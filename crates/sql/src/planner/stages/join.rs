//! Joins: broadcast a small side, or else shuffle both by their keys.
//!
//! The operator builds its table from the left child, and streams the right one past it.

use std::sync::Arc;

use fatwood_execution::{
    exchange::Route,
    plan::{Join, JoinKind},
};
use fatwood_functions::expr::Expr;

use super::{
    Compiler, Fragment, Node, Rule,
    clustering::Layout,
    exchange::{Exchange, JoinInput},
    graph::{Graph, Link},
    side::{Side, hint_of},
    strategy::{Comparison, TABLE_OVERHEAD},
};
use crate::{Result, logical::Strategy};

// The positions of a join's sides, in any pair of things that has one for each.
pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

impl Compiler<'_> {
    /// Compiles `join`, which is `node`.
    pub(super) fn hash_join(&mut self, node: &Node, join: &Join) -> Result<Fragment> {
        if self.is_enabled(Rule::OrderJoins)
            && let Some(graph) = Graph::of(node)
        {
            return self.ordered_joins(node, graph);
        }
        let mut origins = [node.inputs[LEFT].clone(), node.inputs[RIGHT].clone()];

        // The side that seems smaller runs first. If it is empty the other may never run, and else
        // its keys filter the other.
        let lighter = usize::from(self.weight(&origins[RIGHT]) < self.weight(&origins[LEFT]));
        let first = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| hint_of(&origins[side]).is_some())
            .unwrap_or(lighter);
        let second = 1 - first;
        let kind = kind_from(join.kind, first);
        let may_filter = !kind.keeps_unmatched_right() && !join.nulls_match;
        let links = if may_filter {
            links(join, first)
        } else {
            Vec::new()
        };
        let are_keys_wanted = links
            .iter()
            .any(|link| self.is_worth_filtering(&origins[first], &origins[second], link));
        let first_side = self.open_first(&origins[first], are_keys_wanted)?;
        if let Some(nothing) = self.without_rows(node, &first_side, kind)? {
            return Ok(nothing);
        }

        for link in &links {
            origins[second] = self.with_runtime_filter(&first_side, &origins[second], link)?;
        }
        let mut sides = [first_side, self.open_side(&origins[second])?];
        let filtered_estimate = (*self.estimates.of(&origins[second])).clone();
        self.estimates.note(&node.inputs[second], filtered_estimate);
        sides.swap(LEFT, first);
        self.join_sides(node, join, sides)
    }

    /// An empty fragment in the place of the join `node`, if `side` has no rows and so leaves none.
    /// `kind` is the kind of the join with `side` on the left.
    pub(super) fn without_rows(
        &mut self,
        node: &Node,
        side: &Side,
        kind: JoinKind,
    ) -> Result<Option<Fragment>> {
        let gives_no_rows = self.is_empty(side) && !kind.keeps_unmatched_right();
        if !(self.is_enabled(Rule::SkipNeedless) && gives_no_rows) {
            return Ok(None);
        }
        self.record_decision(
            Rule::SkipNeedless,
            format!(
                "{} is empty, so the rest of its join does not run",
                side.fragment.name()
            ),
        );
        self.rows_from_driver("no rows", Vec::new(), &node.schema)
            .map(Some)
    }

    /// Chooses a strategy for the hash join `node`, and brings its sides together by a broadcast or
    /// a shuffle.
    pub(super) fn join_sides(
        &mut self,
        node: &Node,
        join: &Join,
        mut sides: [Side; 2],
    ) -> Result<Fragment> {
        // The side that runs first is one with a hint, or else the lighter one.
        let expected_build = usize::from(sides[RIGHT].expected.bytes < sides[LEFT].expected.bytes);
        let lighter = if self.is_enabled(Rule::SwitchJoins) {
            usize::from(sides[RIGHT].weight() < sides[LEFT].weight())
        } else {
            expected_build
        };
        let hinted = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| sides[side].fragment.hint.is_some());
        let hint = hinted
            .and_then(|side| sides[side].fragment.hint)
            .or(self.settings.join_strategy);
        let first = hinted.unwrap_or(lighter);
        let second = 1 - first;

        // A table is built from the first side, so its share of each task must fit.
        let fits = |layout: &Arc<Layout>| {
            sides[first].size().bytes / layout.tasks.len() as f64 * TABLE_OVERHEAD
                <= self.task_memory()
        };
        let layout = sides[second]
            .fragment
            .hashed_by(&join.keys[second])
            .filter(fits);
        let reducers = layout.as_ref().map_or_else(
            || self.reducers_for(sides[first].fragment.at_most),
            |layout| layout.reducers,
        );
        let tasks = sides[second].fragment.partitions;
        let mut comparison = Comparison {
            first: sides[first].expected,
            second: sides[second].size(),
            tasks,
            threads: self.threads(),
            is_partitioned: layout.is_some(),
            can_broadcast: can_broadcast(join.kind, first)
                || (tasks == 1 && self.settings.partitions.is_none()),
            task_memory: self.task_memory(),
            hint,
        };

        // Run the first side for the strategy that the estimates favour.
        let planned = comparison.choice();
        let route = if planned == Strategy::Broadcast {
            Route::Gather
        } else {
            Route::Hash(join.keys[first].clone(), reducers)
        };
        self.run_side(&mut sides[first], route)?;
        if let Some(nothing) =
            self.without_rows(node, &sides[first], kind_from(join.kind, first))?
        {
            return Ok(nothing);
        }

        // Whatever the setting, a side that is larger than expected must not outgrow the memory.
        if self.is_enabled(Rule::SwitchJoins) || sides[first].size().bytes > comparison.first.bytes
        {
            comparison.first = sides[first].size();
        }
        let on = join.keys_text(&node.inputs[LEFT].schema, &node.inputs[RIGHT].schema);
        if let Some(explanation) = &mut self.explanation {
            explanation.push_str(&format!("{:?} join on {on}:\n{comparison}", join.kind));
        }
        let strategy = comparison.choice();
        if strategy != planned && self.is_enabled(Rule::SwitchJoins) {
            let rows = comparison.first.rows;
            let guess = sides[first].expected.rows;
            self.record_decision(
                Rule::SwitchJoins,
                format!(
                    "{strategy} and not {planned} on {on}: \
                     a side has {rows:.0} rows, not {guess:.0}"
                ),
            );
        }

        if strategy == Strategy::Broadcast {
            self.note_swap(&on, expected_build, first, hinted);
            let build = sides[first].exchange.as_ref().expect("it has run");
            let probe = sides[second].fragment.clone();
            return Ok(with_table_of(
                first,
                node,
                join,
                build.whole()?.broadcast(),
                probe,
            ));
        }

        let inputs = self.shuffle_sides(join, &mut sides, first, reducers, layout.as_deref())?;
        let smaller =
            usize::from(inputs[RIGHT].largest_task_bytes < inputs[LEFT].largest_task_bytes);
        let build = if self.is_enabled(Rule::SwitchJoins) {
            smaller
        } else {
            first
        };
        self.note_swap(&on, expected_build, build, hinted);
        let [left, right] = inputs.map(|input| input.fragment);
        Ok(if build == LEFT {
            with_table_of(LEFT, node, join, left, right)
        } else {
            with_table_of(RIGHT, node, join, right, left)
        })
    }

    /// Partitions both sides alike by the join's keys. If the second side has a `layout` already,
    /// only the side at `first` is shuffled, to match it.
    fn shuffle_sides(
        &mut self,
        join: &Join,
        sides: &mut [Side; 2],
        first: usize,
        reducers: usize,
        layout: Option<&Layout>,
    ) -> Result<[JoinInput; 2]> {
        let Some(layout) = layout else {
            let exchanges = [
                self.hash_side(&mut sides[LEFT], join.keys[LEFT].clone(), reducers)?,
                self.hash_side(&mut sides[RIGHT], join.keys[RIGHT].clone(), reducers)?,
            ];
            return self.join_tasks(join, &exchanges);
        };
        let hashed = self.hash_side(&mut sides[first], join.keys[first].clone(), reducers)?;
        let shuffled = hashed.for_join(layout.tasks.clone(), join.keys[first].clone())?;
        // This side has not run, so the size of its tasks is unknown.
        let in_place = JoinInput {
            fragment: sides[1 - first].fragment.clone(),
            largest_task_bytes: f64::MAX,
        };
        Ok(if first == LEFT {
            [shuffled, in_place]
        } else {
            [in_place, shuffled]
        })
    }

    /// Shuffles `side` by the hash of `keys`, unless it was shuffled so when it ran.
    fn hash_side(&mut self, side: &mut Side, keys: Vec<Expr>, reducers: usize) -> Result<Exchange> {
        match side.exchange.take() {
            Some(exchange) if exchange.by_reducer.len() == reducers && reducers > 1 => Ok(exchange),
            _ => self.exchange(&side.fragment, &side.origin, Route::Hash(keys, reducers)),
        }
    }

    /// Records a decision if real sizes have made `build` the build side in place of `expected`.
    fn note_swap(&mut self, on: &str, expected: usize, build: usize, hinted: Option<usize>) {
        if build != expected
            && hinted != Some(build)
            && self.is_enabled(Rule::SwitchJoins)
            && self.explanation.is_none()
        {
            self.record_decision(
                Rule::SwitchJoins,
                format!("the sides are swapped on {on}: the other one has proved smaller"),
            );
        }
    }
}

/// Whether `side` may go to every task. A join that emits rows of the broadcast side for their own
/// sake would emit them in every task.
pub(super) fn can_broadcast(kind: JoinKind, side: usize) -> bool {
    !kind_from(kind, side).tracks_left()
}

/// The kind of the join if `side` were its left one.
pub(super) fn kind_from(kind: JoinKind, side: usize) -> JoinKind {
    if side == LEFT { kind } else { kind.swapped() }
}

/// Each key of the side `source` that `join` compares with a bare column of the other side.
fn links(join: &Join, source: usize) -> Vec<Link> {
    let mut links = Vec::new();
    for (key, other) in join.keys[source].iter().zip(&join.keys[1 - source]) {
        if let Some(column) = other.as_column() {
            links.push(Link {
                key: key.clone(),
                column,
            });
        }
    }
    links
}

/// Runs `join`, which is `node`, with a table of the rows of `table`. Those stand for its input at
/// `side`, and `probe` for the other.
pub(super) fn with_table_of(
    side: usize,
    node: &Node,
    join: &Join,
    table: Fragment,
    probe: Fragment,
) -> Fragment {
    let join = if side == LEFT {
        join.clone()
    } else {
        join.swapped([node.inputs[LEFT].width(), node.inputs[RIGHT].width()])
    };
    Fragment::joined(join, table, probe, node.schema.clone())
}
