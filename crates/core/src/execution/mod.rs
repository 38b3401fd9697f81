//! Running what the scheduler decides: the driver carries out its commands, and a backend runs the tasks.

mod attempt;
mod backend;
mod driver;
mod effects;
mod group;
mod job;
mod listeners;
mod task;

pub use attempt::Fault;
pub(crate) use attempt::Faults;
pub(crate) use backend::Threads;
pub(crate) use driver::Driver;
pub(crate) use effects::{Receipt, Standing, Update, with_updates};
pub(crate) use group::JobGroup;
pub use job::Job;
pub(crate) use listeners::Listeners;
pub use task::Task;
