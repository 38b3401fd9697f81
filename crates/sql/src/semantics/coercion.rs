//! The type in which two values meet, by Spark's ANSI rules.

use datafusion::arrow::datatypes::DataType::{self, *};

use super::{Typed, decimal};
use crate::{
    Error, Result,
    types::{
        IntervalRange,
        canonical::{STRING, array_of, map_of, map_parts, sql_name, struct_of},
    },
};

/// `values` cast to the type that they have in common, and that type.
pub(crate) fn unify(values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
    let shared = values
        .iter()
        .try_fold(Null, |shared, value| common_type(&shared, &value.data_type))?;
    Ok((
        values
            .into_iter()
            .map(|value| value.cast(&shared))
            .collect::<Result<_>>()?,
        shared,
    ))
}

pub(crate) fn common_type(a: &DataType, b: &DataType) -> Result<DataType> {
    let mismatch = || {
        Error::Plan(format!(
            "the types {} and {} do not match; CAST one of them",
            sql_name(a),
            sql_name(b)
        ))
    };
    wider(a, b).or_else(|| wider(b, a)).ok_or_else(mismatch)
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, _) => b.clone(),
        _ if a.is_integer() && b.is_integer() => if a.primitive_width() > b.primitive_width() {
            a
        } else {
            b
        }
        .clone(),
        (Float32 | Float64, _) if b.is_numeric() => Float64,
        (Decimal128(..), _) if let (Some(a), Some(b)) = (decimal::shape(a), decimal::shape(b)) => {
            // Fraction digits give way to whole ones.
            let whole = (a.0 - a.1).max(b.0 - b.1);
            let scale = a.1.max(b.1).min(decimal::MAX_DIGITS - whole);
            Decimal128((whole + scale) as u8, scale as i8)
        }
        (&STRING, _) if b.is_integer() => Int64,
        (&STRING, _) if b.is_numeric() => Float64,
        (&STRING, Boolean | Binary | Date32 | Timestamp(..) | Time64(_))
        | (Date32, Timestamp(..)) => b.clone(),
        _ if let Some((a, b)) = IntervalRange::of(a).zip(IntervalRange::of(b)) => {
            a.with(b)?.data_type()
        }
        (Timestamp(unit, zone), Timestamp(other_unit, other)) => {
            Timestamp(*unit.max(other_unit), zone.clone().or(other.clone()))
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
            let (a, b) = map_parts(a).zip(map_parts(b))?;
            map_of(common_type(a.0, b.0).ok()?, common_type(a.1, b.1).ok()?)
        }
    })
}
