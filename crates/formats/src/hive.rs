//! Hive's partition folders: `year=2024/` gives every file beneath it a column.

use std::borrow::Cow;

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::{DataType, Field};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::{
    Bounds, Error, Predicate, Result, Value,
    cells::{Candidates, Cell, CellOptions, Cells, Column, Notation, Verdict},
    storage::beneath,
};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What Hive escapes, and what Windows and URLs cannot hold.
const ESCAPED: &str = "\"#%'*/:=?\\{}[]^<>|";

/// A column's name, and its value unless that is null.
pub(crate) type Pair = (String, Option<String>);

pub(crate) fn is_partition(name: &str) -> bool {
    name.find('=').is_some_and(|position| position > 0)
}

/// The partitions of `folder`, from beneath `root` down.
pub(crate) fn pairs(root: &str, folder: &str) -> Vec<Pair> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Cow::into_owned);
    let pairs =
        beneath(root, folder).split('/').filter(|name| is_partition(name)).filter_map(|name| name.split_once('='));
    pairs.map(|(key, value)| (decode(key), (value != NULL).then(|| decode(value)))).collect()
}

pub(crate) fn pairs_of_file(root: &str, path: &str) -> Vec<Pair> {
    pairs(root, path.rsplit_once('/').map_or("", |(folder, _)| folder))
}

pub(crate) fn find<'a>(pairs: &'a [Pair], column: &str) -> Option<&'a Option<String>> {
    pairs.iter().rfind(|(key, _)| key.to_lowercase() == column.to_lowercase()).map(|(_, value)| value)
}

/// The folder for one value of a column. It is always one plain name, whatever the two hold.
pub fn folder_name(column: &str, value: Option<&str>) -> Result<String> {
    let escape = |text: &str, escapes_first: bool| {
        let escape = |(position, character): (usize, char)| match u8::try_from(character) {
            Ok(byte) if byte.is_ascii_control() || ESCAPED.contains(character) || (position == 0 && escapes_first) => {
                percent_encode_byte(byte).to_owned()
            }
            _ => character.to_string(),
        };
        text.char_indices().map(escape).collect::<String>()
    };
    if value == Some("") {
        let why = format!("a folder's name cannot tell an empty {column} from a null; use nullif({column}, '')");
        return Err(Error::refused(why));
    }
    let value = value.map_or(NULL.to_owned(), |value| escape(value, value == NULL));
    Ok(format!("{}={value}", escape(column, column.starts_with(['.', '~']))))
}

/// The partition columns of some folders, in order, typed as the columns of a CSV are.
pub(crate) fn describe(folders: impl Iterator<Item = Vec<Pair>>) -> Result<Vec<Field>> {
    let (blank, mut buffer) = (Candidates::new(&CellOptions::with_decimal_point()).only_plain(), Vec::new());
    let mut columns: Vec<(String, Candidates)> = Vec::new();
    for (key, value) in folders.flatten() {
        let known = columns.iter().position(|(name, _)| name.to_lowercase() == key.to_lowercase());
        let position = known.unwrap_or_else(|| {
            columns.push((key, blank.clone()));
            columns.len() - 1
        });
        value.inspect(|value| columns[position].1.add(&Name(value).cell(0, 0), &mut buffer));
    }
    let field = |(name, candidates): (String, Candidates)| match candidates.verdict(true) {
        Verdict { data_type, notation: Notation::Plain, .. } => Field::new(name, data_type, true),
        _ => Field::new(name, DataType::Utf8View, true),
    };
    Ok(columns.into_iter().map(field).collect())
}

/// One value, as an array. Unless the column's type `is_given`, a value that it would change is a conflict.
pub(crate) fn value(field: &Field, text: Option<&str>, is_given: bool) -> Result<ArrayRef> {
    let Some(text) = text else { return Ok(new_null_array(field.data_type(), 1)) };
    // Only dates that start with the year are read as dates.
    let notation = if field.data_type().is_temporal() { Notation::AmbiguousDate } else { Notation::Plain };
    Column { field, position: 0, notation, is_given }.decode(&Name(text), &mut |_, _, error| Err(error))
}

/// False only if no row in a folder with these `pairs` can pass. `column` finds the field of a name.
pub(crate) fn may_match<'a>(predicate: &Predicate, pairs: &[Pair], column: impl Fn(&str) -> Option<&'a Field>) -> bool {
    let bounds = |name: &str| {
        let value = value(column(name)?, find(pairs, name)?.as_deref(), false).ok()?;
        let (known, nulls) = (Value::from_array(&value, 0), value.logical_null_count() as u64);
        Some(Bounds { min: known.clone(), max: known, nulls: Some(nulls), rows: Some(1) })
    };
    pairs.is_empty() || predicate.may_match(&|name| bounds(name).unwrap_or_default())
}

struct Name<'a>(&'a str);

impl Cells for Name<'_> {
    fn len(&self) -> usize {
        1
    }

    fn cell(&self, _: usize, _: usize) -> Cell<'_> {
        // DuckDB's name for a null. `NA` is more likely a region.
        Cell { text: self.0.as_bytes().into(), is_quoted: !self.0.eq_ignore_ascii_case("null") }
    }
}
