//! Joins: broadcast a small side, or else shuffle both by their keys.
//!
//! The operator builds its table from the left child, and streams the right one past it.

use std::sync::Arc;

use datafusion::{
    arrow::compute::SortOptions,
    common::{JoinType, NullEquality},
    physical_expr::{LexOrdering, PhysicalSortExpr},
    physical_plan::{
        ExecutionPlanProperties,
        joins::{HashJoinExec, PartitionMode, SortMergeJoinExec},
        projection::ProjectionExec,
        sorts::sort::SortExec,
    },
};
use fatwood_core::internal::Determinism;

use super::{
    Compiler, Expr, Fragment, Layout, Node, Rule, Size,
    columns::{as_column, column},
    exchange::Exchange,
    graph::Graph,
    side::{Side, hint_of},
    strategy::{Comparison, TABLE_OVERHEAD},
};
use crate::{
    Error, Result,
    error::Translate,
    plan::Strategy,
    run::{Route, row_width},
    semantics::normalised_key,
};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// A join that emits rows of the broadcast side for their own sake would emit them in every task.
pub(super) fn can_broadcast(join_type: JoinType, side: usize) -> bool {
    use JoinType::*;
    matches!(
        kind_from(join_type, side),
        Inner | Right | RightSemi | RightAnti | RightMark
    )
}

/// The kind of the join if `side` were its left one.
fn kind_from(join_type: JoinType, side: usize) -> JoinType {
    if side == LEFT {
        join_type
    } else {
        join_type.swap()
    }
}

/// Whether a row of the right side counts only if it has a partner.
fn needs_partners(kind: JoinType) -> bool {
    use JoinType::*;
    !matches!(kind, Right | Full | RightAnti | RightMark)
}

pub(super) fn keys(join: &HashJoinExec, side: usize) -> Vec<Expr> {
    join.on()
        .iter()
        .map(|pair| [&pair.0, &pair.1][side].clone())
        .collect()
}

impl Compiler {
    pub(super) fn hash_join(&mut self, node: &Node, join: &HashJoinExec) -> Result<Fragment> {
        if let Some(kept) = join
            .projection
            .as_deref()
            .filter(|_| join.right().output_ordering().is_some())
        {
            // A sort may have been moved beneath the join, by a column that its projection hides.
            let whole: Node = Arc::new(join.with_projection(None).planned()?);
            let joined = self.compile(&whole)?;
            let schema = whole.schema();
            let column = |&position: &usize| {
                (
                    column(&schema, position),
                    schema.field(position).name().clone(),
                )
            };
            let plan =
                ProjectionExec::try_new(kept.iter().map(column), joined.plan.clone()).planned()?;
            return Ok(joined.with_plan(Arc::new(plan)));
        }
        if let Some(graph) = self
            .may(Rule::OrderJoins)
            .then(|| Graph::of(node))
            .flatten()
        {
            return self.ordered_joins(node, graph);
        }
        let mut origins = [join.left().clone(), join.right().clone()];
        if join.null_aware {
            let sides = [
                self.compile(&origins[LEFT])?,
                self.compile(&origins[RIGHT])?,
            ];
            return self.null_aware_join(node, join, sides);
        }

        // The side that seems smaller runs first. If it is empty the other may never run, and else
        // its keys sieve the other.
        let lighter = usize::from(self.weight(&origins[RIGHT]) < self.weight(&origins[LEFT]));
        let first = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| hint_of(&origins[side]).is_some())
            .unwrap_or(lighter);
        let second = 1 - first;
        let kind = kind_from(*join.join_type(), first);
        let may_sieve =
            needs_partners(kind) && join.null_equality() == NullEquality::NullEqualsNothing;
        let links = keys(join, first)
            .into_iter()
            .zip(keys(join, second))
            .filter(|_| may_sieve);
        let links: Vec<_> = links
            .filter_map(|(key, other)| Some((key, as_column(&other)?)))
            .collect();
        let are_keys_wanted = links.iter().any(|(key, column)| {
            self.is_worth_sieving(&origins[first], key, &origins[second], *column)
        });
        let one = self.lead(&origins[first], are_keys_wanted)?;
        if let Some(nothing) = self.without_rows(node, &one, kind)? {
            return Ok(nothing);
        }
        for (key, column) in &links {
            origins[second] = self.sieved(&one, key, &origins[second], *column)?;
        }
        let mut sides = [one, self.open(&origins[second])?];
        let known = (*self.estimates.of(&origins[second])).clone();
        self.estimates.note(node.children()[second], known);
        sides.swap(LEFT, first);
        let (joined, broadcast) = self.meet(node, sides)?;
        // The plan may count on the order of the streamed side, which only a broadcast of the left
        // one leaves alone.
        match node.output_ordering().filter(|_| broadcast != Some(LEFT)) {
            Some(order) => self.sort_rows(joined, node, order, order),
            None => Ok(joined),
        }
    }

    /// No rows in the place of `node`, if `side`, the left one in this `kind` of join, has none and
    /// so leaves none.
    pub(super) fn without_rows(
        &mut self,
        node: &Node,
        side: &Side,
        kind: JoinType,
    ) -> Result<Option<Fragment>> {
        if !(self.may(Rule::SkipNeedless) && self.is_empty(side) && needs_partners(kind)) {
            return Ok(None);
        }
        self.decided(
            Rule::SkipNeedless,
            format!(
                "{} is empty, so the rest of its join does not run",
                side.fragment.name()
            ),
        );
        self.held("no rows", Vec::new(), node.equivalence_properties().clone())
            .map(Some)
    }

    /// Brings the sides of a hash join together. It also gives the side that it has broadcast, if
    /// any.
    pub(super) fn meet(
        &mut self,
        node: &Node,
        mut sides: [Side; 2],
    ) -> Result<(Fragment, Option<usize>)> {
        let join = node
            .downcast_ref::<HashJoinExec>()
            .expect("it is a hash join");
        let expected = usize::from(sides[RIGHT].expected.bytes < sides[LEFT].expected.bytes);
        let lighter = if self.may(Rule::SwitchJoins) {
            usize::from(sides[RIGHT].weight() < sides[LEFT].weight())
        } else {
            expected
        };
        let hinted = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| sides[side].fragment.hint.is_some());
        let hint = hinted
            .and_then(|side| sides[side].fragment.hint)
            .or(self.strategy);
        let (first, second) = hinted.map_or((lighter, 1 - lighter), |side| (side, 1 - side));
        // A table is built from the first side, so its share of each task must fit.
        let fits = |layout: &Arc<Layout>| {
            sides[first].size().bytes / layout.tasks.len() as f64 * TABLE_OVERHEAD
                <= self.task_memory()
        };
        let layout = sides[second]
            .fragment
            .hashed_by(&keys(join, second))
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
            threads: self.context.default_parallelism(),
            is_partitioned: layout.is_some(),
            reducers,
            can_broadcast: can_broadcast(*join.join_type(), first)
                || tasks == 1 && self.partitions.is_none(),
            task_memory: self.task_memory(),
            hint,
        };

        let planned = comparison.choice();
        let by_keys = |side| Route::Hash(keys(join, side), reducers);
        self.run_side(
            &mut sides[first],
            if planned == Strategy::Broadcast {
                Route::Gather
            } else {
                by_keys(first)
            },
        )?;
        if let Some(nothing) =
            self.without_rows(node, &sides[first], kind_from(*join.join_type(), first))?
        {
            return Ok((nothing, Some(LEFT)));
        }
        // Whatever the setting, a side that is larger than expected must not outgrow the memory.
        if self.may(Rule::SwitchJoins) || sides[first].size().bytes > comparison.first.bytes {
            comparison.first = sides[first].size();
        }
        let on = Vec::from_iter(
            join.on()
                .iter()
                .map(|(left, right)| format!("{left} = {right}")),
        )
        .join(", ");
        if let Some(explanation) = &mut self.explanation {
            explanation.push_str(&format!("{} join on {on}:\n{comparison}", join.join_type()));
        }
        let strategy = comparison.choice();
        if strategy != planned && self.may(Rule::SwitchJoins) {
            let rows = comparison.first.rows;
            let guess = sides[first].expected.rows;
            self.decided(
                Rule::SwitchJoins,
                format!("{strategy} and not {planned} on {on}: a side has {rows:.0} rows, not {guess:.0}"),
            );
        }
        if strategy == Strategy::Broadcast {
            self.note_swap(&on, expected, first, hinted);
            let build = sides[first].ran.as_ref().expect("it has run");
            return Ok((
                self.broadcast_join(join, first, build, sides[second].fragment.clone())?,
                Some(first),
            ));
        }

        let mut inputs = sides
            .each_ref()
            .map(|side| (side.fragment.clone(), f64::MAX));
        let mut hashed = |side: usize| match sides[side]
            .ran
            .take()
            .filter(|ran| ran.by_reducer.len() == reducers && reducers > 1)
        {
            Some(ran) => Ok(ran),
            None => self.exchange(&sides[side].fragment, &sides[side].origin, by_keys(side)),
        };
        if let Some(layout) = layout {
            inputs[first] = hashed(first)?.for_join(layout.tasks.clone(), keys(join, first))?;
        } else {
            let exchanges = [hashed(LEFT)?, hashed(RIGHT)?];
            inputs = self.join_tasks(join, &exchanges)?;
        }
        let smaller = usize::from(inputs[RIGHT].1 < inputs[LEFT].1);
        let build = if self.may(Rule::SwitchJoins) {
            smaller
        } else {
            first
        };
        self.note_swap(&on, expected, build, hinted);
        Ok((self.shuffled_join(join, inputs, build, strategy)?, None))
    }

    fn note_swap(&mut self, on: &str, expected: usize, build: usize, hinted: Option<usize>) {
        if build != expected
            && hinted != Some(build)
            && self.may(Rule::SwitchJoins)
            && self.explanation.is_none()
        {
            self.decided(
                Rule::SwitchJoins,
                format!("the sides are swapped on {on}: the other one has proved smaller"),
            );
        }
    }

    fn broadcast_join(
        &self,
        join: &HashJoinExec,
        side: usize,
        build: &Exchange,
        probe: Fragment,
    ) -> Result<Fragment> {
        let mut children = [build.whole()?.broadcast()?, probe.plan.clone()];
        children.swap(LEFT, side);
        let plan = with_build_side(join, children, side, PartitionMode::CollectLeft)?;
        Ok(joined(probe, plan, build.size()))
    }

    /// Each input comes with the bytes of its largest task. If skew has made a table too large, it
    /// merges after all.
    fn shuffled_join(
        &self,
        join: &HashJoinExec,
        inputs: [(Fragment, f64); 2],
        build: usize,
        strategy: Strategy,
    ) -> Result<Fragment> {
        let largest = inputs[build].1;
        let [(left, _), (right, _)] = inputs;
        let plan = if strategy == Strategy::ShuffledHash
            && largest * TABLE_OVERHEAD <= self.task_memory()
        {
            with_build_side(
                join,
                [left.plan.clone(), right.plan.clone()],
                build,
                PartitionMode::Partitioned,
            )?
        } else {
            // Sorts can spill, and a hash table cannot.
            let options = vec![SortOptions::default(); join.on().len()];
            let left_keys = merge_keys(join, LEFT)?;
            let right_keys = merge_keys(join, RIGHT)?;
            let merge = SortMergeJoinExec::try_new(
                sorted(left.plan.clone(), &left_keys)?,
                sorted(right.plan.clone(), &right_keys)?,
                left_keys.into_iter().zip(right_keys).collect(),
                join.filter().cloned(),
                *join.join_type(),
                options,
                join.null_equality(),
            );
            Arc::new(
                merge
                    .and_then(|merge| {
                        merge.with_projection(join.projection.as_deref().map(<[usize]>::to_vec))
                    })
                    .planned()?,
            )
        };
        Ok(joined(right, plan, left.at_most).at_best(left.determinism))
    }

    /// `NOT IN` must know whether its subquery has any null, or any row at all, so that side is
    /// never divided.
    fn null_aware_join(
        &mut self,
        node: &Node,
        join: &HashJoinExec,
        [left, right]: [Fragment; 2],
    ) -> Result<Fragment> {
        let is_plain =
            join.on().len() == 1 && join.filter().is_none() && node.output_ordering().is_none();
        if *join.join_type() == JoinType::LeftAnti && is_plain {
            let build = self.exchange(&right, join.right(), Route::Gather)?;
            return self.broadcast_join(join, RIGHT, &build, left);
        }
        let probe = if *join.join_type() == JoinType::RightAnti {
            right
        } else {
            self.gather(right, join.right())?
        };
        let build = self.exchange(&left, join.left(), Route::Gather)?;
        self.broadcast_join(join, LEFT, &build, probe)
    }
}

/// `join` over new children, which are in its own order, with its table built from the one at
/// `build`.
fn with_build_side(
    join: &HashJoinExec,
    children: [Node; 2],
    build: usize,
    mode: PartitionMode,
) -> Result<Node> {
    let rebuilt = || {
        let join = join
            .builder()
            .reset_state()
            .with_partition_mode(mode)
            .with_new_children(children.into())?
            .recompute_properties()
            .build()?;
        if build == LEFT {
            Ok(Arc::new(join) as Node)
        } else {
            join.swap_inputs(mode)
        }
    };
    rebuilt().planned()
}

/// The keys of one side, in a form in which those that are equal also sort together.
fn merge_keys(join: &HashJoinExec, side: usize) -> Result<Vec<Expr>> {
    let schema = [join.left(), join.right()][side].schema();
    keys(join, side)
        .iter()
        .map(|key| normalised_key(key, &schema).planned())
        .collect()
}

fn sorted(input: Node, keys: &[Expr]) -> Result<Node> {
    let order = LexOrdering::new(keys.iter().cloned().map(PhysicalSortExpr::new_default));
    Ok(Arc::new(SortExec::new(
        order.ok_or_else(|| Error::Plan("a hash join has no keys".into()))?,
        input,
    )))
}

/// The tasks of `probe`, running a join. Most joins follow a foreign key, and are no longer than
/// their longer side.
pub(super) fn joined(probe: Fragment, plan: Node, other: Size) -> Fragment {
    let rows = probe.at_most.rows.max(other.rows);
    let at_most = Size {
        rows,
        bytes: rows * row_width(&plan.schema()) as f64,
    };
    Fragment {
        plan,
        at_most,
        hint: None,
        ..probe
    }
    .at_best(Determinism::Unordered)
}
