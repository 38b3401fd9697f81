//! Cutting lineage into stages. A stage is a node with all that it reaches through narrow
//! dependencies.

use std::{collections::HashSet, sync::Arc};

use super::{Link, Node, Shuffle};

/// A stage that ends in a shuffle.
pub(crate) struct MapStage {
    /// The shuffle that the stage writes.
    pub shuffle: Arc<Shuffle>,
    /// The shuffles that the stage reads.
    pub parents: Vec<Arc<Shuffle>>,
}

/// The nodes of the stage that ends in `last`, each once, children before their parents on any one
/// path.
pub(super) fn stage_nodes(last: &Node) -> Vec<&Node> {
    let mut nodes = Vec::new();
    let mut stack = vec![last];
    let mut seen = HashSet::new();
    while let Some(node) = stack.pop() {
        nodes.push(node);
        for dependency in node.dependencies.iter().rev() {
            if let Link::Narrow(parent) = &dependency.0
                && seen.insert(parent.id)
            {
                stack.push(parent);
            }
        }
    }
    nodes
}

/// The shuffles that the stage ending in `last` reads, each once.
pub(crate) fn parent_shuffles(last: &Node) -> Vec<Arc<Shuffle>> {
    let mut shuffles = Vec::new();
    for node in stage_nodes(last) {
        for dependency in node.dependencies.iter() {
            if let Link::Shuffle(shuffle) = &dependency.0 {
                shuffles.push(shuffle.clone());
            }
        }
    }
    shuffles.sort_by_key(|shuffle| shuffle.stage());
    shuffles.dedup_by_key(|shuffle| shuffle.stage());
    shuffles
}

/// The stages of `roots` and of every shuffle before them, parents first. The walk leaves out a
/// shuffle that `is_known`, and does not go past it.
pub(crate) fn upstream_shuffles(
    roots: &[Arc<Shuffle>],
    is_known: impl Fn(&Shuffle) -> bool,
) -> Vec<MapStage> {
    let mut stages = Vec::new();
    let mut stack = roots.to_vec();
    let mut seen = HashSet::new();
    while let Some(shuffle) = stack.pop() {
        if seen.insert(shuffle.stage()) && !is_known(&shuffle) {
            let parents = parent_shuffles(shuffle.map_side());
            stack.extend(parents.iter().cloned());
            stages.push(MapStage { shuffle, parents });
        }
    }
    // A shuffle is made after those that it reads, so its id is higher.
    stages.sort_by_key(|stage| stage.shuffle.stage());
    stages
}
