//! What all the tasks of one process share.

use std::sync::Arc;

use crate::{Codec, budget::MemoryBudget, scratch::Scratch};

/// The memory and disk of one process.
#[derive(Debug)]
pub struct Resources {
    /// The memory that the process may hold.
    pub budget: Arc<MemoryBudget>,
    /// The folder for the process's shuffle and spill files.
    pub scratch: Scratch,
    /// Whether blocks go to disk even while the budget has room.
    pub always_to_disk: bool,
    /// How serde records are encoded.
    pub codec: Codec,
}
