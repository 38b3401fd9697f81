//! Writes one file or stream. Where the format allows, tasks encode the rows, and the driver only
//! joins their bytes.

use std::{io::Write, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array},
    buffer::{Buffer, OffsetBuffer},
    datatypes::{SchemaRef, UInt64Type},
};
use fatwood_core::{Error, Rdd, Result};
use fatwood_formats::internal::{AnyOutput, Options};
use fatwood_functions::error::Translate;

use super::row_groups;
use crate::{planner::Compiled, tasks};

/// The driver encodes a Parquet file that has more columns than this. A split of such a table has few
/// rows, and with a row group for each the footer would outgrow the memory.
const MAX_COLUMNS_FOR_TASKS: usize = 1000;
/// About what a Parquet writer holds for each column of such a file.
const COLUMN_WRITER_BYTES: usize = 40 << 10;

/// Writes all of a query's rows to one sink, from the *pieces* that tasks send to the driver.
pub(crate) struct OneFile<'a> {
    format: &'a AnyOutput,
    options: &'a Options,
    encoding: Encoding,
}

/// Who turns the rows into bytes.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// Tasks encode each batch, and the file is those bytes in order.
    Batches,
    /// Tasks encode the row groups of a file that is saved. A stream is left to the driver.
    RowGroups,
    /// The driver encodes all rows.
    Driver,
}

impl<'a> OneFile<'a> {
    pub fn new(format: &'a AnyOutput, options: &'a Options) -> Self {
        let encoding = if format.is_parquet() {
            Encoding::RowGroups
        } else if format.about().has_independent_rows {
            Encoding::Batches
        } else {
            Encoding::Driver
        };
        Self {
            format,
            options,
            encoding,
        }
    }

    /// Runs the last stage, and writes all its rows. Returns their number.
    pub fn save(&self, compiled: Compiled, sink: &mut (dyn Write + Send)) -> Result<u64> {
        let is_wide = compiled.schema.fields().len() > MAX_COLUMNS_FOR_TASKS;
        if self.encoding == Encoding::RowGroups && !is_wide {
            return row_groups::write(compiled, self.format, self.options, sink);
        }
        let mut writer_memory = compiled.rows.context().resources().budget.working();
        if self.encoding == Encoding::RowGroups {
            writer_memory.grow(COLUMN_WRITER_BYTES * compiled.schema.fields().len());
        }
        let mut rows = 0;
        let pieces = tasks::results(&self.pieces(&compiled)?)?.inspect(|piece| {
            if let Ok(piece) = piece {
                rows += self.rows_in(piece) as u64;
            }
        });
        self.write(compiled.schema.clone(), pieces, sink)?;
        Ok(rows)
    }

    /// What the driver is to fetch: the rows themselves, or batches that hold the bytes of encoded
    /// rows and their number.
    pub fn pieces(&self, compiled: &Compiled) -> Result<Rdd<RecordBatch>> {
        let Compiled { rows, schema, name } = compiled;
        if self.encoding != Encoding::Batches {
            return Ok(rows.clone());
        }
        let header = encode_file(self.format, schema.clone(), self.options, None)?;
        let state = Arc::new((self.format.clone(), self.options.clone(), header));
        Ok(rows.map_batches(name, state, |state, batches| {
            let (format, options, header) = &**state;
            batches
                .iter()
                .map(|batch| encode_piece(format, options, header, batch))
                .collect()
        }))
    }

    /// How many of the query's rows a [piece](Self::pieces) stands for.
    pub fn rows_in(&self, piece: &RecordBatch) -> usize {
        match self.encoding {
            Encoding::Batches => {
                let counts = piece.column(1).as_primitive::<UInt64Type>();
                counts.values().iter().sum::<u64>() as usize
            }
            Encoding::RowGroups | Encoding::Driver => piece.num_rows(),
        }
    }

    /// Writes the fetched [pieces](Self::pieces) to `sink`, as one whole file.
    pub fn write<E: From<fatwood_formats::Error>>(
        &self,
        schema: SchemaRef,
        pieces: impl Iterator<Item = Result<RecordBatch, E>>,
        sink: &mut (dyn Write + Send),
    ) -> Result<(), E> {
        if self.encoding == Encoding::Batches {
            let header = encode_file(self.format, schema, self.options, None)?;
            sink.write_all(&header)
                .map_err(fatwood_formats::Error::from)?;
            for piece in pieces {
                let piece = piece?;
                for bytes in piece.column(0).as_binary::<i64>().iter().flatten() {
                    sink.write_all(bytes)
                        .map_err(fatwood_formats::Error::from)?;
                }
            }
            return Ok(());
        }

        let mut writer = self.format.writer(schema, self.options, sink)?;
        for batch in pieces {
            writer.write(&batch?)?;
        }
        Ok(writer.finish()?)
    }
}

/// A batch of one row, with the bytes that `batch` adds to a file and with its number of rows.
/// `header` is a file without rows.
fn encode_piece(
    format: &AnyOutput,
    options: &Options,
    header: &[u8],
    batch: &RecordBatch,
) -> Result<RecordBatch> {
    let file = encode_file(format, batch.schema(), options, Some(batch))?;
    if !file.starts_with(header) {
        return Err(Error::Invalid(format!(
            "the format {} claims HAS_INDEPENDENT_ROWS, but a file with rows does not start as \
             one without does",
            format.about().name
        )));
    }

    let body = Buffer::from_vec(file).slice(header.len());
    let offsets = OffsetBuffer::from_lengths([body.len()]);
    let bytes: ArrayRef = Arc::new(LargeBinaryArray::new(offsets, body, None));
    let rows = Arc::new(UInt64Array::from(vec![batch.num_rows() as u64]));
    RecordBatch::try_from_iter([("bytes", bytes), ("rows", rows)]).computed()
}

/// The bytes of a whole file that holds `rows`, or no rows.
fn encode_file(
    format: &AnyOutput,
    schema: SchemaRef,
    options: &Options,
    rows: Option<&RecordBatch>,
) -> fatwood_formats::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = format.writer(schema, options, &mut bytes)?;
    if let Some(rows) = rows {
        writer.write(rows)?;
    }
    writer.finish()?;
    Ok(bytes)
}
