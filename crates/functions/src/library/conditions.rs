//! Functions that choose among values, cast them, raise errors, or tell what is known of a value or
//! a row.

use arrow::{
    array::new_null_array,
    datatypes::DataType::{self, *},
};
use datafusion_common::exec_err;
use datafusion_expr::Operator;
use datafusion_functions::core;

use super::{Entry, Invocation, evaluate_once};
use crate::{
    Result,
    semantics::{Kernel, Typed, render, unify},
    types::{self, sql_name},
};

pub(super) const ALL: &[Entry] = &[
    ("current_database current_schema", "", |f| {
        Ok(Typed::text(f.setting.database))
    }),
    ("current_catalog", "", |_| Ok(Typed::text(super::CATALOG))),
    ("coalesce", "any, any...", |f| Typed::coalesce(f.arguments)),
    ("nvl ifnull", "any, any", |f| Typed::coalesce(f.arguments)),
    ("nvl2", "any, any, any", |f| {
        Typed::case([(f.arg(0).null_test(false), f.arg(1))], f.arg(2))
    }),
    ("if", "boolean, any, any", |f| {
        Typed::case([(f.arg(0), f.arg(1))], f.arg(2))
    }),
    ("nullif", "any, any", |f| {
        evaluate_once([f.arg(0), f.arg(1)], |[a, b]| {
            Typed::case([(a.clone().compare(Operator::Eq, b)?, Typed::null())], a)
        })
    }),
    ("nullifzero", "any", |f| {
        f.call("nullif", [f.arg(0), Typed::literal(0)])
    }),
    ("zeroifnull", "any", |f| {
        Typed::coalesce(vec![f.arg(0), Typed::literal(0)])
    }),
    ("isnull", "any", |f| Ok(f.arg(0).null_test(true))),
    ("isnotnull", "any", |f| Ok(f.arg(0).null_test(false))),
    ("equal_null", "any, any", |f| {
        f.arg(0).compare(Operator::IsNotDistinctFrom, f.arg(1))
    }),
    ("isnan", "double", |f| {
        let is_nan = f.kernel(Boolean, |call| call.each(f64::is_nan))?;
        Typed::coalesce(vec![is_nan, Typed::literal(false)])
    }),
    ("nanvl", "double, double", |f| {
        evaluate_once([f.arg(0), f.arg(1)], |[a, b]| {
            Typed::case([(f.call("isnan", [a.clone()])?, b)], a)
        })
    }),
    ("greatest least", "any, any, any...", greatest_or_least),
    ("typeof", "any", |f| {
        Ok(Typed::text(type_name(&f.type_of(0))))
    }),
    (
        "boolean tinyint smallint int bigint float double decimal string binary date timestamp",
        "any",
        cast_to_named_type,
    ),
    ("named_struct", "any, any, any...", named_struct),
    ("raise_error", "string", raise_error),
    ("assert_true", "boolean, string?", assert_true),
    ("spark_partition_id", "", spark_partition_id),
];

/// `greatest` and `least`, in the type that all the arguments share.
fn greatest_or_least(f: Invocation) -> Result<Typed> {
    let is_least = f.name == "least";
    let (values, result) = unify(f.arguments.clone())?;
    if result.is_nested() || result.is_null() {
        // DataFusion's functions put the nulls inside a value last.
        let extreme = if is_least { "array_min" } else { "array_max" };
        return f.call(extreme, [f.call("array", values)?]);
    }
    let function = if is_least {
        core::least()
    } else {
        core::greatest()
    };
    Typed::native(function, values, result)
}

/// A function that is named after a type, such as `int(x)`, casts to that type.
fn cast_to_named_type(f: Invocation) -> Result<Typed> {
    let named_type = fatwood_formats::schema::parse_type(&f.name)?;
    let target = types::of(&named_type, &f.setting.zone);
    f.arg(0).cast(&target).map(Typed::keeping_its_type)
}

/// `named_struct(name, value, ...)`, whose names must be constants.
fn named_struct(f: Invocation) -> Result<Typed> {
    if f.arguments.len() % 2 == 1 {
        return f.refuse("takes names and values in turn");
    }
    let fields = (0..f.arguments.len())
        .step_by(2)
        .map(|position| Ok((f.literal_text(position)?, f.arg(position + 1))));
    Ok(Typed::structure(fields.collect::<Result<_>>()?))
}

/// `raise_error(message)`, which fails as soon as any row reaches it.
fn raise_error(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::new(&f.name, Null, |call| match call.rows {
        0 => Ok(new_null_array(&Null, 0)),
        _ => exec_err!("{}", render(&call.arguments[0], 0).unwrap_or_default()),
    });
    Ok(kernel.volatile().call(f.arguments))
}

/// `assert_true(condition, message)`: a null where the condition holds, and an error elsewhere.
fn assert_true(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::text("an assertion is not true")]);
    let failure = f.call("raise_error", [f.arg(1)])?.cast(&Boolean)?;
    let checked = Typed::case([(f.arg(0), Typed::null())], failure)?;
    f.with_arguments([checked])
        .kernel(Null, |call| Ok(new_null_array(&Null, call.rows)))
}

/// `spark_partition_id()`, which is in the high bits of a row's number.
fn spark_partition_id(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::new(&f.name, Int32, |call| {
        call.rows(|_| (call.first_row >> Kernel::ROW_BITS) as i32)
    });
    Ok(kernel.volatile().call([Typed::null()]))
}

/// A type as `typeof` spells it: in lower case but for the names of fields, and with no spaces
/// after commas.
fn type_name(data_type: &DataType) -> String {
    match data_type {
        List(items) => format!("array<{}>", type_name(items.data_type())),
        Struct(fields) if !types::variant::is(data_type) => {
            let fields = fields
                .iter()
                .map(|field| format!("{}:{}", field.name(), type_name(field.data_type())));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        _ if let Some((keys, values)) = types::map_parts(data_type) => {
            format!("map<{},{}>", type_name(keys), type_name(values))
        }
        Time64(_) => "time(6)".into(),
        _ => sql_name(data_type).to_lowercase(),
    }
}

/// `decode(value, search, result, ..., default)`: the result after the first search that equals the
/// value. A null equals a null here.
pub(super) fn decode_by_cases(f: Invocation) -> Result<Typed> {
    let (pairs, default) = f.arguments[1..].as_chunks();
    let mut branches = Vec::new();
    for [search, result] in pairs {
        let is_equal = f.call("equal_null", [f.arg(0), search.clone()])?;
        branches.push((is_equal, result.clone()));
    }
    Typed::case(
        branches,
        default.first().map_or_else(Typed::null, Typed::clone),
    )
}
