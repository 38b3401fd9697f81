//! Steps that see a whole partition.

use std::{fmt, panic, sync::Arc, vec};

use crate::{
    BoxError, Error, Rdd, Record,
    rdd::{Chunks, Code},
    step::Site,
};

/// The records of one partition, read as they are asked for.
///
/// If an earlier step fails, `next` unwinds with that error, as an exception would. It does not
/// just end, since a closure would take the records so far for all of them.
pub struct Partition<T> {
    index: usize,
    chunk: vec::IntoIter<T>,
    chunks: Chunks<T>,
}

impl<T> Partition<T> {
    pub(crate) fn new(index: usize, chunks: Chunks<T>) -> Self {
        Self {
            index,
            chunk: Vec::new().into_iter(),
            chunks,
        }
    }

    /// The partition's number, from 0.
    #[doc(alias = "partitionId")]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Moves on to the next chunk that is not empty, and returns its first record.
    #[cold]
    fn next_from_new_chunk(&mut self) -> Option<T> {
        for chunk in &mut self.chunks {
            self.chunk = match chunk {
                Ok(chunk) => chunk.into_iter(),
                Err(error) => panic::resume_unwind(Box::new(error)),
            };
            if let Some(record) = self.chunk.next() {
                return Some(record);
            }
        }
        None
    }
}

impl<T> Iterator for Partition<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.chunk.next().or_else(|| self.next_from_new_chunk())
    }
}

impl<T> fmt::Debug for Partition<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Partition({})", self.index)
    }
}

impl<T: Send + 'static> Rdd<T> {
    /// Replaces each partition by what `f` makes of it. Use it for what is set up once a task, such
    /// as a connection.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let sums = cx.range(0..6, 2).map_partitions(|numbers| [numbers.sum::<i64>()]);
    /// assert_eq!(sums.collect()?, [3, 12]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "mapPartitions")]
    #[track_caller]
    pub fn map_partitions<I>(
        &self,
        f: impl Fn(Partition<T>) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.map_partitions_with((), move |(), records| f(records))
    }

    /// [`map_partitions`](Self::map_partitions), with the partition's [index](Partition::index)
    /// first.
    #[doc(alias = "mapPartitionsWithIndex")]
    #[track_caller]
    pub fn map_partitions_with_index<I>(
        &self,
        f: impl Fn(usize, Partition<T>) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.map_partitions(move |records| f(records.index(), records))
    }

    /// [`map_partitions`](Self::map_partitions), with state.
    #[track_caller]
    pub fn map_partitions_with<S: Record, I>(
        &self,
        state: S,
        f: impl Fn(&S, Partition<T>) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.replace_partitions(
            Site::here("map_partitions"),
            state,
            move |state, records| Ok(f(state, records)),
        )
    }

    /// [`map_partitions`](Self::map_partitions), for a closure that can fail.
    #[track_caller]
    pub fn try_map_partitions<I, E>(
        &self,
        f: impl Fn(Partition<T>) -> Result<I, E> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
        E: Into<BoxError>,
    {
        self.try_map_partitions_with((), move |(), records| f(records))
    }

    /// [`try_map_partitions`](Self::try_map_partitions), with state.
    #[track_caller]
    pub fn try_map_partitions_with<S: Record, I, E>(
        &self,
        state: S,
        f: impl Fn(&S, Partition<T>) -> Result<I, E> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
        E: Into<BoxError>,
    {
        let site = Site::here("try_map_partitions");
        self.replace_partitions(site, state, move |state, records| {
            f(state, records).map_err(Error::closure)
        })
    }

    /// Each partition as one vector, which must fit in memory.
    #[track_caller]
    pub fn glom(&self) -> Rdd<Vec<T>> {
        self.replace_partitions(Site::here("glom"), (), |(), records| {
            Ok([records.collect()])
        })
    }

    /// The step behind every form of [`map_partitions`](Self::map_partitions).
    fn replace_partitions<S: Record, I>(
        &self,
        site: Site,
        state: S,
        f: impl Fn(&S, Partition<T>) -> crate::Result<I> + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        let state = (self.upstream(), Arc::new(state), Code::new(f));
        let recipe = self.narrow(site).positional();
        recipe.build(state, |(parent, state, f), partition, task| {
            let records = Partition::new(partition, parent.compute(partition, task)?);
            Ok(Chunks::of(task, f(&state, records)?.into_iter()))
        })
    }
}
