//! From DataFusion's logical expressions, which name their columns, to ours, which number them.

use std::sync::Arc;

use arrow::datatypes::{
    DataType::{self, Boolean},
    Field, Schema,
};
use datafusion_common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion_expr::{
    self as logical, Expr as Logical, Operator, ReturnFieldArgs, Subquery, expr::ScalarFunction,
    type_coercion::binary::BinaryTypeCoercer,
};

use super::{Case, Expr, Function, Operation, operators};
use crate::stack::with_room;

/// Lowers expressions over one input. Their types must have been coerced.
pub struct Lowering<'a> {
    /// What the logical plan calls the input's columns.
    pub names: &'a DFSchema,
    /// The same columns, as the physical plan types them.
    pub schema: &'a Schema,
    /// Gives the expression that stands for a scalar subquery.
    pub subquery: &'a mut dyn FnMut(&Subquery) -> Result<Expr>,
}

impl Lowering<'_> {
    pub fn lower(&mut self, expr: &Logical) -> Result<Expr> {
        with_room(|| self.lower_node(expr))
    }

    pub fn lower_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Logical>,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.lower(expr)).collect()
    }

    fn lower_node(&mut self, expr: &Logical) -> Result<Expr> {
        use Operator::{IsDistinctFrom, IsNotDistinctFrom};

        match expr {
            Logical::Alias(alias) => self.lower(&alias.expr),
            Logical::Column(column) => self.names.index_of_column(column).map(Expr::Column),
            Logical::Literal(value, _) => Ok(Expr::literal(value.clone())),
            Logical::ScalarSubquery(subquery) => (self.subquery)(subquery),
            Logical::BinaryExpr(binary) => self.binary(binary),
            Logical::Not(value) => self.test(Operation::Not, [&**value]),
            Logical::IsNull(value) | Logical::IsUnknown(value) => {
                self.test(Operation::IsNull, [&**value])
            }
            Logical::IsNotNull(value) | Logical::IsNotUnknown(value) => {
                self.test(Operation::IsNotNull, [&**value])
            }
            Logical::IsTrue(value) => self.truth_test(value, IsNotDistinctFrom, true),
            Logical::IsFalse(value) => self.truth_test(value, IsNotDistinctFrom, false),
            Logical::IsNotTrue(value) => self.truth_test(value, IsDistinctFrom, true),
            Logical::IsNotFalse(value) => self.truth_test(value, IsDistinctFrom, false),
            Logical::Negative(value) => {
                let value = self.lower(value)?;
                let result = value.data_type(self.schema);
                Ok(Expr::apply(Operation::Negative, vec![value], result))
            }
            Logical::Between(between) => self.between(between),
            Logical::Like(like) if matches!(like.escape_char, None | Some('\\')) => {
                let operation = Operation::Like {
                    is_negated: like.negated,
                    ignores_case: like.case_insensitive,
                };
                self.test(operation, [&*like.expr, &like.pattern])
            }
            Logical::InList(list) => {
                let operation = Operation::InList {
                    is_negated: list.negated,
                };
                self.test(operation, [&*list.expr].into_iter().chain(&list.list))
            }
            Logical::Cast(cast) => self.cast(&cast.expr, cast.field.data_type(), false),
            Logical::TryCast(cast) => self.cast(&cast.expr, cast.field.data_type(), true),
            Logical::Case(case) => self.case(case),
            Logical::ScalarFunction(call) => self.call(call),
            other => not_impl_err!("{other} in this place"),
        }
    }

    /// An operation that gives a boolean.
    fn test<'e>(
        &mut self,
        operation: Operation,
        operands: impl IntoIterator<Item = &'e Logical>,
    ) -> Result<Expr> {
        Ok(Expr::apply(operation, self.lower_all(operands)?, Boolean))
    }

    fn truth_test(&mut self, value: &Logical, operator: Operator, truth: bool) -> Result<Expr> {
        let value = self.lower(value)?;
        Ok(Expr::condition(value, operator, Expr::literal(truth)))
    }

    fn binary(&mut self, binary: &logical::BinaryExpr) -> Result<Expr> {
        if !operators::ALL.contains(&binary.op) {
            return not_impl_err!("the operator {}", binary.op);
        }
        let left = self.lower(&binary.left)?;
        let right = self.lower(&binary.right)?;

        let left_type = left.data_type(self.schema);
        let right_type = right.data_type(self.schema);
        let result =
            BinaryTypeCoercer::new(&left_type, &binary.op, &right_type).get_result_type()?;
        Ok(Expr::apply(
            Operation::Binary(binary.op),
            vec![left, right],
            result,
        ))
    }

    fn between(&mut self, between: &logical::Between) -> Result<Expr> {
        let value = self.lower(&between.expr)?;
        let from_low = Expr::condition(value.clone(), Operator::GtEq, self.lower(&between.low)?);
        let to_high = Expr::condition(value, Operator::LtEq, self.lower(&between.high)?);

        let is_within = Expr::condition(from_low, Operator::And, to_high);
        if between.negated {
            return Ok(Expr::apply(Operation::Not, vec![is_within], Boolean));
        }
        Ok(is_within)
    }

    fn cast(&mut self, value: &Logical, to: &DataType, is_try: bool) -> Result<Expr> {
        let value = self.lower(value)?;
        if value.data_type(self.schema) == *to {
            return Ok(value);
        }
        Ok(Expr::apply(
            Operation::Cast { is_try },
            vec![value],
            to.clone(),
        ))
    }

    fn case(&mut self, case: &logical::Case) -> Result<Expr> {
        let mut operands = self.lower_all(case.expr.as_deref())?;
        for (when, then) in &case.when_then_expr {
            operands.push(self.lower(when)?);
            operands.push(self.lower(then)?);
        }
        operands.extend(self.lower_all(case.else_expr.as_deref())?);

        let has_subject = case.expr.is_some();
        let parts = Case::of(&operands, has_subject);
        let values = parts.branches.iter().map(|[_, then]| then);
        let result = values
            .chain(parts.otherwise)
            .map(|value| value.data_type(self.schema))
            .find(|data_type| !data_type.is_null())
            .unwrap_or(DataType::Null);
        Ok(Expr::apply(
            Operation::Case { has_subject },
            operands,
            result,
        ))
    }

    fn call(&mut self, call: &ScalarFunction) -> Result<Expr> {
        let arguments = self.lower_all(&call.args)?;
        let fields: Vec<_> = arguments
            .iter()
            .map(|argument| Arc::new(Field::new("", argument.data_type(self.schema), true)))
            .collect();
        let literals: Vec<Option<&ScalarValue>> = arguments.iter().map(Expr::as_literal).collect();
        let result = call.func.return_field_from_args(ReturnFieldArgs {
            arg_fields: &fields,
            scalar_arguments: &literals,
        })?;

        Ok(Expr::apply(
            Operation::Call(Function::new(&call.func)?),
            arguments,
            result.data_type().clone(),
        ))
    }
}
