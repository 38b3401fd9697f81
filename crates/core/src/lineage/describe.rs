//! Lineage as text, and as a Graphviz drawing.

use std::sync::Arc;

use super::{
    Link, Node, Partitions, Shuffle, parent_shuffles, stages::stage_nodes, upstream_shuffles,
};

/// Each stage that `last` needs, with its steps.
pub(crate) fn debug_string(last: &Node) -> String {
    let resolved = last.resolve();
    let mut text = String::new();
    for_each_stage(last, |stage| {
        text += &format!("{}\n", stage.title());
        for node in &stage.nodes {
            text += &format!("  {}\n", node.describe());
        }
        if let Some(shuffle) = stage.shuffle {
            let reducers = counted(shuffle.reducers().resolve().ok(), "partition");
            text += &format!("  => shuffle into {reducers}\n");
        }
    });
    if let Err(error) = resolved {
        text += &format!("the partitions are unknown: {error}\n");
    }
    text
}

/// The lineage of `last` in Graphviz's language. A node that two stages compute is drawn in both.
pub(crate) fn dot(last: &Node) -> String {
    // A count that cannot be found is drawn as unknown.
    let _ = last.resolve();
    let mut clusters = String::new();
    let mut edges = String::new();
    for_each_stage(last, |stage| {
        clusters += &stage.dot_cluster();
        edges += &stage.dot_edges();
    });
    format!("digraph lineage {{\n  node [shape=box];\n{clusters}{edges}}}\n")
}

struct Stage<'a> {
    /// The shuffle that the stage writes. `None` for the result stage.
    shuffle: Option<&'a Shuffle>,
    parents: &'a [Arc<Shuffle>],
    /// The stage's steps, parents first.
    nodes: Vec<&'a Node>,
}

/// Shows `visit` each stage, in running order.
fn for_each_stage(last: &Node, mut visit: impl FnMut(Stage)) {
    let parents = parent_shuffles(last);
    for stage in upstream_shuffles(&parents, |_| false) {
        let shuffle = &*stage.shuffle;
        visit(Stage::new(
            shuffle.map_side(),
            Some(shuffle),
            &stage.parents,
        ));
    }
    visit(Stage::new(last, None, &parents));
}

impl<'a> Stage<'a> {
    fn new(last: &'a Node, shuffle: Option<&'a Shuffle>, parents: &'a [Arc<Shuffle>]) -> Self {
        let mut nodes = stage_nodes(last);
        nodes.sort_by_key(|node| node.id);
        Self {
            shuffle,
            parents,
            nodes,
        }
    }

    /// A line such as `stage 3: 8 reduce tasks after stage 1 and stage 2, 4 steps fused`.
    fn title(&self) -> String {
        let name = match self.shuffle {
            Some(shuffle) => format!("stage {}", shuffle.stage()),
            None => "result stage".to_owned(),
        };
        let last = self.nodes.last();
        let tasks = last.and_then(|last| last.partitions.get().copied());
        let kind = if self.parents.is_empty() {
            "map task"
        } else {
            "reduce task"
        };

        let mut title = format!("{name}: {}", counted(tasks, kind));
        for (position, parent) in self.parents.iter().enumerate() {
            let link = if position == 0 { "after" } else { "and" };
            title += &format!(" {link} stage {}", parent.stage());
        }
        if self.nodes.len() > 1 {
            title += &format!(", {} steps fused", self.nodes.len());
        }
        title
    }

    /// A box for the stage, which holds one for each step. Those of cached steps are filled.
    fn dot_cluster(&self) -> String {
        let name = dot_name(self.shuffle);
        let title = quoted(&self.title());
        let mut text = format!("  subgraph cluster_{name} {{\n    label={title};\n");
        for node in &self.nodes {
            let label = quoted(&node.describe());
            let is_cached = node.cache.storage().is_some();
            let style = if is_cached { ", style=filled" } else { "" };
            text += &format!("    {name}_{} [label={label}{style}];\n", node.id);
        }
        text + "  }\n"
    }

    /// An arrow to each of the stage's steps from each of its parents.
    fn dot_edges(&self) -> String {
        let name = dot_name(self.shuffle);
        let mut text = String::new();
        for node in &self.nodes {
            for dependency in node.dependencies.iter() {
                let parent = dependency.parent().id;
                let child = node.id;
                text += &match &dependency.0 {
                    Link::Narrow(_) => format!("  {name}_{parent} -> {name}_{child};\n"),
                    Link::Shuffle(shuffle) => format!(
                        "  {}_{parent} -> {name}_{child} [label=shuffle, style=dashed];\n",
                        dot_name(Some(shuffle))
                    ),
                };
            }
        }
        text
    }
}

/// The name in a drawing of the stage that writes `shuffle`, or of the result stage.
fn dot_name(shuffle: Option<&Shuffle>) -> String {
    match shuffle {
        Some(shuffle) => format!("s{}", shuffle.stage()),
        None => "result".to_owned(),
    }
}

/// `text` as a string in Graphviz's language.
fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;");
    format!("\"{escaped}\"")
}

impl Node {
    /// The step in one line. This lists no files, so the number of partitions may be unknown.
    pub fn describe(&self) -> String {
        let count = match (self.partitions.get(), &self.rule) {
            (Some(count), _) | (None, Partitions::Fixed(count)) => Some(*count),
            _ => None,
        };
        let name = self.site.name.replace(char::is_control, " ");
        let partitions = counted(count, "partition");
        let mut line = format!("{name} [{partitions}] at {}", self.site.place);
        if let Some(storage) = self.cache.storage() {
            let stored = self.cache.stored_partitions();
            line += &format!(", cached ({storage:?}, {stored} stored)");
        }
        line
    }
}

/// Words such as `1 partition`, `8 partitions` or `? partitions`.
fn counted(count: Option<usize>, noun: &str) -> String {
    match count {
        Some(1) => format!("1 {noun}"),
        Some(count) => format!("{count} {noun}s"),
        None => format!("? {noun}s"),
    }
}
