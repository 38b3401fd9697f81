//! What passes between the driver and its executors. Both run one binary, so none of it has a
//! version.

use std::ops::Range;

use fatwood_formats::internal::Notes;
use fatwood_shuffle::internal::{BlockInfo, MapOutput, Packed};
use serde::{Deserialize, Serialize};

use super::Sealed;
use crate::{
    Result,
    events::{OperatorFigures, TaskFigures, TaskInfo},
    execution::{Fault, Update},
    scheduler::{AttemptId, ExecutorId, LostInput},
};

/// From the driver to an executor.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Run an attempt.
    Run(Assigned),
    /// Stop an attempt if possible. It still gets a reply.
    Cancel(AttemptId),
    /// Drop an output.
    Free(u64),
    /// Drop a package or a broadcast.
    Forget(u64),
}

/// An attempt, as its executor is told of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assigned {
    /// What the reply names.
    pub attempt: AttemptId,
    /// Which task it is at.
    pub info: TaskInfo,
    /// Whether the executor keeps the blocks that it writes. Otherwise they are a result, and go to
    /// the driver.
    pub is_map_task: bool,
    pub(crate) package: u64,
    pub(crate) epoch: u64,
    /// How many map outputs had been lost when it started. Locations from before the last loss are
    /// stale.
    pub(crate) losses: u64,
    pub(crate) fault: Option<Fault>,
}

/// How an attempt ended.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub(crate) attempt: AttemptId,
    pub(crate) product: Result<Product>,
    pub(crate) lost_input: Option<LostInput>,
    pub(crate) figures: TaskFigures,
    /// For each partition that it has stored: the cache's attachment, the partition, and the
    /// output.
    pub(crate) cached: Vec<(usize, usize, u64)>,
    pub(crate) updates: Vec<Sealed<Option<Box<dyn Update>>>>,
    pub(crate) notes: Notes,
    pub(crate) operators: Vec<OperatorFigures>,
}

impl Reply {
    /// That of an attempt with no other effect.
    pub fn new(attempt: AttemptId, product: Result<Product>) -> Self {
        let (lost_input, figures, cached, updates, notes, operators) = Default::default();
        Self {
            attempt,
            product,
            lost_input,
            figures,
            cached,
            updates,
            notes,
            operators,
        }
    }
}

/// What an attempt has made.
#[derive(Serialize, Deserialize)]
pub enum Product {
    /// An action's value.
    Value(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A map output, which the executor keeps under this number.
    Kept(u64, MapSummary),
    /// The last blocks of a result. Any before them came as questions.
    Delivered(Vec<Piece>),
}

/// What the driver learns of a map output. It adds the sizes to its totals, and does not keep them.
#[derive(Serialize, Deserialize)]
pub struct MapSummary {
    /// Usually one entry for each reducer that has records.
    pub sizes: Vec<BlockInfo>,
    /// See [`MapOutput::sample`].
    pub sample: Vec<Vec<u8>>,
}

impl MapSummary {
    pub(crate) fn of(output: &MapOutput) -> Self {
        let mut sizes = output.index().to_vec();
        sizes.dedup_by(|block, sum| {
            let sums = sum
                .records
                .checked_add(block.records)
                .zip(sum.bytes.checked_add(block.bytes));
            sums.filter(|_| block.reducer == sum.reducer)
                .map(|sums| (sum.records, sum.bytes) = sums)
                .is_some()
        });
        Self {
            sizes,
            sample: output.sample().to_vec(),
        }
    }
}

/// From a running attempt to the driver.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub(crate) attempt: AttemptId,
    pub(crate) about: About,
}

/// The first number in each is the position of an [`Attachment`](super::Attachment) in the
/// attempt's package.
#[derive(Serialize, Deserialize)]
pub(crate) enum About {
    Package,
    /// Where each output of a shuffle is.
    Locations(usize),
    /// Where a partition is cached.
    Cached(usize, usize),
    /// A cached partition could not be read.
    Uncache(usize, usize),
    /// A broadcast, or a run of a [`Supply`](super::Supply).
    Values(usize, Range<usize>),
    /// Some blocks of the result. Waiting for the answer keeps the executor from outrunning the
    /// driver.
    Delivery(Vec<Piece>),
}

/// An output in an executor's store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub executor: ExecutorId,
    pub output: u64,
}

/// From one executor to another: the next blocks of some outputs.
#[derive(Serialize, Deserialize)]
pub struct BlockRequest {
    pub(crate) outputs: Vec<u64>,
    pub(crate) reducers: Range<usize>,
    /// How many blocks of the first output have come already.
    pub(crate) skip: usize,
    /// The most bytes to send.
    pub(crate) quota: usize,
    /// The reader is waiting, so it takes one block even beyond the quota.
    pub(crate) is_urgent: bool,
}

/// A part of the answer to a [`BlockRequest`].
#[derive(Serialize, Deserialize)]
pub enum Piece {
    /// A block, after the number of its records.
    Block(u32, Packed),
    /// This output has no more.
    End,
    /// The rest of this output cannot be read.
    Lost(fatwood_shuffle::Error),
}
