//! Filters and projections.

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_expr::{Filter, Projection};
use fatwood_execution::plan::Operator;
use fatwood_functions::expr::Expr;

use super::{Lowerer, Order, Scope, named, window_shortcuts::with_group_limit};
use crate::planner::node::{Kind, Node, filtered};

impl Lowerer {
    pub(super) fn projection(&mut self, projection: &Projection, order: Order) -> Result<Node> {
        let input = self.node(&projection.input, order.beneath(&projection.expr))?;
        let values = self.exprs(&projection.expr, &Scope::of(&projection.input, &input))?;
        let types = values.iter().map(|value| value.data_type(&input.schema));
        let schema = named(&projection.schema, types);
        projected(input, values, schema)
    }

    pub(super) fn filter(&mut self, filter: &Filter, order: Order) -> Result<Node> {
        let input = self.node(&filter.input, order.beneath([&filter.predicate]))?;
        let condition = self.expr(&filter.predicate, &Scope::of(&filter.input, &input))?;
        Ok(filtered(with_group_limit(input, &condition), condition))
    }
}

/// The node that computes `values` from `input`. A filter or a join beneath it copies only the
/// columns that they use, and a projection that would change nothing is left out.
pub(super) fn projected(mut input: Node, mut values: Vec<Expr>, schema: SchemaRef) -> Result<Node> {
    let used: BTreeSet<usize> = values.iter().flat_map(Expr::columns).collect();
    let used: Vec<usize> = used.into_iter().collect();
    if let Some(narrower) = with_only(&input, &used)? {
        input = narrower;
        let position = |column| used.partition_point(|&other| other < column);
        values = values
            .iter()
            .map(|value| value.renumbered(position))
            .collect();
    }

    let columns = values.iter().map(Expr::as_column);
    if columns.eq((0..input.width()).map(Some)) {
        return Ok(input);
    }
    Ok(Kind::Operator(Operator::projection(values)).over(vec![input], schema))
}

/// `node` with only these of its `columns`, if it is a filter or a join.
fn with_only(node: &Node, columns: &[usize]) -> Result<Option<Node>> {
    let operator = match &node.kind {
        Kind::Operator(Operator::Select(select)) if select.filter.is_some() => {
            let mut select = select.clone();
            select.values = columns
                .iter()
                .map(|&column| select.values[column].clone())
                .collect();
            Operator::Select(select)
        }
        Kind::Operator(Operator::Join(join)) => {
            let mut join = join.clone();
            join.columns = columns.iter().map(|&column| join.columns[column]).collect();
            Operator::Join(join)
        }
        _ => return Ok(None),
    };
    let schema = Arc::new(node.schema.project(columns)?);
    Ok(Some(
        Kind::Operator(operator).over(node.inputs.clone(), schema),
    ))
}
