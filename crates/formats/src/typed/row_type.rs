//! The Arrow type of a serde record.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use serde::{Serialize, de::DeserializeOwned};
use serde_arrow::{
    schema::{SchemaLike, TracingOptions},
    utils::Items,
};

use super::{cause, trace};
use crate::{
    Error, Result,
    schema::{sql_name, widen},
};

/// As `T` itself tells it, if it can.
pub fn declared<T: DeserializeOwned>() -> Option<DataType> {
    Some(field::<T>()?.data_type().clone())
}

/// The same, with whether it may be null.
pub fn field<T: DeserializeOwned>() -> Option<FieldRef> {
    trace::field::<T>().map(Arc::new)
}

/// As some values show it.
pub fn observed<T: Serialize>(records: &[T]) -> Result<DataType> {
    if records.is_empty() {
        return Ok(DataType::Null);
    }
    let options = TracingOptions::default()
        .allow_null_fields(true)
        .enums_without_data_as_strings(true)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .coerce_numbers(true);
    let fields = Vec::<FieldRef>::from_samples(Items(records), options)
        .map_err(|error| unfit(cause(error)))?;
    match fields
        .first()
        .map_or(DataType::Null, |field| field.data_type().clone())
    {
        found if has_union(&found) => Err(unfit("no column can hold an enum with data")),
        found => Ok(found),
    }
}

fn has_union(data_type: &DataType) -> bool {
    match data_type {
        DataType::Union(..) => true,
        DataType::Struct(fields) => fields.iter().any(|field| has_union(field.data_type())),
        DataType::List(item) | DataType::Map(item, _) => has_union(item.data_type()),
        _ => false,
    }
}

/// A type that holds both.
pub fn common(a: &DataType, b: &DataType) -> Result<DataType> {
    widen(a, b).ok_or_else(|| {
        unfit(format!(
            "some are {} and others {}",
            sql_name(a),
            sql_name(b)
        ))
    })
}

pub(super) fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "the records do not make a table ({cause}); save them as JSON"
    ))
}
