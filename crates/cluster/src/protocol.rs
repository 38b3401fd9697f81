//! The four calls between a job's processes, and the messages that this crate adds to those of
//! `fatwood-core`.

use std::{net::SocketAddr, path::PathBuf};

use fatwood_core::internal::{ClusterSettings, ExecutorId, Order, SigningKey};
use serde::{Deserialize, Serialize};

/// An executor's first call to the driver. It sends an empty message, and gets a [`Welcome`].
pub const GREET: &str = "/fatwood.Driver/Greet";
/// The call to the driver that lasts as long as the executor. It sends a [`Hello`] and then replies
/// to orders, and gets its id and then [`News`].
pub const JOIN: &str = "/fatwood.Driver/Join";
/// A call to the driver that sends a task's question, and gets the answer.
pub const ASK: &str = "/fatwood.Driver/Ask";
/// A call to another executor that sends a request for blocks, and gets them.
pub const FETCH: &str = "/fatwood.Executor/Fetch";

/// What an executor needs in order to set itself up.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub settings: ClusterSettings,
    /// Where relative paths start.
    pub folder: Option<PathBuf>,
    /// Whether the driver listens beyond loopback, so that peers may be on other machines.
    pub is_open: bool,
    /// The key with which the driver signs the functions in its stages.
    pub signing_key: SigningKey,
}

/// What an executor tells the driver about itself when it joins.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// The port on which the executor serves blocks.
    pub port: u16,
    pub host: String,
    pub process: u32,
    pub threads: usize,
    pub memory: usize,
}

/// A message from the driver to an executor that has joined.
#[derive(Serialize, Deserialize)]
pub enum News {
    Order(Order),
    /// A peer has joined. Its address is the one that the driver sees.
    Joined(ExecutorId, SocketAddr),
    /// A peer's connection to the driver has ended.
    Left(ExecutorId),
    /// The context has ended.
    Goodbye,
}
