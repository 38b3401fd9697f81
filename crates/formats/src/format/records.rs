//! For a format that yields serde records, and leaves Arrow to the kit.

use std::{iter, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Batches, Description, Error, ReadRequest, Result,
    schema::stored::table_type,
    typed::{Builder, row_type},
};

/// Batches start small, since records may be long, and grow to these sizes.
const FIRST_ROWS: usize = 16;
const MOST_ROWS: usize = 8192;
const MOST_BYTES: usize = 4 << 20;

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
        let column = |field: &FieldRef| {
            field
                .as_ref()
                .clone()
                .with_data_type(table_type(field.data_type()))
        };
        Ok(Self::new(Arc::new(Schema::new(
            fields.iter().map(column).collect::<Vec<_>>(),
        ))))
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
            rows = (rows * 4)
                .min(rows * MOST_BYTES / batch.get_array_memory_size().max(1))
                .clamp(1, MOST_ROWS);
            Ok(Some(batch).filter(|batch| batch.num_rows() > 0))
        };
        Ok(Box::new(iter::from_fn(move || next().transpose())))
    }
}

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
