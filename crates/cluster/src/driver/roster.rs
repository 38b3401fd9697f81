//! The executors that are connected.

use std::{
    collections::HashMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fatwood_core::internal::ExecutorId;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::{protocol::News, transport::encode};

/// The connected executors, and the way to send them messages.
pub(super) struct Roster {
    state: Mutex<State>,
}

struct State {
    connections: HashMap<ExecutorId, Connection>,
    /// How many executors have ever joined, which is also the next id.
    joins: ExecutorId,
    /// How many executors the scheduler knows of.
    ready: usize,
    /// When `ready` last changed.
    ready_since: Instant,
    /// The process ids of the executors that have left, until they are taken.
    departed: Vec<u32>,
    /// Why a process was last turned away.
    refusal: Option<String>,
    /// Whether the context has ended.
    is_closed: bool,
}

/// The driver's end of its connection with one executor.
pub(super) struct Connection {
    /// Where the executor serves blocks.
    pub address: SocketAddr,
    pub process: u32,
    /// The messages for the executor. The channel needs no bound, since the executor's slots and
    /// outputs limit how many there are.
    pub outbox: UnboundedSender<Bytes>,
}

/// How many executors the scheduler knows of, and for how long that has been so.
pub(super) struct Ready {
    pub count: usize,
    pub unchanged_for: Duration,
}

impl Roster {
    pub fn new() -> Self {
        let state = State {
            connections: HashMap::new(),
            joins: 0,
            ready: 0,
            ready_since: Instant::now(),
            departed: Vec::new(),
            refusal: None,
            is_closed: false,
        };
        Self {
            state: Mutex::new(state),
        }
    }

    /// Adds an executor, tells it its id, and introduces it and its peers to each other.
    pub fn add(&self, connection: Connection) -> ExecutorId {
        let mut state = self.state.lock();
        let id = state.joins;
        state.joins += 1;

        connection.send(encode(&id));
        for (&peer_id, peer) in &state.connections {
            connection.send(encode(&News::Joined(peer_id, peer.address)));
        }
        if state.is_closed {
            connection.send(encode(&News::Goodbye));
        }

        state.send(None, encode(&News::Joined(id, connection.address)));
        state.connections.insert(id, connection);
        id
    }

    /// Removes an executor, and tells its peers. Returns whether that is a loss, and not the end of
    /// the context.
    pub fn remove(&self, id: ExecutorId) -> bool {
        let mut state = self.state.lock();
        if let Some(connection) = state.connections.remove(&id) {
            state.departed.push(connection.process);
        }
        state.send(None, encode(&News::Left(id)));
        !state.is_closed
    }

    /// Changes the count of the executors that the scheduler knows of.
    pub fn add_to_ready(&self, change: isize) {
        let mut state = self.state.lock();
        state.ready = state.ready.saturating_add_signed(change);
        state.ready_since = Instant::now();
    }

    pub fn ready(&self) -> Ready {
        let state = self.state.lock();
        Ready {
            count: state.ready,
            unchanged_for: state.ready_since.elapsed(),
        }
    }

    /// How many executors have ever joined.
    pub fn joins(&self) -> ExecutorId {
        self.state.lock().joins
    }

    /// The process ids of the executors that have left since the last call.
    pub fn take_departed(&self) -> Vec<u32> {
        std::mem::take(&mut self.state.lock().departed)
    }

    /// Remembers why a process was turned away, for the error that says that no executor came.
    pub fn note_refusal(&self, why: String) {
        self.state.lock().refusal = Some(why);
    }

    /// Why a process was last turned away.
    pub fn refusal(&self) -> Option<String> {
        self.state.lock().refusal.clone()
    }

    /// Sends `news` to one executor, or to all if `to` is `None`.
    pub fn send(&self, to: Option<ExecutorId>, news: &News) {
        let message = encode(news);
        self.state.lock().send(to, message);
    }

    /// Says goodbye to every executor, and to any that joins later.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.send(None, &News::Goodbye);
    }
}

impl State {
    /// Sends `message` to one executor, or to all if `to` is `None`.
    fn send(&self, to: Option<ExecutorId>, message: Bytes) {
        match to {
            Some(id) => {
                if let Some(connection) = self.connections.get(&id) {
                    connection.send(message);
                }
            }
            None => {
                for connection in self.connections.values() {
                    connection.send(message.clone());
                }
            }
        }
    }
}

impl Connection {
    /// Queues `message`. If the executor is gone it is dropped, since the loss is reported where
    /// the executor's replies are read.
    fn send(&self, message: Bytes) {
        let _ = self.outbox.send(message);
    }
}
