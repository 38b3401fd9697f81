//! Parquet's rows as serde records.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{Field, FieldRef};
use serde::de::DeserializeOwned;
use serde_arrow::utils::Items;

use super::{Reader, Shape};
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
        let (shape, fields) = (Shape::of::<T>(), piece.input.schema().fields());
        let columns = (0..fields.len()).filter(|&column| shape.key(fields[column].name()).is_some());
        let scan = Scan { columns: Some(columns.collect()), ..Scan::default() };
        piece.read_as(&scan, move |batch| records(shape, batch))
    }
}

fn records<T: DeserializeOwned>(shape: Shape, batch: RecordBatch) -> Result<Vec<T>> {
    let (schema, mut columns, length) = batch.into_parts();
    let rows: ArrayRef = if let Shape::Value | Shape::List =
        shape.among(schema.fields().iter().map(|field| &**field.name()))
    {
        columns.swap_remove(0)
    } else {
        let keyed = |field: &FieldRef| field.as_ref().clone().with_name(shape.key(field.name()).unwrap_or_default());
        Arc::new(StructArray::try_new_with_length(schema.fields().iter().map(keyed).collect(), columns, None, length)?)
    };
    let field = Arc::new(Field::new("item", rows.data_type().clone(), true));
    let unfit = |cause| Error::refused(format!("a row does not fit {}: {cause}", std::any::type_name::<T>()));
    serde_arrow::from_arrow(&[field], &[rows]).map(|Items(records)| records).map_err(unfit)
}
