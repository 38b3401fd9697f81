//! How records pass between the steps of one task.

use std::{iter, sync::Arc};

use super::CHUNK;
use crate::{
    Result,
    execution::Task,
    lineage::{Deep, Header, with_room},
};

/// The records of one partition, handed on by value, a chunk at a time. A chunk may be empty.
///
/// About [`CHUNK`] records make a virtual call for each chunk free, and stay in the processor's
/// cache.
pub struct Chunks<T> {
    chunks: Deep<Box<dyn Iterator<Item = Result<Vec<T>>> + Send>>,
    task: Task,
    /// The step and the partition that answer for a failure in making a chunk.
    maker: Option<(Arc<Header>, usize)>,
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
    pub(crate) fn from_fn(
        task: &Task,
        mut next: impl FnMut() -> Result<Option<Vec<T>>> + Send + 'static,
    ) -> Self {
        Self::new(task, iter::from_fn(move || next().transpose()))
    }

    /// Cuts `records` into chunks.
    pub(crate) fn of(task: &Task, records: impl Iterator<Item = T> + Send + 'static) -> Self {
        let mut records = records.fuse();
        Self::from_fn(task, move || {
            Ok(
                Some(Vec::from_iter(records.by_ref().take(CHUNK)))
                    .filter(|chunk| !chunk.is_empty()),
            )
        })
    }

    /// The chunks of each of `parts` in turn. A part is opened when it is reached.
    pub(crate) fn concat(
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
                part = None;
                let Some(next) = parts.next() else {
                    return Ok(None);
                };
                part = Some(next?);
            }
        })
    }

    pub(super) fn made_by(mut self, header: &Arc<Header>, partition: usize) -> Self {
        self.maker
            .get_or_insert_with(|| (header.clone(), partition));
        self
    }

    /// Gives `each` every record, and stops at the first error.
    #[inline]
    pub(crate) fn try_each(self, mut each: impl FnMut(T) -> Result<()>) -> Result<()> {
        self.into_iter()
            .try_for_each(|chunk| chunk?.into_iter().try_for_each(&mut each))
    }

    /// Folds every record into `folded`.
    #[inline]
    pub(crate) fn fold_records<A>(
        mut self,
        folded: A,
        mut add: impl FnMut(A, T) -> A,
    ) -> Result<A> {
        self.try_fold(folded, |folded, chunk| {
            Ok(chunk?.into_iter().fold(folded, &mut add))
        })
    }

    /// The number of records.
    pub(crate) fn count_records(self) -> Result<u64> {
        self.map(|chunk| Ok(chunk?.len() as u64)).sum()
    }

    /// All the records.
    pub(crate) fn into_vec(self) -> Result<Vec<T>> {
        let mut records = Vec::new();
        self.into_iter()
            .try_for_each(|chunk| chunk.map(|mut chunk| records.append(&mut chunk)))?;
        Ok(records)
    }
}

impl<T> Iterator for Chunks<T> {
    type Item = Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut next = || {
            self.task
                .check_cancelled()
                .and_then(|()| with_room(|| self.chunks.next()).transpose())
        };
        match &self.maker {
            Some((header, partition)) => header.site.guard(*partition, next).transpose(),
            None => next().transpose(),
        }
    }
}
