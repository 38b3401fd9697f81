//! The rows and the time of each operator in one attempt.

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

const LONGEST_NAME: usize = 200;

/// Each operator's, before those that feed it.
#[derive(Default)]
pub(crate) struct Meters(Vec<Meter>);

struct Meter {
    parent: Option<usize>,
    counts: Arc<Counts>,
    /// With the node that runs.
    attached: Option<(Arc<Slot>, Node)>,
}

#[derive(Default)]
struct Counts {
    rows: AtomicU64,
    /// With the time of what feeds it.
    nanoseconds: AtomicU64,
}

impl Meters {
    pub(super) fn add(&mut self, parent: Option<usize>) -> usize {
        self.0.push(Meter {
            parent,
            counts: Arc::default(),
            attached: None,
        });
        self.0.len() - 1
    }

    /// `running`, which stands for `planned`, with its meter.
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
        meter.attached = Some((slot, running.clone()));
        let counts = meter.counts.clone();
        Pulled::stream(planned, move || {
            let mut batches = running.execute(0, context.clone())?;
            let counts = counts.clone();
            let metered = stream::poll_fn(move |waker| {
                let start = Instant::now();
                let polled = batches.poll_next_unpin(waker);
                counts
                    .nanoseconds
                    .fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
                if let Poll::Ready(Some(Ok(batch))) = &polled {
                    counts.rows.fetch_add(batch.num_rows() as u64, Relaxed);
                }
                polled
            });
            Ok(Box::pin(RecordBatchStreamAdapter::new(
                running.schema(),
                metered,
            )))
        })
    }

    pub fn spilled_bytes(&self) -> u64 {
        let spilled = |meter: &Meter| meter.attached.as_ref()?.1.metrics()?.spilled_bytes();
        self.0.iter().filter_map(spilled).sum::<usize>() as u64
    }

    /// A stage may run several plans. One with a higher `plan` number is fed by those with lower
    /// ones.
    pub fn figures(&self, plan: u32) -> Vec<OperatorFigures> {
        let mut figures: Vec<OperatorFigures> = Vec::new();
        for (
            position,
            Meter {
                parent,
                counts,
                attached,
            },
        ) in self.0.iter().enumerate()
        {
            let duration = Duration::from_nanos(counts.nanoseconds.load(Relaxed));
            let depth = parent.map_or(0, |parent| {
                figures[parent].duration = figures[parent].duration.saturating_sub(duration);
                figures[parent].depth + 1
            });
            let name = attached
                .as_ref()
                .map(|(slot, _)| slot.title())
                .unwrap_or_default();
            let id = u64::from(!plan) << 32 | position as u64;
            figures.push(OperatorFigures::new(
                id,
                name,
                depth,
                counts.rows.load(Relaxed),
                duration,
            ));
        }
        figures
    }
}

fn name(node: &Node) -> String {
    let line = |node: &Node| {
        displayable(&**node)
            .one_line()
            .to_string()
            .trim_end()
            .replacen("Exec", "", 1)
    };
    let steps = Step::chain(node).map_or(1, |(steps, _)| steps.len());
    let nodes = std::iter::successors(Some(node), |node| node.children().first().copied());
    let mut lines: Vec<String> = nodes.take(steps.min(LONGEST_NAME)).map(line).collect();
    lines.reverse();
    let mut name = lines.join(" > ");
    if name.len() > LONGEST_NAME {
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name.push('…');
    }
    name
}
