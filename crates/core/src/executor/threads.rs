//! The threads that run one process's tasks.
//!
//! A thread is started only when all others are busy, and a task goes to the thread that was busy
//! last. So a small job on a large machine touches few threads' stacks, heaps and caches.

use std::{
    cell::Cell,
    collections::VecDeque,
    io,
    sync::Arc,
    thread::{self, Thread},
};

use parking_lot::Mutex;

use crate::{Error, Result};

const STACK_BYTES: usize = 32 << 20;

thread_local! {
    /// The address of the pool that this thread belongs to.
    static POOL: Cell<usize> = const { Cell::new(0) };
    /// Whether this thread is about to look for more work, and has been promised none yet.
    static IS_OFFERED: Cell<bool> = const { Cell::new(false) };
}

type Attempt = Box<dyn FnOnce() + Send>;

/// A pool that is given no more tasks than it may have threads. Dropping it lets them end.
pub(crate) struct Threads(Arc<Pool>);

struct Pool {
    max_threads: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The attempts that no thread has taken yet.
    queue: VecDeque<Attempt>,
    /// The threads that wait for work, with the one that was busy last at the end.
    idle: Vec<Thread>,
    started: usize,
    is_closed: bool,
}

impl Threads {
    /// A pool of up to `max_threads`, of which the first is started at once.
    pub fn start(max_threads: usize) -> Result<Self> {
        let pool = Arc::new(Pool {
            max_threads,
            state: Mutex::default(),
        });
        pool.add_thread(&mut pool.state.lock())
            .map_err(|cause| Error::Invalid(format!("cannot start a thread: {cause}")))?;
        Ok(Self(pool))
    }

    pub fn spawn(&self, attempt: impl FnOnce() + Send + 'static) {
        let pool = &self.0;
        let mut state = pool.state.lock();
        state.queue.push_back(Box::new(attempt));
        if POOL.get() == Arc::as_ptr(pool).addr() && IS_OFFERED.replace(false) {
            return;
        }
        if let Some(thread) = state.idle.pop() {
            thread.unpark();
        } else if state.started < pool.max_threads {
            // If no more threads can be started, the attempt waits for one of the others.
            let _ = pool.add_thread(&mut state);
        }
    }

    /// Says that this thread's attempt is all but over. The next attempt that it spawns is then left
    /// for this thread, and wakes no other.
    pub fn offer_this_thread() {
        IS_OFFERED.set(true);
    }
}

impl Pool {
    fn add_thread(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let pool = self.clone();
        thread::Builder::new()
            .name(format!("fatwood-{}", state.started))
            .stack_size(STACK_BYTES)
            .spawn(move || {
                POOL.set(Arc::as_ptr(&pool).addr());
                while let Some(attempt) = pool.next_attempt() {
                    IS_OFFERED.set(false);
                    attempt();
                }
            })?;
        state.started += 1;
        Ok(())
    }

    /// Waits for an attempt for this thread. `None` once the pool has been dropped.
    fn next_attempt(&self) -> Option<Attempt> {
        let mut state = self.state.lock();
        loop {
            if let Some(attempt) = state.queue.pop_front() {
                return Some(attempt);
            }
            if state.is_closed {
                return None;
            }
            let this_thread = thread::current();
            let id = this_thread.id();
            state.idle.push(this_thread);
            drop(state);
            thread::park();

            // A thread may also wake for no reason, and is then still listed.
            state = self.state.lock();
            state.idle.retain(|thread| thread.id() != id);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_closed = true;
        for thread in state.idle.drain(..) {
            thread.unpark();
        }
    }
}
