//! One Parquet file, whose row groups are encoded by the tasks.
//!
//! A task with few rows sends them as they are, and the driver encodes those of neighbouring tasks
//! together.

use std::{io::Write, iter, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch},
    buffer::{Buffer, OffsetBuffer},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use bytes::Bytes;
use fatwood_core::{
    Result,
    internal::{Chunks, Recipe, Site},
};
use fatwood_execution::logical_size;
use fatwood_formats::internal::{AnyOutput, Options, ParquetSplice};
use fatwood_functions::error::Translate;
use serde::{Deserialize, Serialize};

use crate::{planner::Compiled, tasks};

/// A task encodes its own rows if it has this many, or if they take [`MIN_BYTES`].
const MIN_ROWS: usize = 1 << 15;
/// A task encodes its own rows if they take this much memory, or if it has [`MIN_ROWS`].
const MIN_BYTES: usize = 8 << 20;
/// An encoded piece ends once its rows took this much memory before they were encoded.
const MAX_PIECE_BYTES: usize = 128 << 20;
/// The metadata key that marks the schema of a batch whose values are whole files.
const ENCODED: &str = "fatwood:encoded";

/// Encodes rows as whole Parquet files, whose row groups the driver splices into one.
#[derive(Serialize, Deserialize)]
struct Encoder {
    format: AnyOutput,
    options: Options,
    schema: SchemaRef,
}

/// Runs the last stage, and writes all its rows to `sink` as one Parquet file. Returns their number.
pub(super) fn write(
    Compiled { rows, schema, name }: Compiled,
    format: &AnyOutput,
    options: &Options,
    sink: impl Write + Send,
) -> Result<u64> {
    let encoder = Arc::new(Encoder {
        format: format.clone(),
        options: options.clone(),
        schema,
    });
    let empty_file = encoder.encode_file(iter::empty())?;
    let mut output = ParquetSplice::new(empty_file.into(), sink)?;

    let recipe = Recipe::new(rows.context(), Site::here(name), vec![rows.dependency()]);
    let pieces = recipe.build(
        (rows.upstream(), encoder.clone()),
        |(rows, encoder), partition, task| {
            let pieces = encoder.pieces(tasks::batches(rows.compute(partition, task)?))?;
            Ok(Chunks::new(task, pieces.map(|piece| Ok(vec![piece?]))))
        },
    );

    let mut rows = 0;
    let mut pieces = tasks::results(&pieces)?.peekable();
    while let Some(piece) = pieces.next() {
        if is_encoded(&piece) {
            let piece = piece?;
            for file in piece.column(0).as_binary::<i64>().iter().flatten() {
                rows += output.append(&Bytes::copy_from_slice(file))?;
            }
        } else {
            let neighbours = iter::from_fn(|| pieces.next_if(|piece| !is_encoded(piece)));
            let file = encoder.encode_file(iter::once(piece).chain(neighbours))?;
            rows += output.append(&file.into())?;
        }
    }
    output.finish()?;
    Ok(rows)
}

/// Whether a task's `piece` holds whole files, and not plain rows or an error.
fn is_encoded(piece: &Result<RecordBatch>) -> bool {
    piece
        .as_ref()
        .is_ok_and(|batch| batch.schema_ref().metadata().contains_key(ENCODED))
}

/// A batch of one value, which is the whole `file`.
fn encoded_piece(schema: SchemaRef, file: Vec<u8>) -> Result<RecordBatch> {
    let offsets = OffsetBuffer::from_lengths([file.len()]);
    let column: ArrayRef = Arc::new(LargeBinaryArray::new(offsets, Buffer::from_vec(file), None));
    RecordBatch::try_new(schema, vec![column]).computed()
}

impl Encoder {
    /// What one task sends: its rows as they are if they are few, and otherwise encoded files.
    fn pieces(
        self: Arc<Self>,
        mut rest: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let mut first = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while rows < MIN_ROWS && bytes < MIN_BYTES {
            let Some(batch) = rest.next().transpose()? else {
                return Ok(Box::new(first.into_iter()));
            };
            rows += batch.num_rows();
            bytes += logical_size(&batch);
            first.push(Ok(batch));
        }

        let mut batches = first.into_iter().chain(rest).peekable();
        let field = Field::new("file", DataType::LargeBinary, false);
        let schema =
            Arc::new(Schema::new(vec![field]).with_metadata([(ENCODED.to_owned(), String::new())]));
        Ok(Box::new(iter::from_fn(move || {
            // The pieces end when no batch is left.
            batches.peek()?;
            let file = self.encode_file(&mut batches);
            Some(file.and_then(|file| encoded_piece(schema.clone(), file)))
        })))
    }

    /// Encodes the next `batches` as a whole file. It stops at [`MAX_PIECE_BYTES`], and leaves the
    /// rest unread.
    fn encode_file(
        &self,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut bytes = 0;
        let mut writer = self
            .format
            .writer(self.schema.clone(), &self.options, &mut file)?;
        while bytes < MAX_PIECE_BYTES
            && let Some(batch) = batches.next().transpose()?
        {
            bytes += logical_size(&batch);
            writer.write(&batch)?;
        }
        writer.finish()?;
        Ok(file)
    }
}
