//! Moves the calls of expanding functions, such as `repeat`, out of other operators and into a
//! projection. That takes few rows at a time, and the operator then sees how large the values are.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::Result;
use fatwood_execution::plan::Operator;
use fatwood_functions::expr::Expr;

use super::select::projected;
use crate::planner::node::{Kind, Node};

/// `input` with one more column for each of `exprs` that may expand, which then stands in its place.
pub(super) fn with_expansions<'a>(
    input: Node,
    exprs: impl IntoIterator<Item = &'a mut Expr>,
) -> Node {
    let mut added: Vec<Expr> = Vec::new();
    for expr in exprs.into_iter().filter(|expr| expr.may_expand()) {
        let known = added
            .iter()
            .position(|known| known == expr && !expr.is_volatile());
        let position = known.unwrap_or(added.len());
        if known.is_none() {
            added.push(expr.clone());
        }
        *expr = Expr::Column(input.width() + position);
    }
    if added.is_empty() {
        return input;
    }

    let mut fields = input.schema.fields().to_vec();
    fields.extend(
        added
            .iter()
            .map(|value| Arc::new(value.field(&input.schema))),
    );
    let values = (0..input.width()).map(Expr::Column).chain(added).collect();
    Kind::Operator(Operator::projection(values)).over(vec![input], Arc::new(Schema::new(fields)))
}

/// `node` without the columns for which `is_dropped` is true.
pub(super) fn without(node: Node, is_dropped: impl Fn(usize) -> bool) -> Result<Node> {
    let kept: Vec<usize> = (0..node.width())
        .filter(|&column| !is_dropped(column))
        .collect();
    if kept.len() == node.width() {
        return Ok(node);
    }
    let schema = Arc::new(node.schema.project(&kept)?);
    projected(node, kept.into_iter().map(Expr::Column).collect(), schema)
}
