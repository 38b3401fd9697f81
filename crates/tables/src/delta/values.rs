//! Values as the log spells them, for partitions.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, StringArray, new_null_array},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field},
    util::display::{ArrayFormatter, FormatOptions},
};
use fatwood_formats::{Error, Result, schema::sql_name};

/// The array of one value that `text` stands for in a partition column. A time without a zone is in UTC.
pub(super) fn parse(column: &Field, text: Option<&str>) -> Result<ArrayRef> {
    // The protocol takes empty text for a null, in any type.
    let Some(text) = text.filter(|text| !text.is_empty()) else {
        return Ok(new_null_array(column.data_type(), 1));
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let texts: ArrayRef = Arc::new(StringArray::from(vec![text]));
    cast_with_options(&texts, column.data_type(), &strict).map_err(|_| {
        let (name, data_type) = (column.name(), sql_name(column.data_type()));
        Error::malformed(format!(
            "the partition value {name}={text} is no {data_type}"
        ))
    })
}

/// The text of the one value of a partition column. Equal values have equal text.
pub(super) fn spell(value: &dyn Array) -> Result<Option<String>> {
    const SPELLING: FormatOptions = FormatOptions::new()
        .with_timestamp_format(Some("%F %T%.6f"))
        .with_timestamp_tz_format(Some("%FT%T%.6fZ"));
    if value.is_null(0) {
        return Ok(None);
    }
    let text = ArrayFormatter::try_new(value, &SPELLING)?
        .value(0)
        .try_to_string()?;
    Ok(Some(match value.data_type() {
        DataType::Float32 | DataType::Float64 => text.replace("inf", "Infinity"),
        _ => text,
    }))
}
