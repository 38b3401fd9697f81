//! Choosing among values, and what is known of a value or a row.

use datafusion::{
    arrow::{array::new_null_array, datatypes::DataType::*},
    common::exec_err,
    functions::core,
    logical_expr::Operator,
};

use super::{Entry, with_one_value};
use crate::{
    semantics::{Kernel, Typed, render, unify},
    types::canonical::{self, sql_name},
};

pub(super) const ALL: &[Entry] = &[
    ("coalesce", "any, any...", |f| Typed::coalesce(f.arguments)),
    ("nvl ifnull", "any, any", |f| Typed::coalesce(f.arguments)),
    ("nvl2", "any, any, any", |f| {
        Typed::case([(f.at(0).null_test(false), f.at(1))], f.at(2))
    }),
    ("if", "boolean, any, any", |f| {
        Typed::case([(f.at(0), f.at(1))], f.at(2))
    }),
    ("nullif", "any, any", |f| {
        with_one_value([f.at(0), f.at(1)], |[a, b]| {
            Typed::case([(a.clone().compare(Operator::Eq, b)?, Typed::null())], a)
        })
    }),
    ("nullifzero", "any", |f| {
        f.call("nullif", [f.at(0), Typed::literal(0)])
    }),
    ("zeroifnull", "any", |f| {
        Typed::coalesce(vec![f.at(0), Typed::literal(0)])
    }),
    ("isnull", "any", |f| Ok(f.at(0).null_test(true))),
    ("isnotnull", "any", |f| Ok(f.at(0).null_test(false))),
    ("equal_null", "any, any", |f| {
        f.at(0).compare(Operator::IsNotDistinctFrom, f.at(1))
    }),
    ("isnan", "double", |f| {
        Typed::coalesce(vec![
            f.kernel(Boolean, |call| call.each(f64::is_nan))?,
            Typed::literal(false),
        ])
    }),
    ("nanvl", "double, double", |f| {
        with_one_value([f.at(0), f.at(1)], |[a, b]| {
            Typed::case([(f.call("isnan", [a.clone()])?, b)], a)
        })
    }),
    ("greatest least", "any, any, any...", |f| {
        let (values, result) = unify(f.arguments.clone())?;
        if result.is_nested() || result.is_null() {
            // DataFusion's put the nulls inside a value last.
            let extreme = if f.name == "least" {
                "array_min"
            } else {
                "array_max"
            };
            return f.call(extreme, [f.call("array", values)?]);
        }
        Typed::native(
            if f.name == "least" {
                core::least()
            } else {
                core::greatest()
            },
            values,
            result,
        )
    }),
    ("typeof", "any", |f| {
        Ok(Typed::text(type_name(&f.type_of(0))))
    }),
    (
        "boolean tinyint smallint int bigint float double decimal string binary date timestamp",
        "any",
        |f| {
            let wanted = canonical::of(
                &fatwood_formats::schema::parse_type(&f.name)?,
                &f.setting.zone,
            );
            f.at(0).cast(&wanted).map(Typed::keeping_its_type)
        },
    ),
    ("named_struct", "any, any, any...", |f| {
        if f.arguments.len() % 2 == 1 {
            return f.refuse("takes names and values in turn");
        }
        let fields = (0..f.arguments.len())
            .step_by(2)
            .map(|name| Ok((f.literal_text(name)?, f.at(name + 1))));
        Ok(Typed::structure(fields.collect::<crate::Result<_>>()?))
    }),
    ("raise_error", "string", |f| {
        let kernel = Kernel::new(&f.name, Null, |call| match call.rows {
            0 => Ok(new_null_array(&Null, 0)),
            _ => exec_err!("{}", render(&call.arguments[0], 0).unwrap_or_default()),
        });
        Ok(kernel.volatile().call(f.arguments))
    }),
    ("assert_true", "boolean, string?", |f| {
        let f = f.or(1, [Typed::text("an assertion is not true")]);
        let checked = Typed::case(
            [(f.at(0), Typed::null())],
            f.call("raise_error", [f.at(1)])?.cast(&Boolean)?,
        )?;
        f.with([checked])
            .kernel(Null, |call| Ok(new_null_array(&Null, call.rows)))
    }),
    ("spark_partition_id", "", |f| {
        Ok(Kernel::new(&f.name, Int32, |call| {
            call.rows(|_| (call.first_row >> Kernel::ROW_BITS) as i32)
        })
        .volatile()
        .call([Typed::null()]))
    }),
];

/// In lower case but for the names of fields, and with no spaces after commas.
fn type_name(data_type: &datafusion::arrow::datatypes::DataType) -> String {
    match data_type {
        List(items) => format!("array<{}>", type_name(items.data_type())),
        Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{}:{}", field.name(), type_name(field.data_type())));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        _ if let Some((keys, values)) = canonical::map_parts(data_type) => {
            format!("map<{},{}>", type_name(keys), type_name(values))
        }
        Time64(_) => "time(6)".into(),
        _ => sql_name(data_type).to_lowercase(),
    }
}
