//! What passes between the driver and executors in other processes, apart from how bytes get there.
//!
//! The driver sends an [`Order`] to run a task, which names the *package* of the task's stage. A small
//! package comes with an executor's first such order, and the executor asks for any other once. It
//! asks for whatever else the task turns out to need, reads blocks from its peers, and sends a
//! [`Reply`]. The driver alone knows where each output lies, and frees an output by dropping its
//! [`Lease`].
//!
//! `fatwood-cluster` carries these messages, by implementing [`Executors`] and [`Link`]. The master
//! `local-strict` implements both inside one process.

mod lease;
mod messages;
mod package;
mod sealed;
mod updates;

use std::sync::mpsc::Receiver;

pub(crate) use lease::{Lease, StoredBlocks};
pub use messages::{
    BlockRequest, Fault, MapSummary, Order, Piece, Product, Question, Reply, TaskDescription,
};
pub(crate) use messages::{CachedOutput, Location, Topic};
pub(crate) use package::{AnyStep, PackageContents, PluginReference, new_shared_id};
pub use sealed::{Sealed, Unseal};
pub(crate) use updates::{Receipt, SealedUpdate, Standing, Update};

use crate::{Result, scheduler::ExecutorId};

/// The driver's way to its executors. Their news comes back through the
/// [`DriverEndpoint`](crate::driver::DriverEndpoint).
pub trait Executors: Send + Sync {
    /// Queues an order for one executor, or for all. It never blocks, and each executor gets its
    /// orders in turn.
    fn send(&self, to: Option<ExecutorId>, order: Order);

    /// Ends the executors, and waits a little for them to clean up.
    fn stop(&self);
}

/// An executor's way to its driver and its peers.
pub trait Link: Send + Sync {
    /// Reports the end of an attempt. It never blocks for the driver.
    fn reply(&self, reply: Reply);

    /// Asks the driver, and waits for the answer.
    fn ask(&self, question: Question) -> Result<Vec<u8>>;

    /// Starts to fetch what `holder` [serves](crate::executor::Executor::serve). An error says why
    /// the holder cannot be reached.
    fn fetch(
        &self,
        holder: ExecutorId,
        request: BlockRequest,
    ) -> Receiver<Result<Vec<Piece>, String>>;
}
