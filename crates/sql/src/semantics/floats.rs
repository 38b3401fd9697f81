//! Where a float meets a decimal, both become doubles.
//!
//! DataFusion would make both decimals, which rounds small doubles to zero and fails on large ones. Since `1.5` is a
//! decimal, that would happen in a filter as plain as `price > 1.5`.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{
        DFSchema, Result,
        config::ConfigOptions,
        tree_node::{Transformed, TransformedResult, TreeNode},
    },
    logical_expr::{
        Expr, ExprSchemable, LogicalPlan, Projection, Subquery, Union, cast,
        expr::{InSubquery, SetComparison},
        expr_rewriter::NamePreserver,
        utils::merge_schema,
    },
    optimizer::AnalyzerRule,
};

use super::division::DIVIDE;

/// The functions that bring all their arguments to one type.
const UNIFYING: [&str; 7] = ["coalesce", "nvl", "nvl2", "nullif", "greatest", "least", "make_array"];

/// It runs before type coercion.
#[derive(Debug)]
pub(super) struct FloatsWin;

impl AnalyzerRule for FloatsWin {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_changed = false;
        let rewrite = |node| {
            let node = rewrite_node(node)?;
            has_changed |= node.transformed;
            if has_changed { node.map_data(LogicalPlan::recompute_schema) } else { Ok(node) }
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }

    fn name(&self) -> &str {
        "floats_win"
    }
}

fn rewrite_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let mut has_changed = false;
    match &mut node {
        LogicalPlan::Union(union) => return unify_union(union.clone()),
        LogicalPlan::Join(join) => {
            join.on.iter_mut().for_each(|(left, right)| has_changed |= unify(vec![left, right], &schema));
        }
        _ => {}
    }
    let mut node = node.map_expressions(|expr| {
        let name = names.save(&expr);
        let rewrite = |mut expr| {
            let has_changed = unify_operands(&mut expr, &schema)?;
            Ok(Transformed::new_transformed(expr, has_changed))
        };
        Ok(expr.transform_up(rewrite)?.update_data(|expr| name.restore(expr)))
    })?;
    node.transformed |= has_changed;
    Ok(node)
}

fn unify_operands(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let operands: Vec<&mut Expr> = match expr {
        Expr::BinaryExpr(binary) => vec![&mut binary.left, &mut binary.right],
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => call.args.iter_mut().collect(),
        // Its casts were chosen while an operand such as `coalesce(x, 0.5)` still passed for a decimal.
        Expr::ScalarFunction(call) if call.name() == DIVIDE => {
            let casts_float = |operand: &Expr| {
                matches!(operand, Expr::Cast(inner) if is(&inner.expr, schema, DataType::is_floating))
                    && is(operand, schema, DataType::is_decimal)
            };
            let is_outdated = call.args.iter().any(casts_float);
            for operand in call.args.iter_mut().filter(|_| is_outdated) {
                if let Expr::Cast(inner) = operand {
                    *operand = cast(std::mem::take(&mut *inner.expr), DataType::Float64);
                }
            }
            return Ok(is_outdated);
        }
        Expr::Case(case) => {
            let (mut whens, mut thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            whens.extend(case.expr.as_deref_mut());
            thens.extend(case.else_expr.as_deref_mut());
            return Ok(unify(whens, schema) | unify(thens, schema));
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            return unify_with_subquery(expr, subquery, schema);
        }
        _ => return Ok(false),
    };
    Ok(unify(operands, schema))
}

fn is(expr: &Expr, schema: &DFSchema, kind: fn(&DataType) -> bool) -> bool {
    expr.get_type(schema).is_ok_and(|found| kind(&found))
}

/// Casts the decimals among `operands` if there is a float too, and says whether it did.
fn unify(mut operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let has_float = operands.iter().any(|operand| is(operand, schema, DataType::is_floating));
    operands.retain(|operand| has_float && is(operand, schema, DataType::is_decimal));
    operands.iter_mut().for_each(|operand| **operand = cast(std::mem::take(*operand), DataType::Float64));
    !operands.is_empty()
}

fn unify_with_subquery(value: &mut Expr, subquery: &mut Subquery, schema: &DFSchema) -> Result<bool> {
    let Some(column) = subquery.subquery.schema().fields().first().cloned() else { return Ok(false) };
    if column.data_type().is_floating() && is(value, schema, DataType::is_decimal) {
        *value = cast(std::mem::take(value), DataType::Float64);
        return Ok(true);
    }
    cast_columns(&mut subquery.subquery, |_| is(value, schema, DataType::is_floating))
}

fn unify_union(mut union: Union) -> Result<Transformed<LogicalPlan>> {
    let has_float = |column| union.inputs.iter().any(|input| input.schema().field(column).data_type().is_floating());
    let has_float: Vec<bool> = (0..union.schema.fields().len()).map(has_float).collect();
    let mut has_changed = false;
    for input in &mut union.inputs {
        has_changed |= cast_columns(input, |column| has_float[column])?;
    }
    Ok(match has_changed {
        true => Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(union.inputs)?)),
        false => Transformed::no(LogicalPlan::Union(union)),
    })
}

/// Casts the decimal columns of `plan` that meet a float, and says whether there were any.
fn cast_columns(plan: &mut Arc<LogicalPlan>, meets_float: impl Fn(usize) -> bool) -> Result<bool> {
    let is_cast = |column: usize| plan.schema().field(column).data_type().is_decimal() && meets_float(column);
    if !(0..plan.schema().fields().len()).any(is_cast) {
        return Ok(false);
    }
    let columns = plan.schema().columns().into_iter().enumerate().map(|(index, column)| match is_cast(index) {
        true => cast(Expr::Column(column.clone()), DataType::Float64).alias_qualified(column.relation, column.name),
        false => Expr::Column(column),
    });
    *plan = Arc::new(LogicalPlan::Projection(Projection::try_new(columns.collect(), plan.clone())?));
    Ok(true)
}
