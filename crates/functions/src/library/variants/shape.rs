//! The types that variants hold, for `schema_of_variant` and `schema_of_variant_agg`.

use std::{collections::BTreeMap, fmt};

use arrow::{
    array::AsArray,
    datatypes::DataType::{self, *},
};
use parquet_variant::Variant;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    library::Invocation,
    semantics::{Kernel, Typed, common_type, decimal, variants::scalar_type},
    types::{STRING, UTC, Zone, sql_name},
};

/// The type of one or more variants.
#[derive(Serialize, Deserialize)]
enum Shape {
    Plain(DataType),
    Array(Box<Shape>),
    Object(BTreeMap<String, Shape>),
    /// The values have no type in common.
    Mixed,
}

pub(super) fn of_each(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        let zone = Zone::from(UTC);
        call.each(|value: Variant| Shape::of(&value, &zone).to_string())
    })
}

/// Collects the distinct shapes of a group, and merges them.
pub(super) fn of_all(f: Invocation) -> Result<Typed> {
    let encode = Kernel::new("shape_of_variant", Binary, |call| {
        let zone = Zone::from(UTC);
        call.each(|value: Variant| rmp_serde::to_vec(&Shape::of(&value, &zone)))
    });
    let shapes = f.call_aggregate("collect_set", [encode.call([f.arg(0)])])?;
    f.with_arguments([shapes]).kernel(STRING, |call| {
        let groups = call.lists_in(0)?;
        call.rows(|row| {
            let mut merged = Shape::Plain(Null);
            for bytes in groups.value(row).as_binary::<i32>().iter().flatten() {
                merged = merged.merge(rmp_serde::from_slice(bytes)?);
            }
            Ok::<_, rmp_serde::decode::Error>(merged.to_string())
        })
    })
}

impl Shape {
    fn of(value: &Variant, zone: &Zone) -> Self {
        match value {
            Variant::List(items) => {
                let shapes = items.iter().map(|item| Self::of(&item, zone));
                Self::Array(shapes.fold(Self::Plain(Null), Self::merge).into())
            }
            Variant::Object(fields) => {
                let shape = |(name, field): (&str, _)| (name.to_owned(), Self::of(&field, zone));
                Self::Object(fields.iter().map(shape).collect())
            }
            plain => scalar_type(plain, zone).map_or(Self::Mixed, Self::Plain),
        }
    }

    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Plain(Null), only) | (only, Self::Plain(Null)) => only,
            (Self::Plain(ours), Self::Plain(theirs)) => {
                merged_type(&ours, &theirs).map_or(Self::Mixed, Self::Plain)
            }
            (Self::Array(ours), Self::Array(theirs)) => Self::Array(ours.merge(*theirs).into()),
            (Self::Object(mut fields), Self::Object(theirs)) => {
                for (name, shape) in theirs {
                    let known = fields.remove(&name).unwrap_or(Self::Plain(Null));
                    fields.insert(name, known.merge(shape));
                }
                Self::Object(fields)
            }
            _ => Self::Mixed,
        }
    }
}

/// The type that holds the values of both. Unlike in an expression, text meets no other type.
fn merged_type(ours: &DataType, theirs: &DataType) -> Option<DataType> {
    match (ours, theirs) {
        _ if ours == theirs => Some(ours.clone()),
        (&STRING, _) | (_, &STRING) => None,
        (Float32, Int64) | (Int64, Float32) => Some(Float32),
        _ => match common_type(ours, theirs).ok()? {
            // A decimal that has had to drop digits does not hold them all.
            Decimal128(_, scale)
                if i32::from(scale) < decimal::scale(ours).max(decimal::scale(theirs)) =>
            {
                Some(Float64)
            }
            shared => Some(shared),
        },
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(data_type) => f.write_str(&sql_name(data_type)),
            Self::Array(items) => write!(f, "ARRAY<{items}>"),
            Self::Object(fields) => {
                let field = |(name, shape): (&String, &Self)| format!("{}: {shape}", quoted(name));
                write!(
                    f,
                    "OBJECT<{}>",
                    Vec::from_iter(fields.iter().map(field)).join(", ")
                )
            }
            Self::Mixed => f.write_str("VARIANT"),
        }
    }
}

/// `name`, in backticks unless it is a word of ASCII that starts with no digit.
fn quoted(name: &str) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    if name.chars().all(is_in_word) && name.starts_with(|first: char| !first.is_ascii_digit()) {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}
