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

pub(super) struct Roster {
    state: Mutex<State>,
}

struct State {
    seats: HashMap<ExecutorId, Seat>,
    /// How many have ever joined.
    joins: ExecutorId,
    /// How many the scheduler knows of, and when that last changed.
    ready: (usize, Instant),
    /// The process ids of those that have left.
    dismissed: Vec<u32>,
    refusal: Option<String>,
    is_closed: bool,
}

pub(super) struct Seat {
    pub address: SocketAddr,
    pub process: u32,
    /// It holds no more than the executor's slots and outputs give cause for.
    pub outbox: UnboundedSender<Bytes>,
}

impl Roster {
    pub fn new() -> Self {
        let (seats, joins, dismissed, refusal, is_closed) = Default::default();
        let state = State {
            seats,
            joins,
            ready: (0, Instant::now()),
            dismissed,
            refusal,
            is_closed,
        };
        Self {
            state: Mutex::new(state),
        }
    }

    /// Tells it its number, and introduces it and its peers to each other.
    pub fn seat(&self, seat: Seat) -> ExecutorId {
        let mut state = self.state.lock();
        let id = state.joins;
        state.joins += 1;
        let peers = state
            .seats
            .iter()
            .map(|(peer, seat)| News::Joined(*peer, seat.address));
        let _ = seat.outbox.send(encode(&id));
        peers
            .chain(state.is_closed.then_some(News::Goodbye))
            .for_each(|news| _ = seat.outbox.send(encode(&news)));
        state.send(None, encode(&News::Joined(id, seat.address)));
        state.seats.insert(id, seat);
        id
    }

    /// Says whether that is a loss, and not the end of the context.
    pub fn unseat(&self, id: ExecutorId) -> bool {
        let mut state = self.state.lock();
        let process = state.seats.remove(&id).map(|seat| seat.process);
        state.dismissed.extend(process);
        state.send(None, encode(&News::Left(id)));
        !state.is_closed
    }

    pub fn count_ready(&self, change: isize) {
        let mut state = self.state.lock();
        state.ready = (state.ready.0.saturating_add_signed(change), Instant::now());
    }

    /// How many are ready, and for how long it has been so.
    pub fn ready(&self) -> (usize, Duration) {
        let (ready, since) = self.state.lock().ready;
        (ready, since.elapsed())
    }

    pub fn joins(&self) -> ExecutorId {
        self.state.lock().joins
    }

    pub fn take_dismissed(&self) -> Vec<u32> {
        std::mem::take(&mut self.state.lock().dismissed)
    }

    pub fn note_refusal(&self, why: String) {
        self.state.lock().refusal = Some(why);
    }

    pub fn refusal(&self) -> Option<String> {
        self.state.lock().refusal.clone()
    }

    pub fn send(&self, to: Option<ExecutorId>, news: &News) {
        let message = encode(news);
        self.state.lock().send(to, message);
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.send(None, &News::Goodbye);
    }
}

impl State {
    /// What is sent to one that is gone is dropped: its loss is reported by its own connection.
    fn send(&self, to: Option<ExecutorId>, message: Bytes) {
        let post = |seat: &Seat| _ = seat.outbox.send(message.clone());
        match to {
            Some(id) => self.seats.get(&id).into_iter().for_each(post),
            None => self.seats.values().for_each(post),
        }
    }
}
