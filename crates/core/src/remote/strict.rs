//! One executor inside the driver's process. Everything is encoded as for a cluster, so the same
//! things are refused.

use std::sync::{Arc, mpsc::Receiver};

use fatwood_shuffle::internal::Resources;

use super::{BlockRequest, Executors, Link, Order, Piece, Question, Reply, Worker};
use crate::{Result, execution::Desk, scheduler::ExecutorId};

const ONLY: ExecutorId = 0;

pub(crate) struct Strict(Arc<Worker>);

impl Strict {
    pub fn start(
        desk: Desk,
        threads: usize,
        resources: Arc<Resources>,
    ) -> Result<Arc<dyn Executors>> {
        Ok(Arc::new(Self(Worker::start(
            ONLY,
            threads,
            resources,
            Box::new(desk),
            false,
        )?)))
    }
}

impl Executors for Strict {
    fn send(&self, _: Option<ExecutorId>, order: Order) {
        self.0.obey(order);
    }

    fn stop(&self) {}
}

impl Link for Desk {
    fn reply(&self, reply: Reply) {
        self.hear(ONLY, reply);
    }

    fn ask(&self, question: Question) -> Result<Vec<u8>> {
        self.answer(question)
    }

    fn fetch(&self, _: ExecutorId, _: BlockRequest) -> Receiver<Result<Vec<Piece>, String>> {
        unreachable!("the only executor has no peer")
    }
}
