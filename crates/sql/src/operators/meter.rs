//! Measures the rows and the time of each operator in one attempt.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::{Duration, Instant},
};

use datafusion::{
    execution::TaskContext,
    physical_plan::{displayable, stream::RecordBatchStreamAdapter},
};
use fatwood_core::events::OperatorFigures;
use futures::{StreamExt, stream};

use super::{Node, Pulled, Step, shared::Slot};

const MAX_NAME_BYTES: usize = 200;

/// The meters of one plan. Each operator's meter comes before those of the operators that feed it.
#[derive(Default)]
pub(crate) struct Meters(Vec<Meter>);

/// The meter of one operator.
struct Meter {
    /// The position of the operator that this one feeds.
    parent: Option<usize>,
    counts: Arc<Counts>,
    /// `None` until the operator has been installed.
    attached: Option<Attached>,
}

/// The operator that a meter measures.
struct Attached {
    slot: Arc<Slot>,
    running: Node,
}

/// The rows that an operator has given so far, and the time that took.
#[derive(Default)]
struct Counts {
    rows: AtomicU64,
    /// The time spent in the operator and in all that feeds it.
    nanoseconds: AtomicU64,
}

impl Meters {
    /// Adds a meter for an operator that feeds `parent`, and returns its position.
    pub(super) fn add(&mut self, parent: Option<usize>) -> usize {
        self.0.push(Meter {
            parent,
            counts: Arc::default(),
            attached: None,
        });
        self.0.len() - 1
    }

    /// Wraps `running`, which stands for `planned`, in a node that feeds the meter at `position`.
    pub(super) fn attach(
        &mut self,
        position: usize,
        slot: Arc<Slot>,
        planned: &Node,
        running: Node,
        context: Arc<TaskContext>,
    ) -> Node {
        slot.name.get_or_init(|| name(planned));
        let meter = &mut self.0[position];
        meter.attached = Some(Attached {
            slot,
            running: running.clone(),
        });
        let counts = meter.counts.clone();
        Pulled::stream(planned, move || {
            let mut batches = running.execute(0, context.clone())?;
            let counts = counts.clone();
            let metered = stream::poll_fn(move |waker| {
                let start = Instant::now();
                let polled = batches.poll_next_unpin(waker);
                let elapsed = start.elapsed().as_nanos() as u64;
                counts.nanoseconds.fetch_add(elapsed, Relaxed);
                if let Poll::Ready(Some(Ok(batch))) = &polled {
                    counts.rows.fetch_add(batch.num_rows() as u64, Relaxed);
                }
                polled
            });
            let adapter = RecordBatchStreamAdapter::new(running.schema(), metered);
            Ok(Box::pin(adapter))
        })
    }

    pub fn spilled_bytes(&self) -> u64 {
        let spilled = |meter: &Meter| meter.attached.as_ref()?.running.metrics()?.spilled_bytes();
        self.0.iter().filter_map(spilled).sum::<usize>() as u64
    }

    /// The rows of each operator, and its time without that of its inputs.
    ///
    /// A stage may run several plans. A plan with a higher `plan` number is fed by those with lower
    /// ones.
    pub fn figures(&self, plan: u32) -> Vec<OperatorFigures> {
        let mut figures: Vec<OperatorFigures> = Vec::new();
        for (position, meter) in self.0.iter().enumerate() {
            let duration = Duration::from_nanos(meter.counts.nanoseconds.load(Relaxed));
            let mut depth = 0;
            if let Some(parent) = meter.parent {
                let parent = &mut figures[parent];
                parent.duration = parent.duration.saturating_sub(duration);
                depth = parent.depth + 1;
            }

            let name = match &meter.attached {
                Some(attached) => attached.slot.title(),
                None => String::new(),
            };
            let id = u64::from(!plan) << 32 | position as u64;
            let rows = meter.counts.rows.load(Relaxed);
            figures.push(OperatorFigures::new(id, name, depth, rows, duration));
        }
        figures
    }
}

/// The name of an operator in reports. A chain is named by its steps, in the order they run.
fn name(node: &Node) -> String {
    let step_count = Step::chain(node).map_or(1, |(steps, _)| steps.len());
    let nodes = std::iter::successors(Some(node), |node| node.children().first().copied());
    let mut lines: Vec<String> = nodes
        .take(step_count.min(MAX_NAME_BYTES))
        .map(one_line)
        .collect();
    lines.reverse();

    let mut name = lines.join(" > ");
    if name.len() > MAX_NAME_BYTES {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name.push('…');
    }
    name
}

/// DataFusion's description of `node` alone, without the `Exec` in its name.
fn one_line(node: &Node) -> String {
    let line = displayable(&**node).one_line().to_string();
    line.trim_end().replacen("Exec", "", 1)
}
