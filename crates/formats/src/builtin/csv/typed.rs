//! CSV rows as serde records. Each field is parsed as its type asks, in the notation that was found
//! for its column.

use std::{collections::HashMap, iter};

use arrow_schema::{DataType, FieldRef, Schema};
use serde::de::{
    DeserializeOwned,
    value::{MapDeserializer, SeqDeserializer},
};

use super::{
    CsvOptions, Delimited, Flavor,
    decode::OpenedFile,
    field::{Column, Value},
};
use crate::{
    Error, Files, Input, ReadRequest, Result, Source,
    cells::{Cell, Cells, FileColumn, Notation},
    internal::{
        Options, Piece, Stream, configured,
        typed::{Reader, Shape},
    },
    schema::{Unit, match_names},
};

/// Reads CSV rows as serde records. A struct is filled by name, or by position if the file has no
/// header. The columns in the names of partition folders follow those of the file.
pub struct TypedCsv;

impl Reader for TypedCsv {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        files.open_as(Delimited::<false>::default())
    }

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        let input = piece.input.clone();
        piece.read_with(move |source, request, options| {
            read(
                source,
                request,
                options,
                input.folder_columns(source.info()),
            )
        })
    }
}

/// Reads one range of a file, in a chunk of records for each block. `in_folders` has the columns
/// that the file's folders give it.
fn read<T: DeserializeOwned + 'static>(
    source: &Source,
    request: &ReadRequest,
    options: &Options,
    in_folders: Vec<(FieldRef, Option<String>)>,
) -> Result<Stream<Vec<T>>> {
    let options = configured(&CsvOptions::default(), options)?;
    let OpenedFile {
        mut records,
        layout,
        columns,
    } = OpenedFile::new(Flavor::Commas, &options, source, request, true)?;

    let width = layout.names.len();
    let mut shape = Shape::of::<T>().among(layout.names.iter().map(String::as_str));
    let constants = constants(shape, width, in_folders);
    let keys = match shape {
        Shape::Struct(fields) if !layout.has_header && constants.is_empty() => {
            shape = Shape::Tuple(fields.len());
            keys(shape, &layout.names, &constants, source)
        }
        Shape::Struct(fields) if !layout.has_header => keys_in_order(fields, &constants, width)?,
        _ => keys(shape, &layout.names, &constants, source),
    };
    if width > 0 && shape != Shape::List {
        shape.check_width(width + constants.len())?;
    }

    let columns = with_sampled_types(keys, &request.full_schema, &columns);
    let dates: Vec<usize> = columns
        .iter()
        .filter(|column| column.sampled.is_temporal())
        .map(|column| column.position)
        .collect();

    let mut next_chunk = move || {
        let Some(block) = records.next_block()? else {
            return Ok(None);
        };
        let cells = options.table.cells.respelled(&block, Some(&dates));
        let mut chunk = Vec::with_capacity(block.len());
        for record in 0..block.len() {
            match deserialize_row(shape, &columns, &constants, &cells, record) {
                Ok(row) => chunk.push(row),
                Err(cause) if cause.to_string().starts_with("missing field") => {
                    let why = format!("{cause}; the columns are {}", layout.names.join(", "));
                    block.reject(Error::refused(why), record, 0)?;
                }
                Err(cause) => block.reject(Error::malformed(cause), record, 0)?,
            }
        }
        Ok(Some(chunk))
    };
    Ok(Box::new(iter::from_fn(move || next_chunk().transpose())))
}

/// A column that the record's type reads.
struct Key<'a> {
    /// The column's position in the file.
    position: usize,
    /// The name that the record's type has for it.
    name: &'a str,
}

/// A column whose value is in a folder's name, and so is the same in all rows of a file.
struct Constant {
    column: Column,
    /// The value's text, which is empty for a null.
    text: String,
}

impl Constant {
    fn value(&self) -> Value<'_> {
        let cell = Cell {
            text: self.text.as_bytes().into(),
            is_quoted: false,
        };
        Value::new(&self.column, cell, false)
    }
}

/// Those of the columns `in_folders` that a type of this `shape` reads. A tuple reads them only if
/// it has room for all, after the `width` columns of the file.
fn constants(
    shape: Shape,
    width: usize,
    in_folders: Vec<(FieldRef, Option<String>)>,
) -> Vec<Constant> {
    let takes_them = match shape {
        Shape::Struct(_) | Shape::Map | Shape::Any => true,
        Shape::Tuple(length) => length == width + in_folders.len(),
        Shape::List | Shape::Value => false,
    };
    let mut constants = Vec::new();
    for (position, (field, text)) in (width..).zip(in_folders) {
        if takes_them && let Some(key) = shape.key(field.name()) {
            let column = Column {
                key: key.to_owned(),
                position,
                sampled: field.data_type().clone(),
                unit: None,
                notation: Notation::Plain,
            };
            let text = text.unwrap_or_default();
            constants.push(Constant { column, text });
        }
    }
    constants
}

/// Whether one of `constants` has this name. It then overrides any such column of the file.
fn is_constant(name: &str, constants: &[Constant]) -> bool {
    let is_named = |constant: &Constant| constant.column.key.to_lowercase() == name.to_lowercase();
    constants.iter().any(is_named)
}

/// The columns of `header` that a type of this `shape` reads.
fn keys<'a>(
    shape: Shape,
    header: &'a [String],
    constants: &[Constant],
    source: &Source,
) -> Vec<Key<'a>> {
    let Shape::Struct(fields) = shape else {
        let all = header.iter().enumerate();
        return all
            .filter(|(_, name)| shape != Shape::Map || !is_constant(name, constants))
            .map(|(position, name)| Key { position, name })
            .collect();
    };
    let fields = fields_in_file(fields, constants);
    let positions = match_names(header, fields.iter().copied());
    warn_of_misspellings(header, &fields, &positions, source);
    positions
        .iter()
        .zip(fields)
        .filter_map(|(&position, name)| {
            Some(Key {
                position: position?,
                name,
            })
        })
        .collect()
}

/// The `width` columns of a file without a header, as the `fields` that no folder fills.
fn keys_in_order<'a>(
    fields: &[&'a str],
    constants: &[Constant],
    width: usize,
) -> Result<Vec<Key<'a>>> {
    let fields = fields_in_file(fields, constants);
    if width > 0 {
        Shape::Tuple(fields.len()).check_width(width)?;
    }
    let all = fields.into_iter().enumerate();
    Ok(all.map(|(position, name)| Key { position, name }).collect())
}

/// Those of a struct's `fields` that no folder fills.
fn fields_in_file<'a>(fields: &[&'a str], constants: &[Constant]) -> Vec<&'a str> {
    let all = fields.iter().copied();
    all.filter(|field| !is_constant(field, constants)).collect()
}

/// Warns of each unread column whose name is one edit away from a field that has no column. An
/// optional field that is misspelt would otherwise be `None` without a word.
fn warn_of_misspellings(
    header: &[String],
    fields: &[&str],
    positions: &[Option<usize>],
    source: &Source,
) {
    for (position, name) in header.iter().enumerate() {
        if positions.contains(&Some(position)) {
            continue;
        }
        let is_near = |field: &str| {
            field.len() > 3 && strsim::damerau_levenshtein(field, &name.to_lowercase()) == 1
        };
        let misspelt = fields
            .iter()
            .zip(positions)
            .find(|(field, position)| position.is_none() && is_near(field));
        if let Some((field, _)) = misspelt {
            source.warn(format_args!(
                "it has no column {field}, and its column {name} is not read"
            ));
        }
    }
}

/// Gives each key the type and the notation that inference found for its column, or else plain
/// text. `file_columns` says where the file has each column of the `table`.
fn with_sampled_types(
    keys: Vec<Key>,
    table: &Schema,
    file_columns: &[Option<FileColumn>],
) -> Vec<Column> {
    let mut by_position = HashMap::new();
    for (field, column) in table.fields().iter().zip(file_columns) {
        if let Some(column) = column {
            by_position.insert(column.position, (field, column.notation));
        }
    }
    let column = |key: Key| {
        let found = by_position.get(&key.position);
        Column {
            key: key.name.to_owned(),
            position: key.position,
            sampled: found.map_or(DataType::Utf8View, |(field, _)| field.data_type().clone()),
            unit: found.and_then(|(field, _)| Unit::of(field)),
            notation: found.map_or(Notation::Plain, |(_, notation)| *notation),
        }
    };
    keys.into_iter().map(column).collect()
}

fn deserialize_row<'a, T: DeserializeOwned>(
    shape: Shape,
    columns: &'a [Column],
    constants: &'a [Constant],
    cells: &'a impl Cells,
    record: usize,
) -> Result<T, serde::de::value::Error> {
    let is_all_empty = cells.is_all_empty(record);
    let value =
        |column: &'a Column| Value::new(column, cells.cell(record, column.position), is_all_empty);
    match shape {
        Shape::Struct(_) | Shape::Map | Shape::Any => {
            let entries = columns.iter().map(|column| (&*column.key, value(column)));
            let constants = constants.iter();
            let from_folders = constants.map(|constant| (&*constant.column.key, constant.value()));
            T::deserialize(MapDeserializer::new(entries.chain(from_folders)))
        }
        Shape::Tuple(_) | Shape::List => {
            let from_folders = constants.iter().map(Constant::value);
            T::deserialize(SeqDeserializer::new(
                columns.iter().map(value).chain(from_folders),
            ))
        }
        Shape::Value => T::deserialize(value(&columns[0])),
    }
}
