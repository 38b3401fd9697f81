//! A join on equal keys: which side runs first, and what its rows then spare the other.
//!
//! The operator builds its table from the left child, and streams the right one past it.

use fatwood_execution::plan::{Join, JoinKind};

use super::{
    Compiler, Fragment, Node, Rule,
    branches::has_stages,
    graph::{Graph, Link},
    side::{Side, hint_of},
};
use crate::Result;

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
        let can_filter = links
            .iter()
            .any(|link| self.largest_filtered_scan(&origins[second], link).is_some());
        if !can_filter && origins.iter().all(has_stages) {
            let sides = self.open_both(node, |compiler, side| {
                if side == first {
                    compiler.open_first(&origins[side], false)
                } else {
                    compiler.open_side(&origins[side])
                }
            })?;
            return self.join_sides(node, join, sides);
        }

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
