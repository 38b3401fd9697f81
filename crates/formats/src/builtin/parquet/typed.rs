//! Parquet's rows as serde records.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, FieldRef};
use serde::de::DeserializeOwned;

use super::Parquet;
use crate::{
    Error, Files, Input, Result, Scan,
    internal::{
        Piece, Stream,
        typed::{Reader, Shape, fitted, row_type, values},
    },
};

/// The reader of Parquet files as records. It reads only the columns that the type names.
pub struct TypedParquet;

impl Reader for TypedParquet {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        let input = files.open_as(Parquet)?;
        Shape::of::<T>()
            .check_width(input.description().schema.fields().len())
            .map_err(|error| error.in_file(files.path()))?;
        Ok(input)
    }

    fn read<T: DeserializeOwned + Send + 'static>(piece: Piece) -> Stream<Vec<T>> {
        let shape = Shape::of::<T>();
        let fields = piece.input.schema().fields();
        let columns =
            (0..fields.len()).filter(|&column| shape.key(fields[column].name()).is_some());
        let scan = scan_of(columns.collect());
        let declared = row_type::declared::<T>();
        piece.read_as(&scan, move |batch| {
            records(shape, fitted_columns(batch, shape, declared.as_ref())?)
        })
    }
}

/// A scan of only these `columns`.
#[allow(
    clippy::field_reassign_with_default,
    reason = "this file is also compiled outside the crate, where `Scan` is non-exhaustive"
)]
fn scan_of(columns: Vec<usize>) -> Scan {
    let mut scan = Scan::default();
    scan.columns = Some(columns);
    scan
}

/// A record for each row of `batch`.
fn records<T: DeserializeOwned>(shape: Shape, batch: RecordBatch) -> Result<Vec<T>> {
    let (schema, mut columns, length) = batch.into_parts();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let is_one_value = matches!(shape.among(names), Shape::Value | Shape::List);
    let rows: ArrayRef = if is_one_value {
        columns.swap_remove(0)
    } else {
        let renamed = |field: &FieldRef| {
            Field::clone(field).with_name(shape.key(field.name()).unwrap_or_default())
        };
        let fields = schema.fields().iter().map(renamed).collect();
        Arc::new(StructArray::try_new_with_length(
            fields, columns, None, length,
        )?)
    };

    let unfit = |cause| {
        Error::refused(format!(
            "a row does not fit {}: {cause}",
            std::any::type_name::<T>()
        ))
    };
    values(&rows).map_err(unfit)
}

/// The columns as the record's type reads them. That type may have fields that the file lacks.
fn fitted_columns(
    batch: RecordBatch,
    shape: Shape,
    declared: Option<&DataType>,
) -> Result<RecordBatch> {
    let Some(declared) = declared else {
        return Ok(batch);
    };
    if batch.num_columns() == 0 {
        return Ok(batch);
    }

    let mut columns = Vec::with_capacity(batch.num_columns());
    for (position, values) in batch.columns().iter().enumerate() {
        let name = batch.schema_ref().field(position).name();
        let wanted = match (shape, declared) {
            (Shape::Struct(_), DataType::Struct(fields)) => fields
                .iter()
                .find(|field| shape.key(name) == Some(field.name()))
                .map(|field| field.data_type()),
            (Shape::Tuple(_), DataType::Struct(fields)) => {
                fields.get(position).map(|field| field.data_type())
            }
            (Shape::Value | Shape::List, _) => Some(declared),
            _ => None,
        };
        // What cannot be fitted may still be read, as a struct without an optional field can.
        let values = wanted
            .and_then(|wanted| fitted(values, wanted).ok())
            .unwrap_or_else(|| values.clone());
        columns.push((name.clone(), values, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
