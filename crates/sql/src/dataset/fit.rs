//! Whether columns fit a Rust type.

use std::any::type_name;

use datafusion::arrow::datatypes::DataType::{self, *};
use fatwood_formats::internal::typed::{Shape, row_type};
use serde::de::DeserializeOwned;

use crate::{
    Error, Result,
    error::suggest,
    resolve::{Attribute, Relation, Resolver},
    types::canonical::{STRING, map_parts, sql_name, stored},
};

/// The columns that `T` reads, in its order and with its names.
pub(super) fn select<T: DeserializeOwned>(
    resolver: &mut Resolver,
    rows: Relation,
) -> Result<Relation> {
    let shape = Shape::of::<T>();
    let declared = row_type::declared::<T>();
    let names: Option<Vec<String>> = match (&declared, shape) {
        (Some(Struct(fields)), Shape::Struct(_)) => {
            Some(fields.iter().map(|field| field.name().clone()).collect())
        }
        (_, Shape::Struct(names)) => Some(names.iter().map(|name| name.to_string()).collect()),
        _ => None,
    };
    let unfit =
        |cause: Error| Error::Plan(format!("the rows do not fit {}: {cause}", type_name::<T>()));
    let columns: Vec<Attribute> = match names {
        Some(names) => names
            .iter()
            .map(|name| Ok(rows.find(name)?.renamed(name)))
            .collect::<Result<_>>()
            .map_err(unfit)?,
        None => rows.shown().cloned().collect(),
    };
    shape
        .check_width(columns.len())
        .map_err(|cause| unfit(cause.into()))?;
    let wanted = match (declared, shape) {
        (Some(Struct(fields)), _) => fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect(),
        (declared, Shape::Value | Shape::List) => Vec::from_iter(declared),
        _ => Vec::new(),
    };
    columns
        .iter()
        .zip(&wanted)
        .try_for_each(|(column, wanted)| {
            check_fit(
                &column.data_type,
                wanted,
                &format!("column {}", column.name),
            )
        })
        .map_err(unfit)?;
    resolver.finish(Relation { columns, ..rows })
}

/// `wanted` is the Arrow type of a Rust one. An integer fits any other, and fails later if its
/// value does not.
pub(crate) fn check_fit(found: &DataType, wanted: &DataType, what: &str) -> Result<()> {
    let found = &stored(found);
    let fits = match (found, wanted) {
        (Null, _) | (_, Null) | (Boolean, Boolean) | (Binary, Binary | LargeBinary) => true,
        (_, Decimal128(..)) => found.is_numeric() || *found == STRING,
        (Binary, List(bytes)) => *bytes.data_type() == UInt8,
        (Decimal128(_, 0), _) if wanted.is_integer() => true,
        (&STRING, _) if wanted.is_temporal() => true,
        (Date32, Date32 | Timestamp(_, None)) | (Time64(_), Time64(_)) => true,
        (Timestamp(_, found), Timestamp(_, wanted)) => found.is_some() == wanted.is_some(),
        (_, Utf8 | LargeUtf8 | Dictionary(..)) => {
            *found == STRING || found.is_temporal() || found.is_decimal()
        }
        (List(found), List(wanted)) => {
            return check_fit(
                found.data_type(),
                wanted.data_type(),
                &format!("an item of {what}"),
            );
        }
        (Struct(found), Struct(wanted)) => {
            return wanted.iter().zip(0..).try_for_each(|(wanted, position)| {
                let by_position = || {
                    found
                        .get(position)
                        .filter(|_| *wanted.name() == position.to_string())
                };
                let own = found
                    .iter()
                    .find(|own| own.name().to_lowercase() == wanted.name().to_lowercase())
                    .or_else(by_position);
                let missing = || {
                    Error::Plan(format!(
                        "{what} has no field '{}'{}",
                        wanted.name(),
                        suggest(wanted.name(), found.iter().map(|own| &**own.name()))
                    ))
                };
                check_fit(
                    own.ok_or_else(missing)?.data_type(),
                    wanted.data_type(),
                    &format!("{what}.{}", wanted.name()),
                )
            });
        }
        _ if let Some((found, wanted)) = map_parts(found).zip(map_parts(wanted)) => {
            return check_fit(found.0, wanted.0, &format!("a key of {what}")).and(check_fit(
                found.1,
                wanted.1,
                &format!("a value of {what}"),
            ));
        }
        _ => {
            (found.is_integer() && wanted.is_integer())
                || (found.is_numeric() && wanted.is_floating())
        }
    };
    if fits {
        Ok(())
    } else {
        Err(Error::Plan(format!(
            "{what} is a {}, where a {} is needed; cast it",
            sql_name(found),
            sql_name(wanted)
        )))
    }
}
