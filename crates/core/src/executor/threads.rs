//! The threads that run one process's tasks.

use crate::{Error, Result};

const STACK_BYTES: usize = 32 << 20;

/// A pool that is never given more tasks than it has threads, so that nothing queues in it.
pub(crate) struct Threads(rayon::ThreadPool);

impl Threads {
    pub fn start(threads: usize) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("fatwood-{index}"))
            .build()
            .map_err(|cause| Error::Invalid(format!("cannot start {threads} threads: {cause}")))?;
        Ok(Self(pool))
    }

    pub fn spawn(&self, attempt: impl FnOnce() + Send + 'static) {
        self.0.spawn(attempt);
    }
}
