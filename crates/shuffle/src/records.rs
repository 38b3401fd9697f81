//! Serde records in blocks. They are encoded even in memory, so that no result depends on memory
//! pressure.

use std::{any::Any, borrow::Cow, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Codec, Result,
    block::{Block, Fetched},
    budget::Reservation,
    codec::encoding,
    map_output::MapWriter,
    resources::Resources,
};

/// The records, their number in four bytes, and the codec's byte. Checkpoints store this layout.
pub struct RecordBlock(Vec<u8>);

const TRAILER: usize = 5;

impl RecordBlock {
    /// A block of `records`.
    pub fn new<T: Serialize>(records: &[T], codec: Codec) -> Result<Self> {
        let mut bytes = Vec::new();
        records
            .iter()
            .try_for_each(|record| codec.encode(record, &mut bytes))?;
        Ok(Self::seal(&bytes, records.len() as u32, codec))
    }

    /// Its records.
    pub fn decode<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        decode_records(&Fetched::Encoded(self.0))
    }

    fn seal(records: &[u8], count: u32, codec: Codec) -> Self {
        Self([records, &count.to_le_bytes(), &[codec as u8]].concat())
    }
}

fn unseal(block: &[u8]) -> Option<(&[u8], usize, Codec)> {
    let (records, &[a, b, c, d, codec]) = block.split_last_chunk::<TRAILER>()?;
    Some((
        records,
        u32::from_le_bytes([a, b, c, d]) as usize,
        Codec::from_byte(codec)?,
    ))
}

impl Block for RecordBlock {
    fn records(&self) -> usize {
        unseal(&self.0).map_or(0, |(_, count, _)| count)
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
    let (bytes, count, codec) = bytes
        .and_then(|bytes| unseal(bytes))
        .ok_or_else(|| encoding("the block does not hold records"))?;
    codec.decode(bytes, count)
}

/// Gathers records into a block for each reducer.
pub struct RecordWriter {
    open: Vec<(Vec<u8>, u32)>,
    block_size: usize,
    codec: Codec,
    _reservation: Reservation,
}

impl RecordWriter {
    /// The open blocks together take a small part of a task's memory.
    pub fn new(reducers: usize, resources: &Arc<Resources>) -> Self {
        // Under a power of two, so that the record that fills a block seldom doubles its buffer.
        const LARGEST: usize = 60 << 10;
        let block_size = (resources.budget.task_share() / 16 / reducers).clamp(1 << 10, LARGEST);
        let mut reservation = resources.budget.working();
        reservation.grow(block_size * reducers);
        Self {
            open: vec![Default::default(); reducers],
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
        let (bytes, count) = &mut self.open[reducer];
        self.codec.encode(record, bytes)?;
        *count += 1;
        if bytes.len().max(*count as usize) >= self.block_size {
            self.close(reducer, output)
        } else {
            Ok(())
        }
    }

    /// Hands over the blocks that are still open.
    pub fn finish(mut self, output: &mut MapWriter) -> Result<()> {
        (0..self.open.len()).try_for_each(|reducer| self.close(reducer, output))
    }

    fn close(&mut self, reducer: usize, output: &mut MapWriter) -> Result<()> {
        let (bytes, count) = &mut self.open[reducer];
        if *count > 0 {
            output.push(
                reducer,
                RecordBlock::seal(bytes, std::mem::take(count), self.codec),
            )?;
            bytes.clear();
            bytes.shrink_to(2 * self.block_size);
        }
        Ok(())
    }
}
