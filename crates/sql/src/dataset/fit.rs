//! Checking that a DataFrame's columns fit a Rust type.

use std::any::type_name;

use datafusion::arrow::datatypes::{
    DataType::{self, *},
    Fields,
};
use fatwood_formats::internal::typed::{Shape, row_type};
use serde::de::DeserializeOwned;

use crate::{
    Error, Result,
    error::suggest,
    resolve::{Attribute, Relation, Resolver},
    types::canonical::{STRING, map_parts, sql_name, stored},
};

/// Selects the columns that `T` reads, in its order and with its names, and checks their types.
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

    let wanted_types = match (declared, shape) {
        (Some(Struct(fields)), _) => fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect(),
        (declared, Shape::Value | Shape::List) => Vec::from_iter(declared),
        _ => Vec::new(),
    };
    for (column, wanted) in columns.iter().zip(&wanted_types) {
        let what = format!("column {}", column.name);
        check_fit(&column.data_type, wanted, &what).map_err(unfit)?;
    }
    resolver.finish(Relation { columns, ..rows })
}

/// Checks that values of the type `found` can be read as the Rust type whose Arrow type is
/// `wanted`. `what` names the values in the error.
///
/// An integer type fits any other integer type. A value that is out of range fails when it is read.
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
        (Struct(found), Struct(wanted)) => return check_fields_fit(found, wanted, what),
        _ if let Some((found_key, found_value)) = map_parts(found)
            && let Some((wanted_key, wanted_value)) = map_parts(wanted) =>
        {
            check_fit(found_key, wanted_key, &format!("a key of {what}"))?;
            return check_fit(found_value, wanted_value, &format!("a value of {what}"));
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

/// Checks that each `wanted` field of a struct is among those `found`, with a type that fits.
///
/// A field is looked up by name, ignoring case. A tuple's fields are named after their positions,
/// and are looked up by position if no field has that name.
fn check_fields_fit(found: &Fields, wanted: &Fields, what: &str) -> Result<()> {
    for (position, wanted_field) in wanted.iter().enumerate() {
        let name = wanted_field.name();
        let mut found_field = found
            .iter()
            .find(|field| field.name().to_lowercase() == name.to_lowercase());
        if found_field.is_none() && *name == position.to_string() {
            found_field = found.get(position);
        }
        let Some(found_field) = found_field else {
            let suggestion = suggest(name, found.iter().map(|field| field.name().as_str()));
            return Err(Error::Plan(format!(
                "{what} has no field '{name}'{suggestion}"
            )));
        };
        check_fit(
            found_field.data_type(),
            wanted_field.data_type(),
            &format!("{what}.{name}"),
        )?;
    }
    Ok(())
}
