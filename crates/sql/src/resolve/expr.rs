//! Expressions: operators, predicates, casts and the forms that stand for functions.

use datafusion::{
    arrow::datatypes::DataType,
    logical_expr::{Expr, Operator},
    sql::sqlparser::ast::Spanned,
};

use super::{
    Resolver, Scope,
    calls::{arguments, function_name},
    literal, placed, unsupported,
};
use crate::{
    Error, Result,
    library::with_one_value,
    semantics::{Arithmetic, Typed, interval, weight},
    syntax::ast::{
        self, AccessExpr, BinaryOperator, Expr as Sql, Ident, Subscript, UnaryOperator, Value,
    },
};

const HEAVIEST: usize = 50_000;

impl Resolver {
    pub fn expr(&mut self, expr: &Sql, scope: &Scope) -> Result<Typed> {
        let limited = |value: Typed| match weight(&value.expr, HEAVIEST) > HEAVIEST {
            true => Err(Error::Plan(format!(
                "an expression has over {HEAVIEST} parts once its names and functions are written out; compute some in a subquery"
            ))),
            false => Ok(value),
        };
        self.unplaced(expr, scope)
            .and_then(limited)
            .map_err(|error| {
                if error.to_string().contains(" at line ") {
                    error
                } else {
                    placed(error, expr.span())
                }
            })
    }

    pub(super) fn exprs<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Sql>,
        scope: &Scope,
    ) -> Result<Vec<Typed>> {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr, scope))
            .collect()
    }

    /// A built-in function of these.
    fn apply<'a>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'a Sql>,
        scope: &Scope,
    ) -> Result<Typed> {
        self.setting().call(name, self.exprs(arguments, scope)?)
    }

    fn unplaced(&mut self, expr: &Sql, scope: &Scope) -> Result<Typed> {
        let truth = |value: Typed, test: fn(Expr) -> Expr| {
            Ok(Typed::new(test(value.boolean()?.expr), DataType::Boolean))
        };
        match expr {
            Sql::Identifier(name) => self.name(std::slice::from_ref(name), scope),
            Sql::CompoundIdentifier(parts) => self.name(parts, scope),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, scope)
            }
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(typed) => literal::parsed(
                &typed.value.value.clone().into_string().unwrap_or_default(),
                &self.data_type(&typed.data_type)?,
            ),
            Sql::Interval(span) if let Sql::Value(text) = &*span.value => {
                interval(&text.value.clone().into_string().unwrap_or_default())
            }
            Sql::Nested(inner) | Sql::Named { expr: inner, .. } => self.expr(inner, scope),
            Sql::Function(call) => self.call(call, scope),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr, scope),
            Sql::BinaryOp { left, op, right } => {
                let left = self.expr(left, scope)?;
                let right = self.expr(right, scope)?;
                self.binary(left, op, right)
            }
            Sql::Cast {
                kind: ast::CastKind::TryCast,
                expr,
                data_type,
                ..
            } => self
                .expr(expr, scope)?
                .try_cast(&self.data_type(data_type)?)
                .map(Typed::keeping_its_type),
            Sql::Cast {
                kind: ast::CastKind::Cast | ast::CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
            } => self
                .expr(expr, scope)?
                .cast(&self.data_type(data_type)?)
                .map(Typed::keeping_its_type),
            Sql::IsNull(value) | Sql::IsUnknown(value) => {
                Ok(self.expr(value, scope)?.null_test(true))
            }
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => {
                Ok(self.expr(value, scope)?.null_test(false))
            }
            Sql::IsTrue(value) => truth(self.expr(value, scope)?, Expr::is_true),
            Sql::IsNotTrue(value) => truth(self.expr(value, scope)?, Expr::is_not_true),
            Sql::IsFalse(value) => truth(self.expr(value, scope)?, Expr::is_false),
            Sql::IsNotFalse(value) => truth(self.expr(value, scope)?, Expr::is_not_false),
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => {
                let is_negated = matches!(expr, Sql::IsNotDistinctFrom(..));
                let operator = if is_negated {
                    Operator::IsNotDistinctFrom
                } else {
                    Operator::IsDistinctFrom
                };
                let left = self.expr(left, scope)?;
                let right = self.expr(right, scope)?;
                self.compare(left, operator, right)
            }
            Sql::InList {
                expr,
                list,
                negated,
            } => {
                let operands = self.exprs([&**expr].into_iter().chain(list), scope)?;
                let mut operands = self.padded_alike(operands)?;
                operands.remove(0).among(operands)?.negated_if(*negated)
            }
            Sql::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let values = [
                    self.expr(expr, scope)?,
                    self.expr(low, scope)?,
                    self.expr(high, scope)?,
                ];
                let within = |[value, low, high]: [Typed; 3]| {
                    self.compare(value.clone(), Operator::GtEq, low)?
                        .and(self.compare(value, Operator::LtEq, high)?)
                };
                with_one_value(values, within)?.negated_if(*negated)
            }
            Sql::Like {
                negated,
                any,
                expr: text,
                pattern,
                escape_char,
            }
            | Sql::ILike {
                negated,
                any,
                expr: text,
                pattern,
                escape_char,
            } => {
                let name = if matches!(expr, Sql::Like { .. }) {
                    "like"
                } else {
                    "ilike"
                };
                let (patterns, needs_all) = match &**pattern {
                    Sql::Tuple(several) if *any => (several.clone(), false),
                    Sql::Function(list) if function_name(list) == "all" => (arguments(list)?, true),
                    one => (vec![one.clone()], false),
                };
                let mut tests = patterns.iter().map(|pattern| {
                    self.apply(
                        name,
                        [&**text, pattern].into_iter().chain(escape_char.as_deref()),
                        scope,
                    )?
                    .negated_if(*negated)
                });
                let first = tests.next().unwrap_or(Ok(Typed::literal(false)))?;
                tests.try_fold(first, |so_far, test| {
                    if needs_all {
                        so_far.and(test?)
                    } else {
                        so_far.or(test?)
                    }
                })
            }
            Sql::RLike {
                negated,
                expr,
                pattern,
                ..
            } => self
                .apply("rlike", [&**expr, pattern], scope)?
                .negated_if(*negated),
            Sql::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let operand = operand
                    .as_ref()
                    .map(|operand| self.expr(operand, scope))
                    .transpose()?;
                let mut branch = |ast::CaseWhen { condition, result }: &ast::CaseWhen| {
                    let condition = self.expr(condition, scope)?;
                    Ok((
                        operand.clone().map_or(Ok(condition.clone()), |operand| {
                            self.compare(operand, Operator::Eq, condition)
                        })?,
                        self.expr(result, scope)?,
                    ))
                };
                let branches = conditions
                    .iter()
                    .map(&mut branch)
                    .collect::<Result<Vec<_>>>()?;
                Typed::case(
                    branches,
                    else_result
                        .as_ref()
                        .map_or(Ok(Typed::null()), |otherwise| self.expr(otherwise, scope))?,
                )
            }
            Sql::Extract { field, expr, .. } => self.setting().call(
                "extract",
                [
                    Typed::text(field.to_string().trim_matches('\'')),
                    self.expr(expr, scope)?,
                ],
            ),
            Sql::Position { expr, r#in } => self.apply("locate", [&**expr, r#in], scope),
            Sql::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } if substring_from.is_some() || substring_for.is_none() => self.apply(
                "substring",
                [&**expr]
                    .into_iter()
                    .chain(substring_from.as_deref())
                    .chain(substring_for.as_deref()),
                scope,
            ),
            Sql::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => self.apply(
                "overlay",
                [&**expr, overlay_what, overlay_from]
                    .into_iter()
                    .chain(overlay_for.as_deref()),
                scope,
            ),
            Sql::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters: None,
            } => match trim_where {
                Some(ast::TrimWhereField::Leading) => self.apply(
                    "ltrim",
                    trim_what.as_deref().into_iter().chain([&**expr]),
                    scope,
                ),
                Some(ast::TrimWhereField::Trailing) => self.apply(
                    "rtrim",
                    trim_what.as_deref().into_iter().chain([&**expr]),
                    scope,
                ),
                _ => self.apply(
                    "btrim",
                    [&**expr].into_iter().chain(trim_what.as_deref()),
                    scope,
                ),
            },
            Sql::Array(array) => self.apply("array", &array.elem, scope),
            Sql::Tuple(values) => self.structure(values.iter(), scope),
            Sql::Subquery(_)
            | Sql::Exists { .. }
            | Sql::InSubquery { .. }
            | Sql::AnyOp { .. }
            | Sql::AllOp { .. } => self.subquery_expr(expr, scope),
            Sql::Lambda(_) => Err(Error::Plan(format!(
                "only these functions take a lambda: {}",
                crate::library::HIGHER_ORDER.join(", ")
            ))),
            _ => unsupported(expr),
        }
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &Sql, scope: &Scope) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Minus, Sql::Value(value))
                if let Value::Number(digits, is_long) = &value.value =>
            {
                literal::number(&format!("-{digits}"), *is_long)
            }
            (UnaryOperator::Minus, _) => self.apply("negative", [operand], scope),
            (UnaryOperator::Plus, _) => self.apply("positive", [operand], scope),
            (UnaryOperator::Not | UnaryOperator::BangNot, _) => {
                self.expr(operand, scope)?.negated_if(true)
            }
            (UnaryOperator::BitwiseNot, _) => self
                .setting()
                .call("#xor", [self.expr(operand, scope)?, Typed::literal(-1_i8)]),
            _ => unsupported(operator),
        }
    }

    pub(super) fn binary(
        &self,
        left: Typed,
        operator: &BinaryOperator,
        right: Typed,
    ) -> Result<Typed> {
        use BinaryOperator::*;
        let setting = self.setting();
        let arithmetic = match operator {
            Plus => Arithmetic::Add,
            Minus => Arithmetic::Subtract,
            Multiply => Arithmetic::Multiply,
            Divide => Arithmetic::Divide,
            DuckIntegerDivide => Arithmetic::WholeDivide,
            Modulo => Arithmetic::Remainder,
            And => return left.and(right),
            Or => return left.or(right),
            StringConcat => return setting.call("concat", [left, right]),
            BitwiseAnd => return setting.call("#and", [left, right]),
            BitwiseOr => return setting.call("#or", [left, right]),
            BitwiseXor => return setting.call("#xor", [left, right]),
            PGBitwiseShiftLeft => return setting.call("shiftleft", [left, right]),
            PGBitwiseShiftRight => return setting.call("shiftright", [left, right]),
            other => return self.compare(left, comparison(other)?, right),
        };
        arithmetic.apply(left, right, &setting.zone)
    }

    /// A field takes its name from its alias or its column, and is otherwise `col1`, `col2` and so
    /// on.
    pub(super) fn structure<'a>(
        &mut self,
        values: impl Iterator<Item = &'a Sql>,
        scope: &Scope,
    ) -> Result<Typed> {
        let mut fields = Vec::new();
        for value in values {
            if let Sql::Wildcard(_) = value {
                fields.extend(self.wildcard(&[], scope)?);
            } else {
                let name = own_name(value).unwrap_or_else(|| format!("col{}", fields.len() + 1));
                fields.push((name, self.expr(value, scope)?));
            }
        }
        Ok(Typed::structure(fields))
    }

    /// `arrays_zip`, whose fields are named as a struct's are, and otherwise `0`, `1` and so on.
    pub(super) fn zipped(&mut self, arrays: &[Sql], scope: &Scope) -> Result<Typed> {
        let mut fields = Vec::new();
        for (position, array) in arrays.iter().enumerate() {
            fields.push((
                own_name(array).unwrap_or_else(|| position.to_string()),
                self.expr(array, scope)?,
            ));
        }
        crate::library::zip_by_names(fields)
    }

    fn access(&mut self, root: &Sql, chain: &[AccessExpr], scope: &Scope) -> Result<Typed> {
        let dotted = |step: &AccessExpr| {
            if let AccessExpr::Dot(Sql::Identifier(name)) = step {
                Some(name.clone())
            } else {
                None
            }
        };
        let (mut value, used) = match root {
            Sql::Identifier(first) => {
                let parts: Vec<Ident> = [first.clone()]
                    .into_iter()
                    .chain(chain.iter().map_while(dotted))
                    .collect();
                (self.name(&parts, scope)?, parts.len() - 1)
            }
            _ => (self.expr(root, scope)?, 0),
        };
        for step in &chain[used..] {
            value = match step {
                AccessExpr::Dot(Sql::Identifier(name)) => value.field(&name.value)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    value.item(self.expr(index, scope)?)?
                }
                _ => {
                    return unsupported(format!(
                        "{step} after a value; slice(array, start, length) cuts an array"
                    ));
                }
            };
        }
        Ok(value)
    }
}

pub(super) fn comparison(operator: &BinaryOperator) -> Result<Operator> {
    Ok(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        other => return unsupported(format!("the operator {other}")),
    })
}

fn own_name(value: &Sql) -> Option<String> {
    match value {
        Sql::Named { name, .. } | Sql::Identifier(name) => Some(name.value.clone()),
        Sql::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        _ => None,
    }
}
