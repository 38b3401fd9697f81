//! PySpark's `RDD` class on the engine's lineage, scheduler and shuffle.
//!
//! That class does its work in Python. Beneath it the engine only moves [`Frames`] between workers, files
//! and shuffles. `python/fatwood/gateway.py` sends the [`Order`]s that build and run such RDDs.

mod application;
mod jobs;
mod orders;
mod steps;

pub(crate) use application::{Application, Host};
pub(crate) use jobs::Jobs;
pub(crate) use orders::{Envelope, Order, SessionName};

/// One batch of Python's records as its serializer has written it: one or more frames, each after its
/// length in four bytes.
type Frames = serde_bytes::ByteBuf;
