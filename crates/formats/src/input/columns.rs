//! An input's columns: those that its files store, those in its folders' names, and what the user
//! has said of them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Description, Error, Options, Result,
    format::configured,
    schema::{self, declared, is_named},
};

/// The options that every input has.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct InputOptions {
    /// The columns, such as id BIGINT, name STRING. Without it, they are inferred
    schema: Option<String>,
    /// Adds a column of this name, with each row's file
    file_column: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Columns {
    pub table: SchemaRef,
    /// Those that come from the files.
    pub stored: SchemaRef,
    /// What the format has found there.
    pub described: SchemaRef,
    /// For each column of the table.
    pub origins: Vec<Origin>,
    /// Where partition folders start.
    pub root: String,
    pub is_given: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// At this position, unless a folder has a column of that name.
    Stored(usize),
    Folder,
    FileName,
}

fn given(options: &Options) -> Result<Option<Vec<Field>>> {
    configured(&InputOptions::default(), options)?
        .schema
        .map(|text| schema::parse(&text))
        .transpose()
}

/// The columns that the user has given, but for those that are in folders' names.
pub(crate) fn given_in_files(options: &Options, partitions: &[Field]) -> Result<Option<SchemaRef>> {
    let Some(mut given) = given(options)? else {
        return Ok(None);
    };
    given.retain(|field| {
        !partitions
            .iter()
            .any(|partition| is_named(partition, field.name()))
    });
    if given.is_empty() {
        return Err(Error::refused("the schema names no column of the files"));
    }
    Ok(Some(Arc::new(Schema::new(given))))
}

/// A column that the user has `given`, with what the format has noted on the one that it has
/// `found`.
fn with_metadata_of(found: &Field, given: &Field) -> Field {
    declared::retyped(found, &declared::type_of(given))
        .with_name(given.name())
        .with_nullable(true)
}

impl Columns {
    pub fn new(
        described: &Description,
        partitions: Vec<Field>,
        root: &str,
        options: &Options,
    ) -> Result<Self> {
        let given = given(options)?;
        let found = &described.schema;
        let in_files = |name: &str| found.fields().iter().find(|field| is_named(field, name));
        let in_folders = |name: &str| partitions.iter().any(|partition| is_named(partition, name));
        let mut table = Vec::new();
        let mut stored = Vec::<FieldRef>::new();
        let mut origins = Vec::new();
        let mut absent = Vec::new();
        let listed = given.clone().unwrap_or_else(|| {
            found
                .fields()
                .iter()
                .map(|field| (**field).clone())
                .collect()
        });
        for field in listed {
            let known = if given.is_some() {
                in_files(field.name())
            } else {
                None
            };
            let field = known.map_or(field.clone(), |known| with_metadata_of(known, &field));
            if given.is_some() && in_folders(field.name()) {
                origins.push(Origin::Folder);
            } else {
                absent.extend((given.is_some() && known.is_none()).then(|| field.name().clone()));
                origins.push(Origin::Stored(stored.len()));
                stored.push(Arc::new(field.clone()));
            }
            table.push(field.with_nullable(true));
        }
        let file_column = configured(&InputOptions::default(), options)?
            .file_column
            .map(|name| Field::new(name, DataType::Utf8View, true));
        let others = partitions.into_iter().map(|field| (field, Origin::Folder));
        for (field, origin) in others.chain(file_column.map(|field| (field, Origin::FileName))) {
            if !table.iter().any(|known| is_named(known, field.name())) {
                table.push(field);
                origins.push(origin);
            }
        }
        let names = || {
            found
                .fields()
                .iter()
                .map(|field| &**field.name())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let is_sure =
            !absent.is_empty() && !described.may_lack_columns && !found.fields().is_empty();
        if is_sure && absent.len() == stored.len() {
            return Err(Error::refused(format!(
                "the schema names none of the columns, which are {}",
                names()
            )));
        }
        let warning = is_sure.then(|| {
            format!(
                "{root}: no file has {}, so that is null; the columns are {}",
                absent.join(" or "),
                names()
            )
        });
        Ok(Self {
            table: Arc::new(Schema::new(table)),
            stored: Arc::new(Schema::new_with_metadata(stored, found.metadata().clone())),
            described: found.clone(),
            origins,
            root: root.to_owned(),
            is_given: given.is_some(),
            warnings: Vec::from_iter(warning),
        })
    }
}
