//! Which executor holds most of a task's input. It is only a hint: a task can read from anywhere.

use std::{collections::HashMap, ops::Range};

use super::{Link, Node};
use crate::scheduler::{ExecutorId, Preferences};

/// How many partitions of a task's lineage are looked at.
const FARTHEST: usize = 1000;
/// It outweighs any shuffle input.
const CACHED: f32 = 1e30;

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

/// For a partition, given each dependency's count of them: the dependency that matters, and the
/// part that it reads.
pub(crate) type Reads = dyn Fn(usize, &[usize]) -> (usize, Portion) + Send + Sync;

/// For a partition: the machines that hold its input, and its size.
pub(crate) type Stored = dyn Fn(usize) -> (Vec<String>, u64) + Send + Sync;

/// The executors on each machine, by its name in lower case.
pub(crate) type Machines = HashMap<String, Vec<ExecutorId>>;

/// For each task of the stage that ends in `last`.
pub(crate) fn preferences(last: &Node, machines: &Machines) -> Preferences {
    let mut weights = Vec::<f32>::new();
    let prefer = |partition| {
        weights.fill(0.0);
        weigh(last, partition, machines, |(executor, bytes)| {
            weights.resize(weights.len().max(executor as usize + 1), 0.0);
            weights[executor as usize] += bytes;
        });
        let holders = (0..).zip(&weights).filter(|(_, weight)| **weight > 0.0);
        holders
            .max_by(|a, b| a.1.total_cmp(b.1))
            .map(|(executor, _)| executor)
    };
    (0..last.known_partitions()).map(prefer).collect()
}

fn weigh(
    last: &Node,
    partition: usize,
    machines: &Machines,
    mut add: impl FnMut((ExecutorId, f32)),
) {
    let mut stack = vec![(last, partition)];
    for _ in 0..FARTHEST {
        let Some((node, partition)) = stack.pop() else {
            return;
        };
        if let Some(executor) = node.cache.holder(partition) {
            add((executor, CACHED));
            continue;
        }
        if let Some((hosts, bytes)) = node.stored.as_ref().map(|stored| stored(partition)) {
            let near: Vec<_> = hosts
                .iter()
                .filter_map(|host| machines.get(&host.to_lowercase()))
                .flatten()
                .collect();
            near.get(partition % near.len().max(1))
                .inspect(|executor| add((***executor, bytes as f32)));
        }
        for (dependency, portion) in portions(node, partition) {
            match (&node.dependencies[dependency].0, portion) {
                (Link::Narrow(parent), Portion::Partitions(own)) => {
                    stack.extend(own.take(FARTHEST).map(|partition| (&**parent, partition)));
                }
                (Link::Shuffle(shuffle), Portion::Partitions(own)) => {
                    shuffle.statuses().holders(own).for_each(&mut add)
                }
                (Link::Shuffle(shuffle), Portion::Map(map)) => shuffle
                    .statuses()
                    .holder(map)
                    .into_iter()
                    .for_each(&mut add),
                (Link::Narrow(_), Portion::Map(_)) => {}
            }
        }
    }
}

/// Unless a node says otherwise, it reads the same partition of each dependency that has equally
/// many.
fn portions(node: &Node, partition: usize) -> Vec<(usize, Portion)> {
    let counts: Vec<usize> = node
        .dependencies
        .iter()
        .map(|dependency| dependency.partitions().unwrap_or(0))
        .collect();
    let alike =
        (0..counts.len()).filter(|dependency| counts[*dependency] == node.known_partitions());
    match &node.reads {
        Some(reads) => vec![reads(partition, &counts)],
        None => alike
            .map(|dependency| (dependency, Portion::one(partition)))
            .collect(),
    }
}
