//! Brings the two sides of a join together: broadcasts a small one, or else shuffles both by their
//! keys.
//!
//! One side, the *first*, runs before the choice is final, so that the choice rests on its real size.

use std::sync::Arc;

use fatwood_execution::{exchange::Route, plan::Join};

use super::{
    Compiler, Fragment, Node, Rule,
    clustering::Layout,
    exchange::{Exchange, JoinInput},
    join::{LEFT, RIGHT, can_broadcast, kind_from, with_table_of},
    side::Side,
    strategy::{Comparison, TABLE_OVERHEAD},
};
use crate::{Result, logical::Strategy};

/// A join whose sides have been compiled, and are still to meet.
struct Meeting<'a> {
    node: &'a Node,
    join: &'a Join,
    sides: [Side; 2],
    /// The position of the side that runs first: one with a hint, or else the lighter one.
    first: usize,
    /// How the second side is hashed by its keys already, if the first can be shuffled to match.
    layout: Option<Arc<Layout>>,
    /// Into how many pieces a shuffle would cut the sides.
    reducers: usize,
}

impl Compiler<'_> {
    /// Chooses a strategy for `join`, which is `node`, and joins its `sides` by it.
    pub(super) fn join_sides(
        &mut self,
        node: &Node,
        join: &Join,
        sides: [Side; 2],
    ) -> Result<Fragment> {
        let mut meeting = self.meeting(node, join, sides);
        let first = meeting.first;
        let comparison = self.comparison(&meeting);

        // Run the first side for the strategy that the estimates favour.
        let route = match comparison.choice() {
            Strategy::Broadcast => Route::Gather,
            Strategy::ShuffledHash => meeting.hash_route(first),
        };
        self.run_side(&mut meeting.sides[first], route)?;
        let kind = kind_from(join.kind, first);
        if let Some(nothing) = self.without_rows(node, &meeting.sides[first], kind)? {
            return Ok(nothing);
        }

        match self.final_choice(&meeting, comparison) {
            Strategy::Broadcast => self.broadcast_join(&meeting),
            Strategy::ShuffledHash => self.shuffled_join(&meeting),
        }
    }

    fn meeting<'a>(&self, node: &'a Node, join: &'a Join, sides: [Side; 2]) -> Meeting<'a> {
        let lighter = if self.is_enabled(Rule::SwitchJoins) {
            usize::from(sides[RIGHT].weight() < sides[LEFT].weight())
        } else {
            expected_smaller(&sides)
        };
        let first = [lighter, 1 - lighter]
            .into_iter()
            .find(|&side| sides[side].fragment.hint.is_some())
            .unwrap_or(lighter);
        let second = 1 - first;

        // A table is built from the first side, so its share of each task must fit.
        let table_bytes = sides[first].size().bytes * TABLE_OVERHEAD;
        let fits =
            |layout: &Arc<Layout>| table_bytes / layout.tasks.len() as f64 <= self.task_memory();
        let layout = sides[second]
            .fragment
            .hashed_by(&join.keys[second])
            .filter(fits);
        let reducers = match &layout {
            Some(layout) => layout.reducers,
            None => self.reducers_for(sides[first].fragment.at_most),
        };
        Meeting {
            node,
            join,
            sides,
            first,
            layout,
            reducers,
        }
    }

    /// What the strategies' costs depend on, before the first side has run.
    fn comparison(&self, meeting: &Meeting) -> Comparison {
        let first = &meeting.sides[meeting.first];
        let second = &meeting.sides[1 - meeting.first];
        let tasks = second.fragment.partitions;
        // With a single task, no kind of join repeats a broadcast row.
        let is_one_task = tasks == 1 && self.settings.partitions.is_none();
        Comparison {
            first: first.expected,
            second: second.size(),
            tasks,
            is_partitioned: meeting.layout.is_some(),
            can_broadcast: can_broadcast(meeting.join.kind, meeting.first) || is_one_task,
            capacity: self.capacity(),
            hint: first.fragment.hint.or(self.settings.join_strategy),
        }
    }

    /// Chooses again once the first side has run, and tells of the choice.
    fn final_choice(&mut self, meeting: &Meeting, mut comparison: Comparison) -> Strategy {
        let planned = comparison.choice();
        let expected = comparison.first;
        let real = meeting.sides[meeting.first].size();
        // Whatever the setting, a side that is larger than expected must not outgrow the memory.
        if self.is_enabled(Rule::SwitchJoins) || real.bytes > expected.bytes {
            comparison.first = real;
        }
        let strategy = comparison.choice();

        let on = meeting.keys_text();
        if let Some(explanation) = &mut self.explanation {
            *explanation += &format!("{:?} join on {on}:\n{comparison}", meeting.join.kind);
        }
        if strategy != planned && self.is_enabled(Rule::SwitchJoins) {
            let decision = format!(
                "{strategy} and not {planned} on {on}: a side has {:.0} rows, not {:.0}",
                real.rows, expected.rows
            );
            self.record_decision(Rule::SwitchJoins, decision);
        }
        strategy
    }

    /// Joins in the tasks of the second side, each of which reads all of the first.
    fn broadcast_join(&mut self, meeting: &Meeting) -> Result<Fragment> {
        let first = meeting.first;
        self.note_swap(meeting, first);
        let output = meeting.sides[first].exchange.as_ref().expect("it has run");
        let table = output.whole()?.broadcast();
        let probe = meeting.sides[1 - first].fragment.clone();
        Ok(with_table_of(
            first,
            meeting.node,
            meeting.join,
            table,
            probe,
        ))
    }

    /// Partitions both sides alike, and builds each task's table from the smaller.
    fn shuffled_join(&mut self, meeting: &Meeting) -> Result<Fragment> {
        let [left, right] = self.partition_alike(meeting)?;
        let build = if self.is_enabled(Rule::SwitchJoins) {
            usize::from(right.largest_task_bytes < left.largest_task_bytes)
        } else {
            meeting.first
        };
        self.note_swap(meeting, build);

        let (table, probe) = if build == LEFT {
            (left, right)
        } else {
            (right, left)
        };
        Ok(with_table_of(
            build,
            meeting.node,
            meeting.join,
            table.fragment,
            probe.fragment,
        ))
    }

    /// The left and the right side, in tasks that line up. If the second side has a layout already,
    /// only the first is shuffled.
    fn partition_alike(&mut self, meeting: &Meeting) -> Result<[JoinInput; 2]> {
        let Some(layout) = meeting.layout.clone() else {
            let hashed = self.in_branches(
                vec![LEFT, RIGHT],
                |&side| meeting.hashed(side).is_none(),
                |compiler, side| compiler.hash_side(meeting, side),
            )?;
            let exchanges = [hashed[LEFT].clone(), hashed[RIGHT].clone()];
            return self.join_tasks(meeting.join, &exchanges);
        };

        let first = meeting.first;
        let hashed = self.hash_side(meeting, first)?;
        let shuffled = hashed.for_join(layout.tasks.clone(), meeting.join.keys[first].clone())?;
        // This side has not run, so the size of its tasks is unknown.
        let in_place = JoinInput {
            fragment: meeting.sides[1 - first].fragment.clone(),
            largest_task_bytes: f64::MAX,
        };
        Ok(if first == LEFT {
            [shuffled, in_place]
        } else {
            [in_place, shuffled]
        })
    }

    /// Shuffles the side at `position` by the hash of its keys, unless it was shuffled so when it ran.
    fn hash_side(&mut self, meeting: &Meeting, position: usize) -> Result<Exchange> {
        let side = &meeting.sides[position];
        match meeting.hashed(position) {
            Some(exchange) => Ok(exchange.clone()),
            None => self.exchange(&side.fragment, &side.origin, meeting.hash_route(position)),
        }
    }

    /// Records a decision if real sizes have made the side at `build` the table, against the
    /// estimates.
    fn note_swap(&mut self, meeting: &Meeting, build: usize) {
        let is_hinted = build == meeting.first && meeting.sides[build].fragment.hint.is_some();
        if build != expected_smaller(&meeting.sides)
            && !is_hinted
            && self.is_enabled(Rule::SwitchJoins)
            && self.explanation.is_none()
        {
            let on = meeting.keys_text();
            self.record_decision(
                Rule::SwitchJoins,
                format!("the sides are swapped on {on}: the other one has proved smaller"),
            );
        }
    }
}

impl Meeting<'_> {
    fn hash_route(&self, side: usize) -> Route {
        Route::Hash(self.join.keys[side].clone(), self.reducers)
    }

    /// The output of the `side`, if that has run and was shuffled by the hash of its keys.
    fn hashed(&self, side: usize) -> Option<&Exchange> {
        let exchange = self.sides[side].exchange.as_ref()?;
        (exchange.by_reducer.len() == self.reducers && self.reducers > 1).then_some(exchange)
    }

    fn keys_text(&self) -> String {
        let inputs = &self.node.inputs;
        self.join
            .keys_text(&inputs[LEFT].schema, &inputs[RIGHT].schema)
    }
}

/// The position of the side that seemed smaller before either ran.
fn expected_smaller(sides: &[Side; 2]) -> usize {
    usize::from(sides[RIGHT].expected.bytes < sides[LEFT].expected.bytes)
}
