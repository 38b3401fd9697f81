//! JSON as values of a given type, for `from_json`. A value that does not fit is a null, and so is
//! an array that holds one.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, MapArray, StringViewArray},
        buffer::NullBuffer,
        compute::{is_not_null, kernels::zip::zip, nullif},
        datatypes::DataType::{self, *},
    },
    common::Result as Computed,
};

use super::value::{Json, is_integer};
use crate::{
    semantics::{convert, list, structs},
    types::canonical::{STRING, array_of, map_parts, stored},
};

pub(super) fn from_json(texts: &StringViewArray, declared: &DataType) -> Computed<ArrayRef> {
    let read = |text| match (Json::parse(text), declared) {
        _ if str::trim(text).is_empty() => None,
        (Some(object @ Json::Object(_)), List(item)) if matches!(item.data_type(), Struct(_)) => {
            Some(Json::Array(vec![object]))
        }
        (Some(object @ Json::Object(_)), _) => Some(object),
        // Anything else is a struct of nulls.
        (_, Struct(_)) => Some(Json::Object(Vec::new())),
        (other, _) => other,
    };
    let values: Vec<Option<Json>> = texts.iter().map(|text| read(text?)).collect();
    typed(&Vec::from_iter(values.iter().map(Option::as_ref)), declared)
}

fn typed(values: &[Option<&Json>], declared: &DataType) -> Computed<ArrayRef> {
    let to = &stored(declared);
    let objects = || values.iter().map(|value| value.and_then(Json::fields));
    match declared {
        Struct(fields) => {
            let children = fields.iter().map(|field| {
                let own = values
                    .iter()
                    .map(|value| value.and_then(|value| value.field(field.name())));
                typed(&Vec::from_iter(own), field.data_type())
            });
            let nulls = NullBuffer::from_iter(objects().map(|object| object.is_some()));
            Ok(structs(
                to,
                children.collect::<Computed<_>>()?,
                Some(nulls),
                values.len(),
            )?)
        }
        List(item) => {
            let arrays = values.iter().map(|value| value.and_then(Json::items));
            let items = typed(
                &Vec::from_iter(arrays.clone().flatten().flatten().map(Some)),
                item.data_type(),
            )?;
            let lists = list(
                to,
                items.clone(),
                arrays.clone().map(|items| items.map(<[_]>::len)),
            );
            let has_misfit =
                |(array, &start): (Option<&[Json]>, &i32)| {
                    let mut own = array.unwrap_or_default().iter().zip(start as usize..);
                    Some(own.any(|(item, position)| {
                        !matches!(item, Json::Null) && items.is_null(position)
                    }))
                };
            Ok(nullif(
                &lists,
                &BooleanArray::from_iter(arrays.zip(lists.value_offsets()).map(has_misfit)),
            )?)
        }
        _ if let (Map(entries, _), Some((keys, own))) = (to, map_parts(declared)) => {
            let pairs = || objects().flatten().flatten();
            let names: ArrayRef = Arc::new(StringViewArray::from_iter_values(
                pairs().map(|(name, _)| name),
            ));
            let own = typed(&Vec::from_iter(pairs().map(|(_, value)| Some(value))), own)?;
            let pairs = structs(
                entries.data_type(),
                vec![convert(&names, keys, false)?, own],
                None,
                names.len(),
            )?;
            let lengths = objects().map(|object| object.map(<[_]>::len));
            let (_, offsets, _, nulls) = list(&array_of(STRING), names, lengths).into_parts();
            Ok(Arc::new(MapArray::try_new(
                entries.clone(),
                offsets,
                pairs.as_struct().clone(),
                nulls,
                false,
            )?))
        }
        Binary => {
            let bytes = |value: &Json| {
                if let Json::Text(text) = value {
                    STANDARD.decode(&**text).ok()
                } else {
                    None
                }
            };
            Ok(Arc::new(BinaryArray::from_iter(
                values.iter().map(|value| bytes((*value)?)),
            )))
        }
        Timestamp(_, Some(_)) => {
            // A whole number counts seconds.
            let seconds = convert(&typed(values, &Int64)?, to, true)?;
            Ok(zip(
                &is_not_null(&seconds)?,
                &seconds,
                &plain(values, declared)?,
            )?)
        }
        _ => plain(values, declared),
    }
}

/// Values that are not nested, by way of their text.
fn plain(values: &[Option<&Json>], declared: &DataType) -> Computed<ArrayRef> {
    let text = |value: &Json| match (value, declared) {
        (_, &STRING) | (Json::Boolean(_), Boolean) => value.text(),
        (Json::Number(digits), _) if declared.is_integer() => {
            is_integer(digits).then(|| digits.to_string())
        }
        (Json::Number(digits), _) if declared.is_numeric() => Some(digits.to_string()),
        (Json::Text(text), Float32 | Float64) => {
            let is_special =
                ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"].contains(&&**text);
            is_special.then(|| text.to_string())
        }
        (Json::Text(text), Decimal128(..)) => Some(text.replace(',', "")),
        (Json::Text(text), _) if stored(declared).is_temporal() => Some(text.to_string()),
        _ => None,
    };
    let texts: ArrayRef = Arc::new(StringViewArray::from_iter(
        values.iter().map(|value| text((*value)?)),
    ));
    convert(&texts, declared, true)
}
