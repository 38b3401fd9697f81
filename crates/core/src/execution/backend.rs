//! Where tasks run.

use super::attempt::Assignment;
use crate::{Error, Result};

/// A set of slots. The scheduler never launches more tasks than there are slots, so nothing queues here.
pub(crate) trait Backend: Send + Sync {
    fn slots(&self) -> usize;

    /// Starts the attempt and returns at once. The attempt reports its own end to the driver.
    fn launch(&self, assignment: Assignment);
}

/// Threads in this process.
pub(crate) struct Threads(rayon::ThreadPool);

impl Threads {
    pub fn start(threads: usize) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(32 << 20)
            .thread_name(|index| format!("fatwood-{index}"))
            .build();
        pool.map(Self).map_err(|cause| Error::Invalid(format!("cannot start {threads} threads: {cause}")))
    }
}

impl Backend for Threads {
    fn slots(&self) -> usize {
        self.0.current_num_threads()
    }

    fn launch(&self, assignment: Assignment) {
        self.0.spawn(|| assignment.run());
    }
}
