//! Joins: broadcast a small side, or else shuffle both by their keys.
//!
//! DataFusion builds its table from the left child, and streams the right one past it.

use std::sync::Arc;

use datafusion::{
    arrow::compute::SortOptions,
    common::JoinType,
    physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr, expressions::Column},
    physical_plan::{
        ExecutionPlanProperties,
        execution_plan::replace_children_if_necessary,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec},
        projection::ProjectionExec,
        sorts::sort::SortExec,
    },
};
use fatwood_core::internal::Determinism;

use super::{
    Compiler, Fragment, Node, Size,
    exchange::Exchange,
    strategy::{Comparison, TABLE_OVERHEAD},
};
use crate::{
    Error, Result,
    error::Translate,
    plan::Strategy,
    run::{Route, row_width},
};

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// A join that emits rows of the broadcast side for their own sake would emit them in every task.
fn can_broadcast(join_type: JoinType, side: usize) -> bool {
    use JoinType::*;
    matches!(if side == LEFT { join_type } else { join_type.swap() }, Inner | Right | RightSemi | RightAnti | RightMark)
}

impl Compiler {
    pub(super) fn hash_join(&mut self, node: &Node, join: &HashJoinExec) -> Result<Fragment> {
        if let Some(kept) = join.projection.as_deref().filter(|_| join.right().output_ordering().is_some()) {
            // A sort may have been moved beneath the join, by a column that its projection hides.
            let whole: Node = Arc::new(join.with_projection(None).planned()?);
            let (joined, schema) = (self.compile(&whole)?, whole.schema());
            let column = |&position: &usize| {
                let name = schema.field(position).name();
                (Arc::new(Column::new(name, position)) as Arc<dyn PhysicalExpr>, name.clone())
            };
            let plan = ProjectionExec::try_new(kept.iter().map(column), joined.plan.clone()).planned()?;
            return Ok(joined.with_plan(Arc::new(plan)));
        }
        let origins = [join.left(), join.right()];
        let sides = [self.compile(origins[LEFT])?, self.compile(origins[RIGHT])?];
        if join.null_aware {
            return self.null_aware_join(node, join, sides);
        }
        let keys = |side: usize| -> Vec<Arc<dyn PhysicalExpr>> {
            join.on().iter().map(|pair| [&pair.0, &pair.1][side].clone()).collect()
        };
        let estimates = [sides[LEFT].estimate(), sides[RIGHT].estimate()];
        let smaller = if estimates[LEFT].bytes <= estimates[RIGHT].bytes { LEFT } else { RIGHT };
        let hinted = [smaller, 1 - smaller].into_iter().find(|&side| sides[side].hint.is_some());
        let hint = hinted.and_then(|side| sides[side].hint).or(self.strategy);
        let first = hinted.unwrap_or(smaller);
        let second = 1 - first;
        // A table is built from the first side, so its share of each task must fit.
        let layout = sides[second]
            .hashed_by(&keys(second))
            .filter(|layout| estimates[first].bytes / layout.tasks.len() as f64 * TABLE_OVERHEAD <= self.task_memory());
        let reducers =
            layout.as_ref().map_or_else(|| self.reducers_for(sides[first].at_most), |layout| layout.reducers);

        // The side that seems smaller runs first. If it is small indeed, the other is never shuffled.
        let one = self.exchange(&sides[first], origins[first], Route::Hash(keys(first), reducers))?;
        let is_only_reader = sides[second].partitions == 1 && self.partitions.is_none();
        let comparison = Comparison {
            first: one.size(),
            second: estimates[second],
            tasks: sides[second].partitions,
            is_partitioned: layout.is_some(),
            reducers,
            can_broadcast: can_broadcast(*join.join_type(), first) || is_only_reader,
            task_memory: self.task_memory(),
            hint,
        };
        if let Some(explanation) = &mut self.explanation {
            let on: Vec<String> = join.on().iter().map(|(left, right)| format!("{left} = {right}")).collect();
            explanation.push_str(&format!("{} join on {}:\n{comparison}", join.join_type(), on.join(", ")));
        }
        let (joined, build) = match comparison.choice() {
            Strategy::Broadcast => (self.broadcast_join(join, first, &one, sides[second].clone())?, Some(first)),
            strategy => {
                let other = layout
                    .is_none()
                    .then(|| self.exchange(&sides[second], origins[second], Route::Hash(keys(second), reducers)))
                    .transpose()?;
                let tasks = layout.map_or_else(
                    || self.tasks_for(&[&one].into_iter().chain(&other).collect::<Vec<_>>()),
                    |layout| layout.tasks.clone(),
                );
                let read = |exchange: &Exchange, side| {
                    let largest = tasks.iter().map(|task| exchange.size_of(task).bytes).fold(0.0, f64::max);
                    Ok::<_, Error>((exchange.laid_out(tasks.clone(), keys(side))?, largest))
                };
                let mut inputs = [
                    read(&one, first)?,
                    other.as_ref().map_or(Ok((sides[second].clone(), f64::MAX)), |other| read(other, second))?,
                ];
                inputs.swap(LEFT, first);
                (self.shuffled_join(join, inputs, [keys(LEFT), keys(RIGHT)], strategy)?, None)
            }
        };
        // The plan may count on the order of the streamed side, which only a broadcast of the left one leaves alone.
        match node.output_ordering().filter(|_| build != Some(LEFT)) {
            Some(order) => self.sort_rows(joined, node, order, order),
            None => Ok(joined),
        }
    }

    fn broadcast_join(&self, join: &HashJoinExec, side: usize, build: &Exchange, probe: Fragment) -> Result<Fragment> {
        let mut children = [build.whole()?.broadcast()?, probe.plan.clone()];
        children.swap(LEFT, side);
        let plan = with_build_side(join, children, side, PartitionMode::CollectLeft)?;
        Ok(joined(probe, plan, build.size()))
    }

    /// Each input comes with the bytes of its largest task. If skew has made both too large for a table, it merges after all.
    fn shuffled_join(
        &self,
        join: &HashJoinExec,
        inputs: [(Fragment, f64); 2],
        keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
        strategy: Strategy,
    ) -> Result<Fragment> {
        let [(left, largest_left), (right, largest_right)] = inputs;
        let build = if largest_left <= largest_right { LEFT } else { RIGHT };
        let plan = if strategy == Strategy::ShuffledHash
            && largest_left.min(largest_right) * TABLE_OVERHEAD <= self.task_memory()
        {
            with_build_side(join, [left.plan.clone(), right.plan.clone()], build, PartitionMode::Partitioned)?
        } else {
            // Sorts can spill, and a hash table cannot.
            let options = vec![SortOptions::default(); join.on().len()];
            let (left, right) = (sorted(left.plan.clone(), &keys[LEFT])?, sorted(right.plan.clone(), &keys[RIGHT])?);
            let merge = SortMergeJoinExec::try_new(
                left,
                right,
                join.on().to_vec(),
                join.filter().cloned(),
                *join.join_type(),
                options,
                join.null_equality(),
            );
            Arc::new(
                merge
                    .and_then(|merge| merge.with_projection(join.projection.as_deref().map(<[usize]>::to_vec)))
                    .planned()?,
            )
        };
        Ok(joined(right, plan, left.at_most).at_best(left.determinism))
    }

    /// `NOT IN` must know whether its subquery has any null, or any row at all, so that side is never divided.
    fn null_aware_join(&mut self, node: &Node, join: &HashJoinExec, [left, right]: [Fragment; 2]) -> Result<Fragment> {
        let is_plain = join.on().len() == 1 && join.filter().is_none() && node.output_ordering().is_none();
        if *join.join_type() == JoinType::LeftAnti && is_plain {
            let build = self.exchange(&right, join.right(), Route::Gather)?;
            return self.broadcast_join(join, RIGHT, &build, left);
        }
        let probe = if *join.join_type() == JoinType::RightAnti { right } else { self.gather(right, join.right())? };
        let build = self.exchange(&left, join.left(), Route::Gather)?;
        self.broadcast_join(join, LEFT, &build, probe)
    }

    /// A join without equal keys compares every pair, so one side goes to every task.
    pub(super) fn loop_join(&mut self, node: &Node) -> Result<Fragment> {
        let origins = [node.children()[LEFT], node.children()[RIGHT]];
        let sides = [self.compile(origins[LEFT])?, self.compile(origins[RIGHT])?];
        let join_type = node.downcast_ref::<NestedLoopJoinExec>().map_or(JoinType::Inner, |join| *join.join_type());
        let may_swap =
            node.output_ordering().is_none() && sides[RIGHT].estimate().bytes * TABLE_OVERHEAD <= self.task_memory();
        let prefers_right = !can_broadcast(join_type, LEFT) || sides[RIGHT].hint == Some(Strategy::Broadcast);
        let side = if prefers_right && can_broadcast(join_type, RIGHT) && may_swap { RIGHT } else { LEFT };
        let build = self.exchange(&sides[side], origins[side], Route::Gather)?;
        let (mut probe, origin) = (sides[1 - side].clone(), origins[1 - side]);

        // A small input can still mean a great many pairs.
        const PAIRS_PER_TASK: f64 = 2e7;
        let tasks = self.partitions.unwrap_or(
            ((build.size().rows * probe.estimate().rows / PAIRS_PER_TASK) as usize)
                .min(self.reducers_for(Size::default())),
        );
        if !can_broadcast(join_type, side) {
            probe = self.gather(probe, origin)?;
        } else if tasks > 2 * probe.partitions && node.output_ordering().is_none() {
            let parts: Vec<_> = (0..tasks).map(|task| task..task + 1).collect();
            probe = self.exchange(&probe, origin, Route::RoundRobin(tasks))?.by_reducers(&parts, None, false)?;
        }

        let mut children = [build.whole()?.broadcast()?, probe.plan.clone()];
        children.swap(LEFT, side);
        let mut plan = replace_children_if_necessary(node.clone(), children.into()).planned()?;
        if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>().filter(|_| side == RIGHT) {
            plan = join.swap_inputs().planned()?;
        } else if let Some(join) = plan.downcast_ref::<CrossJoinExec>().filter(|_| side == RIGHT) {
            plan = join.swap_inputs().planned()?;
        }
        let pairs = probe.at_most.rows * build.size().rows.max(1.0);
        Ok(joined(probe, plan, Size { rows: pairs, bytes: 0.0 }))
    }
}

/// `join` over new children, which are in its own order, with its table built from the one at `build`.
fn with_build_side(join: &HashJoinExec, children: [Node; 2], build: usize, mode: PartitionMode) -> Result<Node> {
    let rebuilt = || {
        let join = join
            .builder()
            .reset_state()
            .with_partition_mode(mode)
            .with_new_children(children.into())?
            .recompute_properties()
            .build()?;
        if build == LEFT { Ok(Arc::new(join) as Node) } else { join.swap_inputs(mode) }
    };
    rebuilt().planned()
}

fn sorted(input: Node, keys: &[Arc<dyn PhysicalExpr>]) -> Result<Node> {
    let order = LexOrdering::new(keys.iter().cloned().map(PhysicalSortExpr::new_default));
    Ok(Arc::new(SortExec::new(order.ok_or_else(|| Error::Plan("a hash join has no keys".into()))?, input)))
}

/// The tasks of `probe`, running a join. Most joins follow a foreign key, and are no longer than their longer side.
fn joined(probe: Fragment, plan: Node, other: Size) -> Fragment {
    let rows = probe.at_most.rows.max(other.rows);
    let at_most = Size { rows, bytes: rows * row_width(&plan.schema()) as f64 };
    Fragment { plan, at_most, hint: None, ..probe }.at_best(Determinism::Unordered)
}
