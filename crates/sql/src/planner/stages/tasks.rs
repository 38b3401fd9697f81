//! How many reducers a shuffle has, and which of them each task of the next stage reads.

use std::ops::Range;

use fatwood_execution::plan::Join;

use super::{
    Compiler, Rule, Size,
    exchange::{BlockRange, Exchange, JoinInput},
    join::{LEFT, RIGHT, can_broadcast},
};
use crate::Result;

/// Hash tables of about this size stay near the processor.
const REDUCER_BYTES: f64 = 8e6;
/// Less than this is not worth a task of its own.
const MIN_TASK_BYTES: f64 = 256e3;
/// The same for a task that fetches its input from other executors.
const MIN_FETCHING_TASK_BYTES: f64 = 2e6;
const TASKS_PER_THREAD: usize = 8;
/// With many threads a shuffle has fewer reducers for each, since its blocks are as many as its map tasks
/// times its reducers.
const MIN_TASKS_PER_THREAD: usize = 2;
const MAX_REDUCERS: usize = 4096;
/// A reducer with this many times the bytes of an average task is skewed.
const SKEW: f64 = 3.0;

impl Compiler<'_> {
    /// How many ways to hash an input that may be this large. Too many is cheap, since small
    /// reducers share a task.
    pub(super) fn reducers_for(&self, size: Size) -> usize {
        let reducer_bytes = REDUCER_BYTES
            .min(self.task_memory() / 8.0)
            .max(MIN_TASK_BYTES);
        let for_memory = size.bytes / reducer_bytes;
        let reducers = (for_memory as usize).max(self.even_tasks());
        self.settings
            .partitions
            .unwrap_or(reducers.min(MAX_REDUCERS))
    }

    /// How many tasks keep all threads busy until a stage is nearly over.
    fn even_tasks(&self) -> usize {
        let threads = self.threads();
        (threads.min(2) * TASKS_PER_THREAD).max(threads * MIN_TASKS_PER_THREAD)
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
        let may_merge = self.settings.partitions.is_none() && self.is_enabled(Rule::MergeTasks);

        let mut tasks: Vec<Range<usize>> = Vec::new();
        let mut last_task_bytes = 0.0;
        for reducer in 0..reducers {
            last_task_bytes += bytes(reducer);
            match tasks.last_mut() {
                Some(last) if last_task_bytes <= target && may_merge => last.end += 1,
                _ => {
                    tasks.push(reducer..reducer + 1);
                    last_task_bytes = bytes(reducer);
                }
            }
        }

        if tasks.len() < reducers {
            let decision = format!(
                "the {reducers} reducers of stage {} are read by {}",
                inputs[0].stage(),
                task_count_text(tasks.len())
            );
            self.record_decision(Rule::MergeTasks, decision);
        }
        tasks
    }

    /// How many bytes of `inputs` one task should read.
    fn task_bytes(&self, inputs: &[&Exchange]) -> f64 {
        let total: f64 = inputs.iter().map(|input| input.size().bytes).sum();
        let even = total / self.even_tasks() as f64;
        let worthwhile = if self.capacity().executors > 1 {
            even.max(MIN_FETCHING_TASK_BYTES)
        } else {
            even
        };
        worthwhile
            .min(REDUCER_BYTES)
            .min(self.task_memory() / 8.0)
            .max(MIN_TASK_BYTES)
    }

    /// The two inputs of a shuffled join, with tasks that line up.
    ///
    /// A skewed reducer of one side is cut by map tasks, and each piece meets all of that reducer
    /// of the other.
    pub(super) fn join_tasks(
        &mut self,
        join: &Join,
        sides: &[Exchange; 2],
    ) -> Result<[JoinInput; 2]> {
        let tasks = self.tasks_for(&sides.each_ref());
        let total = sides[LEFT].size().bytes + sides[RIGHT].size().bytes;
        let usual = self
            .task_bytes(&sides.each_ref())
            .max(total / sides[LEFT].by_reducer.len() as f64);
        let may_split = self.is_enabled(Rule::SplitSkew) && self.settings.partitions.is_none();

        let mut parts = [Vec::new(), Vec::new()];
        let mut largest = [0.0_f64; 2];
        for reducers in &tasks {
            let bytes = sides.each_ref().map(|side| side.size_of(reducers).bytes);
            let cut = if bytes[LEFT] > bytes[RIGHT] {
                LEFT
            } else {
                RIGHT
            };
            let whole = 1 - cut;
            let is_skewed =
                may_split && bytes[cut] > SKEW * usual && can_broadcast(join.kind, whole);
            let pieces = if is_skewed {
                (bytes[cut] / usual.max(bytes[whole])).ceil() as usize
            } else {
                1
            };
            let pieces = sides[cut].pieces(pieces);
            if pieces.len() > 1 {
                let megabytes = bytes[cut] / 1e6;
                let stage = sides[cut].stage();
                self.record_decision(
                    Rule::SplitSkew,
                    format!(
                        "a reducer of stage {stage} has {megabytes:.1} MB, and is read by {}",
                        task_count_text(pieces.len())
                    ),
                );
            }
            largest[cut] = largest[cut].max(bytes[cut] / pieces.len() as f64);
            largest[whole] = largest[whole].max(bytes[whole]);
            for maps in pieces {
                parts[cut].push(BlockRange {
                    maps,
                    reducers: reducers.clone(),
                });
                parts[whole].push(BlockRange {
                    maps: 0..sides[whole].maps,
                    reducers: reducers.clone(),
                });
            }
        }

        let input = |side: usize| {
            if parts[side].len() == tasks.len() {
                return sides[side].for_join(tasks.clone(), join.keys[side].clone());
            }
            // A reducer was cut, so equal keys no longer share a task.
            Ok(JoinInput {
                fragment: sides[side].read(parts[side].clone())?,
                largest_task_bytes: largest[side],
            })
        };
        Ok([input(LEFT)?, input(RIGHT)?])
    }
}

/// A number of tasks as text, such as "1 task" or "8 tasks".
pub(super) fn task_count_text(tasks: usize) -> String {
    format!("{tasks} task{}", if tasks == 1 { "" } else { "s" })
}
