//! A projection whose cost grows with its columns, and not with their square. DataFusion searches a schema
//! from its start for each column.

use std::{collections::HashMap, sync::Arc};

use datafusion_common::{Column, DFSchema};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use fatwood_functions::error::Translate;

use crate::Result;

/// Among so few columns a search is quick.
const FEW_COLUMNS: usize = 100;

/// The step that computes `exprs` from `input`.
pub(super) fn projection(exprs: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let schema = input.schema();
    let step = if schema.fields().len() > FEW_COLUMNS
        && schema.functional_dependencies().is_empty()
        && let Some(output) = output_schema(&exprs, schema)
    {
        Projection::try_new_with_schema(exprs, input, Arc::new(output))
    } else {
        Projection::try_new(exprs, input)
    };
    step.map(LogicalPlan::Projection).planned()
}

/// The columns that `exprs` give. Each is typed against only the columns of `input` that it uses. `None` if
/// that fails, which leaves it to DataFusion to say why.
fn output_schema(exprs: &[Expr], input: &DFSchema) -> Option<DFSchema> {
    let by_column: HashMap<Column, _> = input
        .iter()
        .map(|(table, field)| {
            (
                Column::from((table, field)),
                (table.cloned(), field.clone()),
            )
        })
        .collect();

    let mut fields = Vec::new();
    for expr in exprs {
        if let Expr::Column(column) = expr {
            fields.push(by_column.get(column)?.clone());
            continue;
        }
        let used = expr
            .column_refs()
            .into_iter()
            .map(|column| by_column.get(column).cloned());
        let used =
            DFSchema::new_with_metadata(used.collect::<Option<_>>()?, HashMap::new()).ok()?;
        fields.push(expr.to_field(&used).ok()?);
    }
    DFSchema::new_with_metadata(fields, input.metadata().clone()).ok()
}
