//! Schemas and batches for a format that yields serde records, and leaves Arrow to this crate.

use std::{iter, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Serialize, de::DeserializeOwned};

use super::{Builder, row_type};
use crate::{Batches, Description, Error, ReadRequest, Result, schema::stored::table_type};

/// The rows of the first batch. Batches start small, since records may be long.
const FIRST_ROWS: usize = 16;
/// Batches grow until they reach this many rows, or about [`MAX_BYTES`].
const MAX_ROWS: usize = 8192;
const MAX_BYTES: usize = 4 << 20;

impl Description {
    /// A column for each field of the struct `T`. An `Option` may be null, and a `Vec` is an array.
    ///
    /// The dates and times of `chrono` are dates and times, an enum without data is text, and
    /// `serde_bytes` makes bytes binary. For a decimal, or a struct with `#[serde(alias)]` or
    /// `flatten`, give [`new`](Self::new) a [schema](crate::schema::parse).
    pub fn of<T: DeserializeOwned>() -> Result<Self> {
        let Some(DataType::Struct(fields)) = row_type::declared::<T>() else {
            let name = std::any::type_name::<T>();
            return Err(Error::refused(format!(
                "{name} is not a struct whose type shows its columns; state a schema"
            )));
        };
        let column =
            |field: &FieldRef| Field::clone(field).with_data_type(table_type(field.data_type()));
        let columns: Vec<Field> = fields.iter().map(column).collect();
        Ok(Self::new(Arc::new(Schema::new(columns))))
    }
}

impl ReadRequest {
    /// The answer to this request, from structs or maps whose keys name the columns. Other keys are
    /// passed over, and a column that has no key, in exactly its spelling, is null.
    ///
    /// A date, a time or a decimal may be given as text. A value that its column would change fails
    /// the job with no line, so check it while parsing if users should be able to skip it.
    pub fn batches<T: Serialize>(
        &self,
        records: impl Iterator<Item = Result<T>> + Send + 'static,
    ) -> Result<Batches> {
        let schema = self.schema.clone();
        let mut records = records.take(self.limit.unwrap_or(usize::MAX)).fuse();
        let mut rows = FIRST_ROWS;
        let mut next = move || {
            let batch = batch(&schema, records.by_ref().take(rows))?;
            let rows_that_fit = rows * MAX_BYTES / batch.get_array_memory_size().max(1);
            rows = (rows * 4).min(rows_that_fit).clamp(1, MAX_ROWS);
            Ok((batch.num_rows() > 0).then_some(batch))
        };
        Ok(Box::new(iter::from_fn(move || next().transpose())))
    }
}

/// One batch of all of `records`.
fn batch<T: Serialize>(
    schema: &SchemaRef,
    records: impl Iterator<Item = Result<T>>,
) -> Result<RecordBatch> {
    let unfit = |cause| Error::refused(format!("a record does not fit the schema: {cause}"));
    let mut builder = Builder::new(schema.fields()).map_err(unfit)?;
    let mut rows = 0;
    for record in records {
        builder.push(record?).map_err(unfit)?;
        rows += 1;
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        builder.finish().map_err(unfit)?,
        &options,
    )?)
}
