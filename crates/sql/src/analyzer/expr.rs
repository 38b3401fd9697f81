//! Expressions: operators, predicates, casts and the forms that stand for functions.

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, Operator};
use fatwood_functions::{
    library::evaluate_once,
    semantics::{Arithmetic, Typed, interval, weight},
    types::{TIME, sql_name, variant},
};
use sqlparser::ast::Spanned;

use super::{
    Analyzer, Scope,
    calls::{arguments, function_name, table_of_wildcard},
    literal, placed, unsupported,
};
use crate::{
    Error, Result,
    parser::ast::{
        self, AccessExpr, BinaryOperator, Expr as Sql, Ident, Subscript, UnaryOperator, Value,
    },
};

/// How many nodes an expression may have, as [`weight`] counts them.
const MAX_WEIGHT: usize = 50_000;
/// A chain of up to this many conditions keeps the shape in which it was written.
const MAX_LEANING_CHAIN: usize = 8;

impl Analyzer {
    /// Resolves an expression. An error is given the place of the innermost part that has one.
    pub(super) fn expr(&mut self, expr: &Sql, scope: &Scope) -> Result<Typed> {
        match self.expr_by_kind(expr, scope).and_then(check_weight) {
            Err(error) if !error.to_string().contains(" at line ") => {
                Err(placed(error, expr.span()))
            }
            result => result.inspect(|value| self.note_calls(expr, value)),
        }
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

    /// Resolves `arguments`, and calls the built-in function `name` on them.
    fn apply<'a>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'a Sql>,
        scope: &Scope,
    ) -> Result<Typed> {
        self.call_context()
            .call(name, self.exprs(arguments, scope)?)
    }

    /// Joins `operands` by `AND` or `OR`. A long chain is balanced, since many steps take time by an
    /// expression's depth times its size.
    fn chain(
        &mut self,
        operands: &[&Sql],
        operator: &BinaryOperator,
        scope: &Scope,
    ) -> Result<Typed> {
        let middle = match operands.len() {
            1 => return self.expr(operands[0], scope),
            short @ ..=MAX_LEANING_CHAIN => short - 1,
            long => long / 2,
        };
        let left = self.chain(&operands[..middle], operator, scope)?;
        let right = self.chain(&operands[middle..], operator, scope)?;
        self.binary(left, operator, right)
    }

    /// Resolves an expression, without checking its size or placing its errors.
    fn expr_by_kind(&mut self, expr: &Sql, scope: &Scope) -> Result<Typed> {
        let truth = |value: Typed, test: fn(Expr) -> Expr| {
            Ok(Typed::new(test(value.boolean()?.expr), DataType::Boolean))
        };
        match expr {
            Sql::Identifier(name) => self.name(std::slice::from_ref(name), scope),
            Sql::CompoundIdentifier(parts) => self.name(parts, scope),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, scope)
            }
            Sql::JsonAccess { value, path } => self.variant_part(value, path, scope),
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(typed) => {
                let text = typed.value.value.clone().into_string().unwrap_or_default();
                self.typed_literal(&text, &self.data_type(&typed.data_type)?)
            }
            Sql::Interval(span) if let Sql::Value(text) = &*span.value => {
                interval(&text.value.clone().into_string().unwrap_or_default())
            }
            Sql::Nested(inner) | Sql::Named { expr: inner, .. } => self.expr(inner, scope),
            Sql::Function(call) => self.call(call, scope),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr, scope),
            Sql::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => self.chain(&chained_by(op, expr), op, scope),
            Sql::BinaryOp { left, op, right } => {
                let left = self.expr(left, scope)?;
                let right = self.expr(right, scope)?;
                self.binary(left, op, right)
            }
            Sql::Cast {
                kind:
                    kind @ (ast::CastKind::Cast | ast::CastKind::DoubleColon | ast::CastKind::TryCast),
                expr,
                data_type,
                format: None,
            } => {
                let value = self.expr(expr, scope)?;
                self.cast(
                    value,
                    &data_type.to_string(),
                    *kind == ast::CastKind::TryCast,
                )
            }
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
                let value = operands.remove(0);
                value.in_list(operands)?.negated_if(*negated)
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
                let is_between = |[value, low, high]: [Typed; 3]| {
                    self.compare(value.clone(), Operator::GtEq, low)?
                        .and(self.compare(value, Operator::LtEq, high)?)
                };
                evaluate_once(values, is_between)?.negated_if(*negated)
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
                let escape = escape_char.as_deref();
                like_patterns(pattern, *any, |pattern| {
                    let operands = [&**text, pattern].into_iter().chain(escape);
                    self.apply(name, operands, scope)?.negated_if(*negated)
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
            } => self.case(
                operand.as_deref(),
                conditions,
                else_result.as_deref(),
                scope,
            ),
            Sql::Extract { field, expr, .. } => {
                let field = Typed::text(field.to_string().trim_matches('\''));
                let value = self.expr(expr, scope)?;
                self.call_context().call("extract", [field, value])
            }
            Sql::Position { expr, r#in } => self.apply("locate", [&**expr, r#in], scope),
            Sql::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } if substring_from.is_some() || substring_for.is_none() => {
                let operands = [
                    Some(&**expr),
                    substring_from.as_deref(),
                    substring_for.as_deref(),
                ];
                self.apply("substring", operands.into_iter().flatten(), scope)
            }
            Sql::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let required = [&**expr, overlay_what, overlay_from];
                let operands = required.into_iter().chain(overlay_for.as_deref());
                self.apply("overlay", operands, scope)
            }
            Sql::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters: None,
            } => {
                let text = Some(&**expr);
                let characters = trim_what.as_deref();
                let (name, operands) = match trim_where {
                    Some(ast::TrimWhereField::Leading) => ("ltrim", [characters, text]),
                    Some(ast::TrimWhereField::Trailing) => ("rtrim", [characters, text]),
                    _ => ("btrim", [text, characters]),
                };
                self.apply(name, operands.into_iter().flatten(), scope)
            }
            Sql::Array(array) => self.apply("array", &array.elem, scope),
            Sql::Tuple(values) => self.structure(values.iter(), scope),
            Sql::Subquery(_)
            | Sql::Exists { .. }
            | Sql::InSubquery { .. }
            | Sql::AnyOp { .. }
            | Sql::AllOp { .. } => self.subquery_expr(expr, scope),
            Sql::Lambda(_) => Err(Error::Plan(format!(
                "only these functions take a lambda: {}",
                fatwood_functions::library::HIGHER_ORDER.join(", ")
            ))),
            _ => unsupported(expr),
        }
    }

    /// Casts `value` to the type that is `written`. A `TIME(digits)` is a `TIME` that is cut to so many.
    fn cast(&self, value: Typed, written: &str, is_try: bool) -> Result<Typed> {
        let digits = (0..6).find(|digits| written.eq_ignore_ascii_case(&format!("TIME({digits})")));
        let data_type = match digits {
            Some(_) => TIME,
            None => self.data_type(&written)?,
        };
        let cast = if is_try { Typed::try_cast } else { Typed::cast };
        let value = cast(value, &data_type)?.keeping_its_type();
        match digits {
            Some(digits) => self
                .call_context()
                .call("#time_with_digits", [value, Typed::literal(digits)]),
            None => Ok(value),
        }
    }

    /// `CASE`. With an `operand`, each `WHEN` has a value to compare it with, and not a condition.
    fn case(
        &mut self,
        operand: Option<&Sql>,
        whens: &[ast::CaseWhen],
        otherwise: Option<&Sql>,
        scope: &Scope,
    ) -> Result<Typed> {
        let operand = operand
            .map(|operand| self.expr(operand, scope))
            .transpose()?;
        let mut branches = Vec::new();
        for when in whens {
            let mut condition = self.expr(&when.condition, scope)?;
            if let Some(operand) = &operand {
                condition = self.compare(operand.clone(), Operator::Eq, condition)?;
            }
            branches.push((condition, self.expr(&when.result, scope)?));
        }
        let otherwise = match otherwise {
            Some(otherwise) => self.expr(otherwise, scope)?,
            None => Typed::null(),
        };
        Typed::case(branches, otherwise)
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
                .call_context()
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
        let setting = self.call_context();
        let arithmetic = match operator {
            Plus => Arithmetic::Add,
            Minus => Arithmetic::Subtract,
            Multiply => Arithmetic::Multiply,
            Divide => Arithmetic::Divide,
            DuckIntegerDivide => Arithmetic::IntegerDivide,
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

    /// A struct of `values`. A field takes its name from its alias or its column, and is otherwise
    /// `col1`, `col2` and so on.
    pub(super) fn structure<'a>(
        &mut self,
        values: impl Iterator<Item = &'a Sql>,
        scope: &Scope,
    ) -> Result<Typed> {
        let mut fields = Vec::new();
        for value in values {
            if let Some(table) = table_of_wildcard(value) {
                fields.extend(self.wildcard(&table, scope)?);
            } else {
                let name = field_name(value).unwrap_or_else(|| format!("col{}", fields.len() + 1));
                fields.push((name, self.expr(value, scope)?));
            }
        }
        Ok(Typed::structure(fields))
    }

    /// `arrays_zip`, whose fields are named as a struct's are, and otherwise `0`, `1` and so on.
    pub(super) fn zipped(&mut self, arrays: &[Sql], scope: &Scope) -> Result<Typed> {
        let mut fields = Vec::new();
        for (position, array) in arrays.iter().enumerate() {
            let name = field_name(array).unwrap_or_else(|| position.to_string());
            fields.push((name, self.expr(array, scope)?));
        }
        fatwood_functions::library::zip_by_names(fields)
    }

    /// A part of a variant, as in `v:a[0].b`.
    fn variant_part(&mut self, value: &Sql, path: &ast::JsonPath, scope: &Scope) -> Result<Typed> {
        let value = self.expr(value, scope)?;
        if !variant::is(&value.data_type) {
            return Err(Error::Plan(format!(
                "a colon reads a part of a VARIANT, and this is a {}; parse_json makes one of text",
                sql_name(&value.data_type)
            )));
        }
        let quoted = |key: &str| {
            let quote = if key.contains('\'') { '"' } else { '\'' };
            format!("[{quote}{key}{quote}]")
        };
        let mut written = "$".to_owned();
        for step in &path.path {
            written += &match step {
                ast::JsonPathElem::Dot { key, .. } => quoted(key),
                ast::JsonPathElem::Bracket { key } | ast::JsonPathElem::ColonBracket { key } => {
                    let key = self.constant(key)?;
                    match (key.as_text(), key.as_integer()) {
                        (Some(name), _) => quoted(name),
                        (_, Some(index)) => format!("[{index}]"),
                        _ => return unsupported(format!("{path} as a path")),
                    }
                }
            };
        }
        self.call_context()
            .call("variant_get", [value, Typed::text(written)])
    }

    /// A value followed by fields and subscripts, as in `t.a[0].b`.
    fn access(&mut self, root: &Sql, chain: &[AccessExpr], scope: &Scope) -> Result<Typed> {
        let (mut value, remaining) = match root {
            // The leading names are looked up together, since the first may be a table's.
            Sql::Identifier(first) => {
                let mut parts: Vec<Ident> = vec![first.clone()];
                let mut remaining = chain;
                while let [AccessExpr::Dot(Sql::Identifier(name)), rest @ ..] = remaining {
                    parts.push(name.clone());
                    remaining = rest;
                }
                (self.name(&parts, scope)?, remaining)
            }
            _ => (self.expr(root, scope)?, chain),
        };
        for step in remaining {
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

/// DataFusion's form of a comparison operator. Any other operator is an error.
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

/// The alias or the column name of `value`, which a field that holds it takes.
fn field_name(value: &Sql) -> Option<String> {
    match value {
        Sql::Named { name, .. } | Sql::Identifier(name) => Some(name.value.clone()),
        Sql::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        Sql::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            ast::AccessExpr::Dot(field) => field_name(field),
            ast::AccessExpr::Subscript(_) => None,
        },
        _ => None,
    }
}

/// Refuses an expression that has more than [`MAX_WEIGHT`] nodes.
fn check_weight(value: Typed) -> Result<Typed> {
    if weight(&value.expr, MAX_WEIGHT) > MAX_WEIGHT {
        return Err(Error::Plan(format!(
            "an expression has over {MAX_WEIGHT} parts once its names and functions are written \
             out; compute some in a subquery"
        )));
    }
    Ok(value)
}

/// The operands of `a operator b operator c …`.
fn chained_by<'a>(operator: &BinaryOperator, mut expr: &'a Sql) -> Vec<&'a Sql> {
    let mut operands = Vec::new();
    while let Sql::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

/// Applies `test` to each pattern of `LIKE a`, `LIKE ANY (a, b)` or `LIKE ALL (a, b)`, and joins
/// the conditions with `OR` or `AND`.
fn like_patterns(
    written: &Sql,
    is_any: bool,
    mut test: impl FnMut(&Sql) -> Result<Typed>,
) -> Result<Typed> {
    let (patterns, needs_all) = match written {
        Sql::Tuple(several) if is_any => (several.clone(), false),
        Sql::Function(list) if function_name(list) == "all" => (arguments(list)?, true),
        one => (vec![one.clone()], false),
    };
    let Some((first, rest)) = patterns.split_first() else {
        return Ok(Typed::literal(false));
    };

    let mut condition = test(first)?;
    for pattern in rest {
        let next = test(pattern)?;
        condition = if needs_all {
            condition.and(next)?
        } else {
            condition.or(next)?
        };
    }
    Ok(condition)
}
