//! Parquet's rows as serde records.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, FieldRef};
use serde::de::DeserializeOwned;

use super::{Reader, Shape, fitted, row_type, values};
use crate::{
    Error, Files, Input, Result, Scan,
    builtin::parquet,
    input::{Piece, Stream},
};

/// Reads only the columns that the type names.
pub struct Parquet;

impl Reader for Parquet {
    fn open<T: DeserializeOwned + 'static>(files: &Files) -> Result<Input> {
        let input = files.open_as(parquet::Parquet)?;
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
        let scan = Scan {
            columns: Some(columns.collect()),
            ..Scan::default()
        };
        let declared = row_type::declared::<T>();
        piece.read_as(&scan, move |batch| {
            records(shape, fitted_columns(batch, shape, declared.as_ref())?)
        })
    }
}

fn records<T: DeserializeOwned>(shape: Shape, batch: RecordBatch) -> Result<Vec<T>> {
    let (schema, mut columns, length) = batch.into_parts();
    let rows: ArrayRef = if let Shape::Value | Shape::List =
        shape.among(schema.fields().iter().map(|field| &**field.name()))
    {
        columns.swap_remove(0)
    } else {
        let keyed = |field: &FieldRef| {
            field
                .as_ref()
                .clone()
                .with_name(shape.key(field.name()).unwrap_or_default())
        };
        Arc::new(StructArray::try_new_with_length(
            schema.fields().iter().map(keyed).collect(),
            columns,
            None,
            length,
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

/// The columns as the type reads them. It may have fields that the file lacks.
fn fitted_columns(
    batch: RecordBatch,
    shape: Shape,
    declared: Option<&DataType>,
) -> Result<RecordBatch> {
    let Some(declared) = declared.filter(|_| batch.num_columns() > 0) else {
        return Ok(batch);
    };
    let column = |(position, (field, values)): (usize, (&FieldRef, &ArrayRef))| {
        let wanted = match (shape, declared) {
            (Shape::Struct(_), DataType::Struct(own)) => own
                .iter()
                .find(|own| shape.key(field.name()) == Some(own.name()))
                .map(|own| own.data_type()),
            (Shape::Tuple(_), DataType::Struct(own)) => {
                own.get(position).map(|own| own.data_type())
            }
            (Shape::Value | Shape::List, _) => Some(declared),
            _ => None,
        };
        // What cannot be fitted may still be read, as a struct without an optional field can.
        let values = wanted
            .and_then(|wanted| fitted(values, wanted).ok())
            .unwrap_or_else(|| values.clone());
        (field.name().clone(), values, true)
    };
    let columns = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .enumerate()
        .map(column);
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
