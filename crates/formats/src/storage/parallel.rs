//! Doing something for each of many files on the driver, where waiting for them one by one would
//! dominate.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use crate::Result;

const REQUESTS_AT_ONCE: usize = 32;
/// Fewer local files than this are not worth a thread.
const FILES_PER_THREAD: usize = 64;

/// The results are in order, and so the error is that of the first item that has one.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    is_remote: bool,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let threads = match is_remote {
        true => items.len().min(REQUESTS_AT_ONCE),
        false if items.len() < 2 * FILES_PER_THREAD => 1,
        false => (items.len() / FILES_PER_THREAD)
            .min(thread::available_parallelism().map_or(1, NonZero::get)),
    };
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|index| *index < items.len());
        let stop_all = |_: &_| next.store(items.len(), Relaxed);
        turns
            .map(|index| (index, work(&items[index]).inspect_err(stop_all)))
            .collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads)
            .flat_map(|_| thread::Builder::new().spawn_scoped(scope, take_turns))
            .collect();
        let mut results = take_turns();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
