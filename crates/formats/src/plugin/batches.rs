//! Batches through Arrow's C stream interface, which shares their buffers.

use std::iter;

use arrow_array::{
    RecordBatch, RecordBatchIterator, RecordBatchReader,
    ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader},
};
use arrow_schema::{ArrowError, SchemaRef};

use super::object::breach;
use crate::{Batches, Error, Result, panics::caught, schema};

/// Offers batches as a stream. An error crosses as JSON in the text of Arrow's error.
///
/// The receiver takes each batch's memory for what `schema` says, so one that differs is stopped
/// here.
pub(super) fn send(schema: SchemaRef, batches: Batches) -> FFI_ArrowArrayStream {
    let mut batches = Contained(Some(batches));
    let declared = schema.clone();
    let checked = iter::from_fn(move || {
        let batch = batches
            .next()?
            .and_then(|batch| schema::checked(batch, &declared));
        Some(batch.map_err(encode_error))
    });
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(checked, schema)))
}

/// Reads a stream of the other side. It must have the `wanted` columns, and each batch is
/// validated.
pub(super) fn receive(stream: Option<FFI_ArrowArrayStream>, wanted: &SchemaRef) -> Result<Batches> {
    let stream = stream.ok_or_else(|| breach("a stream is missing"))?;
    let reader = RecordBatchStreamReader::try_new(stream).map_err(breach)?;
    schema::check(&reader.schema(), wanted)?;
    Ok(Box::new(reader.map(|batch| {
        let batch = batch.map_err(decode_error)?;
        for column in batch.columns() {
            column.to_data().validate().map_err(breach)?;
        }
        Ok(batch)
    })))
}

fn encode_error(error: Error) -> ArrowError {
    ArrowError::CDataInterface(serde_json::to_string(&error).unwrap_or_default())
}

/// The error whose JSON ends the text of Arrow's error, or else a refusal with that text.
fn decode_error(error: ArrowError) -> Error {
    let text = error.to_string();
    text.find('{')
        .and_then(|at| serde_json::from_str(&text[at..]).ok())
        .unwrap_or_else(|| Error::refused(&text))
}

/// Batches whose panics are caught, even while they are dropped. Arrow calls them from functions
/// that must not unwind.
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
