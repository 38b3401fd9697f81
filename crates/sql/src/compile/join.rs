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
    exchange::{Exchange, JoinInput},
    graph::{Graph, Link},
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

// The positions of a join's sides, in any pair of things that has one for each.
pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// A compiled hash join.
pub(super) struct CompiledJoin {
    pub fragment: Fragment,
    /// The side that was broadcast, if any.
    broadcast_side: Option<usize>,
}

impl Compiler {
    /// Compiles `join`, which is `node`.
    pub(super) fn hash_join(&mut self, node: &Node, join: &HashJoinExec) -> Result<Fragment> {
        if let Some(projection) = join.projection.as_deref()
            && join.right().output_ordering().is_some()
        {
            // A sort may have been moved beneath the join, by a column that its projection hides.
            return self.join_then_project(join, projection);
        }
        if self.is_enabled(Rule::OrderJoins)
            && let Some(graph) = Graph::of(node)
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
        // its keys filter the other.
        let lighter = usize::from(self.weight(&origins[RIGHT]) < self.weight(&origins[LEFT]));
        let first = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| hint_of(&origins[side]).is_some())
            .unwrap_or(lighter);
        let second = 1 - first;
        let kind = kind_from(*join.join_type(), first);
        let may_filter =
            needs_partners(kind) && join.null_equality() == NullEquality::NullEqualsNothing;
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
        self.estimates
            .note(node.children()[second], filtered_estimate);
        sides.swap(LEFT, first);
        let joined = self.join_sides(node, sides)?;

        // The plan may count on the order of the streamed side, which only a broadcast of the left
        // one leaves alone.
        match node.output_ordering() {
            Some(order) if joined.broadcast_side != Some(LEFT) => {
                self.sort_rows(joined.fragment, node, order, order)
            }
            _ => Ok(joined.fragment),
        }
    }

    /// Compiles `join` with all its columns, and applies its `projection` as a step of its own.
    fn join_then_project(&mut self, join: &HashJoinExec, projection: &[usize]) -> Result<Fragment> {
        let whole: Node = Arc::new(join.with_projection(None).planned()?);
        let joined = self.compile(&whole)?;
        let schema = whole.schema();
        let columns = projection.iter().map(|&position| {
            let name = schema.field(position).name().clone();
            (column(&schema, position), name)
        });
        let plan = ProjectionExec::try_new(columns, joined.plan.clone()).planned()?;
        Ok(joined.with_plan(Arc::new(plan)))
    }

    /// An empty fragment in the place of the join `node`, if `side` has no rows and so leaves none.
    /// `kind` is the kind of the join with `side` on the left.
    pub(super) fn without_rows(
        &mut self,
        node: &Node,
        side: &Side,
        kind: JoinType,
    ) -> Result<Option<Fragment>> {
        if !(self.is_enabled(Rule::SkipNeedless) && self.is_empty(side) && needs_partners(kind)) {
            return Ok(None);
        }
        self.record_decision(
            Rule::SkipNeedless,
            format!(
                "{} is empty, so the rest of its join does not run",
                side.fragment.name()
            ),
        );
        self.rows_from_driver("no rows", Vec::new(), node.equivalence_properties().clone())
            .map(Some)
    }

    /// Chooses a strategy for the hash join `node`, and brings its sides together by a broadcast or
    /// a shuffle.
    pub(super) fn join_sides(&mut self, node: &Node, mut sides: [Side; 2]) -> Result<CompiledJoin> {
        let join = node
            .downcast_ref::<HashJoinExec>()
            .expect("it is a hash join");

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
            .or(self.strategy);
        let first = hinted.unwrap_or(lighter);
        let second = 1 - first;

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
                || (tasks == 1 && self.partitions.is_none()),
            task_memory: self.task_memory(),
            hint,
        };

        // Run the first side for the strategy that the estimates favour.
        let planned = comparison.choice();
        let route = if planned == Strategy::Broadcast {
            Route::Gather
        } else {
            Route::Hash(keys(join, first), reducers)
        };
        self.run_side(&mut sides[first], route)?;
        if let Some(nothing) =
            self.without_rows(node, &sides[first], kind_from(*join.join_type(), first))?
        {
            return Ok(CompiledJoin {
                fragment: nothing,
                broadcast_side: Some(LEFT),
            });
        }

        // Whatever the setting, a side that is larger than expected must not outgrow the memory.
        if self.is_enabled(Rule::SwitchJoins) || sides[first].size().bytes > comparison.first.bytes
        {
            comparison.first = sides[first].size();
        }
        let on = describe_keys(join);
        if let Some(explanation) = &mut self.explanation {
            explanation.push_str(&format!("{} join on {on}:\n{comparison}", join.join_type()));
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
            return Ok(CompiledJoin {
                fragment: self.broadcast_join(join, first, build, probe)?,
                broadcast_side: Some(first),
            });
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
        Ok(CompiledJoin {
            fragment: self.shuffled_join(join, inputs, build, strategy)?,
            broadcast_side: None,
        })
    }

    /// Partitions both sides alike by the join's keys. If the second side has a `layout` already,
    /// only the side at `first` is shuffled, to match it.
    fn shuffle_sides(
        &mut self,
        join: &HashJoinExec,
        sides: &mut [Side; 2],
        first: usize,
        reducers: usize,
        layout: Option<&Layout>,
    ) -> Result<[JoinInput; 2]> {
        let Some(layout) = layout else {
            let exchanges = [
                self.hash_side(&mut sides[LEFT], keys(join, LEFT), reducers)?,
                self.hash_side(&mut sides[RIGHT], keys(join, RIGHT), reducers)?,
            ];
            return self.join_tasks(join, &exchanges);
        };
        let hashed = self.hash_side(&mut sides[first], keys(join, first), reducers)?;
        let shuffled = hashed.for_join(layout.tasks.clone(), keys(join, first))?;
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

    /// Joins in the tasks of `probe`, each of which reads all of `build`. `side` is the side of
    /// `join` that `build` stands for.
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

    /// Joins two inputs that are partitioned alike, with a table of the one at `build`. If skew has
    /// made a table too large, it sorts and merges whatever the `strategy`.
    fn shuffled_join(
        &self,
        join: &HashJoinExec,
        inputs: [JoinInput; 2],
        build: usize,
        strategy: Strategy,
    ) -> Result<Fragment> {
        let largest = inputs[build].largest_task_bytes;
        let [left, right] = inputs.map(|input| input.fragment);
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
            sort_merge_join(join, &left.plan, &right.plan)?
        };
        Ok(joined(right, plan, left.at_most).limit_determinism(left.determinism))
    }

    /// Compiles the join of a `NOT IN`. That must know whether its subquery has any null, or any
    /// row at all, so that side is never divided.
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

/// Whether `side` may go to every task. A join that emits rows of the broadcast side for their own
/// sake would emit them in every task.
pub(super) fn can_broadcast(join_type: JoinType, side: usize) -> bool {
    use JoinType::*;
    matches!(
        kind_from(join_type, side),
        Inner | Right | RightSemi | RightAnti | RightMark
    )
}

/// The kind of the join if `side` were its left one.
pub(super) fn kind_from(join_type: JoinType, side: usize) -> JoinType {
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

/// The keys of one side of `join`.
pub(super) fn keys(join: &HashJoinExec, side: usize) -> Vec<Expr> {
    join.on()
        .iter()
        .map(|(left, right)| [left, right][side].clone())
        .collect()
}

/// Each key of the side `source` that `join` compares with a bare column of the other side.
fn links(join: &HashJoinExec, source: usize) -> Vec<Link> {
    let mut links = Vec::new();
    for (key, other) in keys(join, source).into_iter().zip(keys(join, 1 - source)) {
        if let Some(column) = as_column(&other) {
            links.push(Link { key, column });
        }
    }
    links
}

/// The equalities of `join`, as explanations and decisions print them.
fn describe_keys(join: &HashJoinExec) -> String {
    let equalities: Vec<String> = join
        .on()
        .iter()
        .map(|(left, right)| format!("{left} = {right}"))
        .collect();
    equalities.join(", ")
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

/// `join` over new children, as a sort of each and a merge.
fn sort_merge_join(join: &HashJoinExec, left: &Node, right: &Node) -> Result<Node> {
    let options = vec![SortOptions::default(); join.on().len()];
    let left_keys = merge_keys(join, LEFT)?;
    let right_keys = merge_keys(join, RIGHT)?;
    let merge = SortMergeJoinExec::try_new(
        sorted(left.clone(), &left_keys)?,
        sorted(right.clone(), &right_keys)?,
        left_keys.into_iter().zip(right_keys).collect(),
        join.filter().cloned(),
        *join.join_type(),
        options,
        join.null_equality(),
    )
    .planned()?;
    let projection = join.projection.as_deref().map(<[usize]>::to_vec);
    Ok(Arc::new(merge.with_projection(projection).planned()?))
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
    .limit_determinism(Determinism::Unordered)
}
