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
    cells::{
        Amount, Buffers, Candidates, Cell, CellOptions, Cells, Column, InferredType, Notation,
        calendar, notation,
    },
    paths::beneath,
    schema::{self, WRITTEN_TYPES},
    storage::names::is_partition,
};

/// How a folder's name spells a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// The characters that Hive escapes, and those that Windows and URLs cannot hold.
const ESCAPED: &str = "\"#%'*/:=?\\{}[]^<>|";
const UTC: &str = "+00:00";

/// What the name of one partition folder says: a column, and its value.
pub(crate) struct PartitionValue {
    pub column: String,
    /// The value as text, unless it is null.
    pub text: Option<String>,
}

impl PartitionValue {
    /// The column and the value in a folder's `name`, if that is the name of a partition.
    pub fn parse(name: &str) -> Option<Self> {
        let decode = |text: &str| {
            percent_decode_str(text)
                .decode_utf8()
                .map_or_else(|_| text.to_owned(), Cow::into_owned)
        };
        if !is_partition(name) {
            return None;
        }
        let (column, text) = name.split_once('=')?;
        Some(Self {
            column: decode(column),
            text: (text != NULL).then(|| decode(text)),
        })
    }
}

/// The partition values of `folder`, from beneath `root` down.
pub(crate) fn partition_values(root: &str, folder: &str) -> Vec<PartitionValue> {
    beneath(root, folder)
        .split('/')
        .filter_map(PartitionValue::parse)
        .collect()
}

/// The partition values of the folder that holds the file at `path`, from beneath `root` down.
pub(crate) fn partition_values_of_file(root: &str, path: &str) -> Vec<PartitionValue> {
    partition_values(root, path.rsplit_once('/').map_or("", |(folder, _)| folder))
}

/// The text that the innermost of `values` gives `column`, whose case does not matter.
pub(crate) fn value_of<'a>(
    values: &'a [PartitionValue],
    column: &str,
) -> Option<&'a Option<String>> {
    values
        .iter()
        .rfind(|value| value.column.to_lowercase() == column.to_lowercase())
        .map(|value| &value.text)
}

/// The name of the folder for the value at `row` of a column. It is always one plain name, whatever
/// the column's name and the value hold.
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

/// Percent-encodes what a folder's name cannot hold. With `escapes_first`, it encodes the first
/// character too, if that fits in a byte.
fn escaped(text: &str, escapes_first: bool) -> String {
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        let needs_escape = character.is_ascii_control()
            || ESCAPED.contains(character)
            || (position == 0 && escapes_first);
        match u8::try_from(character) {
            Ok(byte) if needs_escape => escaped.push_str(percent_encode_byte(byte)),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Spells the one value of an array as Spark and DuckDB read it.
fn spelled(value: &ArrayRef) -> Result<String> {
    const SPELLING: FormatOptions = FormatOptions::new().with_timestamp_format(Some("%F %T%.f"));
    let format = |value: &dyn Array| {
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
            let text = format(&arrow_array::make_array(in_utc))?;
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
        float if float.is_floating() => format(value)?.replace("inf", "Infinity"),
        _ => format(value)?,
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
pub(crate) fn describe(folders: impl Iterator<Item = Vec<PartitionValue>>) -> Vec<Field> {
    struct PartitionColumn {
        /// The name as the first folder spells it.
        name: String,
        values: BTreeSet<String>,
    }

    let mut columns = IndexMap::new();
    for PartitionValue { column: name, text } in folders.flatten() {
        let column = columns
            .entry(name.to_lowercase())
            .or_insert_with(|| PartitionColumn {
                name,
                values: BTreeSet::new(),
            });
        if let Some(text) = text {
            column.values.insert(text);
        }
    }
    columns
        .into_values()
        .map(|column| Field::new(column.name, infer_type(&column.values), true))
        .collect()
}

/// The type of a partition column that has these values.
fn infer_type(values: &BTreeSet<String>) -> DataType {
    if values.iter().any(|value| is_only_a_name(value)) {
        return DataType::Utf8View;
    }
    let options = CellOptions::default().or_decimal_point();
    let mut candidates = Candidates::new(&options, "", None).only_plain();
    let mut buffers = Buffers::default();
    for value in values {
        candidates.add(&FolderValue(value).cell(0, 0), &mut buffers);
    }

    let InferredType {
        data_type,
        notation,
        ..
    } = candidates.inferred_type(true);
    if has_fractions(&data_type) && some_differ_only_in_zeros(values) {
        DataType::Utf8View
    } else if notation == Notation::Plain && !data_type.is_string() {
        data_type
    } else if are_instants(values) {
        DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
    } else {
        DataType::Utf8View
    }
}

/// Whether a folder's `value` is text, though a cell of CSV would be a null, an amount or a date. No
/// engine names a folder so for such a value, and `NA` is more likely a region. Only `null` is a null,
/// since it is DuckDB's name for one.
fn is_only_a_name(value: &str) -> bool {
    let text = value.as_bytes();
    let is_null_word = notation::is_null(text) && !value.is_empty();
    (is_null_word && !value.eq_ignore_ascii_case("null"))
        || value.trim() != value
        || Amount::parse(text).is_some()
        || calendar::three_pairs(text).is_some()
}

fn has_fractions(data_type: &DataType) -> bool {
    data_type.is_numeric() && !data_type.is_integer()
}

/// Whether two values differ only in their last zeros, as `1.1` and `1.10` do. No column of numbers
/// is spelled so.
fn some_differ_only_in_zeros(values: &BTreeSet<String>) -> bool {
    let mut seen = HashSet::new();
    for value in values.iter().filter(|value| value.contains('.')) {
        let is_new = seen.insert(value.trim_end_matches('0'));
        if !is_new {
            return true;
        }
    }
    false
}

/// Whether all `values` are times, and some have an offset. The others are then in UTC.
fn are_instants(values: &BTreeSet<String>) -> bool {
    let mut has_offset = false;
    for value in values {
        let starts_with_year = value.as_bytes().get(4) == Some(&b'-');
        match calendar::moment(value.as_bytes(), Notation::Plain.date_order()) {
            Some(moment) if moment.has_time && starts_with_year => has_offset |= moment.has_offset,
            _ => return false,
        }
    }
    has_offset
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

/// Decodes a folder's value into an array of one row. Unless the column's type `is_given`, a value
/// that the type would change is a schema conflict.
pub(crate) fn decode_value(field: &Field, text: Option<&str>, is_given: bool) -> Result<ArrayRef> {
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
    let cells = FolderValue(text);
    let decoded = column.decode(&cells, &mut |_, _, error| Err(error));

    // Among instants, a time without an offset is in UTC, as it is when the type is given.
    let holds_instants = matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
    match decoded {
        Err(conflict) if holds_instants && !is_given => {
            let lenient = Column {
                is_given: true,
                ..column
            };
            lenient.decode(&cells, &mut |_, _, _| Err(conflict.clone()))
        }
        decoded => decoded,
    }
}

/// False only if no row in a folder with these partition `values` can pass. `column` finds the
/// field of a name.
pub(crate) fn may_match<'a>(
    predicate: &Predicate,
    values: &[PartitionValue],
    column: impl Fn(&str) -> Option<&'a Field>,
) -> bool {
    let bounds = |name: &str| {
        let field = column(name)?;
        let text = value_of(values, name)?.as_deref();
        let array = decode_value(field, text, false).ok()?;
        let known = Value::from_array(&array, 0);
        let nulls = array.logical_null_count() as u64;
        Some(Bounds {
            min: known.clone(),
            max: known,
            nulls: Some(nulls),
            rows: Some(1),
        })
    };
    values.is_empty() || predicate.may_match(&|name| bounds(name).unwrap_or_default())
}

/// The value in a folder's name, as one record of one cell.
struct FolderValue<'a>(&'a str);

// SAFETY: the only cell is a whole `str`.
unsafe impl Cells for FolderValue<'_> {
    fn len(&self) -> usize {
        1
    }

    fn width(&self) -> usize {
        1
    }

    fn cell(&self, _: usize, _: usize) -> Cell<'_> {
        Cell {
            text: self.0.as_bytes().into(),
            is_quoted: !self.0.eq_ignore_ascii_case("null"),
        }
    }
}
