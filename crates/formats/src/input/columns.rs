//! An input's columns: those that its files store, those in its folders' names, and what the user
//! has said of them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{
    Description, Error, Options, Result,
    format::{InputOptions, configured},
    schema::{self, declared, is_named},
};

/// The columns of an input, and where each gets its values.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Columns {
    /// All the columns, as the user sees them.
    pub table: SchemaRef,
    /// The columns that come from the files.
    pub stored: SchemaRef,
    /// The columns that the format has found in the files.
    pub described: SchemaRef,
    /// The origin of each column of `table`.
    pub origins: Vec<Origin>,
    /// The folder beneath which partition folders start.
    pub root: String,
    /// Whether the user has given the columns, with the option `schema`.
    pub is_given: bool,
    pub warnings: Vec<String>,
}

/// Where a column gets its values.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// The stored column at this position, unless a folder has a column of that name.
    Stored(usize),
    Folder,
    FileName,
}

/// The columns that the user has given with the option `schema`, if any.
fn given_columns(options: &Options) -> Result<Option<Vec<Field>>> {
    match configured(&InputOptions::default(), options)?.schema {
        Some(text) => Ok(Some(schema::parse(&text)?)),
        None => Ok(None),
    }
}

/// The columns that the user has given, but for those that are in folders' names.
pub(crate) fn given_in_files(options: &Options, partitions: &[Field]) -> Result<Option<SchemaRef>> {
    let Some(mut given) = given_columns(options)? else {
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
    /// Combines the columns that the format has `described`, the `partitions` in the folders
    /// beneath `root`, and what the user's `options` say.
    pub fn new(
        described: &Description,
        partitions: Vec<Field>,
        root: &str,
        options: &Options,
    ) -> Result<Self> {
        let given = given_columns(options)?;
        let file_schema = &described.schema;
        let mut table = Vec::new();
        let mut stored = Vec::<FieldRef>::new();
        let mut origins = Vec::new();
        // The names of the given columns that neither a file nor a folder has.
        let mut absent = Vec::new();

        if let Some(given) = &given {
            for field in given {
                let name = field.name();
                let in_files = file_schema
                    .fields()
                    .iter()
                    .find(|field| is_named(field, name));
                let field = match in_files {
                    Some(found) => with_metadata_of(found, field),
                    None => field.clone(),
                };
                if partitions.iter().any(|partition| is_named(partition, name)) {
                    origins.push(Origin::Folder);
                } else {
                    if in_files.is_none() {
                        absent.push(name.clone());
                    }
                    origins.push(Origin::Stored(stored.len()));
                    stored.push(Arc::new(field.clone()));
                }
                table.push(field.with_nullable(true));
            }
        } else {
            for field in file_schema.fields() {
                origins.push(Origin::Stored(stored.len()));
                stored.push(field.clone());
                table.push(Field::clone(field).with_nullable(true));
            }
        }

        let mut add_unless_present = |field: Field, origin: Origin| {
            if !table.iter().any(|known| is_named(known, field.name())) {
                table.push(field);
                origins.push(origin);
            }
        };
        for partition in partitions {
            add_unless_present(partition, Origin::Folder);
        }
        if let Some(name) = configured(&InputOptions::default(), options)?.file_column {
            add_unless_present(Field::new(name, DataType::Utf8View, true), Origin::FileName);
        }

        let mut warnings = Vec::new();
        let knows_all_columns = !described.may_lack_columns && !file_schema.fields().is_empty();
        if !absent.is_empty() && knows_all_columns {
            let names: Vec<&str> = file_schema
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .collect();
            let names = names.join(", ");
            if absent.len() == stored.len() {
                let why = format!("the schema names none of the columns, which are {names}");
                return Err(Error::refused(why));
            }
            let absent = absent.join(" or ");
            warnings.push(format!(
                "{root}: no file has {absent}, so that is null; the columns are {names}"
            ));
        }

        Ok(Self {
            table: Arc::new(Schema::new(table)),
            stored: Arc::new(Schema::new_with_metadata(
                stored,
                file_schema.metadata().clone(),
            )),
            described: file_schema.clone(),
            origins,
            root: root.to_owned(),
            is_given: given.is_some(),
            warnings,
        })
    }
}
