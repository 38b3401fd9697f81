//! Python workers: processes that run a client's functions for the tasks of this process.
//!
//! A [`Program`] is all that a task needs to call one function. It travels to executors as a step's state
//! does. A task starts a [`Call`] on a worker from the pool, and the worker goes back there once the call
//! has ended. `python/fatwood/channel.py` describes what passes between them.

mod call;
mod frames;
mod package;
mod pool;
mod program;
mod worker;

pub(crate) use call::{Call, FAILURE, LENGTH_BYTES, Request};
pub(crate) use frames::{map_batches, scalar_function, table_function};
pub use package::unpack;
pub(crate) use pool::end_workers_of;
pub(crate) use program::{Attachment, Interpreter, Program, Role, Surroundings, Updates};
