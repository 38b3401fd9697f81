//! The name that Spark gives an item without an alias, such as `(price * 2)` or `count(1)`.
//!
//! Forms that are not spelled out here, such as subqueries and windows, are named as they are written.

use super::{
    calls::{arguments, function_name},
    item_name,
    time_windows::is_time_window,
};
use crate::parser::ast::{self, BinaryOperator, Expr as Sql, UnaryOperator, Value};

/// The functions whose last argument Spark writes out if it is left out: each with its number of
/// arguments before that one, and the default.
const DEFAULTS: [(&str, usize, &str); 8] = [
    ("bround", 1, "0"),
    ("from_unixtime", 1, "yyyy-MM-dd HH:mm:ss"),
    ("months_between", 2, "true"),
    ("regexp_extract", 2, "1"),
    ("regexp_replace", 3, "1"),
    ("round", 1, "0"),
    ("sort_array", 1, "true"),
    ("split", 2, "-1"),
];

pub(super) fn spark_name(item: &Sql) -> String {
    match item {
        Sql::Nested(inner) => spark_name(inner),
        Sql::Cast { expr, .. }
            if matches!(**expr, Sql::Identifier(_) | Sql::CompoundIdentifier(_)) =>
        {
            item_name(expr)
        }
        Sql::Function(call) if is_time_window(&function_name(call)) => item_name(item),
        _ => spelled(item),
    }
}

fn spelled(expr: &Sql) -> String {
    let negated_if = |is_negated: bool, test: String| {
        if is_negated {
            format!("(NOT {test})")
        } else {
            test
        }
    };
    match expr {
        Sql::Nested(inner) => spelled(inner),
        Sql::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => text.clone(),
            Value::Number(digits, _) => digits.trim_end_matches(char::is_alphabetic).to_owned(),
            other => other.to_string(),
        },
        Sql::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } if matches!(**expr, Sql::Value(_)) => {
            format!("-{}", spelled(expr))
        }
        Sql::UnaryOp { op, expr } => format!("({op} {})", spelled(expr)),
        Sql::BinaryOp { left, op, right } => {
            let (left, right) = (spelled(left), spelled(right));
            match op {
                BinaryOperator::StringConcat => format!("concat({left}, {right})"),
                BinaryOperator::NotEq => format!("(NOT ({left} = {right}))"),
                BinaryOperator::DuckIntegerDivide => format!("({left} div {right})"),
                _ => format!("({left} {op} {right})"),
            }
        }
        Sql::IsNull(value) => format!("({} IS NULL)", spelled(value)),
        Sql::IsNotNull(value) => format!("({} IS NOT NULL)", spelled(value)),
        Sql::InList {
            expr,
            list,
            negated,
        } => negated_if(
            *negated,
            format!("({} IN ({}))", spelled(expr), listed(list)),
        ),
        Sql::Between {
            expr,
            negated,
            low,
            high,
        } => negated_if(
            *negated,
            format!("between({})", listed([&**expr, low, high])),
        ),
        Sql::Like {
            negated,
            any: false,
            expr,
            pattern,
            escape_char: None,
        } => negated_if(
            *negated,
            format!("{} LIKE {}", spelled(expr), spelled(pattern)),
        ),
        Sql::Cast {
            kind,
            expr,
            data_type,
            ..
        } => {
            let name = if *kind == ast::CastKind::TryCast {
                "TRY_CAST"
            } else {
                "CAST"
            };
            format!(
                "{name}({} AS {})",
                spelled(expr),
                data_type.to_string().to_uppercase()
            )
        }
        Sql::Case {
            operand,
            conditions,
            else_result,
            ..
        } => {
            let mut text = String::from("CASE");
            for ast::CaseWhen { condition, result } in conditions {
                let condition = match operand {
                    Some(operand) => format!("({} = {})", spelled(operand), spelled(condition)),
                    None => spelled(condition),
                };
                text += &format!(" WHEN {condition} THEN {}", spelled(result));
            }
            if let Some(otherwise) = else_result {
                text += &format!(" ELSE {}", spelled(otherwise));
            }
            text + " END"
        }
        Sql::Function(call)
            if call.over.is_none()
                && call.filter.is_none()
                && let Ok(values) = arguments(call) =>
        {
            spelled_call(call, &values)
        }
        _ => item_name(expr),
    }
}

fn spelled_call(call: &ast::Function, arguments: &[Sql]) -> String {
    let name = function_name(call);
    let mut inside = match arguments {
        [Sql::Wildcard(_)] if name == "count" => "1".to_owned(),
        _ => listed(arguments),
    };
    if let ast::FunctionArguments::List(list) = &call.args
        && list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
    {
        inside.insert_str(0, "DISTINCT ");
    }
    for (function, count, default) in DEFAULTS {
        if function == name && count == arguments.len() {
            inside += &format!(", {default}");
        }
    }
    if name == "if" {
        format!("(IF({inside}))")
    } else {
        format!("{name}({inside})")
    }
}

fn listed<'a>(values: impl IntoIterator<Item = &'a Sql>) -> String {
    Vec::from_iter(values.into_iter().map(spelled)).join(", ")
}
