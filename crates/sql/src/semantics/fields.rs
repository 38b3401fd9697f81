//! The fields of a struct ignore case, as columns do.

use datafusion::{
    arrow::datatypes::{DataType, Field},
    common::{Column, DFSchema, Result, ScalarValue, TableReference},
    functions::core::expr_ext::FieldAccessor,
    logical_expr::{
        Expr, ExprSchemable, GetFieldAccess,
        planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr},
    },
};

#[derive(Debug)]
pub(super) struct FieldsIgnoreCase;

fn find<'a>(parent: &'a DataType, name: &str) -> Option<&'a Field> {
    let DataType::Struct(fields) = parent else { return None };
    let exact = fields.iter().find(|field| field.name() == name);
    exact.or_else(|| fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase())).map(AsRef::as_ref)
}

impl ExprPlanner for FieldsIgnoreCase {
    fn plan_compound_identifier(
        &self,
        column: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut field) = (Expr::Column(Column::from((table, column))), Some(column));
        for name in names {
            field = field.and_then(|parent| find(parent.data_type(), name));
            expr = expr.field(field.map_or(name, Field::name).as_str());
        }
        Ok(PlannerResult::Planned(expr))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let Ok(parent) = access.expr.get_type(schema)
            && let Some(field) = name.try_as_str().flatten().and_then(|name| find(&parent, name))
        {
            *name = ScalarValue::from(field.name().as_str());
        }
        Ok(PlannerResult::Original(access))
    }
}
