//! `VARIANT`: values such as JSON has, each with a type of its own, in Parquet's binary encoding.
//!
//! Its Arrow type is a struct of the encoding's two parts. Neither part can be null, which tells it from
//! any struct that SQL makes. In a query it also names the session's time zone, as a timestamp's type does.

use std::collections::HashMap;

use arrow_array::{Array, StructArray, cast::AsArray};
use arrow_schema::{DataType, Field};

/// A key in the metadata of the first part.
const ZONE: &str = "fatwood.zone";

/// The type of variants whose instants are shown in `zone`. A file's type has none.
pub fn data_type(zone: Option<&str>) -> DataType {
    let notes = HashMap::from_iter(zone.map(|zone| (ZONE.to_owned(), zone.to_owned())));
    let parts = vec![
        Field::new("metadata", DataType::Binary, false).with_metadata(notes),
        Field::new("value", DataType::Binary, false),
    ];
    DataType::Struct(parts.into())
}

/// Whether this is the type of variants, in any zone.
pub fn is(data_type: &DataType) -> bool {
    let is_part = |field: &Field, name: &str| {
        field.name() == name && !field.is_nullable() && *field.data_type() == DataType::Binary
    };
    match data_type {
        DataType::Struct(parts) if let [metadata, value] = &parts[..] => {
            is_part(metadata, "metadata") && is_part(value, "value")
        }
        _ => false,
    }
}

/// Whether this type is that of variants, or has it anywhere inside.
pub fn is_in(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => {
            is(data_type) || fields.iter().any(|field| is_in(field.data_type()))
        }
        DataType::List(inner) | DataType::Map(inner, _) => is_in(inner.data_type()),
        _ => false,
    }
}

/// The time zone that a type of variants names.
pub fn zone(data_type: &DataType) -> Option<&str> {
    let DataType::Struct(parts) = data_type else {
        return None;
    };
    parts.first()?.metadata().get(ZONE).map(String::as_str)
}

/// The metadata and the value of the variant in a row, unless that is null.
pub fn parts(variants: &StructArray, row: usize) -> Option<(&[u8], &[u8])> {
    let part = |position: usize| variants.column(position).as_binary::<i32>().value(row);
    variants.is_valid(row).then(|| (part(0), part(1)))
}

/// Fails unless each of `variants` is validly encoded. Whatever reads one later relies on that.
#[cfg(feature = "json")]
pub(super) fn check(variants: &StructArray) -> crate::Result<()> {
    for (metadata, value) in (0..variants.len()).filter_map(|row| parts(variants, row)) {
        parquet_variant::Variant::try_new(metadata, value).map_err(|cause| {
            crate::Error::refused(format!("it holds a damaged variant ({cause})"))
        })?;
    }
    Ok(())
}
