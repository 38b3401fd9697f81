//! The calls that run a job.

use super::{Rdd, Record};
use crate::{Result, execution::Job};

impl<T: Send + 'static> Rdd<T> {
    /// The number of records.
    pub fn count(&self) -> Result<u64> {
        let job =
            Job::start(self, usize::MAX, |chunks, _| chunks.map(|chunk| Ok(chunk?.len() as u64)).sum::<Result<u64>>())?;
        Ok(job.finish()?.into_iter().sum())
    }
}

impl<T: Record> Rdd<T> {
    /// Every record, in partition order.
    pub fn collect(&self) -> Result<Vec<T>> {
        let job = Job::start(self, usize::MAX, |chunks, _| chunks.collect::<Result<Vec<_>>>())?;
        Ok(job.finish()?.into_iter().flatten().flatten().collect())
    }
}
