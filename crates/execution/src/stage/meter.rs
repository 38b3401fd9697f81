//! Measures the rows, the time and the spills of each operator in one attempt.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fatwood_functions::stack::with_room;
use fatwood_shuffle::internal::disk_bytes_of_thread;

use super::shared::Slot;
use crate::batches::Batches;

/// The meters of one plan. Each operator's meter comes before those of the operators that feed it.
#[derive(Default)]
pub struct Meters(Vec<Meter>);

/// What one operator has done so far.
pub struct OperatorReport {
    pub name: String,
    /// How many operators lie between this one and the plan's output.
    pub depth: usize,
    pub rows: u64,
    /// The operator's time, without that of its inputs.
    pub duration: Duration,
    /// The bytes that its thread has written to the scratch folder in that time.
    pub spilled_bytes: u64,
}

/// The meter of one operator.
struct Meter {
    /// The position of the operator that this one feeds.
    parent: Option<usize>,
    slot: Arc<Slot>,
    counts: Arc<Counts>,
}

/// The rows that an operator has given so far, and the time that took.
#[derive(Default)]
struct Counts {
    rows: AtomicU64,
    /// The time spent in the operator and in all that feeds it.
    nanoseconds: AtomicU64,
    /// The bytes that were spilled in that time.
    spilled_bytes: AtomicU64,
}

impl Meters {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a meter for an operator that feeds the one at the position `parent`.
    pub(super) fn add(&mut self, parent: Option<usize>, slot: Arc<Slot>) {
        self.0.push(Meter {
            parent,
            slot,
            counts: Arc::default(),
        });
    }

    /// Counts an operator's `output` on the meter at `position`.
    pub(super) fn measure(&self, position: usize, mut output: Batches) -> Batches {
        let counts = self.0[position].counts.clone();
        let next_batch = move || {
            let start = Instant::now();
            let written_before = disk_bytes_of_thread();
            // Each operator calls its input, so the stack is as deep as the plan.
            let next = with_room(|| output.next());
            let elapsed = start.elapsed().as_nanos() as u64;
            counts.nanoseconds.fetch_add(elapsed, Relaxed);
            let spilled = disk_bytes_of_thread() - written_before;
            counts.spilled_bytes.fetch_add(spilled, Relaxed);
            if let Some(Ok(batch)) = &next {
                counts.rows.fetch_add(batch.num_rows() as u64, Relaxed);
            }
            next
        };
        Box::new(iter::from_fn(next_batch).fuse())
    }

    /// A report on each operator, in the order of the meters.
    pub fn reports(&self) -> Vec<OperatorReport> {
        let mut reports: Vec<OperatorReport> = Vec::new();
        for meter in &self.0 {
            let duration = Duration::from_nanos(meter.counts.nanoseconds.load(Relaxed));
            let spilled_bytes = meter.counts.spilled_bytes.load(Relaxed);
            let mut depth = 0;
            if let Some(parent) = meter.parent {
                let parent = &mut reports[parent];
                parent.duration = parent.duration.saturating_sub(duration);
                parent.spilled_bytes = parent.spilled_bytes.saturating_sub(spilled_bytes);
                depth = parent.depth + 1;
            }
            reports.push(OperatorReport {
                name: meter.slot.title(),
                depth,
                rows: meter.counts.rows.load(Relaxed),
                duration,
                spilled_bytes,
            });
        }
        reports
    }
}
