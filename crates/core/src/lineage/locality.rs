//! Which executor holds most of a task's input. It is only a hint: a task can read from anywhere.

use std::{collections::HashMap, ops::Range};

use super::{Link, Node};
use crate::scheduler::{ExecutorId, Preferences};

/// How many partitions of a task's lineage are looked at.
const MAX_PARTITIONS_VISITED: usize = 1000;
/// The weight of a cached partition, which outweighs any shuffle input.
const CACHED_WEIGHT: f32 = 1e30;

/// The part of a dependency that one partition reads.
pub enum Portion {
    /// These partitions of a narrow parent, or these reducers of a shuffle.
    Partitions(Range<usize>),
    /// One whole map output.
    Map(usize),
}

impl Portion {
    pub(crate) fn one(partition: usize) -> Self {
        Self::Partitions(partition..partition + 1)
    }
}

/// Takes a partition and each dependency's number of partitions. It gives the position of the
/// dependency that matters, and the part of that dependency that the partition reads.
pub(crate) type Reads = dyn Fn(usize, &[usize]) -> (usize, Portion) + Send + Sync;

/// Takes a partition of a source. It gives the machines that hold the input, and the input's size.
pub(crate) type Stored = dyn Fn(usize) -> (Vec<String>, u64) + Send + Sync;

/// The executors on each machine, by the machine's name in lower case.
pub(crate) type Machines = HashMap<String, Vec<ExecutorId>>;

/// The executor that each task of the stage that ends in `last` would best run on.
pub(crate) fn preferences(last: &Node, machines: &Machines) -> Preferences {
    let mut weights = Weights::default();
    let mut preferences = Preferences::new();
    for partition in 0..last.known_partitions() {
        weights.clear();
        weigh_input(last, partition, machines, &mut weights);
        preferences.push(weights.heaviest());
    }
    preferences
}

/// The bytes of one task's input that each executor holds, by the executor's id.
#[derive(Default)]
struct Weights(Vec<f32>);

impl Weights {
    fn clear(&mut self) {
        self.0.fill(0.0);
    }

    fn add(&mut self, executor: ExecutorId, bytes: f32) {
        let index = executor as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, 0.0);
        }
        self.0[index] += bytes;
    }

    fn heaviest(&self) -> Option<ExecutorId> {
        let (executor, _) = (0..)
            .zip(&self.0)
            .filter(|(_, bytes)| **bytes > 0.0)
            .max_by(|(_, left), (_, right)| left.total_cmp(right))?;
        Some(executor)
    }
}

/// Walks back from one partition to the cache, the shuffles and the files that it reads.
fn weigh_input(last: &Node, partition: usize, machines: &Machines, weights: &mut Weights) {
    let mut stack = vec![(last, partition)];
    for _ in 0..MAX_PARTITIONS_VISITED {
        let Some((node, partition)) = stack.pop() else {
            return;
        };
        if let Some(executor) = node.cache.holder(partition) {
            weights.add(executor, CACHED_WEIGHT);
            continue;
        }
        if let Some(stored) = &node.stored {
            let (hosts, bytes) = stored(partition);
            if let Some(executor) = executor_on(&hosts, partition, machines) {
                weights.add(executor, bytes as f32);
            }
        }
        for (dependency, portion) in portions(node, partition) {
            match (&node.dependencies[dependency].0, portion) {
                (Link::Narrow(parent), Portion::Partitions(partitions)) => {
                    for partition in partitions.take(MAX_PARTITIONS_VISITED) {
                        stack.push((parent, partition));
                    }
                }
                (Link::Narrow(_), Portion::Map(_)) => {}
                (Link::Shuffle(shuffle), Portion::Partitions(reducers)) => {
                    for (executor, bytes) in shuffle.statuses().holders(reducers) {
                        weights.add(executor, bytes);
                    }
                }
                (Link::Shuffle(shuffle), Portion::Map(map)) => {
                    if let Some((executor, bytes)) = shuffle.statuses().holder(map) {
                        weights.add(executor, bytes);
                    }
                }
            }
        }
    }
}

/// One of the executors on `hosts`. Partitions take turns among them.
fn executor_on(hosts: &[String], partition: usize, machines: &Machines) -> Option<ExecutorId> {
    let near: Vec<ExecutorId> = hosts
        .iter()
        .filter_map(|host| machines.get(&host.to_lowercase()))
        .flatten()
        .copied()
        .collect();
    if near.is_empty() {
        return None;
    }
    Some(near[partition % near.len()])
}

/// The dependencies that a partition reads, by their positions, and the part that it reads of each.
///
/// Unless a node says otherwise, that is the same partition of each dependency that has equally
/// many.
fn portions(node: &Node, partition: usize) -> Vec<(usize, Portion)> {
    let counts: Vec<usize> = node
        .dependencies
        .iter()
        .map(|dependency| dependency.partitions().unwrap_or(0))
        .collect();
    if let Some(reads) = &node.reads {
        return vec![reads(partition, &counts)];
    }
    (0..counts.len())
        .filter(|dependency| counts[*dependency] == node.known_partitions())
        .map(|dependency| (dependency, Portion::one(partition)))
        .collect()
}
