//! Batches of rows: making them, measuring them, and handing them from one operator to the next.

use std::{iter, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, make_array},
    compute::take,
    datatypes::{DataType, Schema, SchemaRef},
    error::ArrowError,
};
use datafusion_common::Result;
use fatwood_formats::schema::convert;
use fatwood_functions::{error::Translate, semantics::array_size};

/// The input or the output of an operator.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The most rows in a batch that an operator makes.
pub(crate) const BATCH_ROWS: usize = 8192;
/// An operator whose output may be far larger than its input keeps its batches to about this size.
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// The batches that `open` gives. It is not called until the first batch is asked for.
pub fn lazy(open: impl FnOnce() -> Result<Batches> + Send + 'static) -> Batches {
    concatenated(iter::once_with(open))
}

/// The batches of each of `parts`, one part after another. A part is dropped before the next is
/// made.
pub(crate) fn concatenated(
    parts: impl Iterator<Item = Result<Batches>> + Send + 'static,
) -> Batches {
    Box::new(parts.flat_map(|part| match part {
        Ok(batches) => batches,
        Err(error) => Box::new(iter::once(Err(error))),
    }))
}

/// The batches that `next` gives, until it gives `None`.
pub(crate) fn generated(
    mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
) -> Batches {
    Box::new(iter::from_fn(move || next().transpose()).fuse())
}

/// Cuts `rows` into batches of the usual size.
pub(crate) fn slices(rows: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let count = rows.num_rows();
    (0..count)
        .step_by(BATCH_ROWS)
        .map(move |start| rows.slice(start, BATCH_ROWS.min(count - start)))
}

/// A copy of the rows of `source` that are at `positions`.
pub(crate) fn take_rows(source: &RecordBatch, positions: &UInt32Array) -> Result<RecordBatch> {
    let columns = source
        .columns()
        .iter()
        .map(|column| take(column, positions, None))
        .collect::<Result<_, _>>()?;
    batch(source.schema_ref(), columns, positions.len())
}

/// Copies each column of text out of the buffers that it points into, if it uses little of them.
pub(crate) fn without_slack(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(trimmed).collect();
    batch(rows.schema_ref(), columns, rows.num_rows())
}

/// Copies a column of text out of the buffers that it points into, if it uses little of them.
pub(crate) fn trimmed(column: &ArrayRef) -> ArrayRef {
    if let Some(text) = column.as_string_view_opt() {
        let view_bytes = 16 * text.len();
        if text.get_buffer_memory_size() > view_bytes + 4 * text.total_buffer_bytes_used() {
            return Arc::new(text.gc());
        }
    }
    column.clone()
}

/// `array` with buffers of its own. Views and dictionaries point into buffers that hold other rows
/// too, which would be kept in memory and written with it.
pub(crate) fn compact(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let plain = compact(&take(dictionary.values(), dictionary.keys(), None)?)?;
            arrow::compute::cast(&plain, array.data_type())?
        }
        nested if nested.is_nested() => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(compact(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_, ArrowError>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}

/// A batch of `rows` rows. It may have no columns, and its nested fields may have other names than
/// those of `schema`.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new()
        .with_row_count(Some(rows))
        .with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// The columns of `source` under the names of `schema`, and in the types of a plan.
pub fn with_schema(
    source: RecordBatch,
    schema: &SchemaRef,
) -> fatwood_functions::error::Result<RecordBatch> {
    let (_, columns, rows) = source.into_parts();
    let columns = columns
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| convert(column, field.data_type()));
    batch(schema, columns.collect::<Result<_, _>>()?, rows).computed()
}

/// The bytes of a batch's own rows, not counting the rest of any buffers that it shares.
pub fn logical_size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(array_size).sum()
}

/// How many rows of so many bytes make a batch.
pub(crate) fn rows_per_batch(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// A guess at the bytes of one row, for when there are no rows to measure.
pub fn row_width(schema: &Schema) -> usize {
    schema
        .fields()
        .iter()
        .map(|field| field.data_type().primitive_width().unwrap_or(32))
        .sum::<usize>()
        .max(1)
}
