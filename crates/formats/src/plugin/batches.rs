//! Batches through Arrow's C stream interface, which shares their buffers.

use std::iter;

use arrow_array::{
    RecordBatch, RecordBatchIterator, RecordBatchReader,
    ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader},
};
use arrow_schema::{ArrowError, SchemaRef};

use super::object::breach;
use crate::{Batches, Error, Result, panics::caught, schema};

/// The receiver takes each batch's memory for what `schema` says, so one that differs is stopped
/// here.
pub(super) fn send(schema: SchemaRef, batches: Batches) -> FFI_ArrowArrayStream {
    let mut batches = Contained(Some(batches));
    let declared = schema.clone();
    let as_json = |error: Error| {
        ArrowError::CDataInterface(serde_json::to_string(&error).unwrap_or_default())
    };
    let next = move || {
        Some(
            batches
                .next()?
                .and_then(|batch| schema::checked(batch, &declared))
                .map_err(as_json),
        )
    };
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(
        iter::from_fn(next),
        schema,
    )))
}

pub(super) fn receive(stream: Option<FFI_ArrowArrayStream>, wanted: &SchemaRef) -> Result<Batches> {
    let reader =
        RecordBatchStreamReader::try_new(stream.ok_or_else(|| breach("a stream is missing"))?)
            .map_err(breach)?;
    schema::check(&reader.schema(), wanted)?;
    Ok(Box::new(reader.map(|batch| {
        let batch = batch.map_err(|error| {
            let text = error.to_string();
            text.find('{')
                .and_then(|at| serde_json::from_str(&text[at..]).ok())
                .unwrap_or_else(|| Error::refused(&text))
        })?;
        batch
            .columns()
            .iter()
            .try_for_each(|column| column.to_data().validate())
            .map_err(breach)?;
        Ok(batch)
    })))
}

/// Arrow calls it from functions that must not unwind.
struct Contained(Option<Batches>);

impl Contained {
    fn next(&mut self) -> Option<Result<RecordBatch>> {
        caught(|| self.0.as_mut()?.next()).unwrap_or_else(|why| Some(Err(Error::panicked(&why))))
    }
}

impl Drop for Contained {
    fn drop(&mut self) {
        let _ = caught(|| drop(self.0.take()));
    }
}
