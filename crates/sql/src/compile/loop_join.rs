//! Joins without equal keys.

use datafusion::{
    common::JoinType,
    physical_plan::{
        ExecutionPlanProperties,
        execution_plan::replace_children_if_necessary,
        joins::{CrossJoinExec, NestedLoopJoinExec},
    },
};

use super::{
    Compiler, Fragment, Node, Size,
    join::{LEFT, RIGHT, can_broadcast, joined},
    strategy::TABLE_OVERHEAD,
};
use crate::{Result, error::Translate, plan::Strategy, run::Route};

/// How many pairs of rows are worth a task of their own.
const PAIRS_PER_TASK: f64 = 2e7;

impl Compiler {
    /// Compiles a join without equal keys. It compares every pair, so one side goes to every task.
    pub(super) fn loop_join(&mut self, node: &Node) -> Result<Fragment> {
        let origins = [node.children()[LEFT], node.children()[RIGHT]];
        let sides = [
            self.open_side(origins[LEFT])?,
            self.open_side(origins[RIGHT])?,
        ];
        let sizes = sides.each_ref().map(|side| side.expected);
        let sides = sides.map(|side| side.fragment);
        let join_type = node
            .downcast_ref::<NestedLoopJoinExec>()
            .map_or(JoinType::Inner, |join| *join.join_type());

        let may_swap = node.output_ordering().is_none()
            && sizes[RIGHT].bytes * TABLE_OVERHEAD <= self.task_memory();
        let is_lighter = sizes[RIGHT].bytes < sizes[LEFT].bytes && sides[LEFT].hint.is_none();
        let prefers_right = !can_broadcast(join_type, LEFT)
            || sides[RIGHT].hint == Some(Strategy::Broadcast)
            || is_lighter;
        let side = if prefers_right && can_broadcast(join_type, RIGHT) && may_swap {
            RIGHT
        } else {
            LEFT
        };
        let build = self.exchange(&sides[side], origins[side], Route::Gather)?;
        let mut probe = sides[1 - side].clone();
        let origin = origins[1 - side];

        // A small input can still mean a great many pairs.
        let by_pairs = (build.size().rows * sizes[1 - side].rows / PAIRS_PER_TASK) as usize;
        let max_tasks = self.reducers_for(Size::default());
        let tasks = self.partitions.unwrap_or(by_pairs.min(max_tasks));
        if !can_broadcast(join_type, side) {
            probe = self.gather(probe, origin)?;
        } else if tasks > 2 * probe.partitions && node.output_ordering().is_none() {
            let parts: Vec<_> = (0..tasks).map(|task| task..task + 1).collect();
            probe = self
                .exchange(&probe, origin, Route::RoundRobin(tasks))?
                .by_reducers(&parts, None, false)?;
        }

        let mut children = [build.whole()?.broadcast()?, probe.plan.clone()];
        children.swap(LEFT, side);
        let mut plan = replace_children_if_necessary(node.clone(), children.into()).planned()?;
        if side == RIGHT {
            if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
                plan = join.swap_inputs().planned()?;
            } else if let Some(join) = plan.downcast_ref::<CrossJoinExec>() {
                plan = join.swap_inputs().planned()?;
            }
        }
        let pairs = Size {
            rows: probe.at_most.rows * build.size().rows.max(1.0),
            bytes: 0.0,
        };
        Ok(joined(probe, plan, pairs))
    }
}
