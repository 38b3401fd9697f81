//! Arrow batches as shuffle blocks: held as they are, and written as Arrow IPC.

use std::{any::Any, borrow::Cow, iter};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    buffer::Buffer,
    compute::concat_batches,
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use fatwood_functions::error::{Result, Translate, failure};
use fatwood_shuffle::internal::{Block, Fetched};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::batches::{compact, logical_size, without_slack};

/// One batch as a shuffle block, with the bytes of memory that it holds.
pub struct BatchBlock {
    batch: RecordBatch,
    bytes: usize,
    /// Whether the batch shares its buffers with other blocks.
    is_slice: bool,
}

impl BatchBlock {
    /// Makes a block of `columns`, which must be fresh copies and not slices. What they still share
    /// with larger arrays is cut off here.
    pub fn new(schema: SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<Self, ArrowError> {
        let columns = columns.iter().map(compact).collect::<Result<_, _>>()?;
        let batch = RecordBatch::try_new_with_options(
            schema,
            columns,
            &RecordBatchOptions::new()
                .with_row_count(Some(rows))
                .with_match_field_names(false),
        )?;
        Ok(Self {
            bytes: batch.get_array_memory_size(),
            batch,
            is_slice: false,
        })
    }

    /// So many `rows` from `start` on, as a block that counts for its part of the memory.
    pub(super) fn slice(&self, start: usize, rows: usize) -> Self {
        /// About what an array takes beside its buffers.
        const ARRAY_BYTES: usize = 96;
        let batch = self.batch.slice(start, rows);
        Self {
            bytes: logical_size(&batch) + ARRAY_BYTES * batch.num_columns(),
            batch,
            is_slice: true,
        }
    }
}

impl Block for BatchBlock {
    fn records(&self) -> usize {
        self.batch.num_rows()
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn encode(&self) -> fatwood_shuffle::Result<Cow<'_, [u8]>> {
        let encode = || {
            let mut writer = StreamWriter::try_new(
                Vec::with_capacity(self.bytes + 1024),
                self.batch.schema_ref(),
            )?;
            if self.is_slice {
                let own = Self::new(self.batch.schema(), self.batch.columns(), self.records())?;
                writer.write(&own.batch)?;
            } else {
                writer.write(&self.batch)?;
            }
            writer.into_inner()
        };
        encode()
            .map(Cow::Owned)
            .map_err(|cause| fatwood_shuffle::Error::Encoding(cause.to_string()))
    }
}

/// The batch in a fetched block.
pub fn decode(block: Fetched) -> Result<RecordBatch> {
    let batch = match block {
        Fetched::Held(block) => (&*block as &dyn Any)
            .downcast_ref::<BatchBlock>()
            .map(|block| block.batch.clone()),
        Fetched::Encoded(bytes) => StreamDecoder::new()
            .decode(&mut Buffer::from_vec(bytes))
            .computed()?,
    };
    batch.ok_or_else(|| failure("a shuffle block holds no rows"))
}

/// A batch in a stage's state.
#[derive(Clone)]
pub struct HeldBatch(pub RecordBatch);

impl Serialize for HeldBatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let block = BatchBlock {
            batch: self.0.clone(),
            bytes: 0,
            is_slice: false,
        };
        serializer.serialize_bytes(&block.encode().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for HeldBatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode(Fetched::Encoded(serde_bytes::deserialize(deserializer)?))
            .map(Self)
            .map_err(de::Error::custom)
    }
}

/// The batches of some blocks, with small ones joined so that operators are not called for a
/// handful of rows.
pub fn read_blocks(
    mut blocks: impl Iterator<Item = Result<Fetched>>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    const ENOUGH_ROWS: usize = 1024;
    const ENOUGH_BYTES: usize = 1 << 20;
    let mut next_batch = move || {
        let mut small = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while rows < ENOUGH_ROWS
            && bytes < ENOUGH_BYTES
            && let Some(block) = blocks.next()
        {
            let batch = decode(block?)?;
            rows += batch.num_rows();
            bytes += logical_size(&batch);
            small.push(batch);
        }
        let batch = match &small[..] {
            [] => return Ok(None),
            [only] => only.clone(),
            [first, ..] => concat_batches(first.schema_ref(), &small).computed()?,
        };
        // A small block shares its text with those of the other reducers.
        without_slack(&batch).computed().map(Some)
    };
    iter::from_fn(move || next_batch().transpose())
}
