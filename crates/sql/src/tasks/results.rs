//! Bringing a query's rows to the driver.
//!
//! A schema conflict travels as a block, after the rows before it. So which rows precede it never
//! depends on timing.

use std::sync::{Arc, OnceLock};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Schema},
};
use fatwood_core::{
    Error, Rdd, Result,
    internal::{Chunks, Job, Purpose, Site, Task},
};
use fatwood_execution::{
    KeySet,
    exchange::{BatchBlock, Route, decode, write_blocks},
};
use fatwood_formats::ErrorKind;
use fatwood_functions::error::{Translate, external, failure};
use fatwood_shuffle::internal::{Fetched, MapWriter};

use super::{batches, context_of};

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
        // A task that has failed gives its error once.
        let blocks = output.as_ref().map_or(1, |output| output.index().len());
        (0..blocks).map(move |position| {
            let output = output.as_ref().map_err(Clone::clone)?;
            read(output.fetch(position)?)
        })
    }))
}

/// Runs `keys`, which is one partition of one column of this type, and gives the set of its values.
pub(crate) fn key_set(keys: &Rdd<RecordBatch>, data_type: DataType) -> Result<Arc<KeySet>> {
    let site = Site::here("runtime filter");
    let mut sets = Job::run(
        keys,
        site,
        Purpose::Results,
        data_type,
        |data_type, chunks, task| {
            let rows = Box::new(batches(chunks).map(|batch| batch.map_err(external)));
            let context = context_of(task, task.partition());
            KeySet::build(rows, &data_type, &context)
                .map(Arc::new)
                .computed()
        },
    )?;
    Ok(sets.remove(0))
}

/// The format's error about a record that has contradicted a sampled schema, if that is what
/// `error` is.
pub(crate) fn conflict(error: &Error) -> Option<&fatwood_formats::Error> {
    match error {
        Error::Format(error) if error.kind() == ErrorKind::SchemaConflict => Some(error),
        _ => None,
    }
}

/// Writes a task's batches as blocks. A schema conflict ends them, and becomes a last block.
fn write(chunks: Chunks<RecordBatch>, task: &Task, output: &mut MapWriter) -> Result<()> {
    let first_conflict = Arc::new(OnceLock::new());
    let noted = first_conflict.clone();
    let before_conflict = chunks.take_while(move |chunk| {
        let Some(error) = chunk.as_ref().err().and_then(conflict) else {
            return true;
        };
        noted.get_or_init(|| error.clone());
        false
    });
    write_blocks(
        batches(Chunks::new(task, before_conflict)),
        &Route::Gather,
        &context_of(task, task.partition()),
        output,
    )?;
    if let Some(error) = first_conflict.get() {
        let error = serde_json::to_string(error).map_err(|cause| failure(cause.to_string()))?;
        let schema = Schema::empty().with_metadata([(CONFLICT.to_owned(), error)]);
        output.push(0, BatchBlock::new(Arc::new(schema), &[], 1).computed()?)?;
    }
    Ok(())
}

/// The batch in `block`, or the schema conflict that it carries.
fn read(block: Fetched) -> Result<RecordBatch> {
    let batch = decode(block)?;
    if batch.num_columns() == 0
        && let Some(json) = batch.schema_ref().metadata().get(CONFLICT)
    {
        return Err(match serde_json::from_str(json) {
            Ok(error) => Error::Format(error),
            Err(cause) => failure(cause.to_string()),
        });
    }
    Ok(batch)
}
