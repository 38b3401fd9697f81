//! Steps that need no shuffle. A chain of them is one pass in one task.

mod batches;
mod cartesian;
mod coalesce;
mod each;
mod fallible;
mod pairs;
mod partitions;
mod pipe;
mod sample;
mod union;
mod zip;

use std::sync::Arc;

pub use partitions::Partition;
pub(super) use sample::seeded;

use super::{CHUNK, Chunks, Code, Rdd, Recipe, State};
use crate::Result;

impl<T: Send + 'static> Rdd<T> {
    /// Replaces each chunk by what `f` makes of it.
    pub(super) fn map_chunks<S: State, U: Send + 'static>(
        &self,
        recipe: Recipe,
        state: S,
        f: impl Fn(&S, Vec<T>) -> Result<Vec<U>> + Send + Sync + 'static,
    ) -> Rdd<U> {
        let state = (self.upstream(), Arc::new(state), Code::new(f));
        recipe.build(state, |(parent, state, f), partition, task| {
            let chunks = parent.compute(partition, task)?;
            Ok(Chunks::new(
                task,
                chunks.map(move |chunk| f(&state, chunk?)),
            ))
        })
    }

    /// Replaces each record by any number. However many that is, they go on a chunk at a time.
    fn expand<S: State, I>(
        &self,
        recipe: Recipe,
        state: S,
        f: impl Fn(&S, T) -> Result<I> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        let state = (self.upstream(), Arc::new(state), Code::new(f));
        recipe.build(state, |(parent, state, f), partition, task| {
            let mut chunks = parent.compute(partition, task)?;
            // What is left of the current input chunk, and of the items of the current record.
            let mut input = Vec::new().into_iter();
            let mut unfinished = None::<I::IntoIter>;

            Ok(Chunks::from_fn(task, move || {
                if input.len() == 0 && unfinished.is_none() {
                    let Some(chunk) = chunks.next() else {
                        return Ok(None);
                    };
                    input = chunk?.into_iter();
                }

                let mut output = Vec::with_capacity(CHUNK);
                loop {
                    let mut items = if let Some(items) = unfinished.take() {
                        items
                    } else if let Some(record) = input.next() {
                        f(&state, record)?.into_iter()
                    } else {
                        break;
                    };
                    output.extend(items.by_ref().take(CHUNK - output.len()));
                    if output.len() == CHUNK {
                        unfinished = Some(items);
                        break;
                    }
                }
                Ok(Some(output))
            }))
        })
    }

    /// [`map`](Self::map), as a part of another step.
    pub(super) fn map_as<S: State, U: Send + 'static>(
        &self,
        recipe: Recipe,
        state: S,
        f: impl Fn(&S, T) -> U + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.map_chunks(recipe, state, move |state, chunk| {
            Ok(chunk.into_iter().map(|record| f(state, record)).collect())
        })
    }

    /// [`filter_map`](Self::filter_map), as a part of another step.
    pub(super) fn filter_map_as<S: State, U: Send + 'static>(
        &self,
        recipe: Recipe,
        state: S,
        f: impl Fn(&S, T) -> Option<U> + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.map_chunks(recipe, state, move |state, chunk| {
            Ok(chunk
                .into_iter()
                .filter_map(|record| f(state, record))
                .collect())
        })
    }
}
