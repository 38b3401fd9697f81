//! Pairing records by their position.

use std::iter;

use crate::{
    Error, Rdd,
    lineage::{Partitions, Site},
    rdd::{Chunks, Partition, Recipe},
};

impl<T: Send + 'static> Rdd<T> {
    /// Pairs each record with the one at its position in `other`.
    ///
    /// The two must have equally many partitions, and equally many records in each. Otherwise the
    /// action fails.
    #[track_caller]
    pub fn zip<U: Send + 'static>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let same_count = |counts: &[usize]| match counts[0] == counts[1] {
            true => Ok(counts[0]),
            false => Err(Error::Invalid(format!(
                "its sides have {} and {} partitions",
                counts[0], counts[1]
            ))),
        };
        Recipe::new(
            self.context(),
            Site::here("zip"),
            vec![self.dependency(), other.dependency()],
        )
        .partitions(Partitions::Found(Box::new(same_count)))
        .positional()
        .build(
            (self.upstream(), other.upstream()),
            |(left, right), partition, task| {
                let mut lefts = left.compute(partition, task)?;
                let mut rights = Partition::new(partition, right.compute(partition, task)?);
                let uneven =
                    || Error::Invalid("its sides have different numbers of records".into());
                Ok(Chunks::from_fn(task, move || match lefts.next() {
                    Some(chunk) => {
                        let pairs = chunk?.into_iter().map(|left| Some((left, rights.next()?)));
                        pairs.collect::<Option<_>>().map(Some).ok_or_else(uneven)
                    }
                    None => rights.next().map_or(Ok(None), |_| Err(uneven())),
                }))
            },
        )
    }

    /// Pairs each record with its position in the whole RDD, from 0. An earlier stage counts the
    /// partitions' records.
    #[doc(alias = "zipWithIndex", alias = "enumerate")]
    #[track_caller]
    pub fn zip_with_index(&self) -> Rdd<(T, u64)> {
        let site = Site::here("zip_with_index");
        let counts =
            self.narrow(site.part("count"))
                .build(self.upstream(), |parent, partition, task| {
                    Ok(Chunks::of(
                        task,
                        iter::once(parent.compute(partition, task)?.count_records()?),
                    ))
                });
        let (on_spans, spans) = counts.summarise_each(site.part("offsets"), |counts| {
            counts
                .into_iter()
                .scan(0, |end, count| {
                    Some(std::mem::replace(end, *end + count)..*end)
                })
                .collect()
        });
        let recipe =
            Recipe::new(self.context(), site, vec![self.dependency(), on_spans]).positional();
        recipe.build((self.upstream(), spans), |(parent, spans), partition, task| {
            let mut indexes = spans.read(partition, task)?;
            let mut chunks = parent.compute(partition, task)?;
            Ok(Chunks::from_fn(task, move || match chunks.next().transpose()? {
                Some(chunk) if chunk.len() as u64 <= indexes.end - indexes.start => {
                    Ok(Some(chunk.into_iter().zip(&mut indexes).collect()))
                }
                None if indexes.is_empty() => Ok(None),
                _ => {
                    Err(Error::Invalid("its input changed after it was counted; cache or checkpoint that first".into()))
                }
            }))
        })
    }
}
