//! How many reducers a shuffle has, and which of them each task of the next stage reads.

use std::ops::Range;

use datafusion::physical_plan::joins::HashJoinExec;

use super::{
    Compiler, Fragment, Rule, Size,
    exchange::Exchange,
    join::{LEFT, RIGHT, can_broadcast, keys},
};
use crate::Result;

/// Hash tables of about this size stay near the processor.
const REDUCER_BYTES: f64 = 8e6;
/// Less than this is not worth a task of its own.
const SMALLEST_TASK_BYTES: f64 = 256e3;
const TASKS_PER_THREAD: usize = 8;
const MAX_REDUCERS: usize = 4096;
/// A reducer with this many times the bytes of an average task is skewed.
const SKEW: f64 = 3.0;

impl Compiler {
    /// How many ways to hash an input that may be this large. Too many is cheap, since small
    /// reducers share a task.
    pub(super) fn reducers_for(&self, size: Size) -> usize {
        let for_memory = size.bytes
            / REDUCER_BYTES
                .min(self.task_memory() / 8.0)
                .max(SMALLEST_TASK_BYTES);
        let reducers =
            (for_memory as usize).max(self.context.default_parallelism() * TASKS_PER_THREAD);
        self.partitions.unwrap_or(reducers.min(MAX_REDUCERS))
    }

    /// Groups neighbouring reducers into tasks, from the bytes that each has in all of a stage's
    /// `inputs`.
    pub(super) fn tasks_for(&mut self, inputs: &[&Exchange]) -> Vec<Range<usize>> {
        let bytes = |reducer: usize| {
            inputs
                .iter()
                .map(|input| input.by_reducer[reducer].bytes)
                .sum::<f64>()
        };
        let target = self.task_bytes(inputs);
        let reducers = inputs[0].by_reducer.len();
        let may_merge = self.partitions.is_none() && self.may(Rule::MergeTasks);
        let mut tasks = Vec::<Range<usize>>::new();
        let mut in_last = 0.0;
        for reducer in 0..reducers {
            in_last += bytes(reducer);
            match tasks.last_mut() {
                Some(last) if in_last <= target && may_merge => last.end += 1,
                _ => {
                    tasks.push(reducer..reducer + 1);
                    in_last = bytes(reducer);
                }
            }
        }
        if tasks.len() < reducers {
            let decision = format!(
                "the {reducers} reducers of stage {} are read by {}",
                inputs[0].stage(),
                in_words(tasks.len())
            );
            self.decided(Rule::MergeTasks, decision);
        }
        tasks
    }

    fn task_bytes(&self, inputs: &[&Exchange]) -> f64 {
        let total: f64 = inputs.iter().map(|input| input.size().bytes).sum();
        let even = total / (self.context.default_parallelism() * TASKS_PER_THREAD) as f64;
        even.min(REDUCER_BYTES)
            .min(self.task_memory() / 8.0)
            .max(SMALLEST_TASK_BYTES)
    }

    /// The two inputs of a shuffled join, each with the bytes of its largest task.
    ///
    /// A skewed reducer of one side is cut by map tasks, and each piece meets all of that reducer
    /// of the other.
    pub(super) fn join_tasks(
        &mut self,
        join: &HashJoinExec,
        sides: &[Exchange; 2],
    ) -> Result<[(Fragment, f64); 2]> {
        let tasks = self.tasks_for(&sides.each_ref());
        let total = sides[LEFT].size().bytes + sides[RIGHT].size().bytes;
        let usual = self
            .task_bytes(&sides.each_ref())
            .max(total / sides[LEFT].by_reducer.len() as f64);
        let may_split = self.may(Rule::SplitSkew) && self.partitions.is_none();
        let mut parts = [Vec::new(), Vec::new()];
        let mut largest = [0.0_f64; 2];
        for reducers in &tasks {
            let bytes = sides.each_ref().map(|side| side.size_of(reducers).bytes);
            let (cut, whole) = if bytes[LEFT] > bytes[RIGHT] {
                (LEFT, RIGHT)
            } else {
                (RIGHT, LEFT)
            };
            let is_skewed =
                may_split && bytes[cut] > SKEW * usual && can_broadcast(*join.join_type(), whole);
            let pieces = if is_skewed {
                (bytes[cut] / usual.max(bytes[whole])).ceil() as usize
            } else {
                1
            };
            let pieces = sides[cut].pieces(pieces);
            if pieces.len() > 1 {
                let megabytes = bytes[cut] / 1e6;
                let stage = sides[cut].stage();
                self.decided(
                    Rule::SplitSkew,
                    format!(
                        "a reducer of stage {stage} has {megabytes:.1} MB, and is read by {}",
                        in_words(pieces.len())
                    ),
                );
            }
            largest[cut] = largest[cut].max(bytes[cut] / pieces.len() as f64);
            largest[whole] = largest[whole].max(bytes[whole]);
            for maps in pieces {
                parts[cut].push((maps, reducers.clone()));
                parts[whole].push((0..sides[whole].maps, reducers.clone()));
            }
        }
        let input = |side: usize| match parts[side].len() == tasks.len() {
            true => sides[side].for_join(tasks.clone(), keys(join, side)),
            false => Ok((
                sides[side].read(parts[side].clone(), None, false)?,
                largest[side],
            )),
        };
        Ok([input(LEFT)?, input(RIGHT)?])
    }
}

pub(super) fn in_words(tasks: usize) -> String {
    format!("{tasks} task{}", if tasks == 1 { "" } else { "s" })
}
