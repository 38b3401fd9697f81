//! The unit that is stored and sent. What it holds is the business of its writer and its reader.

use std::{any::Any, borrow::Cow, sync::Arc};

use crate::Result;

/// Some records for one reducer, in whatever form is cheapest to hold.
pub trait Block: Any + Send + Sync {
    /// The number of records.
    fn records(&self) -> usize;

    /// The memory that holding it takes.
    fn bytes(&self) -> usize;

    /// Its form on disk.
    fn encode(&self) -> Result<Cow<'_, [u8]>>;
}

/// A block as it was pushed, or what [`Block::encode`] made of it.
pub enum Fetched {
    /// It never left memory.
    Held(Arc<dyn Block>),
    /// It was read from a file, or came from another process.
    Encoded(Vec<u8>),
}

/// A block that another process has encoded.
pub struct EncodedBlock {
    /// What [`Block::encode`] made there.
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
