//! Reading the wanted columns of a range's row groups.

use std::iter;

use arrow_array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{ArrowError, SchemaRef};
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};

use super::{
    footer::{self, Stored},
    from_parquet,
    prune::Pruner,
};
use crate::{Batches, Error, ReadRequest, Result, Source, schema::convert};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

pub(super) fn read(file: &Source, request: &ReadRequest) -> Result<Batches> {
    let mut footer = footer::of(file)?.as_ref().clone();
    let all_groups = footer.metadata().row_groups().iter().enumerate();
    let in_range = all_groups.filter(|(_, group)| request.range.contains(&footer::first_byte(group)));
    let mut groups: Vec<usize> = in_range.map(|(index, _)| index).collect();
    let mut selection = None;
    if let Some(pruner) = Pruner::new(&footer, request) {
        pruner.retain_row_groups(&footer, &mut groups);
        if !groups.is_empty() {
            footer = footer::with_page_index(file)?;
            selection = pruner.select_pages(&footer, &groups);
        }
    }
    let row_bytes = |&group: &usize| {
        let group = footer.metadata().row_group(group);
        (group.total_byte_size() / group.num_rows().max(1)).max(1) as usize
    };
    let Some(row_bytes) = groups.iter().map(row_bytes).max() else { return Ok(Box::new(iter::empty())) };

    let names: Vec<String> = footer::column_names(&footer).iter().map(|name| name.to_lowercase()).collect();
    let position = |wanted: String| names.iter().position(|name| *name == wanted);
    let wanted: Vec<Option<usize>> =
        request.schema.fields().iter().map(|field| position(field.name().to_lowercase())).collect();
    let mut stored: Vec<usize> = wanted.iter().flatten().copied().collect();
    stored.sort_unstable();
    stored.dedup();
    let positions: Vec<Option<usize>> = wanted.iter().map(|column| stored.binary_search(&(*column)?).ok()).collect();

    let projection = ProjectionMask::roots(footer.parquet_schema(), stored);
    let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(Stored(file.clone()), footer)
        .with_projection(projection)
        .with_row_groups(groups)
        .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS));
    if let Some(selection) = selection {
        builder = builder.with_row_selection(selection);
    }
    if let Some(limit) = request.limit.filter(|_| request.predicate.is_none()) {
        builder = builder.with_limit(limit);
    }
    let schema = request.schema.clone();
    let corrupt = |error: ArrowError| Error::malformed(format!("a page is corrupt or unreadable ({error})"));
    Ok(Box::new(
        builder.build().map_err(from_parquet)?.map(move |batch| arrange(&batch.map_err(corrupt)?, &positions, &schema)),
    ))
}

/// Gives a file's batch the table's columns and types.
fn arrange(batch: &RecordBatch, positions: &[Option<usize>], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().zip(positions).map(|(field, position)| match position {
        Some(position) => convert(batch.column(*position), field.data_type())
            .map_err(|error| Error::refused(format!("column {}: {error}", field.name()))),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}
