//! How records pass between the steps of one task.

use crate::{
    Result,
    execution::Task,
    lineage::{Deep, with_room},
};

/// Enough to make a virtual call per chunk free, and few enough to stay in the processor's cache.
pub(crate) const CHUNK: usize = 1024;

/// The records of one partition, handed on by value, a chunk at a time. A chunk may be empty.
pub struct Chunks<T> {
    chunks: Deep<Box<dyn Iterator<Item = Result<Vec<T>>> + Send>>,
    task: Task,
}

impl<T> Chunks<T> {
    /// Chunks that end in an error once `task` is cancelled.
    pub fn new(task: &Task, chunks: impl Iterator<Item = Result<Vec<T>>> + Send + 'static) -> Self {
        Self { chunks: Deep::new(Box::new(chunks)), task: task.clone() }
    }
}

impl<T> Iterator for Chunks<T> {
    type Item = Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.task.check_cancelled() {
            Ok(()) => with_room(|| self.chunks.next()),
            Err(cancelled) => Some(Err(cancelled)),
        }
    }
}
