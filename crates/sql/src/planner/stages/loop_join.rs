//! Joins without equal keys.

use fatwood_execution::{exchange::Route, plan::Join};

use super::{
    Compiler, Fragment, Node, Size,
    join::{LEFT, RIGHT, can_broadcast, with_table_of},
    side::Side,
    strategy::TABLE_OVERHEAD,
};
use crate::{Result, logical::Strategy};

/// How many pairs of rows are worth a task of their own.
const PAIRS_PER_TASK: f64 = 2e7;

impl Compiler<'_> {
    /// Compiles `join`, which is `node` and has no keys. It compares every pair, so one side goes to
    /// every task.
    pub(super) fn loop_join(&mut self, node: &Node, join: &Join) -> Result<Fragment> {
        let sides = self.open_both(node, |compiler, side| {
            compiler.open_side(&node.inputs[side])
        })?;
        let side = self.side_to_broadcast(join, &sides);
        let build = self.exchange(&sides[side].fragment, &sides[side].origin, Route::Gather)?;

        // A small input can still mean a great many pairs.
        let other = &sides[1 - side];
        let by_pairs = (build.size().rows * other.expected.rows / PAIRS_PER_TASK) as usize;
        let max_tasks = self.reducers_for(Size::default());
        let tasks = self.settings.partitions.unwrap_or(by_pairs.min(max_tasks));

        let mut probe = other.fragment.clone();
        if !can_broadcast(join.kind, side) {
            probe = self.gather(probe, &other.origin)?;
        } else if tasks > 2 * probe.partitions && build.size().rows > 1.0 {
            let parts: Vec<_> = (0..tasks).map(|task| task..task + 1).collect();
            probe = self
                .exchange(&probe, &other.origin, Route::RoundRobin(tasks))?
                .by_reducers(&parts)?;
        }
        Ok(with_table_of(
            side,
            node,
            join,
            build.whole()?.broadcast(),
            probe,
        ))
    }

    /// The hinted side or else the lighter one, unless only the other can go to several tasks and is
    /// small enough for that.
    fn side_to_broadcast(&self, join: &Join, sides: &[Side; 2]) -> usize {
        let lighter = usize::from(sides[RIGHT].expected.bytes < sides[LEFT].expected.bytes);
        let preferred = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| sides[side].fragment.hint == Some(Strategy::Broadcast))
            .unwrap_or(lighter);

        let other = 1 - preferred;
        let other_fits = sides[other].expected.bytes * TABLE_OVERHEAD <= self.task_memory();
        if !can_broadcast(join.kind, preferred) && can_broadcast(join.kind, other) && other_fits {
            other
        } else {
            preferred
        }
    }
}
