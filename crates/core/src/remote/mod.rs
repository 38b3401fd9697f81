//! Tasks in another process, apart from how bytes get there.
//!
//! The driver sends an [`Order`] that names a stage's [`Package`]. The executor's [`Worker`] asks
//! for the package once, asks for what else a task turns out to need, reads blocks from its peers,
//! and sends a [`Reply`]. The driver alone knows where each output lies, and frees it by dropping a
//! [`Lease`].
//!
//! `fatwood-cluster` supplies the two seams, [`Executors`] and [`Link`]. [`Strict`] supplies them
//! inside one process.

mod fetch;
mod lease;
mod messages;
mod package;
mod sealed;
mod strict;
mod supply;
mod worker;

use std::sync::mpsc::Receiver;

pub(crate) use fetch::Fetch;
pub(crate) use lease::{Held, Lease};
pub(crate) use messages::{About, Location};
pub use messages::{Assigned, BlockRequest, MapSummary, Order, Piece, Product, Question, Reply};
pub(crate) use package::{
    Attachment, Package, Part, Portable, Values, is_packing, new_id, unpacked, with_packer,
};
pub use sealed::{Sealed, Unseal};
pub(crate) use strict::Strict;
pub(crate) use supply::Supply;
pub use worker::Worker;
pub(crate) use worker::{Away, current_task};

use crate::{Result, scheduler::ExecutorId};

/// The driver's way to its executors. Their news comes back through a
/// [`Desk`](crate::execution::Desk).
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

    /// Waits for the driver's answer.
    fn ask(&self, question: Question) -> Result<Vec<u8>>;

    /// Starts to fetch what `holder` [serves](Worker::serve). An error says why it cannot be
    /// reached.
    fn fetch(
        &self,
        holder: ExecutorId,
        request: BlockRequest,
    ) -> Receiver<Result<Vec<Piece>, String>>;
}
