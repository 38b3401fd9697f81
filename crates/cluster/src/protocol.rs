//! The four calls, and the messages around those of `fatwood-core`.

use std::{net::SocketAddr, path::PathBuf};

use fatwood_core::internal::{ClusterSettings, ExecutorId, Order};
use serde::{Deserialize, Serialize};

/// To the driver: nothing, for a [`Welcome`].
pub const GREET: &str = "/fatwood.Driver/Greet";
/// To the driver, for as long as the executor lives: a [`Hello`] and then replies, for its number
/// and then [`News`].
pub const JOIN: &str = "/fatwood.Driver/Join";
/// To the driver: a task's question, for the answer.
pub const ASK: &str = "/fatwood.Driver/Ask";
/// To a peer: a request, for blocks.
pub const FETCH: &str = "/fatwood.Executor/Fetch";

/// What an executor needs in order to set itself up.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub settings: ClusterSettings,
    /// Where relative paths start.
    pub folder: Option<PathBuf>,
    /// Whether the driver listens beyond loopback, so that peers may be on other machines.
    pub is_open: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// Where it serves blocks.
    pub port: u16,
    pub host: String,
    pub process: u32,
    pub threads: usize,
    pub memory: usize,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Order(Order),
    /// A peer, at the address that the driver sees it at.
    Joined(ExecutorId, SocketAddr),
    Left(ExecutorId),
    /// The context has ended.
    Goodbye,
}
