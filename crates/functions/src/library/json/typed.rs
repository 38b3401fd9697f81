//! JSON as values of a given type, for `from_json`. A value that does not fit is a null, and so is
//! an array that holds one.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BooleanArray, MapArray, StringViewArray,
        new_null_array,
    },
    buffer::NullBuffer,
    compute::{is_not_null, kernels::zip::zip, nullif},
    datatypes::{
        DataType::{self, *},
        FieldRef, Fields,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use datafusion_common::{Result as Computed, exec_err};
use serde::{Deserialize, Serialize};

use super::{
    parser::{SPECIAL_NUMBERS, Wanted, parse_with},
    value::{Json, is_integer},
    variant::to_variant,
};
use crate::{
    library::{corrupt_records, time_formats::TimeFormats},
    semantics::{Call, Texts, convert, list, structs},
    types::{STRING, array_of, map_parts, sql_name, stored, variant},
};

/// How one call of `from_json` reads its texts.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reader {
    pub declared: DataType,
    pub formats: TimeFormats,
    pub allows_leading_zeros: bool,
    /// Whether a malformed text is an error.
    pub fails_fast: bool,
    /// The position of the field that gets each malformed text.
    pub corrupt_record: Option<usize>,
}

impl Reader {
    /// The kernel of `from_json`: a column of the declared type, with a value for each text.
    pub fn read(&self, call: &Call) -> Computed<ArrayRef> {
        let texts = call.array(0)?;
        let texts = texts.as_string_view();
        let with_text = self.formats.with_text(&self.declared);
        let wanted = wanted_for(&with_text);
        let documents: Vec<Option<Json>> = texts
            .iter()
            .map(|text| parse_document(text?, &with_text, &wanted, self.allows_leading_zeros))
            .collect();
        let documents: Vec<Option<&Json>> = documents.iter().map(Option::as_ref).collect();
        let values = column(&documents, &with_text)?;
        let values = self.formats.read(&values, &self.declared)?;

        // A text is malformed if it is no JSON, or if a part of it has become a null.
        let is_malformed = |row: usize, text: &str| {
            !text.trim().is_empty()
                && !parse_with(text, &Wanted::All, self.allows_leading_zeros)
                    .is_some_and(|value| is_kept(&value, &values, row))
        };
        if self.fails_fast {
            for (row, text) in texts.iter().enumerate() {
                if let Some(text) = text
                    && is_malformed(row, text)
                {
                    let wanted = sql_name(values.data_type());
                    return exec_err!(
                        "'{text:.60}' is no JSON of a {wanted}, and the mode is FAILFAST"
                    );
                }
            }
        }
        match self.corrupt_record {
            Some(position) => corrupt_records::fill(&values, position, texts, is_malformed),
            None => Ok(values),
        }
    }
}

/// Whether all that is wanted of `value` has reached a row of `values`.
fn is_kept(value: &Json, values: &ArrayRef, row: usize) -> bool {
    let are_kept = |parts: &mut dyn Iterator<Item = &Json>, column: &ArrayRef| {
        parts
            .enumerate()
            .all(|(position, part)| is_kept(part, column, position))
    };
    match (value, values.data_type()) {
        (Json::Null, _) => true,
        _ if values.is_null(row) => false,
        _ if variant::is(values.data_type()) => true,
        (Json::Object(_), Struct(fields)) => {
            fields
                .iter()
                .zip(values.as_struct().columns())
                .all(|(field, column)| {
                    value
                        .field(field.name())
                        .is_none_or(|part| is_kept(part, column, row))
                })
        }
        (Json::Object(fields), Map(..)) => are_kept(
            &mut fields.iter().map(|(_, part)| part),
            values.as_map().value(row).column(1),
        ),
        (Json::Array(items), List(_)) => {
            are_kept(&mut items.iter(), &values.as_list::<i32>().value(row))
        }
        (Json::Object(_), List(_)) => is_kept(value, &values.as_list::<i32>().value(row), 0),
        (_, other) => !other.is_nested(),
    }
}

/// The parts of a value that go into one of the `declared` type.
fn wanted_for(declared: &DataType) -> Wanted {
    match declared {
        _ if variant::is(declared) => Wanted::All,
        Struct(fields)
            if fields
                .iter()
                .map(|field| field.name())
                .collect::<HashSet<_>>()
                .len()
                == fields.len() =>
        {
            let of_field = |field: &FieldRef| (field.name().clone(), wanted_for(field.data_type()));
            Wanted::Fields(fields.iter().map(of_field).collect())
        }
        List(item) => Wanted::Items(Box::new(wanted_for(item.data_type()))),
        _ => Wanted::All,
    }
}

/// Parses a text that is to become a value of the `declared` type. A blank text is a null.
fn parse_document<'a>(
    text: &'a str,
    declared: &DataType,
    wanted: &Wanted,
    allows_leading_zeros: bool,
) -> Option<Json<'a>> {
    if text.trim().is_empty() {
        return None;
    }
    match (parse_with(text, wanted, allows_leading_zeros), declared) {
        (Some(object @ Json::Object(_)), List(item)) if matches!(item.data_type(), Struct(_)) => {
            Some(Json::Array(vec![object]))
        }
        (Some(object @ Json::Object(_)), _) => Some(object),
        // Anything else is a struct of nulls.
        (_, Struct(_)) if !variant::is(declared) => Some(Json::Object(Vec::new())),
        (other, _) => other,
    }
}

/// The `values` as a column of the `declared` type.
fn column(values: &[Option<&Json>], declared: &DataType) -> Computed<ArrayRef> {
    let stored_type = stored(declared);
    if let (Map(entries, _), Some((key_type, value_type))) = (&stored_type, map_parts(declared)) {
        return map_column(values, entries, key_type, value_type);
    }
    match declared {
        _ if variant::is(declared) => {
            let call = Call::unary(new_null_array(&Null, values.len()), stored_type);
            call.rows(|row| to_variant(values[row]?).ok())
        }
        Struct(fields) => struct_column(values, fields, &stored_type),
        List(item) => list_column(values, item.data_type(), &stored_type),
        Binary => Ok(binary_column(values)),
        Timestamp(_, Some(_)) => {
            // A whole number counts seconds.
            let from_seconds = convert(&column(values, &Int64)?, &stored_type, true)?;
            let is_seconds = is_not_null(&from_seconds)?;
            let from_text = scalar_column(values, declared)?;
            Ok(zip(&is_seconds, &from_seconds, &from_text)?)
        }
        _ => scalar_column(values, declared),
    }
}

/// Objects as structs. A field that an object lacks is null.
fn struct_column(
    values: &[Option<&Json>],
    fields: &Fields,
    stored_type: &DataType,
) -> Computed<ArrayRef> {
    let mut children = Vec::with_capacity(fields.len());
    for field in fields {
        let field_values: Vec<Option<&Json>> = values
            .iter()
            .map(|value| value.and_then(|value| value.field(field.name())))
            .collect();
        children.push(column(&field_values, field.data_type())?);
    }
    let is_object = values
        .iter()
        .map(|value| value.and_then(Json::fields).is_some());
    let nulls = NullBuffer::from_iter(is_object);
    Ok(structs(stored_type, children, Some(nulls), values.len())?)
}

/// Arrays as lists. A list is null if one of its items does not fit `item_type`.
fn list_column(
    values: &[Option<&Json>],
    item_type: &DataType,
    stored_type: &DataType,
) -> Computed<ArrayRef> {
    let arrays = || values.iter().map(|value| value.and_then(Json::items));
    let item_values: Vec<Option<&Json>> = arrays().flatten().flatten().map(Some).collect();
    let items = column(&item_values, item_type)?;
    let lengths = arrays().map(|array| array.map(<[_]>::len));
    let lists = list(stored_type, items.clone(), lengths);

    // An item that does not fit is one that has become a null without being one.
    let has_misfit = |(array, &start): (Option<&[Json]>, &i32)| {
        let mut positioned = array.unwrap_or_default().iter().zip(start as usize..);
        Some(
            positioned
                .any(|(item, position)| !matches!(item, Json::Null) && items.is_null(position)),
        )
    };
    let misfits: BooleanArray = arrays()
        .zip(lists.value_offsets())
        .map(has_misfit)
        .collect();
    Ok(nullif(&lists, &misfits)?)
}

/// Objects as maps, whose field of entries is `entries`.
fn map_column(
    values: &[Option<&Json>],
    entries: &FieldRef,
    key_type: &DataType,
    value_type: &DataType,
) -> Computed<ArrayRef> {
    let objects = || values.iter().map(|value| value.and_then(Json::fields));
    let fields = || objects().flatten().flatten();
    let names = StringViewArray::from_iter_values(fields().map(|(name, _)| name));
    let names: ArrayRef = Arc::new(names);
    let field_values: Vec<Option<&Json>> = fields().map(|(_, value)| Some(value)).collect();

    let map_values = column(&field_values, value_type)?;
    let map_keys = convert(&names, key_type, false)?;
    let pairs = structs(
        entries.data_type(),
        vec![map_keys, map_values],
        None,
        names.len(),
    )?;
    let pairs = pairs.as_struct().clone();

    // The maps have the offsets and the nulls that lists of their names would have.
    let lengths = objects().map(|object| object.map(<[_]>::len));
    let (_, offsets, _, nulls) = list(&array_of(STRING), names, lengths).into_parts();
    let maps = MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?;
    Ok(Arc::new(maps))
}

/// Texts in Base64 as bytes.
fn binary_column(values: &[Option<&Json>]) -> ArrayRef {
    let decoded = values.iter().map(|value| match value {
        Some(Json::Text(text)) => STANDARD.decode(&**text).ok(),
        _ => None,
    });
    Arc::new(BinaryArray::from_iter(decoded))
}

/// A column of a type that is not nested, which is cast from the text of the values that fit it.
fn scalar_column(values: &[Option<&Json>], declared: &DataType) -> Computed<ArrayRef> {
    let is_temporal = stored(declared).is_temporal();
    let write = |value: &Json, text: &mut String| {
        match (value, declared) {
            (_, &STRING) | (Json::Boolean(_), Boolean) => return value.write_text(text),
            (Json::Number(digits), _) if declared.is_integer() && !is_integer(digits) => {
                return None;
            }
            (Json::Number(digits), _) if declared.is_numeric() => text.push_str(digits),
            (Json::Text(name), Float32 | Float64) if SPECIAL_NUMBERS.contains(&&**name) => {
                text.push_str(name)
            }
            (Json::Text(digits), Decimal128(..)) => text.extend(digits.split(',')),
            (Json::Text(written), _) if is_temporal => text.push_str(written),
            _ => return None,
        }
        Some(())
    };
    let mut texts = Texts::with_capacity(values.len());
    let mut fits = Vec::with_capacity(values.len());
    for value in values {
        fits.push(texts.push_with(|text| write((*value)?, text)).is_some());
    }
    let texts: ArrayRef = Arc::new(texts.finish(Some(fits.into())));
    convert(&texts, declared, true)
}
