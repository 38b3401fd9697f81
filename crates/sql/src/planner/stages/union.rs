//! `UNION ALL`: the partitions of each child, one child after another.

use arrow::datatypes::SchemaRef;

use super::{Compiler, Fragment, Node, Size, branches::has_stages};
use crate::{Error, Result};

impl Compiler<'_> {
    /// Compiles a union. Each of its tasks runs the plan of the one child that its partition
    /// belongs to.
    pub(super) fn union(&mut self, node: &Node) -> Result<Fragment> {
        let children = self.in_branches(node.inputs.clone(), has_stages, |compiler, child| {
            compiler.compile(&child)
        })?;

        let mut label = "Union of".to_owned();
        if let Some(explanation) = &self.explanation {
            // Parts are numbered through the whole explanation.
            let earlier_parts = explanation.lines().filter(|line| line.starts_with("part "));
            for (number, child) in (earlier_parts.count()..).zip(&children) {
                label += &format!(" [part {number}]");
                self.explain_fragment(&format!("part {number}"), child);
            }
        }
        self.one_after_another(&label, &children, &node.schema)
    }

    /// A feed that has the partitions of each of `parts`, which have the columns of `schema`.
    pub(super) fn one_after_another(
        &self,
        label: &str,
        parts: &[Fragment],
        schema: &SchemaRef,
    ) -> Result<Fragment> {
        let size = parts
            .iter()
            .fold(Size::default(), |sum, part| sum + part.at_most);
        // Joining neighbours keeps the way to each partition short.
        let mut rdds: Vec<_> = parts.iter().map(|part| self.rdd(part)).collect();
        while rdds.len() > 1 {
            let joined = rdds.chunks(2).map(|pair| match pair {
                [first, second] => first.union(second),
                rest => rest[0].clone(),
            });
            rdds = joined.collect();
        }
        let rows = rdds
            .pop()
            .ok_or_else(|| Error::Plan("a union has no inputs".into()))?;
        Fragment::feed(label, rows, schema, size)
    }
}
