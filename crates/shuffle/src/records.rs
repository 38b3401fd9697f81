//! Serde records in blocks. They are encoded even in memory, so that no result depends on memory
//! pressure.

use std::{any::Any, borrow::Cow, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Codec, Result,
    block::{Block, Fetched},
    budget::Reservation,
    codec::encoding_error,
    map_output::MapWriter,
    resources::Resources,
};

/// A block of serde records: the encoded records, their number in four bytes, and the codec's byte.
/// Checkpoints store this layout.
pub struct RecordBlock(Vec<u8>);

/// The size of what follows a block's records: their number, and the codec.
const TRAILER_BYTES: usize = 5;

impl RecordBlock {
    /// A block of `records`.
    pub fn new<T: Serialize>(records: &[T], codec: Codec) -> Result<Self> {
        let mut bytes = Vec::new();
        for record in records {
            codec.encode(record, &mut bytes)?;
        }
        Ok(Self::seal(&bytes, records.len() as u32, codec))
    }

    /// The block's records.
    pub fn decode<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        decode_records(&Fetched::Encoded(self.0))
    }

    /// Makes a block of `count` encoded records, by adding the trailer.
    fn seal(records: &[u8], count: u32, codec: Codec) -> Self {
        Self([records, &count.to_le_bytes(), &[codec as u8]].concat())
    }
}

/// A [`RecordBlock`] taken apart.
struct Unsealed<'a> {
    records: &'a [u8],
    count: usize,
    codec: Codec,
}

/// Reads a block's trailer. `None` if the block is too short for one, or names no known codec.
fn unseal(block: &[u8]) -> Option<Unsealed<'_>> {
    let (records, &[count @ .., codec]) = block.split_last_chunk::<TRAILER_BYTES>()?;
    Some(Unsealed {
        records,
        count: u32::from_le_bytes(count) as usize,
        codec: Codec::from_byte(codec)?,
    })
}

impl Block for RecordBlock {
    fn records(&self) -> usize {
        unseal(&self.0).map_or(0, |block| block.count)
    }

    fn bytes(&self) -> usize {
        self.0.len()
    }

    fn encode(&self) -> Result<Cow<'_, [u8]>> {
        Ok(Cow::Borrowed(&self.0))
    }
}

/// The records of a [`RecordBlock`].
pub fn decode_records<T: DeserializeOwned>(block: &Fetched) -> Result<Vec<T>> {
    let bytes = match block {
        Fetched::Encoded(bytes) => Some(bytes),
        Fetched::Held(block) => (&**block as &dyn Any)
            .downcast_ref()
            .map(|RecordBlock(bytes)| bytes),
    };
    let Unsealed {
        records,
        count,
        codec,
    } = bytes
        .and_then(|bytes| unseal(bytes))
        .ok_or_else(|| encoding_error("the block does not hold records"))?;
    codec.decode(records, count)
}

/// Gathers records into a block for each reducer.
pub struct RecordWriter {
    /// The block that is being filled for each reducer.
    open: Vec<OpenBlock>,
    block_size: usize,
    codec: Codec,
    _reservation: Reservation,
}

/// The encoded records of a block that is not full yet.
#[derive(Clone, Default)]
struct OpenBlock {
    bytes: Vec<u8>,
    count: u32,
}

impl RecordWriter {
    /// A writer whose open blocks together take a small part of a task's memory.
    pub fn new(reducers: usize, resources: &Arc<Resources>) -> Self {
        // Under a power of two, so that the record that fills a block seldom doubles its buffer.
        const MAX_BLOCK_SIZE: usize = 60 << 10;
        let block_size =
            (resources.budget.task_share() / 16 / reducers).clamp(1 << 10, MAX_BLOCK_SIZE);
        let mut reservation = resources.budget.working();
        reservation.grow(block_size * reducers);
        Self {
            open: vec![OpenBlock::default(); reducers],
            block_size,
            codec: resources.codec,
            _reservation: reservation,
        }
    }

    /// Adds one record.
    #[inline]
    pub fn push<T: Serialize>(
        &mut self,
        reducer: usize,
        record: &T,
        output: &mut MapWriter,
    ) -> Result<()> {
        let OpenBlock { bytes, count } = &mut self.open[reducer];
        self.codec.encode(record, bytes)?;
        *count += 1;
        // The count closes a block of records that take no bytes.
        if bytes.len().max(*count as usize) >= self.block_size {
            self.close(reducer, output)
        } else {
            Ok(())
        }
    }

    /// Hands over the blocks that are still open.
    pub fn finish(mut self, output: &mut MapWriter) -> Result<()> {
        for reducer in 0..self.open.len() {
            self.close(reducer, output)?;
        }
        Ok(())
    }

    /// Hands over a reducer's open block, unless it is empty, and keeps the buffer for the next.
    fn close(&mut self, reducer: usize, output: &mut MapWriter) -> Result<()> {
        let OpenBlock { bytes, count } = &mut self.open[reducer];
        if *count > 0 {
            let block = RecordBlock::seal(bytes, std::mem::take(count), self.codec);
            output.push(reducer, block)?;
            bytes.clear();
            bytes.shrink_to(2 * self.block_size);
        }
        Ok(())
    }
}
