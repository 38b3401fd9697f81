//! An expression with its type, and the operators that are DataFusion's own.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType::{self, *},
    common::{
        DFSchema, ScalarValue,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Case, Expr, ExprSchemable, Operator, ScalarUDF, binary_expr, cast, lit},
};

use super::unify;
use crate::{
    Error, Result,
    error::Translate,
    types::canonical::{STRING, map_parts, sql_name, stored},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Typed {
    pub expr: Expr,
    /// Its [declared](crate::types::canonical::declared) type.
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
        let stand_in = |argument: &Self| match argument.expr.as_literal() {
            Some(_) => Ok(argument.expr.clone()),
            None => ScalarValue::try_from(stored(&argument.data_type)).map(lit),
        };
        let stand_ins = arguments
            .iter()
            .map(stand_in)
            .collect::<Result<_, _>>()
            .planned()?;
        let own = function
            .call(stand_ins)
            .get_type(&DFSchema::empty())
            .planned()?;
        // It only picks a value, and the optimiser must see it.
        let computes = function.name() != "coalesce";
        let call = function.call(
            arguments
                .into_iter()
                .map(|argument| argument.expr)
                .collect(),
        );
        let wanted = stored(&result);
        let value = Self::new(
            if own == wanted {
                call
            } else {
                cast(call, wanted)
            },
            result,
        );
        Ok(if computes {
            value.with_one_nan()
        } else {
            value
        })
    }

    /// The value of a literal that is a whole number.
    pub fn as_integer(&self) -> Option<i64> {
        match self
            .expr
            .as_literal()
            .filter(|_| self.data_type.is_integer())?
            .cast_to(&Int64)
        {
            Ok(ScalarValue::Int64(value)) => value,
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    /// It as a condition.
    pub fn boolean(self) -> Result<Self> {
        match self.data_type {
            Boolean | Null | STRING => self.cast(&Boolean),
            _ => Err(Error::Plan(format!(
                "a condition must be a BOOLEAN, and this is a {}",
                sql_name(&self.data_type)
            ))),
        }
    }

    pub fn compare(self, operator: Operator, other: Self) -> Result<Self> {
        let [left, right] = Self::comparable([self, other].into())?
            .try_into()
            .expect("there are two");
        Ok(Self::new(
            binary_expr(left.expr, operator, right.expr),
            Boolean,
        ))
    }

    /// In one type, which has an order.
    pub fn comparable(mut operands: Vec<Self>) -> Result<Vec<Self>> {
        // A small literal must not widen a decimal column, which would hide it from the files'
        // statistics.
        if operands
            .iter()
            .any(|operand| operand.data_type.is_decimal())
        {
            operands = operands
                .into_iter()
                .map(Self::tight)
                .collect::<Result<_>>()?;
        }
        let (operands, shared) = unify(operands)?;
        if map_parts(&shared).is_some() {
            return Err(Error::Plan("maps cannot be compared".into()));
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

    /// Each in its own type, which must have an order.
    pub fn comparable_each(values: impl IntoIterator<Item = Self>) -> Result<Vec<Self>> {
        values
            .into_iter()
            .map(|value| Ok(Self::comparable(vec![value])?.remove(0)))
            .collect()
    }

    /// A literal integer as the shortest decimal that holds it. Anything else is unchanged.
    pub fn tight(self) -> Result<Self> {
        match self.as_integer().filter(|_| self.data_type != Int8) {
            Some(value) => self.cast(&Decimal128(
                value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1,
                0,
            )),
            None => Ok(self),
        }
    }

    /// For the result of a cast that the query spells out. An integer then keeps its type's width
    /// beside a decimal.
    pub fn keeping_its_type(self) -> Self {
        if self.as_integer().is_none() {
            return self;
        }
        Self::new(cast(self.expr, self.data_type.clone()), self.data_type)
    }

    pub fn among(self, list: Vec<Self>) -> Result<Self> {
        let mut all = Self::comparable([self].into_iter().chain(list).collect())?
            .into_iter()
            .map(|item| item.expr);
        Ok(Self::new(
            all.next()
                .expect("it is the first")
                .in_list(all.collect(), false),
            Boolean,
        ))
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

    pub fn negated_if(self, is_negated: bool) -> Result<Self> {
        let condition = self.boolean()?;
        Ok(if is_negated {
            Self::new(Expr::Not(Box::new(condition.expr)), Boolean)
        } else {
            condition
        })
    }

    pub fn null_test(self, is_null: bool) -> Self {
        Self::new(
            if is_null {
                self.expr.is_null()
            } else {
                self.expr.is_not_null()
            },
            Boolean,
        )
    }

    /// The value after the first condition that holds. The others are not evaluated.
    pub fn case(branches: impl IntoIterator<Item = (Self, Self)>, otherwise: Self) -> Result<Self> {
        let (conditions, values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        let (values, result) = unify(values.into_iter().chain([otherwise]).collect())?;
        let mut values = values.into_iter().map(|value| Box::new(value.expr));
        let branch =
            |(condition, value): (Self, _)| Ok((Box::new(condition.boolean()?.expr), value));
        let branches = conditions
            .into_iter()
            .zip(&mut values)
            .map(branch)
            .collect::<Result<_>>()?;
        Ok(Self::new(
            Expr::Case(Case::new(None, branches, values.next())),
            result,
        ))
    }

    pub fn coalesce(values: Vec<Self>) -> Result<Self> {
        let (values, result) = unify(values)?;
        if result == Null {
            Ok(Self::null())
        } else {
            // Each level doubles the size of the plan, so a deep chain is flattened. A shallow one
            // may hold a key of `GROUP BY`, which must stay whole.
            const MOST_LEVELS: usize = 4;
            let parts = |value: Self| match (levels_of_coalesce(&value.expr), value.expr) {
                (MOST_LEVELS.., Expr::ScalarFunction(inner)) => inner.args,
                (_, other) => vec![other],
            };
            let values = values
                .into_iter()
                .flat_map(parts)
                .map(|expr| Self::new(expr, result.clone()));
            Self::native(
                datafusion::functions::core::coalesce(),
                values,
                result.clone(),
            )
        }
    }
}

fn levels_of_coalesce(expr: &Expr) -> usize {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "coalesce" => {
            1 + call.args.iter().map(levels_of_coalesce).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// The size that it will have once it is simplified, or something above `most`. A list of values
/// counts as one.
pub(crate) fn weight(expr: &Expr, most: usize) -> usize {
    let mut total = 0_usize;
    let mut pending = vec![(expr, 1_usize)];
    while total <= most
        && let Some((expr, copies)) = pending.pop()
    {
        total = total.saturating_add(copies);
        match expr {
            Expr::InList(list) => pending.push((&list.expr, copies)),
            // It becomes a CASE that names all but its last argument twice.
            Expr::ScalarFunction(call) if call.name() == "coalesce" => pending.extend(
                call.args
                    .iter()
                    .rev()
                    .zip(0..)
                    .map(|(own, place)| (own, copies.saturating_mul(1 + place.min(1)))),
            ),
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
