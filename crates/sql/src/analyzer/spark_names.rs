//! The name that Spark gives an item without an alias, such as `(price * 2)` or `count(1)`.
//!
//! Forms that are not spelled out here, such as subqueries and windows, are named as they are written.

use fatwood_functions::library;

use super::{
    UPDATE_FIELDS,
    calls::{arguments, function_name, with_keywords, written_name},
    item_name,
    time_windows::is_time_window,
};
use crate::parser::ast::{self, BinaryOperator, Expr as Sql, UnaryOperator, Value};

/// The functions whose last argument Spark writes out if it is left out: each with its number of
/// arguments before that one, and the default.
const DEFAULTS: [(&str, usize, &str); 21] = [
    ("approx_percentile percentile_approx", 2, "10000"),
    ("bround round", 1, "0"),
    (
        "from_unixtime to_unix_timestamp unix_timestamp",
        1,
        "yyyy-MM-dd HH:mm:ss",
    ),
    ("hll_sketch_agg theta_sketch_agg theta_union_agg", 1, "12"),
    ("hll_union", 2, "false"),
    ("hll_union_agg", 1, "false"),
    ("hmac", 2, "SHA-256"),
    ("instr", 3, "1"),
    ("listagg string_agg", 1, "NULL"),
    (
        "locate position regexp_extract regexp_extract_all percentile",
        2,
        "1",
    ),
    ("lpad rpad", 2, " "),
    ("months_between", 2, "true"),
    ("overlay", 3, "-1"),
    ("regexp_instr", 2, "0"),
    ("regexp_replace", 3, "1"),
    ("sort_array", 1, "true"),
    ("split", 2, "-1"),
    ("substr substring", 2, "2147483647"),
    ("theta_union", 2, "12"),
    (
        "tuple_intersection_agg_double tuple_intersection_agg_integer \
         tuple_sketch_summary_double tuple_sketch_summary_integer",
        1,
        "sum",
    ),
    (
        "tuple_intersection_double tuple_intersection_integer \
         tuple_intersection_theta_double tuple_intersection_theta_integer",
        2,
        "sum",
    ),
];

/// The functions whose names Spark writes in capitals.
const IN_CAPITALS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc degrees e \
    exp expm1 floor hypot log log10 log1p log2 pi power radians regexp regexp_like rlike sec signum sin \
    sinh spark_partition_id sqrt tan tanh";

/// The functions of which Spark writes only the first argument, since the others are a schema or options.
const WITH_OPTIONS: &str = "from_csv from_json from_xml schema_of_csv schema_of_json schema_of_xml \
    to_csv to_json to_xml first last first_value last_value any_value approx_count_distinct";

/// The name of a select list's `item`.
pub fn spark_name(item: &Sql) -> String {
    match item {
        Sql::Nested(inner) => spark_name(inner),
        Sql::Named { name, .. } => name.value.clone(),
        Sql::Cast { expr, .. } if is_column(expr) => spark_name(expr),
        Sql::Function(call) if is_time_window(&function_name(call)) => item_name(item),
        _ => spelled(item),
    }
}

/// Whether `expr` is a column, perhaps in casts.
fn is_column(expr: &Sql) -> bool {
    match expr {
        Sql::Cast { expr, .. } => is_column(expr),
        _ => matches!(
            expr,
            Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::Named { .. }
        ),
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
        Sql::TypedString(literal)
            if matches!(&*literal.data_type.to_string(), "FLOAT" | "DOUBLE") =>
        {
            literal
                .value
                .value
                .clone()
                .into_string()
                .unwrap_or_default()
        }
        Sql::Named { expr, name } => format!("{} AS {}", spelled(expr), name.value),
        Sql::CompoundFieldAccess { root, access_chain } => {
            let mut text = spelled(root);
            for step in access_chain {
                text += &match step {
                    ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                        format!("[{}]", spelled(index))
                    }
                    ast::AccessExpr::Dot(field) => format!(".{}", spelled(field)),
                    other => other.to_string(),
                };
            }
            // A path of plain names is called by its last part.
            let is_path = matches!(**root, Sql::Identifier(_))
                && (access_chain.iter()).all(|step| matches!(step, ast::AccessExpr::Dot(_)));
            if is_path { item_name(expr) } else { text }
        }
        Sql::Subquery(_) => "scalarsubquery()".to_owned(),
        Sql::UnaryOp {
            op: UnaryOperator::BitwiseNot,
            expr,
        } => format!("~{}", spelled(expr)),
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
        Sql::Function(call) if call.over.is_none() && call.filter.is_none() => {
            match arguments(call) {
                Ok(values) => spelled_call(call, &values),
                Err(_) => with_named_arguments(call).unwrap_or_else(|| item_name(expr)),
            }
        }
        _ => item_name(expr),
    }
}

fn spelled_call(call: &ast::Function, arguments: &[Sql]) -> String {
    let name = function_name(call);
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    if let Some(text) = as_operator(&name, arguments) {
        return text;
    }

    let mut inside = match arguments {
        [Sql::Wildcard(_)] if name == "count" => "1".to_owned(),
        [first, ..] if is_among(WITH_OPTIONS) => spelled(first),
        _ => listed(arguments),
    };
    if let ast::FunctionArguments::List(list) = &call.args
        && list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
    {
        inside.insert_str(0, "DISTINCT ");
    }
    for (functions, count, default) in DEFAULTS {
        if is_among(functions) && count == arguments.len() {
            inside += &format!(", {default}");
        }
    }

    if is_among(IN_CAPITALS) {
        format!("{}({inside})", name.to_uppercase())
    } else if library::names().any(|built_in| built_in == name) {
        format!("{name}({inside})")
    } else {
        format!("{}({inside})", written_name(call))
    }
}

/// The name of a call that Spark writes as an operator, or in a form of its own.
fn as_operator(name: &str, arguments: &[Sql]) -> Option<String> {
    let trim = |side: &str, characters: &Sql, text: &Sql| {
        format!(
            "TRIM({side} {} FROM {})",
            spelled(characters),
            spelled(text)
        )
    };
    Some(match (name, arguments) {
        ("if", _) => format!("(IF({}))", listed(arguments)),
        ("isnull", [value]) => format!("({} IS NULL)", spelled(value)),
        ("isnotnull", [value]) => format!("({} IS NOT NULL)", spelled(value)),
        ("positive", [value]) => format!("(+ {})", spelled(value)),
        ("like", [text, pattern]) => format!("{} LIKE {}", spelled(text), spelled(pattern)),
        ("ltrim", [characters, text]) => trim("LEADING", characters, text),
        ("rtrim", [characters, text]) => trim("TRAILING", characters, text),
        ("trim", [characters, text]) => trim("BOTH", characters, text),
        ("ceil" | "floor", [_, _]) => format!("{name}({})", listed(arguments)),
        ("dateadd", [_, _]) => format!("date_add({})", listed(arguments)),
        ("shuffle", [items, _]) => format!("shuffle({})", spelled(items)),
        ("uuid", _) => "uuid()".to_owned(),
        ("current_database", []) => "current_schema()".to_owned(),
        ("assert_true", [test]) => format!("assert_true({0}, '{0}' is not true!)", spelled(test)),
        ("mode", [value]) => format!("mode({})", spelled(value)),
        ("mode", [value, is_least]) if spelled(is_least) == "false" => {
            format!("mode({})", spelled(value))
        }
        ("mode", [value, _]) => format!("mode() WITHIN GROUP (ORDER BY {} DESC)", spelled(value)),
        (UPDATE_FIELDS, [whole, _]) => format!("update_fields({}, dropfield())", spelled(whole)),
        (UPDATE_FIELDS, [whole, _, value]) => {
            format!(
                "update_fields({}, WithField({}))",
                spelled(whole),
                spelled(value)
            )
        }
        _ => return None,
    })
}

/// The name of a call of a function that takes its arguments by their keywords.
fn with_named_arguments(call: &ast::Function) -> Option<String> {
    let ast::FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let mut texts = Vec::new();
    for (keyword, value) in with_keywords(&list.args).ok()? {
        let arrow = if keyword.is_empty() { "" } else { " => " };
        texts.push(format!("{keyword}{arrow}{}", spelled(&value)));
    }
    Some(format!("{}({})", written_name(call), texts.join(", ")))
}

fn listed<'a>(values: impl IntoIterator<Item = &'a Sql>) -> String {
    Vec::from_iter(values.into_iter().map(spelled)).join(", ")
}
