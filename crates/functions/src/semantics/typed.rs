//! An expression with its type, and the operators that are DataFusion's own.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use datafusion_common::{
    DFSchema, ScalarValue,
    tree_node::{TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Case, Expr, ExprSchemable, Operator, ScalarUDF, binary_expr, cast, lit};

use super::{rows::zone_of, unify};
use crate::{
    Error, Result,
    error::Translate,
    types::{STRING, map_parts, sql_name, stored, variant},
};

/// A logical expression with its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    /// The expression's [declared](crate::types::declared) type.
    pub data_type: DataType,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self {
            data_type: value.data_type(),
            expr: lit(value),
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(text.into())))
    }

    pub fn null() -> Self {
        Self::literal(ScalarValue::Null)
    }

    /// One of DataFusion's functions, with its result cast to `result` if that is not its own type.
    pub fn native(
        function: Arc<ScalarUDF>,
        arguments: impl IntoIterator<Item = Self>,
        result: DataType,
    ) -> Result<Self> {
        let arguments: Vec<Self> = arguments.into_iter().collect();

        // A column has no type without a schema, so a null of its type stands in for it.
        let stand_in = |argument: &Self| match argument.expr.as_literal() {
            Some(_) => Ok(argument.expr.clone()),
            None => ScalarValue::try_from(stored(&argument.data_type)).map(lit),
        };
        let stand_ins = arguments
            .iter()
            .map(stand_in)
            .collect::<Result<_, _>>()
            .planned()?;
        let native_type = function
            .call(stand_ins)
            .get_type(&DFSchema::empty())
            .planned()?;

        let exprs = arguments.into_iter().map(|argument| argument.expr);
        let mut call = function.call(exprs.collect());
        let result_type = stored(&result);
        if native_type != result_type {
            call = cast(call, result_type);
        }
        let value = Self::new(call, result);

        // `coalesce` only picks a value, so it makes no NaN, and the optimiser must see it.
        if function.name() == "coalesce" {
            Ok(value)
        } else {
            Ok(value.with_one_nan())
        }
    }

    /// The value of a literal that is a whole number.
    pub fn as_integer(&self) -> Option<i64> {
        if !self.data_type.is_integer() {
            return None;
        }
        match self.expr.as_literal()?.cast_to(&Int64) {
            Ok(ScalarValue::Int64(value)) => value,
            _ => None,
        }
    }

    /// The value of a literal that is text.
    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    /// The value as a condition. Only a boolean, text or an untyped null can be one.
    pub fn boolean(self) -> Result<Self> {
        match self.data_type {
            Boolean | Null | STRING => self.cast(&Boolean),
            _ => Err(Error::Plan(format!(
                "a condition must be a BOOLEAN, and this is a {}",
                sql_name(&self.data_type)
            ))),
        }
    }

    /// A comparison such as `self < other`, in the type that the two have in common.
    pub fn compare(self, operator: Operator, other: Self) -> Result<Self> {
        let [left, right] = Self::comparable(with_local_constants([self, other].into())?)?
            .try_into()
            .expect("there are two");
        Ok(Self::new(
            binary_expr(left.expr, operator, right.expr),
            Boolean,
        ))
    }

    /// Casts `operands` to the type that they have in common, which must have an order.
    pub fn comparable(mut operands: Vec<Self>) -> Result<Vec<Self>> {
        // A small literal must not widen a decimal column, which would hide it from the files'
        // statistics.
        if operands
            .iter()
            .any(|operand| operand.data_type.is_decimal())
        {
            operands = operands
                .into_iter()
                .map(Self::narrowest_decimal)
                .collect::<Result<_>>()?;
        }
        let (operands, shared) = unify(operands)?;
        if map_parts(&shared).is_some() {
            return Err(Error::Plan("maps cannot be compared".into()));
        }
        if variant::is_in(&shared) {
            return Err(Error::Plan(
                "variants cannot be compared, sorted or grouped; cast them, as in v:name::STRING"
                    .into(),
            ));
        }
        operands
            .into_iter()
            .map(|operand| {
                if shared == Null {
                    operand.cast(&Boolean)
                } else {
                    Ok(operand)
                }
            })
            .collect()
    }

    /// Prepares each of `values` for comparisons in its own type, which must have an order.
    pub fn comparable_each(values: impl IntoIterator<Item = Self>) -> Result<Vec<Self>> {
        values
            .into_iter()
            .map(|value| Ok(Self::comparable(vec![value])?.remove(0)))
            .collect()
    }

    /// A literal integer as the shortest decimal that holds it. Anything else is unchanged.
    pub fn narrowest_decimal(self) -> Result<Self> {
        match self.as_integer() {
            Some(value) if self.data_type != Int8 => {
                let digits = value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
                self.cast(&Decimal128(digits, 0))
            }
            _ => Ok(self),
        }
    }

    /// Hides a literal integer from [`Self::narrowest_decimal`], so that it keeps its type's width beside a
    /// decimal. This is for the result of a cast that the query spells out.
    pub fn keeping_its_type(self) -> Self {
        if self.as_integer().is_none() {
            return self;
        }
        Self::new(cast(self.expr, self.data_type.clone()), self.data_type)
    }

    /// `self IN (list)`.
    pub fn in_list(self, list: Vec<Self>) -> Result<Self> {
        let operands = with_local_constants([self].into_iter().chain(list).collect())?;
        let operands = Self::comparable(operands)?;
        let mut exprs = operands.into_iter().map(|operand| operand.expr);
        let value = exprs.next().expect("it is the first");

        // Once a subquery is all that is left of a list, DataFusion takes it for `IN (SELECT …)`,
        // which is false where the subquery has no row. So each is compared by itself.
        let (subqueries, plain): (Vec<Expr>, Vec<Expr>) = exprs.partition(has_scalar_subquery);
        let mut tests = Vec::new();
        if !plain.is_empty() {
            tests.push(value.clone().in_list(plain, false));
        }
        tests.extend(subqueries.into_iter().map(|item| value.clone().eq(item)));
        let any = tests.into_iter().reduce(Expr::or);
        Ok(Self::new(any.unwrap_or(lit(false)), Boolean))
    }

    pub fn and(self, other: Self) -> Result<Self> {
        Ok(Self::new(
            self.boolean()?.expr.and(other.boolean()?.expr),
            Boolean,
        ))
    }

    pub fn or(self, other: Self) -> Result<Self> {
        Ok(Self::new(
            self.boolean()?.expr.or(other.boolean()?.expr),
            Boolean,
        ))
    }

    /// The value as a condition, with `NOT` before it if `is_negated`.
    pub fn negated_if(self, is_negated: bool) -> Result<Self> {
        let condition = self.boolean()?;
        Ok(if is_negated {
            Self::new(Expr::Not(Box::new(condition.expr)), Boolean)
        } else {
            condition
        })
    }

    /// `IS NULL` if `is_null`, and otherwise `IS NOT NULL`.
    pub fn null_test(self, is_null: bool) -> Self {
        let test = if is_null {
            self.expr.is_null()
        } else {
            self.expr.is_not_null()
        };
        Self::new(test, Boolean)
    }

    /// `CASE`: the value of the first branch whose condition holds, or else `otherwise`. The other
    /// values are not evaluated.
    pub fn case(branches: impl IntoIterator<Item = (Self, Self)>, otherwise: Self) -> Result<Self> {
        let (conditions, values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        let (values, result) = unify(values.into_iter().chain([otherwise]).collect())?;
        let mut values = values.into_iter().map(|value| Box::new(value.expr));

        let mut branches = Vec::new();
        for (condition, value) in conditions.into_iter().zip(&mut values) {
            branches.push((Box::new(condition.boolean()?.expr), value));
        }
        let otherwise = values.next();
        Ok(Self::new(
            Expr::Case(Case::new(None, branches, otherwise)),
            result,
        ))
    }

    /// The first of `values` that is not null.
    pub fn coalesce(values: Vec<Self>) -> Result<Self> {
        let (values, result) = unify(values)?;
        if result == Null {
            return Ok(Self::null());
        }

        // Each level doubles the size of the plan, so a deep chain is flattened. A shallow one
        // may hold a key of `GROUP BY`, which must stay whole.
        const MAX_LEVELS: usize = 4;
        let mut exprs = Vec::new();
        for value in values {
            let is_deep = levels_of_coalesce(&value.expr) >= MAX_LEVELS;
            match value.expr {
                Expr::ScalarFunction(inner) if is_deep => exprs.extend(inner.args),
                other => exprs.push(other),
            }
        }
        let arguments = exprs
            .into_iter()
            .map(|expr| Self::new(expr, result.clone()));
        Self::native(
            datafusion_functions::core::coalesce(),
            arguments,
            result.clone(),
        )
    }
}

/// How deep calls of `coalesce` lie directly inside each other, from `expr` down.
fn levels_of_coalesce(expr: &Expr) -> usize {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "coalesce" => {
            1 + call.args.iter().map(levels_of_coalesce).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// `operands` of a comparison. If those that are not constants are timestamps without a zone, each constant
/// instant becomes one too. A cast of the others would hide them from the files' statistics.
///
/// That keeps the order only in a zone whose clocks never change.
fn with_local_constants(operands: Vec<Typed>) -> Result<Vec<Typed>> {
    let is_constant = |operand: &Typed| operand.expr.as_literal().is_some();
    let is_local = |operand: &Typed| matches!(operand.data_type, Timestamp(_, None));
    if !operands.iter().any(is_local)
        || !operands
            .iter()
            .all(|operand| is_local(operand) || is_constant(operand))
    {
        return Ok(operands);
    }
    let as_local = |operand: Typed| match operand.data_type {
        Timestamp(unit, Some(_)) if zone_of(&operand.data_type).fixed_micros().is_some() => {
            operand.cast(&Timestamp(unit, None))
        }
        _ => Ok(operand),
    };
    operands.into_iter().map(as_local).collect()
}

/// The number of nodes that `expr` will have once it is simplified, or some number above `limit`.
/// The list of an `IN` counts as one node.
pub fn weight(expr: &Expr, limit: usize) -> usize {
    let mut total = 0_usize;
    let mut pending = vec![(expr, 1_usize)];
    while total <= limit
        && let Some((expr, copies)) = pending.pop()
    {
        total = total.saturating_add(copies);
        match expr {
            Expr::InList(list) => pending.push((&list.expr, copies)),
            // `coalesce` becomes a CASE that names all but its last argument twice.
            Expr::ScalarFunction(call) if call.name() == "coalesce" => {
                for (from_end, argument) in call.args.iter().rev().enumerate() {
                    let uses = if from_end == 0 { 1 } else { 2 };
                    pending.push((argument, copies.saturating_mul(uses)));
                }
            }
            _ => {
                let _ = expr.apply_children(|child| {
                    pending.push((child, copies));
                    Ok(TreeNodeRecursion::Continue)
                });
            }
        }
    }
    total
}

fn has_scalar_subquery(expr: &Expr) -> bool {
    let is_subquery = |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_)));
    expr.exists(is_subquery).unwrap_or(true)
}
