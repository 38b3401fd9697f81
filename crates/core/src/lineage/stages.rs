//! Cutting lineage into stages. A stage is a node with all that it reaches through narrow
//! dependencies.

use std::{collections::HashSet, sync::Arc};

use super::{Node, Shuffle, node::Link};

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
    let links = stage_nodes(last)
        .into_iter()
        .flat_map(|node| node.dependencies.iter());
    let mut shuffles: Vec<Arc<Shuffle>> = links
        .filter_map(|link| {
            if let Link::Shuffle(shuffle) = &link.0 {
                Some(shuffle.clone())
            } else {
                None
            }
        })
        .collect();
    shuffles.sort_by_key(|shuffle| shuffle.stage());
    shuffles.dedup_by_key(|shuffle| shuffle.stage());
    shuffles
}

/// `roots` and every shuffle before them, each with its parents, and parents first. The walk stops
/// at `is_known` ones.
pub(crate) fn upstream_shuffles(
    roots: &[Arc<Shuffle>],
    is_known: impl Fn(&Shuffle) -> bool,
) -> Vec<(Arc<Shuffle>, Vec<Arc<Shuffle>>)> {
    let mut found = Vec::new();
    let mut stack = roots.to_vec();
    let mut seen = HashSet::new();
    while let Some(shuffle) = stack.pop() {
        if seen.insert(shuffle.stage()) && !is_known(&shuffle) {
            let parents = parent_shuffles(shuffle.map_side());
            stack.extend(parents.iter().cloned());
            found.push((shuffle, parents));
        }
    }
    // A shuffle is made after those that it reads, so its number is higher.
    found.sort_by_key(|(shuffle, _)| shuffle.stage());
    found
}
