//! Lineage as text, and as a Graphviz drawing.

use std::{fmt::Write, sync::Arc};

use super::{Link, Node, Shuffle, parent_shuffles, stages::stage_nodes, upstream_shuffles};

struct Stage<'a> {
    /// `None` for the result stage.
    shuffle: Option<&'a Shuffle>,
    parents: &'a [Arc<Shuffle>],
    /// Parents first.
    nodes: Vec<&'a Node>,
}

/// Shows `visit` each stage, in running order.
fn for_each_stage(last: &Node, mut visit: impl FnMut(Stage)) {
    let parents = parent_shuffles(last);
    let upstream = upstream_shuffles(&parents, |_| false);
    let map_stages = upstream
        .iter()
        .map(|(shuffle, parents)| (Some(&**shuffle), &**shuffle.map_side(), parents));
    for (shuffle, last, parents) in map_stages.chain([(None, last, &parents)]) {
        let mut nodes = stage_nodes(last);
        nodes.sort_by_key(|node| node.id);
        visit(Stage {
            shuffle,
            parents,
            nodes,
        });
    }
}

pub(crate) fn debug_string(last: &Node) -> String {
    let resolved = last.resolve();
    let mut text = String::new();
    for_each_stage(last, |stage| {
        let _ = writeln!(text, "{}", stage.title());
        for node in &stage.nodes {
            let _ = writeln!(text, "  {}", node.describe());
        }
        if let Some(shuffle) = stage.shuffle {
            let _ = writeln!(
                text,
                "  => shuffle into {}",
                counted(shuffle.reducers().resolve().ok(), "partition")
            );
        }
    });
    if let Err(error) = resolved {
        let _ = writeln!(text, "the partitions are unknown: {error}");
    }
    text
}

/// A node that two stages compute is drawn in both.
pub(crate) fn dot(last: &Node) -> String {
    let quoted = |text: String| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('&', "&amp;")
        )
    };
    let mut text = "digraph lineage {\n  node [shape=box];\n".to_owned();
    let mut edges = String::new();
    // A count that cannot be found is drawn as unknown.
    let _ = last.resolve();
    for_each_stage(last, |stage| {
        let name = stage.shuffle.map_or("result".to_owned(), |shuffle| {
            format!("s{}", shuffle.stage())
        });
        let _ = writeln!(
            text,
            "  subgraph cluster_{name} {{\n    label={};",
            quoted(stage.title())
        );
        for node in &stage.nodes {
            let style = if node.cache.storage().is_some() {
                ", style=filled"
            } else {
                ""
            };
            let _ = writeln!(
                text,
                "    {name}_{} [label={}{style}];",
                node.id,
                quoted(node.describe())
            );
            for dependency in node.dependencies.iter() {
                let (from, style) = match &dependency.0 {
                    Link::Narrow(_) => (name.clone(), ""),
                    Link::Shuffle(shuffle) => (
                        format!("s{}", shuffle.stage()),
                        " [label=shuffle, style=dashed]",
                    ),
                };
                let _ = writeln!(
                    edges,
                    "  {from}_{} -> {name}_{}{style};",
                    dependency.parent().id,
                    node.id
                );
            }
        }
        text.push_str("  }\n");
    });
    text + &edges + "}\n"
}

impl Stage<'_> {
    fn title(&self) -> String {
        let name = self.shuffle.map_or("result stage".to_owned(), |shuffle| {
            format!("stage {}", shuffle.stage())
        });
        let tasks = self
            .nodes
            .last()
            .and_then(|last| last.partitions.get().copied());
        let kind = if self.parents.is_empty() {
            "map task"
        } else {
            "reduce task"
        };
        let mut title = format!("{name}: {}", counted(tasks, kind));
        for (index, parent) in self.parents.iter().enumerate() {
            let _ = write!(
                title,
                "{} stage {}",
                if index == 0 { " after" } else { " and" },
                parent.stage()
            );
        }
        if self.nodes.len() > 1 {
            let _ = write!(title, ", {} steps fused", self.nodes.len());
        }
        title
    }
}

impl Node {
    /// One line. It lists no files.
    pub fn describe(&self) -> String {
        let Node { header, .. } = self;
        let partitions = match (header.partitions.get(), &self.rule) {
            (Some(count), _) | (None, super::Partitions::Fixed(count)) => Some(*count),
            _ => None,
        };
        let name = header.site.name.replace(char::is_control, " ");
        let mut line = format!(
            "{name} [{}] at {}",
            counted(partitions, "partition"),
            header.site.place
        );
        if let Some(storage) = header.cache.storage() {
            let _ = write!(
                line,
                ", cached ({storage:?}, {} stored)",
                header.cache.stored_partitions()
            );
        }
        line
    }
}

fn counted(count: Option<usize>, noun: &str) -> String {
    match count {
        Some(1) => format!("1 {noun}"),
        Some(count) => format!("{count} {noun}s"),
        None => format!("? {noun}s"),
    }
}
