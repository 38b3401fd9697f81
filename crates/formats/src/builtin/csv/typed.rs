//! CSV rows as serde records. Each field is parsed as its type asks, in the notation that was found for its column.

use std::iter;

use arrow_schema::{DataType, Schema};
use serde::de::{
    DeserializeOwned,
    value::{MapDeserializer, SeqDeserializer},
};

use super::{
    Csv, CsvOptions, Delimited,
    decode::open_records,
    field::{Column, Value},
    records::Block,
};
use crate::{
    Error, Files, Input, ReadRequest, Result, Source,
    cells::{Cells, Notation},
    internal::{
        Options, Piece, Stream, configured,
        typed::{Reader, Shape},
    },
    schema::is_named,
};

/// A struct is filled by name, or by position if the file has no header.
pub struct TypedCsv;

impl Reader for TypedCsv {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        files.open_as(Delimited::<false>::default())
    }

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        piece.read_with(read)
    }
}

fn read<T: DeserializeOwned + 'static>(
    source: &Source,
    request: &ReadRequest,
    options: &Options,
) -> Result<Stream<Vec<T>>> {
    let (mut records, layout) =
        open_records(Csv::Commas, &configured(&CsvOptions::default(), options)?, source, request)?;
    let shape = match Shape::of::<T>().among(layout.names.iter().map(String::as_str)) {
        Shape::List => Shape::Tuple(layout.names.len()),
        Shape::Struct(fields) if !layout.has_header => Shape::Tuple(fields.len()),
        shape => shape,
    };
    if !layout.names.is_empty() {
        shape.check_width(layout.names.len())?;
    }
    let column =
        |(position, name): (usize, &String)| Some(column(&request.full_schema, position, name, shape.key(name)?));
    let columns: Vec<Column> = layout.names.iter().enumerate().filter_map(column).collect();
    let mut next_chunk = move || {
        let Some(block) = records.next_block()? else { return Ok(None) };
        let mut chunk = Vec::with_capacity(block.len());
        for record in 0..block.len() {
            match row(shape, &columns, &block, record) {
                Ok(row) => chunk.push(row),
                Err(cause) if cause.to_string().starts_with("missing field") => {
                    block.reject(
                        Error::refused(format!("{cause}; the columns are {}", layout.names.join(", "))),
                        record,
                        0,
                    )?;
                }
                Err(cause) => block.reject(Error::malformed(cause), record, 0)?,
            }
        }
        Ok(Some(chunk))
    };
    Ok(Box::new(iter::from_fn(move || next_chunk().transpose())))
}

fn column(sampled: &Schema, position: usize, name: &str, key: &str) -> Column {
    let field = sampled.fields().iter().find(|field| is_named(field, name));
    Column {
        key: key.to_owned(),
        position,
        sampled: field.map_or(DataType::Utf8View, |field| field.data_type().clone()),
        notation: field.map_or(Notation::Plain, |field| Notation::of(sampled, field.name())),
    }
}

fn row<T: DeserializeOwned>(
    shape: Shape,
    columns: &[Column],
    block: &Block,
    record: usize,
) -> Result<T, serde::de::value::Error> {
    let is_all_empty = block.is_all_empty(record);
    let value = |column| Value::new(column, block.cell(record, (column as &Column).position), is_all_empty);
    match shape {
        Shape::Struct(_) | Shape::Map | Shape::Any => {
            T::deserialize(MapDeserializer::new(columns.iter().map(|column| (&*column.key, value(column)))))
        }
        Shape::Tuple(_) | Shape::List => T::deserialize(SeqDeserializer::new(columns.iter().map(value))),
        Shape::Value => T::deserialize(value(&columns[0])),
    }
}
