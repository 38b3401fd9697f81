//! Bringing a query's rows to the driver.
//!
//! A schema conflict travels as a block, after the rows before it. So which rows precede it never
//! depends on timing.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::{array::RecordBatch, datatypes::Schema};
use fatwood_core::{
    Error, Rdd, Result,
    internal::{Chunks, Job, Site, Task},
};
use fatwood_formats::ErrorKind;
use fatwood_shuffle::internal::{Fetched, MapWriter};

use super::{
    Route,
    blocks::{BatchBlock, decode},
    write_blocks,
};
use crate::error::{Translate, failure};

/// The key of the error, in the metadata of a block without columns.
const CONFLICT: &str = "conflict";

/// Runs `rows`, and gives its batches in order. Tasks stay a little ahead, and spill what they
/// cannot hold.
pub(crate) fn results(
    rows: &Rdd<RecordBatch>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let job = Job::stream(rows, Site::here("query"), |(), chunks, task, _, output| {
        write(chunks, task, output)
    })?;
    Ok(job.flat_map(|output| {
        let blocks = output.as_ref().map_or(1, |output| output.index().len());
        (0..blocks)
            .map(move |position| read(output.as_ref().map_err(Clone::clone)?.fetch(position)?))
    }))
}

/// The record that has contradicted a sampled schema, if that is the cause.
pub(crate) fn conflict(error: &Error) -> Option<&fatwood_formats::Error> {
    match error {
        Error::Format(error) if error.kind() == ErrorKind::SchemaConflict => Some(error),
        _ => None,
    }
}

fn write(chunks: Chunks<RecordBatch>, task: &Task, output: &mut MapWriter) -> Result<()> {
    let met = Arc::new(OnceLock::new());
    let noted = met.clone();
    let before = chunks.take_while(move |chunk| {
        chunk
            .as_ref()
            .err()
            .and_then(conflict)
            .map(|error| noted.get_or_init(|| error.clone()))
            .is_none()
    });
    write_blocks(Chunks::new(task, before), &Route::Gather, task, output)?;
    if let Some(error) = met.get() {
        let error = serde_json::to_string(error).map_err(|cause| failure(cause.to_string()))?;
        let schema = Schema::empty().with_metadata([(CONFLICT.to_owned(), error)]);
        output.push(0, BatchBlock::new(Arc::new(schema), &[], 1).computed()?)?;
    }
    Ok(())
}

fn read(block: Fetched) -> Result<RecordBatch> {
    let batch = decode(block)?;
    match batch
        .schema_ref()
        .metadata()
        .get(CONFLICT)
        .filter(|_| batch.num_columns() == 0)
    {
        None => Ok(batch),
        Some(error) => Err(serde_json::from_str(error)
            .map_or_else(|cause| failure(cause.to_string()), Error::Format)),
    }
}
