//! Functions of `VARIANT` values.

mod edit;
mod path;
mod shape;

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, Int32Array, StringViewArray},
    datatypes::DataType::{self, *},
};
use parquet_variant::Variant;
use path::Path;

use super::{Entry, Invocation, json::parse_variant, latest::Latest};
use crate::{
    Result,
    semantics::{Kernel, Typed, list, structs, variants},
    types::{STRING, array_of, items, sql_name, struct_of, variant},
};

pub(super) const ALL: &[Entry] = &[
    ("parse_json try_parse_json", "string", |f| {
        let result = f.variant();
        f.kernel(result, |call| call.each(parse_variant))
    }),
    ("to_variant_object", "any", to_variant_object),
    (
        "variant_get try_variant_get",
        "variant, string, string?",
        variant_get,
    ),
    ("is_variant_null", "variant", |f| {
        let is_null = f.kernel(Boolean, |call| {
            call.each(|value: Variant| matches!(value, Variant::Null))
        })?;
        Typed::coalesce(vec![is_null, Typed::literal(false)])
    }),
    ("is_valid_variant", "variant", |f| {
        f.kernel(Boolean, |call| {
            call.each(|value: Variant| value.with_full_validation().is_ok())
        })
    }),
    ("schema_of_variant", "variant", shape::of_each),
    (
        "variant_set try_variant_set",
        "variant, string, any, boolean?",
        edit::set,
    ),
    (
        "variant_insert try_variant_insert",
        "variant, string, any",
        edit::insert,
    ),
    (
        "variant_array_append try_variant_array_append",
        "variant, string, any",
        edit::append,
    ),
    ("variant_delete", "variant, string, string...", edit::delete),
    (
        "variant_strip_nulls",
        "variant, boolean?",
        edit::strip_nulls,
    ),
];

pub(super) const GENERATORS: &[Entry] =
    &[("variant_explode variant_explode_outer", "variant", explode)];

pub(super) const AGGREGATES: &[Entry] = &[("schema_of_variant_agg", "variant", shape::of_all)];

impl Invocation {
    /// The type of variants in the query's time zone.
    fn variant(&self) -> DataType {
        variant::data_type(Some(&self.setting.zone))
    }

    /// Fails if the argument at `position` is a constant that is no path. A `try_` function fails then too.
    fn check_path(&self, position: usize) -> Result<()> {
        match self.folded(position)?.as_text().map(Path::new) {
            Some(Err(why)) => self.refuse(&format!("has a bad path: {why}")),
            _ => Ok(()),
        }
    }
}

/// `to_variant_object`: an array, a map or a struct as a variant.
fn to_variant_object(f: Invocation) -> Result<Typed> {
    let from = f.type_of(0);
    if !from.is_nested() || variant::is(&from) || !variants::can_hold(&from) {
        return f.refuse(&format!(
            "takes an array, a struct or a map with keys of text, without intervals, and not a {}",
            sql_name(&from)
        ));
    }
    let result = f.variant();
    f.kernel(result, variants::encode_all)
}

/// `variant_get(variant, path, type)`: the part that the path leads to, cast to the type.
fn variant_get(f: Invocation) -> Result<Typed> {
    f.check_path(1)?;
    let result = match f.arguments.len() {
        3 => f.literal_type(2)?,
        _ => f.variant(),
    };
    if !variants::can_hold(&result) {
        return f.refuse(&format!("gives no {}", sql_name(&result)));
    }
    let kernel = Kernel::new(&f.name, result, |call| {
        let values = call.array(0)?;
        let written = call.texts(1);
        let mut paths = Latest::new();
        let mut parts = Vec::with_capacity(call.rows);
        for row in 0..call.rows {
            let (Some(value), Some(path)) = (variants::at(values.as_struct(), row), written(row))
            else {
                parts.push(None);
                continue;
            };
            match paths.get(path, Path::new) {
                Ok(path) => parts.push(path.follow(value)),
                Err(why) => return datafusion_common::exec_err!("{why}"),
            }
        }
        variants::cast(&parts, values.data_type(), &call.result, call.is_try)
    });
    Ok(kernel.call([f.arg(0), f.arg(1)]))
}

/// `variant_explode`: a row for each item of an array, or for each field of an object.
fn explode(f: Invocation) -> Result<Typed> {
    let row = struct_of([("pos", Int32), ("key", STRING), ("value", f.variant())]);
    f.kernel(array_of(row), |call| {
        let values = call.array(0)?;
        let mut keys = Vec::new();
        let mut parts = Vec::new();
        let mut lengths = Vec::new();
        for row in 0..call.rows {
            let start = parts.len();
            match variants::at(values.as_struct(), row) {
                Some(Variant::List(items)) => parts.extend(items.iter().map(Some)),
                Some(Variant::Object(fields)) => {
                    keys.extend(fields.iter().map(|(key, _)| Some(key)));
                    parts.extend(fields.iter().map(|(_, field)| Some(field)));
                }
                _ => {}
            }
            keys.resize(parts.len(), None);
            lengths.push(parts.len() - start);
        }

        let positions = lengths.iter().flat_map(|&length| 0..length as i32);
        let columns = vec![
            Arc::new(Int32Array::from_iter_values(positions)) as _,
            Arc::new(StringViewArray::from(keys)) as _,
            variants::cast(&parts, values.data_type(), values.data_type(), false)?,
        ];
        let row_type = items(&call.result).expect("it gives arrays");
        let rows = structs(row_type, columns, None, parts.len())?;
        Ok(Arc::new(list(
            &call.result,
            rows,
            lengths.into_iter().map(Some),
        )))
    })
}
