//! Bringing records to the caller.

use std::{fmt, ops::Range, sync::Arc, vec};

use fatwood_shuffle::internal::{MapOutput, RecordWriter, decode_records};

use crate::{
    Rdd, Record, Result,
    lineage::{Partitions, Portion},
    rdd::{Chunks, Job},
    step::Site,
};

/// Each round of `take` runs this many times the partitions of all rounds before it.
const TAKE_GROWTH_FACTOR: usize = 3;

impl<T: Send + 'static> Rdd<T> {
    /// The number of records.
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        let counts = self.run(Site::here("count"), (), |(), chunks, _| {
            chunks.count_records()
        })?;
        Ok(counts.into_iter().sum())
    }

    /// An RDD of only these partitions, numbered from 0.
    #[doc(hidden)]
    pub fn only(&self, site: Site, partitions: Range<usize>) -> Self {
        let reads = move |partition, _: &_| (0, Portion::one(partitions.start + partition));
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
        for mut part in parts {
            records.append(&mut part);
        }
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
            let end = partitions.min(start + (start * TAKE_GROWTH_FACTOR).max(1));
            let wanted = count - records.len();
            let round = self.only(site.clone(), start..end);
            let parts = round.run(site.clone(), wanted, |&wanted, chunks, _| {
                first_records(chunks, wanted)
            })?;
            records.extend(parts.into_iter().flatten().take(wanted));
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

/// The first `count` records of a partition. No chunk is computed beyond the last that is needed.
fn first_records<T>(mut chunks: Chunks<T>, count: usize) -> Result<Vec<T>> {
    let mut records = Vec::new();
    while records.len() < count
        && let Some(chunk) = chunks.next()
    {
        records.extend(chunk?.into_iter().take(count - records.len()));
    }
    Ok(records)
}

/// The records of [`Rdd::iter`].
#[must_use]
pub struct Iter<T> {
    /// The job that computes the records. `None` after the last record, or an error.
    job: Option<Job>,
    blocks: Option<UnreadBlocks>,
    /// What is left of the block that was read last.
    records: vec::IntoIter<T>,
}

/// The output of the partition that is being read, and the positions of its blocks still to read.
struct UnreadBlocks {
    output: Arc<MapOutput>,
    positions: Range<usize>,
}

impl<T: Record> Iter<T> {
    fn next_block(&mut self) -> Result<Option<Vec<T>>> {
        loop {
            if let Some(UnreadBlocks { output, positions }) = &mut self.blocks
                && let Some(position) = positions.next()
            {
                return Ok(Some(decode_records(&output.fetch(position)?)?));
            }
            let Some(output) = self.job.as_mut().and_then(Iterator::next).transpose()? else {
                return Ok(None);
            };
            let positions = output.positions(0..1);
            self.blocks = Some(UnreadBlocks { output, positions });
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
                    self.job = None;
                    self.blocks = None;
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
