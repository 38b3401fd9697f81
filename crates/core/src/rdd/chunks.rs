//! How records pass between the steps of one task.

use std::{iter, sync::Arc};

use super::CHUNK;
use crate::{
    Result,
    executor::Task,
    stack::{Deep, with_room},
    step::StepInfo,
};

/// The records of one partition, handed on by value, a chunk at a time. A chunk may be empty.
///
/// About [`CHUNK`] records make a virtual call for each chunk free, and stay in the processor's
/// cache.
pub struct Chunks<T> {
    chunks: Deep<Box<dyn Iterator<Item = Result<Vec<T>>> + Send>>,
    task: Task,
    maker: Option<Maker>,
}

/// The step and the partition that answer for a failure in making a chunk.
struct Maker {
    step: Arc<StepInfo>,
    partition: usize,
}

impl<T> Chunks<T> {
    /// Chunks that end in an error once `task` is cancelled.
    pub fn new(task: &Task, chunks: impl Iterator<Item = Result<Vec<T>>> + Send + 'static) -> Self {
        Self {
            chunks: Deep::new(Box::new(chunks.fuse())),
            task: task.clone(),
            maker: None,
        }
    }

    /// The chunks that `next` gives, until it gives `None`.
    pub fn from_fn(
        task: &Task,
        mut next: impl FnMut() -> Result<Option<Vec<T>>> + Send + 'static,
    ) -> Self {
        Self::new(task, iter::from_fn(move || next().transpose()))
    }

    /// Cuts `records` into chunks.
    pub(crate) fn of(task: &Task, records: impl Iterator<Item = T> + Send + 'static) -> Self {
        let mut records = records.fuse();
        Self::from_fn(task, move || {
            let chunk: Vec<T> = records.by_ref().take(CHUNK).collect();
            Ok(if chunk.is_empty() { None } else { Some(chunk) })
        })
    }

    /// The chunks of each of `parts` in turn. A part is opened when it is reached.
    pub fn concat(
        task: &Task,
        mut parts: impl Iterator<Item = Result<Self>> + Send + 'static,
    ) -> Self
    where
        T: 'static,
    {
        let mut part: Option<Self> = None;
        Self::from_fn(task, move || {
            loop {
                if let Some(chunk) = part.as_mut().and_then(Iterator::next) {
                    return chunk.map(Some);
                }
                // The finished part frees its memory before the next one is opened.
                part = None;
                let Some(next) = parts.next() else {
                    return Ok(None);
                };
                part = Some(next?);
            }
        })
    }

    /// Blames `step` for failures, unless the chunks are those of an earlier step, passed on.
    pub(super) fn made_by(mut self, step: &Arc<StepInfo>, partition: usize) -> Self {
        if self.maker.is_none() {
            let step = step.clone();
            self.maker = Some(Maker { step, partition });
        }
        self
    }

    /// Gives `each` every record, and stops at the first error.
    #[inline]
    pub(crate) fn try_each(self, mut each: impl FnMut(T) -> Result<()>) -> Result<()> {
        for chunk in self {
            chunk?.into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }

    /// Folds every record into `folded`.
    #[inline]
    pub(crate) fn fold_records<A>(
        self,
        mut folded: A,
        mut add: impl FnMut(A, T) -> A,
    ) -> Result<A> {
        for chunk in self {
            folded = chunk?.into_iter().fold(folded, &mut add);
        }
        Ok(folded)
    }

    /// The number of records.
    pub(crate) fn count_records(self) -> Result<u64> {
        self.map(|chunk| Ok(chunk?.len() as u64)).sum()
    }

    /// All the records.
    pub(crate) fn into_vec(self) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for chunk in self {
            records.append(&mut chunk?);
        }
        Ok(records)
    }
}

impl<T> Iterator for Chunks<T> {
    type Item = Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut next_chunk = || {
            self.task.check_cancelled()?;
            with_room(|| self.chunks.next()).transpose()
        };
        let chunk = match &self.maker {
            Some(maker) => maker.step.site.guard(maker.partition, next_chunk),
            None => next_chunk(),
        };
        chunk.transpose()
    }
}
