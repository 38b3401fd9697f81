//! `UNION ALL`: the partitions of each child, one child after another.

use std::fmt::Write;

use arrow::array::RecordBatch;
use fatwood_core::Rdd;

use super::{Compiler, Fragment, Node, Size};
use crate::{Error, Result};

impl Compiler<'_> {
    /// Compiles a union. Each of its tasks runs the plan of the one child that its partition
    /// belongs to.
    pub(super) fn union(&mut self, node: &Node) -> Result<Fragment> {
        let mut union: Option<Rdd<RecordBatch>> = None;
        let mut size = Size::default();
        let mut label = "Union of".to_owned();
        for child in &node.inputs {
            let child = self.compile(child)?;
            let rows = self.rdd(&child);
            union = Some(match union {
                Some(earlier) => earlier.union(&rows),
                None => rows,
            });
            size = size + child.at_most;
            if let Some(explanation) = &self.explanation {
                // Parts are numbered through the whole explanation.
                let earlier_parts = explanation.matches("\npart ").count()
                    + usize::from(explanation.starts_with("part "));
                let part = format!("part {earlier_parts}");
                let _ = write!(label, " [{part}]");
                self.explain_fragment(&part, &child);
            }
        }
        let rows = union.ok_or_else(|| Error::Plan("a union has no inputs".into()))?;
        Fragment::feed(&label, rows, &node.schema, size)
    }
}
