//! Running what the scheduler decides: the driver carries out its commands, and threads or
//! executors run the tasks.

mod attempt;
mod commands;
mod desk;
mod driver;
mod effects;
mod group;
mod job;
mod listeners;
mod task;
mod threads;
mod work;

pub use attempt::Fault;
pub(crate) use attempt::{Ended, Faults, attempt};
pub use desk::{Desk, Member};
pub(crate) use driver::{Backend, Driver};
pub(crate) use effects::{Receipt, Standing, Update, with_updates};
pub use group::JobGroup;
pub use job::{Job, Purpose};
pub(crate) use listeners::Listeners;
pub use task::Task;
pub(crate) use threads::Threads;
pub(crate) use work::{Output, Work, Write, WriteBlocks};
