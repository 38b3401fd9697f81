//! The Arrow type of a serde record.

use arrow_schema::{DataType, FieldRef};
use serde::{Serialize, de::DeserializeOwned};
use serde_arrow::{
    schema::{SchemaLike, TracingOptions},
    utils::{Item, Items},
};

use crate::{
    Error, Result,
    schema::{sql_name, widen},
};

fn options() -> TracingOptions {
    TracingOptions::default()
        .allow_null_fields(true)
        .enums_without_data_as_strings(true)
        .map_as_struct(false)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .from_type_budget(10_000)
}

/// As `T` itself tells it, if it can.
pub fn declared<T: DeserializeOwned>() -> Option<DataType> {
    Some(field::<T>()?.data_type().clone())
}

/// The same, with whether it may be null.
pub fn field<T: DeserializeOwned>() -> Option<FieldRef> {
    Vec::<FieldRef>::from_type::<Item<T>>(options()).ok()?.pop()
}

/// As some values show it.
pub fn observed<T: Serialize>(records: &[T]) -> Result<DataType> {
    if records.is_empty() {
        return Ok(DataType::Null);
    }
    let options = options().guess_dates(true).map_as_struct(true).coerce_numbers(true);
    let fields = Vec::<FieldRef>::from_samples(Items(records), options).map_err(unfit)?;
    Ok(fields.first().map_or(DataType::Null, |field| field.data_type().clone()))
}

/// A type that holds both.
pub fn common(a: &DataType, b: &DataType) -> Result<DataType> {
    widen(a, b).ok_or_else(|| unfit(format!("some are {} and others {}", sql_name(a), sql_name(b))))
}

pub(super) fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("the records do not make a table ({cause}); save them as JSON"))
}
