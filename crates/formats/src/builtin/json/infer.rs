//! The type of each key: the narrowest that changes none of its values. Mixed kinds become text.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Fields, Schema};
use indexmap::IndexMap;

use super::{
    members::{for_each_member, items},
    records::{Records, is_one_per_line},
};
use crate::{
    Depth, DescribeRequest, Description, Error, Result,
    cells::numbers::NumberFit,
    lines::{TextFile, TextOptions},
    schema::{BLANK, unique_names},
};

/// In a field's metadata: the key in the file, where the column had to be named otherwise.
pub(super) const KEY: &str = "json.key";

/// An object with more keys than this is a map from data to data, and is kept as JSON text.
const MAX_NESTED_KEYS: usize = 1_000;

pub(super) fn describe(
    request: &DescribeRequest,
    options: &TextOptions,
    most_columns: usize,
    levels: usize,
) -> Result<Description> {
    let mut columns = IndexMap::new();
    // Then the sample only says which of the given columns there are, and no limit applies.
    let is_given = request.given.is_some();
    let seen = request.sample(|source, tally| {
        let file = TextFile::open_to_describe(source, options)?;
        let mut records = Records::new(&file, 0..u64::MAX, is_one_per_line(&file)?)?;
        while let Some(block) = records.next_block()? {
            for &(offset, record) in &block {
                // A record that will be skipped must leave no mark on the types.
                let skipped = file.skips(&Error::malformed("")) && for_each_member(record, |_, _| Ok(())).is_err();
                let added = if skipped { Ok(()) } else { add_members(&mut columns, record, levels, most_columns) };
                added.or_else(|error| if is_given { Ok(()) } else { file.reject(error, offset, record.as_bytes()) })?;
                if columns.len() > most_columns && !is_given {
                    let why = format!(
                        "the records have more than {most_columns} different keys; raise the option max_columns"
                    );
                    return Err(file.locate(Error::refused(why), offset));
                }
            }
            if !tally.add(block.len(), block.iter().map(|(_, record)| record.len()).sum()) {
                break;
            }
        }
        Ok(())
    })?;
    if columns.is_empty() && !is_given && request.depth == Depth::Sample && !seen.is_everything {
        let mut whole = request.clone();
        whole.depth = Depth::Whole;
        return describe(&whole, options, most_columns, levels);
    }
    let mut found = Description::new(Arc::new(Schema::new(fields(
        &columns,
        seen.is_everything,
        true,
    ))));
    (found.rows, found.may_lack_columns) = (Some(seen.estimated_rows), !seen.is_everything);
    Ok(found)
}

#[derive(Default)]
enum Shape {
    #[default]
    Null,
    Boolean,
    Number(NumberFit),
    Text,
    List(Box<Shape>),
    Object(IndexMap<String, Shape>),
}

/// Values may be nested `levels` deep. It stops taking new keys once it has more than `most`.
fn add_members(
    members: &mut IndexMap<String, Shape>,
    object: &str,
    levels: usize,
    most: usize,
) -> Result<()> {
    for_each_member(object, |key, value| {
        if members.len() > most {
            return Ok(());
        }
        let index = members
            .get_index_of(key)
            .or_else(|| in_another_case(members, key, object));
        let index = index.unwrap_or_else(|| members.insert_full(key.to_owned(), Shape::Null).0);
        members[index].add(value, levels)
    })
}

/// `Amount` is the member `amount`, unless one object has both.
fn in_another_case(members: &IndexMap<String, Shape>, key: &str, object: &str) -> Option<usize> {
    let index = members
        .keys()
        .position(|known| known.eq_ignore_ascii_case(key))?;
    let mut has_both = false;
    let look = |other: &str, _| {
        has_both |= other != key && other.eq_ignore_ascii_case(key);
        Ok(())
    };
    (for_each_member(object, look).is_ok() && !has_both).then_some(index)
}

fn fields(members: &IndexMap<String, Shape>, saw_everything: bool, is_top: bool) -> Fields {
    let field = |((key, shape), name): ((&String, &Shape), String)| {
        let field = Field::new(&name, shape.data_type(saw_everything), true);
        let is_blank = saw_everything && matches!(shape, Shape::Null) && is_top;
        let marks = [
            (*key != name).then(|| (KEY.to_owned(), key.clone())),
            is_blank.then(|| (BLANK.to_owned(), String::new())),
        ];
        field.with_metadata(HashMap::from_iter(marks.into_iter().flatten()))
    };
    members
        .iter()
        .zip(unique_names(members.keys().cloned()))
        .map(field)
        .collect()
}

impl Shape {
    fn add(&mut self, value: &str, levels: usize) -> Result<()> {
        if levels == 0 {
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
            (Self::Number(fit), b'-' | b'0'..=b'9') => fit.add(value.as_bytes()),
            (Self::List(item), b'[') => items(value)?
                .try_for_each(|value| item.add(value, levels - 1))
                .map(|()| true)?,
            (Self::Object(members), b'{') => {
                add_members(members, value, levels - 1, MAX_NESTED_KEYS)?;
                members.len() <= MAX_NESTED_KEYS
            }
            _ => false,
        };
        if !fits {
            *self = Self::Text;
        }
        Ok(())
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
