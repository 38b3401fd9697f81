//! One file or stream. Where its format allows, tasks encode the rows, and the driver only joins
//! their bytes.

use std::{io::Write, sync::Arc};

use datafusion::arrow::{
    array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array},
    buffer::{Buffer, OffsetBuffer},
    datatypes::{SchemaRef, UInt64Type},
};
use fatwood_core::{Error, Rdd, Result};
use fatwood_formats::internal::{AnyOutput, Options};

use super::row_groups;
use crate::{compile::Compiled, error::Translate, run};

pub(super) struct OneFile<'a> {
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
    Driver,
}

impl<'a> OneFile<'a> {
    pub fn new(format: &'a AnyOutput, options: &'a Options) -> Self {
        let encoding = match format {
            _ if format.is_parquet() => Encoding::RowGroups,
            _ if format.about().has_independent_rows => Encoding::Batches,
            _ => Encoding::Driver,
        };
        Self {
            format,
            options,
            encoding,
        }
    }

    /// Runs the last stage, and writes all its rows.
    pub fn save(&self, compiled: Compiled, sink: &mut (dyn Write + Send)) -> Result<()> {
        if self.encoding == Encoding::RowGroups {
            return row_groups::write(compiled, self.format, self.options, sink);
        }
        self.write(
            compiled.schema.clone(),
            run::results(&self.pieces(&compiled)?)?,
            sink,
        )
    }

    /// What the driver is to fetch: the rows, or batches that hold their bytes and their number.
    pub fn pieces(&self, Compiled { rows, schema, name }: &Compiled) -> Result<Rdd<RecordBatch>> {
        if self.encoding != Encoding::Batches {
            return Ok(rows.clone());
        }
        let head = encode(self.format, schema.clone(), self.options, None)?;
        let state = Arc::new((self.format.clone(), self.options.clone(), head));
        Ok(rows.map_batches(name, state, |state, batches| {
            let (format, options, head) = &**state;
            let piece = |batch: &RecordBatch| {
                let bytes = encode(format, batch.schema(), options, Some(batch))?;
                if !bytes.starts_with(head) {
                    return Err(Error::Invalid(format!(
                        "the format {} claims HAS_INDEPENDENT_ROWS, but a file with rows does not start as one without does",
                        format.about().name
                    )));
                }
                let bytes = Buffer::from_vec(bytes).slice(head.len());
                let bytes: ArrayRef =
                    Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes, None));
                let rows = Arc::new(UInt64Array::from(vec![batch.num_rows() as u64]));
                RecordBatch::try_from_iter([("bytes", bytes), ("rows", rows)]).computed()
            };
            batches.iter().map(piece).collect()
        }))
    }

    pub fn rows_in(&self, piece: &RecordBatch) -> usize {
        match self.encoding {
            Encoding::Batches => piece
                .column(1)
                .as_primitive::<UInt64Type>()
                .values()
                .iter()
                .sum::<u64>() as usize,
            Encoding::RowGroups | Encoding::Driver => piece.num_rows(),
        }
    }

    pub fn write<E: From<fatwood_formats::Error>>(
        &self,
        schema: SchemaRef,
        pieces: impl Iterator<Item = Result<RecordBatch, E>>,
        sink: &mut (dyn Write + Send),
    ) -> Result<(), E> {
        if self.encoding == Encoding::Batches {
            let mut put =
                |bytes: &[u8]| sink.write_all(bytes).map_err(fatwood_formats::Error::from);
            put(&encode(self.format, schema, self.options, None)?)?;
            for piece in pieces {
                piece?
                    .column(0)
                    .as_binary::<i64>()
                    .iter()
                    .flatten()
                    .try_for_each(&mut put)?;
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

/// A whole file.
fn encode(
    format: &AnyOutput,
    schema: SchemaRef,
    options: &Options,
    rows: Option<&RecordBatch>,
) -> fatwood_formats::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = format.writer(schema, options, &mut bytes)?;
    rows.into_iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()?;
    Ok(bytes)
}
