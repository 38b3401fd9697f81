//! Which SQL types can be read as which Rust types.

use arrow::datatypes::{
    DataType::{self, *},
    Fields,
};

use super::{STRING, map_parts, sql_name, stored};
use crate::{Error, Result, error::suggest};

/// Checks that values of the type `found` can be read as the Rust type whose Arrow type is
/// `wanted`. `what` names the values in the error.
///
/// An integer type fits any other integer type. A value that is out of range fails when it is read.
pub fn check_fit(found: &DataType, wanted: &DataType, what: &str) -> Result<()> {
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
