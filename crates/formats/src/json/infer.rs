//! The type of each key: the narrowest that changes none of its values. Mixed kinds become text.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, Fields, Schema};
use indexmap::IndexMap;

use super::{
    members::{for_each_member, items},
    records::Records,
};
use crate::{
    Depth, Description, Error, Options, Result, Source, lines::TextFile, numbers::NumberFit, sample,
    schema::unique_names,
};

/// In a field's metadata: the key in the file, where the column had to be named otherwise.
pub(super) const KEY: &str = "json.key";

const MAX_NESTING: usize = 64;
/// An object with more keys than this is a map from data to data, and is kept as JSON text.
const MAX_NESTED_KEYS: usize = 1_000;
const MAX_COLUMNS: usize = 10_000;

pub(super) fn describe(files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
    let mut columns = IndexMap::new();
    let seen = sample::take(files, depth, |source, tally| {
        let file = TextFile::open(source, options)?;
        let mut records = Records::new(&file, 0..u64::MAX)?;
        while let Some(block) = records.next_block()? {
            for &(offset, record) in &block {
                add_members(&mut columns, record, 1).map_err(|error| file.locate(error, offset))?;
                if columns.len() > MAX_COLUMNS {
                    let why = format!("the records have more than {MAX_COLUMNS} different keys");
                    return Err(file.locate(Error::refused(why), offset));
                }
            }
            if !tally.add(block.len(), block.iter().map(|(_, record)| record.len()).sum()) {
                break;
            }
        }
        Ok(())
    })?;
    if columns.is_empty() {
        return match seen.is_everything {
            true => Err(Error::refused("there is no record with a key, so the columns are unknown")),
            false => describe(files, options, Depth::Whole),
        };
    }
    let schema = Arc::new(Schema::new(fields(&columns, seen.is_everything)));
    Ok(Description {
        rows: Some(seen.estimated_rows),
        may_lack_columns: !seen.is_everything,
        ..Description::new(schema)
    })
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

fn add_members(members: &mut IndexMap<String, Shape>, object: &str, nesting: usize) -> Result<()> {
    for_each_member(object, |key, value| {
        let index = members.get_index_of(key).unwrap_or_else(|| members.insert_full(key.to_owned(), Shape::Null).0);
        members[index].add(value, nesting)
    })
}

fn fields(members: &IndexMap<String, Shape>, saw_everything: bool) -> Fields {
    let field = |((key, shape), name): ((&String, &Shape), String)| {
        let field = Field::new(&name, shape.data_type(saw_everything), true);
        if *key == name { field } else { field.with_metadata(HashMap::from([(KEY.to_owned(), key.clone())])) }
    };
    members.iter().zip(unique_names(members.keys().cloned())).map(field).collect()
}

impl Shape {
    fn add(&mut self, value: &str, nesting: usize) -> Result<()> {
        if nesting > MAX_NESTING {
            return Err(Error::refused(format!("values are nested more than {MAX_NESTING} deep")));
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
            (Self::List(item), b'[') => {
                items(value)?.try_for_each(|value| item.add(value, nesting + 1)).map(|()| true)?
            }
            (Self::Object(members), b'{') => {
                add_members(members, value, nesting + 1)?;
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
            Self::Object(members) if !members.is_empty() => DataType::Struct(fields(members, saw_everything)),
            Self::Object(_) if !saw_everything => DataType::Null,
            Self::Null | Self::Text | Self::Object(_) => DataType::Utf8View,
        }
    }
}
