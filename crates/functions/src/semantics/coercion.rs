//! The type in which two values meet, by Spark's ANSI rules.

use arrow::datatypes::DataType::{self, *};

use super::{Typed, decimal};
use crate::{
    Error, Result,
    types::{IntervalRange, STRING, array_of, map_of, map_parts, sql_name, struct_of, variant},
};

/// `values` cast to the type that they have in common, and that type.
pub fn unify(values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
    let shared = values
        .iter()
        .try_fold(Null, |shared, value| common_type(&shared, &value.data_type))?;
    let values = values
        .into_iter()
        .map(|value| value.cast(&shared))
        .collect::<Result<_>>()?;
    Ok((values, shared))
}

/// The type to which values of `a` and of `b` are both cast where they meet.
pub fn common_type(a: &DataType, b: &DataType) -> Result<DataType> {
    let mismatch = || {
        Error::Plan(format!(
            "the types {} and {} do not match; CAST one of them",
            sql_name(a),
            sql_name(b)
        ))
    };
    wider(a, b).or_else(|| wider(b, a)).ok_or_else(mismatch)
}

/// The common type of `a` and `b`. Most rules are listed for one order only, so the caller tries
/// both.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b {
        return Some(a.clone());
    }
    if a.is_integer() && b.is_integer() {
        let widest = if a.primitive_width() > b.primitive_width() {
            a
        } else {
            b
        };
        return Some(widest.clone());
    }
    if let Some(a) = IntervalRange::of(a)
        && let Some(b) = IntervalRange::of(b)
    {
        return Some(a.with(b)?.data_type());
    }

    Some(match (a, b) {
        (Null, _) => b.clone(),
        _ if variant::is(a) && (variant::is(b) || *b == STRING) => a.clone(),
        _ if variant::is(a) || variant::is(b) => return None,
        (Float32 | Float64, _) if b.is_numeric() => Float64,
        (Decimal128(..), _) => {
            let (a_precision, a_scale) = decimal::shape(a)?;
            let (b_precision, b_scale) = decimal::shape(b)?;
            // Fraction digits give way to whole ones.
            let whole = (a_precision - a_scale).max(b_precision - b_scale);
            let scale = a_scale.max(b_scale).min(decimal::MAX_DIGITS - whole);
            Decimal128((whole + scale) as u8, scale as i8)
        }
        (&STRING, _) if b.is_integer() => Int64,
        (&STRING, _) if b.is_numeric() => Float64,
        (&STRING, Boolean | Binary | Date32 | Timestamp(..) | Time64(_))
        | (Date32, Timestamp(..)) => b.clone(),
        (Timestamp(a_unit, a_zone), Timestamp(b_unit, b_zone)) => {
            Timestamp(*a_unit.max(b_unit), a_zone.clone().or(b_zone.clone()))
        }
        (List(a), List(b)) => array_of(common_type(a.data_type(), b.data_type()).ok()?),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a
                .iter()
                .zip(b)
                .map(|(a, b)| Some((a.name(), common_type(a.data_type(), b.data_type()).ok()?)));
            struct_of(fields.collect::<Option<Vec<_>>>()?)
        }
        _ => {
            let (a_keys, a_values) = map_parts(a)?;
            let (b_keys, b_values) = map_parts(b)?;
            map_of(
                common_type(a_keys, b_keys).ok()?,
                common_type(a_values, b_values).ok()?,
            )
        }
    })
}
