//! Doing something for each of many files on the driver, where waiting for them one by one would
//! dominate.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use crate::Result;

/// How many requests to a store are made at once.
const REQUESTS_AT_ONCE: usize = 32;
/// Fewer local files than this are not worth a thread.
const FILES_PER_THREAD: usize = 32;

/// Calls `work` for each of `items`, on several threads if that pays. No more items are started
/// after an error.
///
/// The results are in order, and so the error is that of the first item that has one.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    is_remote: bool,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let threads = if is_remote {
        items.len().min(REQUESTS_AT_ONCE)
    } else if items.len() < 2 * FILES_PER_THREAD {
        1
    } else {
        (items.len() / FILES_PER_THREAD).min(cores())
    };
    on_threads(items, threads, work)
}

/// How many threads of this process can compute at once.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Does what [`in_parallel`] does, on so many `threads`.
pub(crate) fn on_threads<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let run_worker = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else {
                return results;
            };
            let result = work(item);
            if result.is_err() {
                // Leave no item for any thread.
                next.store(items.len(), Relaxed);
            }
            results.push((index, result));
        }
    };

    let mut results = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 1..threads {
            // The others do the share of a thread that cannot be started.
            if let Ok(worker) = thread::Builder::new().spawn_scoped(scope, run_worker) {
                workers.push(worker);
            }
        }
        let mut results = run_worker();
        for worker in workers {
            match worker.join() {
                Ok(more) => results.extend(more),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
