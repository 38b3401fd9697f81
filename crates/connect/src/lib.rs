//! A Spark Connect server on fatwood's engine, with the Python workers that run a client's functions.
//!
//! This crate serves the `fatwood` command. Nothing in it is promised to stay.
//!
//! Each module imports only from those before it. `protocol` has the messages, and `data` turns their
//! types, values and Arrow batches into the engine's. `python` runs workers. `session` is what the
//! server keeps of one client. `plan` turns a relation into a DataFrame, and `requests` answers what
//! a client asks. `rdd` serves PySpark's `RDD` class, and `server` speaks gRPC.

mod data;
mod error;
mod plan;
mod protocol;
mod python;
mod rdd;
mod requests;
mod server;
mod session;

pub use python::unpack;
pub use server::{Listener, Options, Server, Start, Tls};
