//! The threads that run one process's tasks. It is never given more tasks than it has threads, so nothing queues here.

use crate::{Error, Result};

const MAX_THREADS: usize = 4096;

pub(crate) struct Threads(rayon::ThreadPool);

impl Threads {
    pub fn start(threads: usize) -> Result<Self> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Invalid(format!("the number of threads must be from 1 to {MAX_THREADS}")));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(32 << 20)
            .thread_name(|index| format!("fatwood-{index}"))
            .build();
        pool.map(Self).map_err(|cause| Error::Invalid(format!("cannot start {threads} threads: {cause}")))
    }

    pub fn spawn(&self, attempt: impl FnOnce() + Send + 'static) {
        self.0.spawn(attempt);
    }
}
