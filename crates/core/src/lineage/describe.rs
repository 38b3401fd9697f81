//! Lineage as text.

use std::fmt::Write;

use super::{Node, parent_shuffles, stages::stage_nodes, upstream_shuffles};

/// Each stage in running order, with its steps in the order that records pass them.
pub(crate) fn debug_string(last: &Node) -> String {
    let resolved = last.resolve();
    let parents = parent_shuffles(last);
    let upstream = upstream_shuffles(&parents, |_| false);
    let map_stages = upstream
        .iter()
        .map(|(shuffle, parents)| (format!("stage {}", shuffle.stage()), &**shuffle.map_side(), parents));
    let mut text = String::new();
    for (title, last, parents) in map_stages.chain([("result stage".to_owned(), last, &parents)]) {
        let count = |node: &Node| node.partitions.get().map_or("?".to_owned(), usize::to_string);
        let _ = write!(text, "{title}: {} tasks", count(last));
        for (index, parent) in parents.iter().enumerate() {
            let _ = write!(text, "{} stage {}", if index == 0 { ", after" } else { "," }, parent.stage());
        }
        text.push('\n');
        let mut nodes = stage_nodes(last);
        nodes.sort_by_key(|node| node.id);
        for node in nodes {
            let _ = writeln!(
                text,
                "  {} [{}] at {}:{}",
                node.name,
                count(node),
                node.location.file(),
                node.location.line()
            );
        }
    }
    if let Err(error) = resolved {
        let _ = writeln!(text, "partitions unknown: {error}");
    }
    text
}
