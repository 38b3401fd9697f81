//! CSV rows as serde records. Each field is parsed as its type asks, in the notation that was found
//! for its column.

use std::{collections::HashMap, iter};

use arrow_schema::{DataType, FieldRef};
use serde::de::{
    DeserializeOwned,
    value::{MapDeserializer, SeqDeserializer},
};

use super::{
    Csv, CsvOptions, Delimited,
    decode::Opened,
    field::{Column, Value},
    names,
};
use crate::{
    Error, Files, Input, ReadRequest, Result, Source,
    cells::{Cells, Notation},
    internal::{
        Options, Piece, Stream, configured,
        typed::{Reader, Shape},
    },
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
    let options = configured(&CsvOptions::default(), options)?;
    let Opened {
        mut records,
        layout,
        columns,
    } = Opened::new(Csv::Commas, &options, source, request, true)?;
    let shape = match Shape::of::<T>().among(layout.names.iter().map(String::as_str)) {
        Shape::List => Shape::Tuple(layout.names.len()),
        Shape::Struct(fields) if !layout.has_header => Shape::Tuple(fields.len()),
        shape => shape,
    };
    if !layout.names.is_empty() {
        shape.check_width(layout.names.len())?;
    }
    let sampled = |(field, found): (&FieldRef, Option<(usize, Notation)>)| {
        found.map(|(position, notation)| (position, (field.data_type().clone(), notation)))
    };
    let sampled: HashMap<_, _> = request
        .full_schema
        .fields()
        .iter()
        .zip(columns)
        .filter_map(sampled)
        .collect();
    let column = |(position, key): (usize, &str)| {
        let (sampled, notation) = sampled
            .get(&position)
            .cloned()
            .unwrap_or((DataType::Utf8View, Notation::Plain));
        Column {
            key: key.to_owned(),
            position,
            sampled,
            notation,
        }
    };
    let columns: Vec<Column> = keys(shape, &layout.names, source)
        .into_iter()
        .map(column)
        .collect();
    let dates = Vec::from_iter(
        columns
            .iter()
            .filter(|own| own.sampled.is_temporal())
            .map(|own| own.position),
    );
    let mut next_chunk = move || {
        let Some(block) = records.next_block()? else {
            return Ok(None);
        };
        let mut chunk = Vec::with_capacity(block.len());
        for record in 0..block.len() {
            match row(
                shape,
                &columns,
                &options.cells.respelled(&block, Some(&dates)),
                record,
            ) {
                Ok(row) => chunk.push(row),
                Err(cause) if cause.to_string().starts_with("missing field") => {
                    block.reject(
                        Error::refused(format!(
                            "{cause}; the columns are {}",
                            layout.names.join(", ")
                        )),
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

/// The columns that the type reads, each with the name that it has there.
fn keys<'a>(shape: Shape, header: &'a [String], source: &Source) -> Vec<(usize, &'a str)> {
    let Shape::Struct(fields) = shape else {
        return header.iter().map(String::as_str).enumerate().collect();
    };
    let positions = names::positions(header, fields.iter().copied());
    let keys: Vec<_> = positions
        .iter()
        .zip(fields)
        .filter_map(|(position, key)| Some(((*position)?, *key)))
        .collect();
    // An optional field that is misspelt would be `None` without a word.
    for (_, name) in header
        .iter()
        .enumerate()
        .filter(|(position, _)| !positions.contains(&Some(*position)))
    {
        let is_near = |field: &str| {
            field.len() > 3 && strsim::damerau_levenshtein(field, &name.to_lowercase()) == 1
        };
        if let Some((field, _)) = fields
            .iter()
            .zip(&positions)
            .find(|(field, at)| at.is_none() && is_near(field))
        {
            source.warn(format_args!(
                "it has no column {field}, and its column {name} is not read"
            ));
        }
    }
    keys
}

fn row<T: DeserializeOwned>(
    shape: Shape,
    columns: &[Column],
    block: &impl Cells,
    record: usize,
) -> Result<T, serde::de::value::Error> {
    let is_all_empty = block.is_all_empty(record);
    let value = |column| {
        Value::new(
            column,
            block.cell(record, (column as &Column).position),
            is_all_empty,
        )
    };
    match shape {
        Shape::Struct(_) | Shape::Map | Shape::Any => T::deserialize(MapDeserializer::new(
            columns.iter().map(|column| (&*column.key, value(column))),
        )),
        Shape::Tuple(_) | Shape::List => {
            T::deserialize(SeqDeserializer::new(columns.iter().map(value)))
        }
        Shape::Value => T::deserialize(value(&columns[0])),
    }
}
