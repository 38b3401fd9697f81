//! Running closures for their effects. After a failure, an effect happens again.

use crate::{BoxError, Error, Partition, Rdd, Record, Result, rdd::Purpose, step::Site};

impl<T: Send + 'static> Rdd<T> {
    /// Calls `f` with each record, in the tasks. A task that is retried calls it again for the same
    /// records.
    #[doc(alias = "foreach")]
    #[track_caller]
    pub fn for_each(&self, f: impl Fn(T) + Send + Sync + 'static) -> Result<()> {
        self.for_each_with((), move |(), record| f(record))
    }

    /// [`for_each`](Self::for_each), with state.
    #[track_caller]
    pub fn for_each_with<S: Record>(
        &self,
        state: S,
        f: impl Fn(&S, T) + Send + Sync + 'static,
    ) -> Result<()> {
        let site = Site::here("for_each");
        self.run_for(Purpose::Effects, site, state, move |state, chunks, _| {
            chunks.fold_records((), |(), record| f(state, record))
        })?;
        Ok(())
    }

    /// Calls `f` with each partition, in the tasks.
    #[doc(alias = "foreachPartition")]
    #[track_caller]
    pub fn for_each_partition(
        &self,
        f: impl Fn(Partition<T>) + Send + Sync + 'static,
    ) -> Result<()> {
        self.try_for_each_partition_with((), move |(), records| {
            f(records);
            Ok::<(), Error>(())
        })
    }

    /// [`for_each_partition`](Self::for_each_partition), for a closure that can fail.
    #[track_caller]
    pub fn try_for_each_partition<E: Into<BoxError>>(
        &self,
        f: impl Fn(Partition<T>) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<()> {
        self.try_for_each_partition_with((), move |(), records| f(records))
    }

    /// [`try_for_each_partition`](Self::try_for_each_partition), with state.
    #[track_caller]
    pub fn try_for_each_partition_with<S: Record, E: Into<BoxError>>(
        &self,
        state: S,
        f: impl Fn(&S, Partition<T>) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<()> {
        let site = Site::here("for_each_partition");
        self.run_for(Purpose::Effects, site, state, move |state, chunks, task| {
            f(state, Partition::new(task.partition(), chunks)).map_err(Error::closure)
        })?;
        Ok(())
    }
}
