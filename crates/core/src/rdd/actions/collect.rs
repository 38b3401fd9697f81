//! Bringing records to the caller.

use std::{fmt, ops::Range, sync::Arc, vec};

use fatwood_shuffle::internal::{MapOutput, RecordWriter, decode_records};

use crate::{
    Rdd, Record, Result,
    execution::Job,
    lineage::{Partitions, Portion, Site},
};

/// Each round of `take` runs this many times the partitions of all rounds before it.
const GROWTH: usize = 3;

impl<T: Send + 'static> Rdd<T> {
    /// The number of records.
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        Ok(self
            .run(Site::here("count"), (), |(), chunks, _| {
                chunks.count_records()
            })?
            .into_iter()
            .sum())
    }

    /// Some of its partitions.
    #[doc(hidden)]
    pub fn only(&self, site: Site, partitions: Range<usize>) -> Self {
        let reads = move |own, _: &_| (0, Portion::one(partitions.start + own));
        let recipe = self
            .narrow(site)
            .partitions(Partitions::Fixed(partitions.len()))
            .reading(reads);
        recipe.build(
            (self.upstream(), partitions.start),
            |(parent, start), partition, task| parent.compute(start + partition, task),
        )
    }
}

impl<T: Record> Rdd<T> {
    /// Every record, in partition order. They must fit in memory; [`iter`](Self::iter) streams
    /// them.
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>> {
        let parts = self.run(Site::here("collect"), (), |(), chunks, _| chunks.into_vec())?;
        let mut records = Vec::with_capacity(parts.iter().map(Vec::len).sum());
        parts
            .into_iter()
            .for_each(|mut part| records.append(&mut part));
        Ok(records)
    }

    /// The first `count` records. It runs one partition, and more only if that has too few.
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        let site = Site::here("take");
        let partitions = self.num_partitions()?;
        let mut records = Vec::new();
        let mut start = 0;
        while records.len() < count && start < partitions {
            let end = partitions.min(start + (start * GROWTH).max(1));
            let parts = self.only(site.clone(), start..end).run(
                site.clone(),
                count - records.len(),
                |&wanted, mut chunks, _| {
                    let mut first = Vec::new();
                    while first.len() < wanted
                        && let Some(chunk) = chunks.next()
                    {
                        first.extend(chunk?.into_iter().take(wanted - first.len()));
                    }
                    Ok(first)
                },
            )?;
            records.extend(parts.into_iter().flatten().take(count - records.len()));
            start = end;
        }
        Ok(records)
    }

    /// The first record, if there is any.
    #[doc(alias = "isEmpty")]
    #[track_caller]
    pub fn first(&self) -> Result<Option<T>> {
        Ok(self.take(1)?.pop())
    }

    /// Every record, in order, as it is asked for. Tasks stay a little ahead, and spill what they
    /// cannot hold.
    ///
    /// Dropping the iterator cancels the job. It ends after an error.
    #[doc(alias = "toLocalIterator")]
    #[track_caller]
    pub fn iter(&self) -> Result<Iter<T>> {
        let job = Job::stream(self, Site::here("iter"), |(), chunks, task, _, output| {
            let mut records = RecordWriter::new(1, task.resources());
            chunks.try_each(|record| Ok(records.push(0, &record, output)?))?;
            Ok(records.finish(output)?)
        })?;
        Ok(Iter {
            job: Some(job),
            blocks: None,
            records: Vec::new().into_iter(),
        })
    }
}

/// The records of [`Rdd::iter`].
#[must_use]
pub struct Iter<T> {
    job: Option<Job>,
    blocks: Option<(Arc<MapOutput>, Range<usize>)>,
    records: vec::IntoIter<T>,
}

impl<T: Record> Iter<T> {
    fn next_block(&mut self) -> Result<Option<Vec<T>>> {
        loop {
            if let Some((output, positions)) = &mut self.blocks
                && let Some(position) = positions.next()
            {
                return Ok(Some(decode_records(&output.fetch(position)?)?));
            }
            let Some(output) = self.job.as_mut().and_then(Iterator::next).transpose()? else {
                return Ok(None);
            };
            self.blocks = Some((output.clone(), output.positions(0..1)));
        }
    }
}

impl<T: Record> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        while self.records.len() == 0 {
            match self.next_block() {
                Ok(Some(records)) => self.records = records.into_iter(),
                end => {
                    (self.job, self.blocks) = (None, None);
                    return end.err().map(Err);
                }
            }
        }
        self.records.next().map(Ok)
    }
}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
