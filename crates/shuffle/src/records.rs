//! Serde records in blocks. They are encoded even in memory, so that no result depends on memory pressure.

use std::{any::Any, borrow::Cow};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    budget::{MemoryBudget, Reservation},
    map_output::{Block, Fetched, MapWriter},
};

/// The records, then their number in four bytes.
struct Encoded(Vec<u8>);

fn split_count(block: &[u8]) -> (&[u8], usize) {
    block.split_last_chunk().map_or((&[], 0), |(records, count)| (records, u32::from_le_bytes(*count) as usize))
}

impl Block for Encoded {
    fn records(&self) -> usize {
        split_count(&self.0).1
    }

    fn bytes(&self) -> usize {
        self.0.capacity()
    }

    fn encode(&self) -> Result<Cow<'_, [u8]>> {
        Ok(Cow::Borrowed(&self.0))
    }
}

/// Gathers records into a block for each reducer.
pub struct RecordWriter {
    open: Vec<(Vec<u8>, u32)>,
    block_size: usize,
    _reservation: Reservation,
}

impl RecordWriter {
    /// The open blocks together take a small part of a task's memory.
    pub fn new(reducers: usize, budget: &std::sync::Arc<MemoryBudget>) -> Self {
        let block_size = (budget.task_share() / 16 / reducers).clamp(1 << 10, 128 << 10);
        let mut reservation = budget.working();
        reservation.grow(block_size * reducers);
        Self { open: vec![Default::default(); reducers], block_size, _reservation: reservation }
    }

    /// Adds one record.
    #[inline]
    pub fn push<T: Serialize>(&mut self, reducer: usize, record: &T, output: &mut MapWriter) -> Result<()> {
        let (bytes, count) = &mut self.open[reducer];
        postcard::to_io(record, &mut *bytes).map_err(encoding)?;
        *count += 1;
        if bytes.len().max(*count as usize) >= self.block_size { self.close(reducer, output) } else { Ok(()) }
    }

    /// Hands over the blocks that are still open.
    pub fn finish(mut self, output: &mut MapWriter) -> Result<()> {
        (0..self.open.len()).try_for_each(|reducer| self.close(reducer, output))
    }

    fn close(&mut self, reducer: usize, output: &mut MapWriter) -> Result<()> {
        let (bytes, count) = &mut self.open[reducer];
        if *count > 0 {
            output.push(reducer, Encoded([bytes, &std::mem::take(count).to_le_bytes()[..]].concat()))?;
            bytes.clear();
        }
        Ok(())
    }
}

/// The records of a block that a [`RecordWriter`] made.
pub fn decode_records<T: DeserializeOwned>(block: &Fetched) -> Result<Vec<T>> {
    let (bytes, count) = split_count(match block {
        Fetched::Encoded(bytes) => bytes,
        Fetched::Held(block) => match (&**block as &dyn Any).downcast_ref() {
            Some(Encoded(bytes)) => bytes,
            None => return Err(encoding("the block does not hold records")),
        },
    });
    let mut decoder = postcard::Deserializer::from_bytes(bytes);
    let mut records = Vec::with_capacity(count);
    for _ in 0..count {
        records.push(T::deserialize(&mut decoder).map_err(encoding)?);
    }
    match decoder.finalize().map_err(encoding)? {
        [] => Ok(records),
        _ => Err(encoding("it reads back shorter than it was written")),
    }
}

pub(crate) fn encoded_size<T: Serialize>(record: &T) -> usize {
    postcard::experimental::serialized_size(record).unwrap_or(0)
}

fn encoding(cause: impl ToString) -> Error {
    Error::Encoding(cause.to_string())
}
