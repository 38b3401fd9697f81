//! Running what the scheduler decides: the driver carries out its commands, and a backend runs the tasks.

mod backend;
mod driver;
mod job;
mod task;

pub(crate) use backend::Threads;
pub(crate) use driver::{Driver, Hooks};
pub use job::Job;
pub use task::{Fault, Task};
