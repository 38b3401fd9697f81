//! The calls that run a job. Each blocks until it has ended.

mod collect;
mod each;
mod fold;
mod keyed;
mod rank;
mod save;
#[cfg(any(feature = "csv", feature = "parquet"))]
mod save_table;
mod spawn;
mod stats;
mod sum;

use std::sync::Arc;

pub use collect::Iter;
pub use save::Output;
pub use spawn::Pending;
pub use stats::{Number, Stats};

use super::{Chunks, Code, Rdd, Record, State};
use crate::{
    Result,
    executor::Task,
    rdd::{Job, Purpose},
    step::Site,
};

impl<T: Send + 'static> Rdd<T> {
    /// What `work` makes of each partition, in order.
    fn run<S: State, R: Record>(
        &self,
        site: Site,
        state: S,
        work: impl Fn(&S, Chunks<T>, &Task) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        self.run_for(Purpose::Results, site, state, work)
    }

    /// [`run`](Self::run), for a job whose purpose may be its effects and not its results.
    fn run_for<S: State, R: Record>(
        &self,
        purpose: Purpose,
        site: Site,
        state: S,
        work: impl Fn(&S, Chunks<T>, &Task) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let state = (Arc::new(state), Code::new(work));
        Job::run(self, site, purpose, state, |(state, work), chunks, task| {
            work(&state, chunks, task)
        })
    }
}
