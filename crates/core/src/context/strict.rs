//! The master `local-strict`: one executor inside the driver's process. Everything is encoded as for
//! a cluster, so the same things are refused.

use std::sync::{Arc, mpsc::Receiver};

use fatwood_shuffle::internal::Resources;

use crate::{
    Result,
    driver::DriverEndpoint,
    executor::Executor,
    protocol::{BlockRequest, Executors, Link, Order, Piece, Question, Reply},
    scheduler::ExecutorId,
};

/// The id of the one executor of a local master.
pub(super) const LOCAL_EXECUTOR: ExecutorId = 0;

/// Hands the driver's orders straight to an executor.
pub(super) struct InProcessExecutor(Arc<Executor>);

impl InProcessExecutor {
    pub fn start(
        driver: DriverEndpoint,
        threads: usize,
        resources: Arc<Resources>,
    ) -> Result<Arc<dyn Executors>> {
        let link = Box::new(driver);
        let executor = Executor::start(LOCAL_EXECUTOR, threads, resources, link, false)?;
        Ok(Arc::new(Self(executor)))
    }
}

impl Executors for InProcessExecutor {
    fn send(&self, _: Option<ExecutorId>, order: Order) {
        self.0.obey(order);
    }

    fn stop(&self) {}
}

impl Link for DriverEndpoint {
    fn reply(&self, reply: Reply) {
        self.attempt_ended(LOCAL_EXECUTOR, reply);
    }

    fn ask(&self, question: Question) -> Result<Vec<u8>> {
        self.answer(question)
    }

    fn fetch(&self, _: ExecutorId, _: BlockRequest) -> Receiver<Result<Vec<Piece>, String>> {
        unreachable!("the only executor has no peer")
    }
}
