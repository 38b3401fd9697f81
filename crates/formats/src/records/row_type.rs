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

/// The Arrow type of `T`, if `T` itself can tell it.
pub fn declared<T: DeserializeOwned>() -> Option<DataType> {
    Some(field::<T>()?.data_type().clone())
}

/// The [`declared`] type of `T` as a field, which also says whether it may be null.
pub fn field<T: DeserializeOwned>() -> Option<FieldRef> {
    trace::field::<T>().map(Arc::new)
}

/// The Arrow type of `T`, as some of its values show it.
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

    let data_type = fields
        .first()
        .map_or(DataType::Null, |field| field.data_type().clone());
    if has_union(&data_type) {
        return Err(unfit("no column can hold an enum with data"));
    }
    Ok(data_type)
}

fn has_union(data_type: &DataType) -> bool {
    match data_type {
        DataType::Union(..) => true,
        DataType::Struct(fields) => fields.iter().any(|field| has_union(field.data_type())),
        DataType::List(item) | DataType::Map(item, _) => has_union(item.data_type()),
        _ => false,
    }
}

/// A type that holds the records of both `a` and `b`.
pub fn common(a: &DataType, b: &DataType) -> Result<DataType> {
    widen(a, b).ok_or_else(|| {
        unfit(format!(
            "some are {} and others {}",
            sql_name(a),
            sql_name(b)
        ))
    })
}

/// The error for records that no table can hold.
pub(super) fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "the records do not make a table ({cause}); save them as JSON"
    ))
}
