//! Reading the wanted columns of one stripe.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use super::{
    columns::{ColumnReader, Streams},
    corrupt,
    messages::{Stripe, StripeFooter},
    stream::Stream,
    tail::Tail,
    types::Column,
};
use crate::{Result, Source};

const BATCH_ROWS: usize = 8192;
/// The batches of a wide table have fewer rows, so as to hold no more cells than this.
const BATCH_CELLS: usize = 1 << 20;
/// The kinds of stream from this one on are indexes.
const FIRST_INDEX_KIND: i32 = 6;

pub(super) struct StripeReader {
    schema: SchemaRef,
    columns: Vec<ColumnReader>,
    rows_left: u64,
}

impl StripeReader {
    /// Fetches the streams of the columns at the `wanted` positions.
    pub fn new(file: &Source, tail: &Tail, stripe: &Stripe, wanted: &[usize]) -> Result<Self> {
        let mut columns = Vec::new();
        if !wanted.is_empty() {
            let wanted: Vec<&Column> = wanted.iter().map(|&at| &tail.columns[at]).collect();
            let mut streams = fetch_streams(file, tail, stripe, &wanted)?;
            for column in wanted {
                columns.push(ColumnReader::new(column, &mut streams)?);
            }
        }
        Ok(Self {
            schema: Arc::new(tail.schema.project(wanted)?),
            columns,
            rows_left: stripe.rows,
        })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let most_rows = (BATCH_CELLS / self.columns.len().max(1)).clamp(1, BATCH_ROWS);
        let rows = self.rows_left.min(most_rows as u64) as usize;
        if rows == 0 {
            return Ok(None);
        }
        self.rows_left -= rows as u64;
        let arrays = self
            .columns
            .iter_mut()
            .map(|column| column.read(rows, None));
        let arrays = arrays.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &options,
        )?))
    }
}

/// The number of the last column that lies beneath `column`, or else its own.
fn last_number(column: &Column) -> u32 {
    column.children.last().map_or(column.number, last_number)
}

fn fetch_streams(
    file: &Source,
    tail: &Tail,
    stripe: &Stripe,
    wanted: &[&Column],
) -> Result<Streams> {
    let beyond = |start: u64, length: u64| {
        start
            .checked_add(length)
            .ok_or_else(|| corrupt("a stripe lies beyond its end"))
    };
    let footer_start = beyond(
        beyond(stripe.offset, stripe.index_length)?,
        stripe.data_length,
    )?;
    let stored = file.fetch(footer_start..beyond(footer_start, stripe.footer_length)?)()?;
    let footer: StripeFooter = Stream::new(stored, tail.compression).into_message()?;

    let is_wanted = |number: u32| {
        let after = wanted.partition_point(|column| column.number <= number);
        after > 0 && number <= last_number(wanted[after - 1])
    };
    // All are requested before the first is waited for.
    let mut fetches = Vec::new();
    let mut start = stripe.offset;
    for entry in &footer.streams {
        let end = beyond(start, entry.length)?;
        if entry.kind < FIRST_INDEX_KIND && is_wanted(entry.column) {
            fetches.push(((entry.column, entry.kind), file.fetch(start..end)));
        }
        start = end;
    }
    let mut stored = HashMap::new();
    for (key, wait) in fetches {
        stored.insert(key, wait()?);
    }
    Ok(Streams {
        stored,
        footer,
        compression: tail.compression,
        has_legacy_calendar: tail.has_legacy_calendar,
    })
}
