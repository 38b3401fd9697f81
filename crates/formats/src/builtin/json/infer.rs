//! The type of each key: the narrowest that changes none of its values. Mixed kinds become text.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_schema::{DataType, Field, Fields, Schema};
use indexmap::IndexMap;

use super::{
    members::{self, for_each_member, items},
    records::{self, Record, Records, is_one_per_line},
};
use crate::{
    Depth, DescribeRequest, Description, Error, Result, Source, Tally,
    cells::numbers::NumberFit,
    lines::{TextFile, TextOptions},
    schema::{BLANK, unique_names},
};

/// In a field's metadata: the key in the file, where the column had to be named otherwise.
pub(super) const KEY: &str = "json.key";

/// In the schema's metadata: the path of an array of objects, if the file is one object around that.
pub(super) const WRAPPED: &str = "json.wrapped";

/// An object with more keys than this is a map from data to data, and is kept as JSON text.
const MAX_NESTED_KEYS: usize = 1_000;

/// Infers the columns and their types from the records that `request` samples.
pub(super) fn describe(
    request: &DescribeRequest,
    options: &TextOptions,
    max_columns: usize,
    max_nesting: usize,
) -> Result<Description> {
    // With a given schema, the sample only says which of its columns there are, and no limit
    // applies.
    let is_given = request.given.is_some();
    let scan = |columns: &mut Members, source: &Source, range: Range<u64>, tally: &mut Tally| {
        let file = TextFile::open_to_describe(source, options)?;
        let skips_malformed = file.skips(&Error::malformed(""));
        let mut records = Records::new(&file, range, is_one_per_line(&file)?)?;
        while let Some(block) = records.next_block()? {
            for &Record { offset, text } in &block {
                // A record that will be skipped must leave no mark on the types.
                let is_skipped = skips_malformed && members::validate(text).is_err();
                if !is_skipped {
                    let added = add_members(columns, text, max_nesting, max_columns);
                    if !is_given && let Err(error) = added {
                        file.reject(error, offset, text.as_bytes())?;
                    }
                }
                if columns.len() > max_columns && !is_given {
                    let why = format!(
                        "the records have more than {max_columns} different keys; \
                         raise the option max_columns"
                    );
                    return Err(file.locate(Error::refused(why), offset));
                }
            }
            let bytes = block.iter().map(|record| record.text.len()).sum();
            if !tally.add(block.len(), bytes) {
                break;
            }
        }
        Ok(())
    };

    let in_ranges = request.in_ranges(
        |source| records::cuts(&TextFile::open(source, options)?),
        |source, range, tally| {
            let mut columns = Members::new();
            scan(&mut columns, source, range, tally)?;
            Ok(columns)
        },
    );
    let merged = in_ranges.and_then(|(by_file, seen)| {
        let mut columns = Members::new();
        for more in by_file.into_iter().flatten() {
            merge_members(&mut columns, more);
            if columns.len() > max_columns {
                // Reading the records in order finds the one that has a key too many.
                return None;
            }
        }
        Some((columns, seen))
    });
    let (columns, seen) = match merged {
        Some(merged) => merged,
        None => {
            let mut columns = Members::new();
            let seen =
                request.sample(|source, tally| scan(&mut columns, source, 0..u64::MAX, tally))?;
            (columns, seen)
        }
    };

    // The sample had no keys, but the rest of the data may have some.
    if columns.is_empty() && !is_given && request.depth == Depth::Sample && !seen.is_everything {
        let mut whole = request.clone();
        whole.depth = Depth::Whole;
        return describe(&whole, options, max_columns, max_nesting);
    }

    let is_one_record = request.files.len() == 1 && seen.estimated_rows <= 1;
    let wrapped = wrapped_array(&columns).filter(|_| is_one_record);
    let metadata = wrapped
        .iter()
        .map(|path| (WRAPPED.to_owned(), path.clone()));
    let fields = fields(&columns, seen.is_everything, true);
    let schema = Schema::new_with_metadata(fields, HashMap::from_iter(metadata));
    let mut description = Description::new(Arc::new(schema));
    if let Some(path) = wrapped {
        description
            .details
            .push(("advice".to_owned(), unwrapping(&path)));
    }
    description.rows = Some(seen.estimated_rows);
    description.may_lack_columns = !seen.is_everything;
    Ok(description)
}

/// The path of the first array of objects among `members`, or among those of an object in them.
fn wrapped_array(members: &Members) -> Option<String> {
    members.iter().find_map(|(key, shape)| {
        let is_plain = key
            .chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_');
        let name = if is_plain {
            key.clone()
        } else {
            format!("`{key}`")
        };
        match shape {
            Shape::List(item) if matches!(**item, Shape::Object(_)) => Some(name),
            Shape::Object(inner) => Some(format!("{name}.{}", wrapped_array(inner)?)),
            _ => None,
        }
    })
}

/// How to get at the records of a file that wraps them in the array at `path`.
pub(super) fn unwrapping(path: &str) -> String {
    format!(
        "it is one object, and so one row; SELECT inline({path}) gives a row for each item of {path}"
    )
}

/// The shape of each key of some objects, in the order in which the keys came first.
type Members = IndexMap<String, Shape>;

/// What all the values of one key have been so far.
#[derive(Default)]
enum Shape {
    #[default]
    Null,
    Boolean,
    Number(NumberFit),
    Text,
    List(Box<Shape>),
    Object(Members),
}

/// Widens the shapes of `members` to hold the values of `object`, which may be nested `max_nesting`
/// deep. It adds nothing more once there are over `max_keys` members.
fn add_members(
    members: &mut Members,
    object: &str,
    max_nesting: usize,
    max_keys: usize,
) -> Result<()> {
    for_each_member(object, |key, value| {
        if members.len() > max_keys {
            return Ok(());
        }
        let known = members
            .get_index_of(key)
            .or_else(|| in_another_case(members, key, object));
        let index = match known {
            Some(index) => index,
            None => members.insert_full(key.to_owned(), Shape::Null).0,
        };
        members[index].add(value, max_nesting)
    })
}

/// Widens `members` to hold those of some `later` objects too.
fn merge_members(members: &mut Members, later: Members) {
    let later_keys: Vec<String> = later.keys().cloned().collect();
    for (key, shape) in later {
        let is_spelling = |other: &String| other.eq_ignore_ascii_case(&key);
        let mut known = members.get_index_of(&key);
        // The later objects have two spellings of a key only if one of them has both.
        if known.is_none() && later_keys.iter().filter(|other| is_spelling(other)).count() == 1 {
            known = members.keys().position(is_spelling);
        }
        if let Some(index) = known {
            members[index].merge(shape);
        } else {
            members.insert(key, shape);
        }
    }
}

/// The index of the member that `key` names in another case: `Amount` is the member `amount`,
/// unless `object` has both.
fn in_another_case(members: &Members, key: &str, object: &str) -> Option<usize> {
    let index = members
        .keys()
        .position(|known| known.eq_ignore_ascii_case(key))?;
    let mut has_both = false;
    for_each_member(object, |other, _| {
        has_both |= other != key && other.eq_ignore_ascii_case(key);
        Ok(())
    })
    .ok()?;
    (!has_both).then_some(index)
}

/// A field for each of `members`. `is_top` says that they are the table's columns, and not nested.
fn fields(members: &Members, saw_everything: bool, is_top: bool) -> Fields {
    let names = unique_names(members.keys().cloned());
    let mut fields = Vec::with_capacity(members.len());
    for ((key, shape), name) in members.iter().zip(names) {
        let mut metadata = HashMap::new();
        if *key != name {
            metadata.insert(KEY.to_owned(), key.clone());
        }
        if saw_everything && is_top && matches!(shape, Shape::Null) {
            metadata.insert(BLANK.to_owned(), String::new());
        }
        fields
            .push(Field::new(name, shape.data_type(saw_everything), true).with_metadata(metadata));
    }
    fields.into()
}

impl Shape {
    /// Widens the shape to hold `value`, which is JSON text.
    fn add(&mut self, value: &str, max_nesting: usize) -> Result<()> {
        if max_nesting == 0 {
            return Err(Error::refused(
                "values are nested too deep; raise the option max_nesting",
            ));
        }

        let first = value.as_bytes()[0];
        if let Self::Null = self {
            *self = match first {
                b'n' => Self::Null,
                b't' | b'f' => Self::Boolean,
                b'"' => Self::Text,
                b'[' => Self::List(Box::default()),
                b'{' => Self::Object(IndexMap::new()),
                _ => Self::Number(NumberFit::default()),
            };
        }

        let fits = match (&mut *self, first) {
            (_, b'n') | (Self::Text, _) | (Self::Boolean, b't' | b'f') => true,
            (Self::Number(fit), b'-' | b'0'..=b'9' | b'N' | b'I') => fit.add(value.as_bytes()),
            (Self::List(item), b'[') => {
                for value in items(value)? {
                    item.add(value, max_nesting - 1)?;
                }
                true
            }
            (Self::Object(members), b'{') => {
                add_members(members, value, max_nesting - 1, MAX_NESTED_KEYS)?;
                members.len() <= MAX_NESTED_KEYS
            }
            _ => false,
        };
        if !fits {
            *self = Self::Text;
        }
        Ok(())
    }

    /// Widens the shape to hold the values of a `later` one too.
    fn merge(&mut self, later: Self) {
        let fits = match (&mut *self, later) {
            (_, Self::Null) | (Self::Boolean, Self::Boolean) => true,
            (Self::Null, later) => {
                *self = later;
                true
            }
            (Self::Number(fit), Self::Number(other)) => {
                *fit = fit.and(other);
                fit.data_type().is_some()
            }
            (Self::List(item), Self::List(other)) => {
                item.merge(*other);
                true
            }
            (Self::Object(members), Self::Object(other)) => {
                merge_members(members, other);
                members.len() <= MAX_NESTED_KEYS
            }
            _ => false,
        };
        if !fits {
            *self = Self::Text;
        }
    }

    fn data_type(&self, saw_everything: bool) -> DataType {
        match self {
            Self::Null if !saw_everything => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Number(fit) => fit.data_type().unwrap_or(DataType::Utf8View),
            Self::List(item) => DataType::new_list(item.data_type(saw_everything), true),
            Self::Object(members) if !members.is_empty() => {
                DataType::Struct(fields(members, saw_everything, false))
            }
            Self::Object(_) if !saw_everything => DataType::Null,
            Self::Null | Self::Text | Self::Object(_) => DataType::Utf8View,
        }
    }
}
