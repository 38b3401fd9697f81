//! Hive's partition folders: `year=2024/` gives every file beneath it a column.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
};

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use indexmap::IndexMap;
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::{
    Bounds, Error, Predicate, Result, Value,
    cells::{Candidates, Cell, CellOptions, Cells, Column, InferredType, Notation, calendar},
    schema::{self, WRITTEN_TYPES},
    storage::beneath,
};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What Hive escapes, and what Windows and URLs cannot hold.
const ESCAPED: &str = "\"#%'*/:=?\\{}[]^<>|";
const UTC: &str = "+00:00";

/// A column's name, and its value unless that is null.
pub(crate) type Pair = (String, Option<String>);

pub(crate) fn is_partition(name: &str) -> bool {
    name.find('=').is_some_and(|position| position > 0)
}

/// What the name of one partition folder says.
pub(crate) fn pair(name: &str) -> Option<Pair> {
    let decode = |text: &str| {
        percent_decode_str(text)
            .decode_utf8()
            .map_or_else(|_| text.to_owned(), Cow::into_owned)
    };
    let (key, value) = name.split_once('=').filter(|_| is_partition(name))?;
    Some((decode(key), (value != NULL).then(|| decode(value))))
}

/// The partitions of `folder`, from beneath `root` down.
pub(crate) fn pairs(root: &str, folder: &str) -> Vec<Pair> {
    beneath(root, folder).split('/').filter_map(pair).collect()
}

pub(crate) fn pairs_of_file(root: &str, path: &str) -> Vec<Pair> {
    pairs(root, path.rsplit_once('/').map_or("", |(folder, _)| folder))
}

pub(crate) fn find<'a>(pairs: &'a [Pair], column: &str) -> Option<&'a Option<String>> {
    pairs
        .iter()
        .rfind(|(key, _)| key.to_lowercase() == column.to_lowercase())
        .map(|(_, value)| value)
}

/// The folder for the value at `row` of a column. It is always one plain name, whatever the two
/// hold.
pub fn folder_name(column: &str, values: &dyn Array, row: usize) -> Result<String> {
    let name = escaped(column, column.starts_with(['.', '~']));
    let value = values.slice(row, 1);
    if value.logical_null_count() > 0 {
        return Ok(format!("{name}={NULL}"));
    }
    let text = spelled(&value)?;
    if text.is_empty() {
        let why = format!(
            "a folder's name cannot tell an empty {column} from a null; use nullif({column}, '')"
        );
        return Err(Error::refused(why));
    }
    // DuckDB takes the word for a null.
    let looks_null = text == NULL || text.eq_ignore_ascii_case("null");
    Ok(format!("{name}={}", escaped(&text, looks_null)))
}

fn escaped(text: &str, escapes_first: bool) -> String {
    let escape = |(position, character): (usize, char)| match u8::try_from(character) {
        Ok(byte)
            if byte.is_ascii_control()
                || ESCAPED.contains(character)
                || (position == 0 && escapes_first) =>
        {
            percent_encode_byte(byte).to_owned()
        }
        _ => character.to_string(),
    };
    text.char_indices().map(escape).collect()
}

/// One value, as Spark and DuckDB read it.
fn spelled(value: &ArrayRef) -> Result<String> {
    const SPELLING: FormatOptions = FormatOptions::new().with_timestamp_format(Some("%F %T%.f"));
    let text = |value: &dyn Array| {
        ArrayFormatter::try_new(value, &SPELLING)?
            .value(0)
            .try_to_string()
    };
    Ok(match value.data_type() {
        DataType::Timestamp(unit, _) => {
            let in_utc = value
                .to_data()
                .into_builder()
                .data_type(DataType::Timestamp(*unit, None))
                .build()?;
            let text = text(&arrow_array::make_array(in_utc))?;
            let text = if text.contains('.') {
                text.trim_end_matches('0')
            } else {
                &text
            };
            // Spark reads a time without an offset in its session's zone, which is only right for
            // one in UTC.
            let needs_offset = zone_other_than_utc(value.data_type()).is_some();
            format!("{text}{}", if needs_offset { "Z" } else { "" })
        }
        float if float.is_floating() => text(value)?.replace("inf", "Infinity"),
        _ => text(value)?,
    })
}

/// The zone in which instants of this type are shown, unless that is UTC.
pub(crate) fn zone_other_than_utc(data_type: &DataType) -> Option<&str> {
    match data_type {
        DataType::Timestamp(_, Some(zone)) if ![UTC, "UTC", "Etc/UTC"].contains(&&**zone) => {
            Some(zone)
        }
        _ => None,
    }
}

/// The partition columns of some folders, in order, typed as the columns of a CSV are.
pub(crate) fn describe(folders: impl Iterator<Item = Vec<Pair>>) -> Vec<Field> {
    let mut columns = IndexMap::<String, (String, BTreeSet<String>)>::new();
    for (key, value) in folders.flatten() {
        columns
            .entry(key.to_lowercase())
            .or_insert_with(|| (key, BTreeSet::new()))
            .1
            .extend(value);
    }
    columns
        .into_values()
        .map(|(name, values)| Field::new(name, infer_type(&values), true))
        .collect()
}

fn infer_type(values: &BTreeSet<String>) -> DataType {
    let mut candidates = Candidates::new(&CellOptions::with_decimal_point()).only_plain();
    let mut buffer = Vec::new();
    values
        .iter()
        .for_each(|value| candidates.add(&Name(value).cell(0, 0), &mut buffer));
    match candidates.inferred_type(true) {
        InferredType { data_type, .. } if has_fractions(&data_type) && has_padded_twins(values) => {
            DataType::Utf8View
        }
        InferredType {
            data_type,
            notation: Notation::Plain,
            ..
        } if !data_type.is_string() => data_type,
        _ if are_instants(values) => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        _ => DataType::Utf8View,
    }
}

fn has_fractions(data_type: &DataType) -> bool {
    data_type.is_numeric() && !data_type.is_integer()
}

/// Whether two values differ only in their last zeros, as `1.1` and `1.10` do. No column of numbers
/// is spelled so.
fn has_padded_twins(values: &BTreeSet<String>) -> bool {
    let mut seen = HashSet::new();
    values
        .iter()
        .filter(|value| value.contains('.'))
        .any(|value| !seen.insert(value.trim_end_matches('0')))
}

/// Whether all are times, and some have an offset. The others are then in UTC.
fn are_instants(values: &BTreeSet<String>) -> bool {
    let moment = |value: &String| {
        let starts_with_year = value.as_bytes().get(4) == Some(&b'-');
        calendar::moment(value.as_bytes(), Notation::Plain.date_order())
            .filter(|at| at.has_time && starts_with_year)
    };
    let moments: Option<Vec<_>> = values.iter().map(moment).collect();
    moments.is_some_and(|moments| moments.iter().any(|moment| moment.has_offset))
}

/// The partition columns that a part's schema [lists](WRITTEN_TYPES).
pub(crate) fn written_columns(part: &Schema) -> Vec<Field> {
    part.metadata()
        .get(WRITTEN_TYPES)
        .and_then(|text| schema::parse(text).ok())
        .unwrap_or_default()
}

/// Gives an inferred column the type that it was written with, where the inferred one would change
/// its values.
pub(crate) fn restore_types(inferred: &mut [Field], part: &Schema) {
    for written in written_columns(part) {
        let Some(field) = inferred
            .iter_mut()
            .find(|field| schema::is_named(field, written.name()))
        else {
            continue;
        };
        // Whole numbers and dates are inferred only from the one spelling that they are printed in.
        let loses_spelling = written.data_type().is_string()
            && !matches!(field.data_type(), DataType::Int64 | DataType::Date32);
        let loses_zone = matches!(
            (written.data_type(), field.data_type()),
            (
                DataType::Timestamp(_, Some(_)),
                DataType::Timestamp(_, None)
            )
        );
        if loses_spelling || loses_zone {
            field.set_data_type(written.data_type().clone());
        }
    }
}

/// One value, as an array. Unless the column's type `is_given`, a value that it would change is a
/// conflict.
pub(crate) fn value(field: &Field, text: Option<&str>, is_given: bool) -> Result<ArrayRef> {
    let Some(text) = text else {
        return Ok(new_null_array(field.data_type(), 1));
    };
    // Only dates that start with the year are read as dates.
    let notation = if field.data_type().is_temporal() {
        Notation::AmbiguousDate
    } else {
        Notation::Plain
    };
    let column = Column {
        field,
        position: 0,
        notation,
        is_given,
    };
    let decoded = column.decode(&Name(text), &mut |_, _, error| Err(error));
    match field.data_type() {
        // Among instants, a time without an offset is in UTC.
        DataType::Timestamp(_, Some(_)) if !is_given => decoded.or_else(|conflict| {
            Column {
                is_given: true,
                ..column
            }
            .decode(&Name(text), &mut |_, _, _| Err(conflict.clone()))
        }),
        _ => decoded,
    }
}

/// False only if no row in a folder with these `pairs` can pass. `column` finds the field of a
/// name.
pub(crate) fn may_match<'a>(
    predicate: &Predicate,
    pairs: &[Pair],
    column: impl Fn(&str) -> Option<&'a Field>,
) -> bool {
    let bounds = |name: &str| {
        let value = value(column(name)?, find(pairs, name)?.as_deref(), false).ok()?;
        let known = Value::from_array(&value, 0);
        let nulls = value.logical_null_count() as u64;
        Some(Bounds {
            min: known.clone(),
            max: known,
            nulls: Some(nulls),
            rows: Some(1),
        })
    };
    pairs.is_empty() || predicate.may_match(&|name| bounds(name).unwrap_or_default())
}

struct Name<'a>(&'a str);

// SAFETY: the only cell is a whole `str`.
unsafe impl Cells for Name<'_> {
    fn len(&self) -> usize {
        1
    }

    fn width(&self) -> usize {
        1
    }

    fn cell(&self, _: usize, _: usize) -> Cell<'_> {
        // DuckDB's name for a null. `NA` is more likely a region.
        Cell {
            text: self.0.as_bytes().into(),
            is_quoted: !self.0.eq_ignore_ascii_case("null"),
        }
    }
}
