//! When an expression fails on a batch, finds the row and the call at fault by evaluating ever smaller
//! parts of both. Until then it does nothing.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::{DataType, Fields, Schema},
};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{ColumnarValue, Operator};
use datafusion_physical_expr::PhysicalExpr;

use super::{BadValue, BoundExpr, Case, Cell, Expr, Ingredient, Operation};
use crate::error::{describe, external};

/// Among so many first columns, even those that the call does not use help to tell its row from others.
const TELLING_COLUMNS: usize = 64;

/// A bound expression, with what it was bound from.
#[derive(Debug, Eq)]
struct Traced {
    bound: BoundExpr,
    expr: Expr,
    columns: Fields,
    partition: usize,
}

/// Makes the failures of `bound` tell their row. It leaves alone an expression that cannot fail, and
/// one that must not be evaluated once more.
pub(super) fn traced(
    bound: BoundExpr,
    expr: &Expr,
    schema: &Schema,
    partition: usize,
) -> BoundExpr {
    if expr.is_harmless() || !expr.may_be_repeated() {
        return bound;
    }
    Arc::new(Traced {
        bound,
        expr: expr.clone(),
        columns: schema.fields().clone(),
        partition,
    })
}

impl Traced {
    /// The failure of the first of `rows` that fails by itself.
    fn bad_value(&self, rows: &RecordBatch) -> Option<BadValue> {
        let mut row = rows.clone();
        while row.num_rows() > 1 {
            let half = row.num_rows() / 2;
            let first_half = row.slice(0, half);
            row = if self.bound.evaluate(&first_half).is_err() {
                first_half
            } else {
                row.slice(half, row.num_rows() - half)
            };
        }
        if row.num_rows() == 0 {
            return None;
        }
        let cause = describe(&self.bound.evaluate(&row).err()?);

        let schema = Schema::new(self.columns.clone());
        let mut culprit = &self.expr;
        while let Some(operand) = failing_operand(culprit, &schema, &row, &cause) {
            culprit = operand;
        }
        let (operation, operands) = culprit.as_application()?;

        let used = culprit.columns();
        let mut cells = Vec::new();
        for (position, (field, values)) in self.columns.iter().zip(row.columns()).enumerate() {
            let is_used = used.contains(&position);
            if is_used || (position < TELLING_COLUMNS && !values.data_type().is_nested()) {
                cells.push(Cell::new(field.name(), values, is_used));
            }
        }
        Some(BadValue {
            cause,
            function: match operation {
                Operation::Call(function) => Some(function.name().to_owned()),
                _ => None,
            },
            arguments: Vec::from_iter(
                operands
                    .iter()
                    .map(|operand| Ingredient::of(operand, &schema)),
            ),
            cells,
            partition: self.partition,
        })
    }
}

/// The first operand of `expr` that is evaluated for `row`, and fails with the message `cause`.
fn failing_operand<'a>(
    expr: &'a Expr,
    schema: &Schema,
    row: &RecordBatch,
    cause: &str,
) -> Option<&'a Expr> {
    let value_of = |part: &Expr| part.bind_for_each_row(schema)?.evaluate(row)?.into_array(1);
    let fails = |part: &&Expr| value_of(part).is_err_and(|error| describe(&error) == cause);

    let (operation, operands) = expr.as_application()?;
    let Operation::Case { has_subject } = *operation else {
        return operands.iter().find(fails);
    };

    let case = Case::of(operands, has_subject);
    let mut evaluated = Vec::from_iter(case.subject);
    let mut chosen = case.otherwise;
    for [when, then] in case.branches {
        evaluated.push(when);
        let condition = match case.subject {
            Some(subject) => Expr::condition(subject.clone(), Operator::Eq, when.clone()),
            None => when.clone(),
        };
        let holds = value_of(&condition).is_ok_and(|truth| {
            truth
                .as_boolean_opt()
                .is_some_and(|truth| truth.true_count() > 0)
        });
        if holds {
            chosen = Some(then);
            break;
        }
    }
    evaluated.into_iter().chain(chosen).find(fails)
}

impl PhysicalExpr for Traced {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.bound.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.bound.nullable(schema)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        self.bound.evaluate(rows).map_err(|error| {
            let is_of_a_value = matches!(
                error.find_root(),
                DataFusionError::Execution(_) | DataFusionError::ArrowError(..)
            );
            if is_of_a_value && let Some(bad_value) = self.bad_value(rows) {
                return external(bad_value.into_error());
            }
            error
        })
    }

    fn children(&self) -> Vec<&BoundExpr> {
        vec![&self.bound]
    }

    /// Another child may number its columns otherwise, so it is not traced.
    fn with_new_children(self: Arc<Self>, mut children: Vec<BoundExpr>) -> Result<BoundExpr> {
        Ok(children.remove(0))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bound.fmt_sql(f)
    }
}

impl PartialEq for Traced {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Hash for Traced {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.bound, f)
    }
}
