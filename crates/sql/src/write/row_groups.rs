//! One Parquet file, whose row groups are encoded by the tasks.
//!
//! A task with few rows sends them as they are, and the driver encodes those of neighbouring tasks
//! together.

use std::{io::Write, iter, sync::Arc};

use bytes::Bytes;
use datafusion::arrow::{
    array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch},
    buffer::{Buffer, OffsetBuffer},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use fatwood_core::{
    Result,
    internal::{Chunks, Recipe, Site},
};
use fatwood_formats::internal::{AnyOutput, Options, ParquetSplice};
use serde::{Deserialize, Serialize};

use crate::{
    compile::Compiled,
    error::Translate,
    run::{self, logical_size},
};

const FEWEST_ROWS: usize = 1 << 15;
const FEWEST_BYTES: usize = 8 << 20;
/// Of the rows that are encoded into one piece, in memory.
const MOST_BYTES: usize = 128 << 20;
/// It marks the schema of a batch whose values are whole files.
const ENCODED: &str = "fatwood:encoded";

#[derive(Serialize, Deserialize)]
struct Encoder {
    format: AnyOutput,
    options: Options,
    schema: SchemaRef,
}

pub(super) fn write(
    Compiled { rows, schema, name }: Compiled,
    format: &AnyOutput,
    options: &Options,
    sink: impl Write + Send,
) -> Result<()> {
    let encoder = Arc::new(Encoder {
        format: format.clone(),
        options: options.clone(),
        schema,
    });
    let mut file = ParquetSplice::new(encoder.file(iter::empty())?.into(), sink)?;
    let recipe = Recipe::new(rows.context(), Site::here(name), vec![rows.dependency()]);
    let pieces = recipe.build(
        (rows.upstream(), encoder.clone()),
        |(rows, encoder), partition, task| {
            let pieces = encoder.pieces(run::batches(rows.compute(partition, task)?))?;
            Ok(Chunks::new(task, pieces.map(|piece| Ok(vec![piece?]))))
        },
    );
    let is_encoded = |piece: &Result<RecordBatch>| {
        piece
            .as_ref()
            .is_ok_and(|own| own.schema_ref().metadata().contains_key(ENCODED))
    };
    let mut pieces = run::results(&pieces)?.peekable();
    while let Some(piece) = pieces.next() {
        if is_encoded(&piece) {
            piece?
                .column(0)
                .as_binary::<i64>()
                .iter()
                .flatten()
                .try_for_each(|own| file.append(&Bytes::copy_from_slice(own)))?;
        } else {
            let neighbours = iter::from_fn(|| pieces.next_if(|piece| !is_encoded(piece)));
            file.append(&encoder.file(iter::once(piece).chain(neighbours))?.into())?;
        }
    }
    Ok(file.finish()?)
}

impl Encoder {
    /// What one task sends.
    fn pieces(
        self: Arc<Self>,
        mut rest: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let mut first = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while rows < FEWEST_ROWS && bytes < FEWEST_BYTES {
            let Some(batch) = rest.next().transpose()? else {
                return Ok(Box::new(first.into_iter()));
            };
            (rows, bytes) = (rows + batch.num_rows(), bytes + logical_size(&batch));
            first.push(Ok(batch));
        }
        let mut all = first.into_iter().chain(rest).peekable();
        let field = Field::new("file", DataType::LargeBinary, false);
        let schema =
            Arc::new(Schema::new(vec![field]).with_metadata([(ENCODED.to_owned(), String::new())]));
        Ok(Box::new(iter::from_fn(move || {
            all.peek()?;
            Some(self.file(&mut all).and_then(|file| {
                let file = LargeBinaryArray::new(
                    OffsetBuffer::from_lengths([file.len()]),
                    Buffer::from_vec(file),
                    None,
                );
                RecordBatch::try_new(schema.clone(), vec![Arc::new(file) as ArrayRef]).computed()
            }))
        })))
    }

    /// A whole file of the next rows, which may leave some.
    fn file(&self, mut batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut bytes = 0;
        let mut writer = self
            .format
            .writer(self.schema.clone(), &self.options, &mut file)?;
        while bytes < MOST_BYTES
            && let Some(batch) = batches.next().transpose()?
        {
            bytes += logical_size(&batch);
            writer.write(&batch)?;
        }
        writer.finish()?;
        Ok(file)
    }
}
