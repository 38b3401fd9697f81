//! The messages between the driver and its executors. Both run one binary, so no message has a
//! version.

use std::ops::Range;

use fatwood_formats::internal::Notes;
use fatwood_shuffle::internal::{BlockInfo, MapOutput, Packed};
use serde::{Deserialize, Serialize};

use super::SealedUpdate;
use crate::{
    Result,
    events::{OperatorFigures, TaskFigures, TaskInfo},
    scheduler::{AttemptId, ExecutorId, LostInput},
};

/// A message from the driver to an executor.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Run an attempt.
    Run(TaskDescription),
    /// Stop an attempt if possible. The attempt still gets a reply.
    Cancel(AttemptId),
    /// Drop an output.
    Free(u64),
    /// Drop a package or a broadcast.
    Forget(u64),
}

/// An attempt at a task, as its executor is told of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskDescription {
    /// The id by which the reply names the attempt.
    pub attempt: AttemptId,
    /// The task that is attempted.
    pub info: TaskInfo,
    /// Whether the executor keeps the blocks that the task writes. Otherwise they are a result, and
    /// go to the driver.
    pub is_map_task: bool,
    /// The id of the stage's package.
    pub(crate) package: u64,
    /// The package itself, if it is small and has not been sent to this executor before.
    #[serde(with = "serde_bytes")]
    pub(crate) package_bytes: Option<Vec<u8>>,
    /// How often indeterminate output had been lost when the attempt started.
    pub(crate) epoch: u64,
    /// How many map outputs had been lost when the attempt started. Locations from before the last
    /// loss are stale.
    pub(crate) losses: u64,
    pub(crate) fault: Option<Fault>,
}

/// A failure that a test asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The attempt does nothing.
    AtStart,
    /// The attempt does all of its work, and its output must not count.
    AtEnd,
}

/// A message from an executor to the driver, which says how an attempt ended.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub(crate) attempt: AttemptId,
    pub(crate) product: Result<Product>,
    pub(crate) lost_input: Option<LostInput>,
    pub(crate) figures: TaskFigures,
    pub(crate) cached: Vec<CachedOutput>,
    pub(crate) updates: Vec<SealedUpdate>,
    pub(crate) notes: Notes,
    pub(crate) operators: Vec<OperatorFigures>,
}

impl Reply {
    /// The reply of an attempt that has no effect beside its `product`.
    pub fn new(attempt: AttemptId, product: Result<Product>) -> Self {
        Self {
            attempt,
            product,
            lost_input: None,
            figures: TaskFigures::default(),
            cached: Vec::new(),
            updates: Vec::new(),
            notes: Notes::default(),
            operators: Vec::new(),
        }
    }
}

/// A partition that an attempt has stored on its executor for the cache.
#[derive(Serialize, Deserialize)]
pub(crate) struct CachedOutput {
    /// The position of the cache among the attachments of the attempt's package.
    pub attachment: usize,
    pub partition: usize,
    /// The number under which the executor keeps the blocks.
    pub output: u64,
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
    /// One entry for each reducer that has records, or more where its totals would overflow.
    pub sizes: Vec<BlockInfo>,
    /// The keys that the task has [sampled](MapOutput::sample).
    pub sample: Vec<Vec<u8>>,
}

impl MapSummary {
    pub(crate) fn of(output: &MapOutput) -> Self {
        let mut sizes: Vec<BlockInfo> = Vec::new();
        for block in output.index() {
            if let Some(total) = sizes.last_mut()
                && total.reducer == block.reducer
                && let Some(records) = total.records.checked_add(block.records)
                && let Some(bytes) = total.bytes.checked_add(block.bytes)
            {
                total.records = records;
                total.bytes = bytes;
            } else {
                sizes.push(*block);
            }
        }
        Self {
            sizes,
            sample: output.sample().to_vec(),
        }
    }
}

/// A message from a running attempt to the driver, which waits for an answer.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub(crate) attempt: AttemptId,
    pub(crate) topic: Topic,
}

/// What a [`Question`] asks. An `attachment` is a position among the things that the driver has
/// attached to the attempt's package.
#[derive(Serialize, Deserialize)]
pub(crate) enum Topic {
    /// Asks for the package of the attempt's stage.
    Package,
    /// Asks where each map output of a shuffle is.
    MapOutputs { attachment: usize },
    /// Asks where a partition is cached.
    Cached { attachment: usize, partition: usize },
    /// Reports that a cached partition could not be read.
    Uncache { attachment: usize, partition: usize },
    /// Asks for a broadcast, a plugin, or a range of a list that the driver keeps.
    Values {
        attachment: usize,
        range: Range<usize>,
    },
    /// Delivers some blocks of the result. Waiting for the answer keeps the executor from
    /// outrunning the driver.
    Delivery(Vec<Piece>),
}

/// An output in an executor's store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub executor: ExecutorId,
    pub output: u64,
}

/// A message from one executor to another, which asks for the next blocks of some outputs.
#[derive(Serialize, Deserialize)]
pub struct BlockRequest {
    pub(crate) outputs: Vec<u64>,
    pub(crate) reducers: Range<usize>,
    /// How many blocks of the first output have come already.
    pub(crate) skip: usize,
    /// The most bytes to send.
    pub(crate) quota: usize,
    /// Whether the reader is waiting, and so takes one block even beyond the quota.
    pub(crate) is_urgent: bool,
}

/// A part of the answer to a [`BlockRequest`].
#[derive(Serialize, Deserialize)]
pub enum Piece {
    /// The next block of an output.
    Block {
        /// How many records the block holds.
        records: u32,
        /// The block's bytes.
        packed: Packed,
    },
    /// The output has no more blocks.
    End,
    /// The rest of the output cannot be read.
    Lost(fatwood_shuffle::Error),
}
