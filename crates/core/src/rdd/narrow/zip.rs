//! Pairing records, or whole partitions, by their position.

use std::{iter, ops::Range, sync::Arc};

use crate::{
    Error, Rdd, Record, Result,
    lineage::Partitions,
    rdd::{Chunks, Code, Partition, Recipe},
    step::Site,
};

impl<T: Send + 'static> Rdd<T> {
    /// Pairs each record with the one at its position in `other`.
    ///
    /// The two must have equally many partitions, and equally many records in each. Otherwise the
    /// action fails.
    #[track_caller]
    pub fn zip<U: Send + 'static>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let dependencies = vec![self.dependency(), other.dependency()];
        let recipe = Recipe::new(self.context(), Site::here("zip"), dependencies)
            .partitions(Partitions::Computed(Box::new(common_count)))
            .positional();

        let state = (self.upstream(), other.upstream());
        recipe.build(state, |(left, right), partition, task| {
            let mut lefts = left.compute(partition, task)?;
            let mut rights = Partition::new(partition, right.compute(partition, task)?);
            Ok(Chunks::from_fn(task, move || {
                next_zipped_chunk(&mut lefts, &mut rights)
            }))
        })
    }

    /// Replaces each partition, and the one with its number in `other`, by what `f` makes of the two.
    ///
    /// The two RDDs must have equally many partitions. Otherwise the action fails.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let (short, long) = (cx.range(0..2, 2), cx.range(10..14, 2));
    /// let merged = short.zip_partitions(&long, |few, many| few.chain(many));
    /// assert_eq!(merged.collect()?, [0, 10, 11, 1, 12, 13]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "zipPartitions")]
    #[track_caller]
    pub fn zip_partitions<U: Send + 'static, I>(
        &self,
        other: &Rdd<U>,
        f: impl Fn(Partition<T>, Partition<U>) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.zip_partitions_with(other, (), move |(), lefts, rights| f(lefts, rights))
    }

    /// [`zip_partitions`](Self::zip_partitions), with state.
    #[track_caller]
    pub fn zip_partitions_with<U: Send + 'static, S: Record, I>(
        &self,
        other: &Rdd<U>,
        state: S,
        f: impl Fn(&S, Partition<T>, Partition<U>) -> I + Send + Sync + 'static,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        let dependencies = vec![self.dependency(), other.dependency()];
        let recipe = Recipe::new(self.context(), Site::here("zip_partitions"), dependencies)
            .partitions(Partitions::Computed(Box::new(common_count)))
            .positional();

        let state = (
            self.upstream(),
            other.upstream(),
            Arc::new(state),
            Code::new(f),
        );
        recipe.build(state, |(left, right, state, f), partition, task| {
            let lefts = Partition::new(partition, left.compute(partition, task)?);
            let rights = Partition::new(partition, right.compute(partition, task)?);
            Ok(Chunks::of(task, f(&state, lefts, rights).into_iter()))
        })
    }

    /// Pairs each record with its position in the whole RDD, from 0. An earlier stage counts the
    /// partitions' records.
    #[doc(alias = "zipWithIndex", alias = "enumerate")]
    #[track_caller]
    pub fn zip_with_index(&self) -> Rdd<(T, u64)> {
        let site = Site::here("zip_with_index");
        let counting = self.narrow(site.part("count"));
        let counts = counting.build(self.upstream(), |parent, partition, task| {
            let count = parent.compute(partition, task)?.count_records()?;
            Ok(Chunks::of(task, iter::once(count)))
        });
        let (on_spans, spans) = counts.summarise_each(site.part("offsets"), index_spans);

        let recipe =
            Recipe::new(self.context(), site, vec![self.dependency(), on_spans]).positional();
        let state = (self.upstream(), spans);
        recipe.build(state, |(parent, spans), partition, task| {
            let mut indexes = spans.read(partition, task)?;
            let mut chunks = parent.compute(partition, task)?;
            Ok(Chunks::from_fn(task, move || {
                next_indexed_chunk(&mut indexes, &mut chunks)
            }))
        })
    }
}

/// The number of partitions that both sides of a `zip` must have.
fn common_count(counts: &[usize]) -> Result<usize> {
    if counts[0] != counts[1] {
        return Err(Error::Invalid(format!(
            "its sides have {} and {} partitions",
            counts[0], counts[1]
        )));
    }
    Ok(counts[0])
}

/// The next chunk of `lefts`, paired with as many of `rights`. The two must end together.
fn next_zipped_chunk<T, U>(
    lefts: &mut Chunks<T>,
    rights: &mut Partition<U>,
) -> Result<Option<Vec<(T, U)>>> {
    let uneven = || Error::Invalid("its sides have different numbers of records".into());
    let Some(chunk) = lefts.next() else {
        return match rights.next() {
            Some(_) => Err(uneven()),
            None => Ok(None),
        };
    };
    let pairs: Option<Vec<(T, U)>> = chunk?
        .into_iter()
        .map(|left| Some((left, rights.next()?)))
        .collect();
    pairs.map(Some).ok_or_else(uneven)
}

/// The indexes of each partition's records, given how many records each partition has.
fn index_spans(counts: Vec<u64>) -> Vec<Range<u64>> {
    let mut spans = Vec::with_capacity(counts.len());
    let mut start = 0;
    for count in counts {
        spans.push(start..start + count);
        start += count;
    }
    spans
}

/// The next of `chunks`, paired with as many of `indexes`. The two must end together.
fn next_indexed_chunk<T>(
    indexes: &mut Range<u64>,
    chunks: &mut Chunks<T>,
) -> Result<Option<Vec<(T, u64)>>> {
    match chunks.next().transpose()? {
        Some(chunk) if chunk.len() as u64 <= indexes.end - indexes.start => {
            Ok(Some(chunk.into_iter().zip(indexes).collect()))
        }
        None if indexes.is_empty() => Ok(None),
        _ => Err(Error::Invalid(
            "its input changed after it was counted; cache or checkpoint that first".into(),
        )),
    }
}
