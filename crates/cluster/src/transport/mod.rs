//! gRPC between the processes of one job. Every call is a stream of messages each way, of any size.
//!
//! A message chooses the code that runs, so the order is fixed: TLS proves that both ends have the
//! job's secret, then the server compares the builds, and only then is anything decoded. That holds
//! on loopback too, where another user could otherwise pose as the driver. HTTP/2 pings are the
//! heartbeats.

mod build;
mod chunks;
mod client;
mod credentials;
mod server;

use std::{error::Error, iter};

pub use chunks::{Incoming, encode};
pub use client::Client;
pub use credentials::Credentials;
pub use server::{Call, Handler, Messages, Server, just};

/// How many bytes a sender may be ahead on one call.
const STREAM_WINDOW: u32 = 4 << 20;
/// How many bytes a sender may be ahead on one connection.
const CONNECTION_WINDOW: u32 = 64 << 20;
/// How many pings fit into the timeout.
const PINGS_PER_TIMEOUT: u32 = 8;

/// A runtime for the network of a process that runs this many tasks.
pub fn runtime(threads: usize) -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads((threads / 4).clamp(1, 8))
        .max_blocking_threads(threads + 4)
        .thread_stack_size(8 << 20)
        .thread_name("fatwood-net")
        .enable_all()
        .build()
}

/// `error` and its sources, from the outermost in.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The message of the innermost source of `error`, which is the only one that says what happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = causes(error).last().unwrap_or(error);
    let message = match innermost.downcast_ref::<tonic::Status>() {
        Some(status) => status.message().to_owned(),
        None => innermost.to_string(),
    };
    // That is how rustls describes a process that has ended.
    if message.contains("close_notify") {
        "the other side has gone".into()
    } else {
        message
    }
}
