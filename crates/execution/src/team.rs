//! The threads that build one thing for many tasks: a broadcast table, or a runtime filter.
//!
//! Those tasks wait meanwhile, so their cores are free.

use std::{
    cell::Cell,
    ops::Range,
    panic,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fatwood_shuffle::internal::{SharedWork, cpu_time_of_thread};

use crate::context::TaskContext;

/// Fewer rows than this are not worth starting a thread for.
const MIN_ROWS_PER_THREAD: usize = 1 << 16;
/// Beyond this, starting the threads takes longer than their work.
const MAX_THREADS: usize = 16;

/// A task's thread, with the helpers that it may start.
pub(crate) struct Team {
    max_threads: usize,
    /// The processor time of the helpers so far.
    helper_time: Cell<Duration>,
    /// How long the task's thread would have waited for helpers that each had a core.
    waiting_time: Cell<Duration>,
}

impl Team {
    fn of(max_threads: usize) -> Self {
        Self {
            max_threads,
            helper_time: Cell::default(),
            waiting_time: Cell::default(),
        }
    }

    /// A team without helpers.
    pub fn alone() -> Self {
        Self::of(1)
    }

    /// Runs `build` with as large a team as the process has slots, and records the time that it takes.
    pub fn build<R>(context: &TaskContext, build: impl FnOnce(&Self) -> R) -> R {
        let team = Self::of(context.resources.budget.query_slots().min(MAX_THREADS));
        let before = cpu_time_of_thread();
        let built = build(&team);
        let own = cpu_time_of_thread() - before;
        let work = SharedWork {
            own,
            helpers: team.helper_time.get(),
            serial: own + team.waiting_time.get(),
        };
        work.record();
        built
    }

    /// How many threads are worth having for so many `rows`.
    pub fn threads_for(&self, rows: usize) -> usize {
        (rows / MIN_ROWS_PER_THREAD).clamp(1, self.max_threads)
    }

    /// What `work` gives for each thread's part of so many `rows`.
    pub fn over_ranges<R: Send>(
        &self,
        rows: usize,
        work: impl Fn(Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        let threads = self.threads_for(rows);
        let range = |thread: usize| rows * thread / threads..rows * (thread + 1) / threads;
        self.map(rows, (0..threads).map(range).collect(), work)
    }

    /// Has `work` fill each thread's part of `output`, which it is given with its positions.
    pub fn fill<T: Send, R: Send>(
        &self,
        output: &mut [T],
        work: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let rows = output.len();
        let length = rows.div_ceil(self.threads_for(rows)).max(1);
        let parts = (0..).step_by(length).zip(output.chunks_mut(length));
        self.map(rows, parts.collect(), |(start, part)| {
            work(start..start + part.len(), part)
        })
    }

    /// What `work` gives for each of `pieces`, in order. The number of `rows` tells how much work that is.
    pub fn map<T: Send, R: Send>(
        &self,
        rows: usize,
        mut pieces: Vec<T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let per_thread = pieces.len().div_ceil(self.threads_for(rows));
        if per_thread == pieces.len() {
            return pieces.into_iter().map(work).collect();
        }
        let timed = |share: Vec<T>| {
            let before = cpu_time_of_thread();
            let results = Vec::from_iter(share.into_iter().map(&work));
            (results, cpu_time_of_thread() - before)
        };

        thread::scope(|scope| {
            let mut helpers = Vec::new();
            while pieces.len() > per_thread {
                let share = pieces.split_off(pieces.len() - per_thread);
                helpers.push(scope.spawn(|| timed(share)));
            }
            let (mut results, own_time) = timed(pieces);
            let mut longest = own_time;
            for helper in helpers.into_iter().rev() {
                let (more, time) = helper
                    .join()
                    .unwrap_or_else(|payload| panic::resume_unwind(payload));
                results.extend(more);
                self.helper_time.update(|sum| sum + time);
                longest = longest.max(time);
            }
            self.waiting_time.update(|sum| sum + (longest - own_time));
            results
        })
    }
}

/// `words` in a form that several threads can write to.
pub(crate) fn shared_words(words: &mut [u64]) -> &[AtomicU64] {
    const { assert!(align_of::<AtomicU64>() == align_of::<u64>()) };
    // SAFETY: the types have the same layout, and nothing else can use the words during the borrow.
    unsafe { &*(words as *mut [u64] as *const [AtomicU64]) }
}

/// `numbers` in a form that several threads can write to.
pub(crate) fn shared_numbers(numbers: &mut [u32]) -> &[AtomicU32] {
    // SAFETY: the types have the same layout, and nothing else can use the numbers during the borrow.
    unsafe { &*(numbers as *mut [u32] as *const [AtomicU32]) }
}

/// Sets bits in some `words`. `bits_of` gives the position of a word, and its bits, for each of so many
/// `rows`.
pub(crate) fn set_bits(
    words: &mut [u64],
    rows: usize,
    team: &Team,
    bits_of: impl Fn(usize) -> (usize, u64) + Sync,
) {
    if team.threads_for(rows) == 1 {
        for (word, bits) in (0..rows).map(bits_of) {
            words[word] |= bits;
        }
        return;
    }
    let words = shared_words(words);
    team.over_ranges(rows, |range| {
        // An atomic write is costly, so neighbours that fall in one word share it.
        let mut pending = (0, 0);
        for (word, bits) in range.map(&bits_of) {
            if word != pending.0 {
                words[pending.0].fetch_or(pending.1, Relaxed);
                pending = (word, 0);
            }
            pending.1 |= bits;
        }
        words[pending.0].fetch_or(pending.1, Relaxed);
    });
}
