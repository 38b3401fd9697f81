//! Calls of functions. A client sends its operators as calls too.

use fatwood_sql::{
    DataFrame,
    functions::expr,
    internal::{
        ast::{self, BinaryOperator, Expr, FunctionArg, Ident, UnaryOperator, Value},
        call, case_of,
    },
};

use super::{
    Translator,
    expressions::{kind_of, named},
};
use crate::{
    data::{json_types, literals::tree_of, names, types::engine_type},
    error::Result,
    protocol::{Encoded, expressions::ExpressionKind},
};

impl Translator<'_> {
    /// The tree of `name(arguments)`.
    pub fn function(
        &mut self,
        name: &str,
        arguments: &[Encoded],
        is_distinct: bool,
        input: &DataFrame,
    ) -> Result<Expr> {
        if name == "count"
            && !is_distinct
            && let [only] = arguments
            && is_plain_star(&kind_of(only)?)
        {
            return tree_of(expr("count(1)"));
        }

        let arguments = self.arguments(arguments, input)?;
        let mut function = call(&names::plain(name), []);
        let has_keyword = arguments
            .iter()
            .any(|argument| matches!(argument, FunctionArg::Named { .. }));
        if has_keyword || is_distinct {
            set_arguments(&mut function, arguments, is_distinct);
            return Ok(Expr::Function(function));
        }
        let values = arguments.into_iter().filter_map(|argument| match argument {
            FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        });
        plain_call(&names::plain(name), values.collect())
    }

    /// The arguments of a call, some of which may have keywords.
    pub fn arguments(
        &mut self,
        arguments: &[Encoded],
        input: &DataFrame,
    ) -> Result<Vec<FunctionArg>> {
        let mut trees = Vec::new();
        for argument in arguments {
            if let ExpressionKind::NamedArgumentExpression(named) = kind_of(argument)? {
                trees.push(FunctionArg::Named {
                    name: Ident::new(named.key),
                    arg: self.expression(&named.value, input)?.into(),
                    operator: ast::FunctionArgOperator::RightArrow,
                });
            } else {
                let values = self.expressions(std::slice::from_ref(argument), input)?;
                trees.extend(
                    values
                        .into_iter()
                        .map(|value| FunctionArg::Unnamed(value.into())),
                );
            }
        }
        Ok(trees)
    }
}

fn is_plain_star(kind: &ExpressionKind) -> bool {
    match kind {
        ExpressionKind::UnresolvedStar(star) => star.unparsed_target.is_none(),
        ExpressionKind::ExpressionString(sql) => sql.expression.trim() == "*",
        _ => false,
    }
}

/// Gives a call these `arguments`.
pub fn set_arguments(function: &mut ast::Function, arguments: Vec<FunctionArg>, is_distinct: bool) {
    function.args = ast::FunctionArguments::List(ast::FunctionArgumentList {
        duplicate_treatment: is_distinct.then_some(ast::DuplicateTreatment::Distinct),
        args: arguments,
        clauses: Vec::new(),
    });
}

/// The tree of a call that has only `values`, as SQL would write it.
fn plain_call(name: &str, mut values: Vec<Expr>) -> Result<Expr> {
    if let Some(op) = binary_operator(name)
        && values.len() == 2
    {
        let (left, right) = (operand(values.remove(0)), operand(values.remove(0)));
        return Ok(Expr::BinaryOp { left, op, right });
    }
    let unary = |op, value| Expr::UnaryOp {
        op,
        expr: operand(value),
    };
    Ok(match (name, values.len()) {
        ("not" | "!", 1) => unary(UnaryOperator::Not, values.remove(0)),
        ("~", 1) => unary(UnaryOperator::BitwiseNot, values.remove(0)),
        ("-", 1) => unary(UnaryOperator::Minus, values.remove(0)),
        ("in", 1) => Expr::value(Value::Boolean(false)),
        ("in", 2..) => Expr::InList {
            expr: operand(values.remove(0)),
            list: values,
            negated: false,
        },
        ("when", 2..) => case_of(values),
        ("distributed_sequence_id", 0) => named(
            tree_of(expr(
                "CAST(row_number() OVER (ORDER BY monotonically_increasing_id()) AS BIGINT) - 1",
            ))?,
            "distributed_sequence_id()".into(),
        ),
        ("from_json" | "from_xml" | "from_csv", 2..) => {
            spell_schema_in_sql(&mut values[1])?;
            Expr::Function(call(name, values))
        }
        _ => Expr::Function(call(name, values)),
    })
}

fn binary_operator(name: &str) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    Some(match name {
        "+" => Plus,
        "-" => Minus,
        "*" => Multiply,
        "/" => Divide,
        "%" => Modulo,
        "div" => DuckIntegerDivide,
        "=" | "==" => Eq,
        "<=>" => Spaceship,
        "<" => Lt,
        "<=" => LtEq,
        ">" => Gt,
        ">=" => GtEq,
        "and" => And,
        "or" => Or,
        "&" => BitwiseAnd,
        "|" => BitwiseOr,
        "^" => BitwiseXor,
        _ => return None,
    })
}

/// `value` as an operand, in parentheses if its text would need them.
fn operand(value: Expr) -> Box<Expr> {
    Box::new(match value {
        Expr::BinaryOp { .. } | Expr::UnaryOp { .. } | Expr::InList { .. } => {
            Expr::Nested(value.into())
        }
        plain => plain,
    })
}

/// Respells a schema that is given as Spark's JSON.
fn spell_schema_in_sql(schema: &mut Expr) -> Result<()> {
    if let Expr::Value(value) = schema
        && let Value::SingleQuotedString(text) = &mut value.value
        && text.starts_with('{')
    {
        *text = engine_type(Some(&json_types::parse(text)?))?.to_string();
    }
    Ok(())
}
