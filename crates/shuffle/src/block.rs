//! Blocks: the unit in which records are stored and sent. Only a block's writer and its reader know
//! what its bytes mean.

use std::{any::Any, borrow::Cow, sync::Arc};

use crate::Result;

/// Some records for one reducer, in whatever form is cheapest to hold.
pub trait Block: Any + Send + Sync {
    /// The number of records.
    fn records(&self) -> usize;

    /// The memory that the block takes.
    fn bytes(&self) -> usize;

    /// The block's bytes, for a file or for another process.
    fn encode(&self) -> Result<Cow<'_, [u8]>>;
}

/// A block as it was pushed, or what [`Block::encode`] made of it.
pub enum Fetched {
    /// A block that never left memory.
    Held(Arc<dyn Block>),
    /// The bytes of a block that was read from a file, or came from another process.
    Encoded(Vec<u8>),
}

/// A block that another process has encoded.
pub struct EncodedBlock {
    /// What [`Block::encode`] made in the other process.
    pub bytes: Vec<u8>,
    /// The number of records.
    pub records: u32,
}

impl Block for EncodedBlock {
    fn records(&self) -> usize {
        self.records as usize
    }

    fn bytes(&self) -> usize {
        self.bytes.len()
    }

    fn encode(&self) -> Result<Cow<'_, [u8]>> {
        Ok(Cow::Borrowed(&self.bytes))
    }
}
