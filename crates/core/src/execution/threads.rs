//! The threads that run one process's tasks. It is never given more tasks than it has threads, so
//! nothing queues here.

use crate::{Error, Result};

pub(crate) struct Threads(rayon::ThreadPool);

impl Threads {
    pub fn start(threads: usize) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(32 << 20)
            .thread_name(|index| format!("fatwood-{index}"))
            .build();
        pool.map(Self)
            .map_err(|cause| Error::Invalid(format!("cannot start {threads} threads: {cause}")))
    }

    pub fn spawn(&self, attempt: impl FnOnce() + Send + 'static) {
        self.0.spawn(attempt);
    }
}
