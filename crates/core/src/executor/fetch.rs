//! Reading outputs that lie on several executors, in a fixed order.
//!
//! The reader pulls: each holder has one request out, and is asked again only when its last answer
//! is being read. So a slow reader holds back its senders, and the bytes in flight stay under one
//! bound, plus one block.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use fatwood_shuffle::internal::{Fetched, MapOutput};

use super::Task;
use crate::{
    Error, Result,
    protocol::{BlockRequest, Location, Piece},
    scheduler::ExecutorId,
};

const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
/// Larger answers only leave the processor's cache.
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_OUTPUTS_IN_A_REQUEST: usize = 1024;
/// How often a waiting task looks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An iterator over the blocks that some outputs hold for some reducers.
pub(crate) struct Fetch<F> {
    task: Task,
    locations: Vec<Location>,
    /// The position in `locations` of the output that is being read.
    current: usize,
    reducers: Range<usize>,
    /// The output that is being read, if this executor holds it.
    local: Option<LocalOutput>,
    /// The other executors that hold some of the outputs.
    holders: HashMap<ExecutorId, Holder>,
    /// Is told of an output that cannot be read, and gives the error to yield.
    on_failure: F,
}

/// A block, and how many records it holds.
pub(crate) struct CountedBlock {
    pub records: u32,
    pub block: Fetched,
}

/// An output that cannot be read.
pub(crate) struct FetchFailure {
    /// The output's position among those that are fetched.
    pub position: usize,
    /// Whether the executor that holds the output cannot be reached at all.
    pub is_cut_off: bool,
    pub error: Error,
}

struct LocalOutput {
    output: Arc<MapOutput>,
    /// The positions of the blocks that are still to be read.
    remaining: Range<usize>,
}

/// Another executor, and what has been fetched from it so far.
struct Holder {
    executor: ExecutorId,
    /// The outputs that have not wholly arrived.
    outputs: VecDeque<u64>,
    /// How many blocks of the first of `outputs` have arrived.
    arrived_blocks: usize,
    /// The most bytes to ask for at a time.
    quota: usize,
    /// What is left of the last answer.
    unread: VecDeque<Piece>,
    /// The answer to the request that is out.
    pending: Option<Receiver<Result<Vec<Piece>, String>>>,
}

impl<F: Fn(FetchFailure) -> Error> Fetch<F> {
    /// Sends the first request to each holder.
    pub fn start(
        task: &Task,
        locations: Vec<Location>,
        reducers: Range<usize>,
        on_failure: F,
    ) -> Self {
        let this_executor = task.remote().executor.id();
        let mut holders = HashMap::new();
        for location in &locations {
            if location.executor != this_executor {
                let holder = holders
                    .entry(location.executor)
                    .or_insert_with(|| Holder::new(location.executor));
                holder.outputs.push_back(location.output);
            }
        }

        // Each holder has one answer that is being read, and one on its way.
        let in_flight = MAX_BYTES_IN_FLIGHT.min(task.resources().budget.task_share() / 8);
        let quota = MAX_ANSWER_BYTES.min(in_flight / 2 / holders.len().max(1));
        for holder in holders.values_mut() {
            holder.quota = quota;
            holder.request_more(task, &reducers, false);
        }

        Self {
            task: task.clone(),
            locations,
            current: 0,
            reducers,
            local: None,
            holders,
            on_failure,
        }
    }

    fn next_block(&mut self) -> Result<Option<CountedBlock>> {
        while let Some(&location) = self.locations.get(self.current) {
            self.task.check_cancelled()?;
            let block = if self.holders.contains_key(&location.executor) {
                self.next_remote_block(location.executor)?
            } else {
                self.next_local_block(location.output)
                    .map_err(|error| self.fail(error, false))?
            };
            if block.is_some() {
                return Ok(block);
            }
            self.current += 1;
            self.local = None;
        }
        Ok(None)
    }

    /// The next block of the current output, which this executor keeps under `number`.
    fn next_local_block(&mut self, number: u64) -> fatwood_shuffle::Result<Option<CountedBlock>> {
        let local = match &mut self.local {
            Some(local) => local,
            unopened => {
                let output = self.task.remote().executor.output(number)?;
                let remaining = output.positions(self.reducers.clone());
                unopened.insert(LocalOutput { output, remaining })
            }
        };
        let Some(position) = local.remaining.next() else {
            return Ok(None);
        };
        Ok(Some(CountedBlock {
            records: local.output.index()[position].records,
            block: local.output.fetch(position)?,
        }))
    }

    /// The next block of the current output, which `executor` holds.
    fn next_remote_block(&mut self, executor: ExecutorId) -> Result<Option<CountedBlock>> {
        let lost = |cause: String| fatwood_shuffle::Error::LostBlock {
            file: format!("executor {executor}"),
            cause,
        };
        loop {
            let holder = self.holders.get_mut(&executor);
            let holder = holder.expect("it holds this output");
            match holder.unread.pop_front() {
                Some(Piece::Block { records, packed }) => {
                    let size = packed.size() as u64;
                    self.task
                        .record(|figures| figures.remote_bytes_read += size);
                    let bytes = packed
                        .unpack()
                        .map_err(|cause| self.fail(lost(cause.to_string()), false))?;
                    let block = Fetched::Encoded(bytes);
                    return Ok(Some(CountedBlock { records, block }));
                }
                Some(Piece::End) => return Ok(None),
                Some(Piece::Lost(error)) => return Err(self.fail(error, false)),
                None => self.task.check_cancelled()?,
            }

            let pending = holder.pending.as_ref().ok_or(Error::Cancelled)?;
            match pending.recv_timeout(POLL_INTERVAL) {
                Ok(Ok(pieces)) => {
                    let is_urgent = pieces.is_empty();
                    holder.receive(pieces);
                    holder.request_more(&self.task, &self.reducers, is_urgent);
                }
                Ok(Err(cause)) => return Err(self.fail(lost(cause), true)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
            }
        }
    }

    /// Reports that the current output cannot be read.
    fn fail(&self, error: fatwood_shuffle::Error, is_cut_off: bool) -> Error {
        (self.on_failure)(FetchFailure {
            position: self.current,
            is_cut_off,
            error: error.into(),
        })
    }
}

impl<F: Fn(FetchFailure) -> Error> Iterator for Fetch<F> {
    type Item = Result<CountedBlock>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}

impl Holder {
    fn new(executor: ExecutorId) -> Self {
        Self {
            executor,
            outputs: VecDeque::new(),
            arrived_blocks: 0,
            quota: 0,
            unread: VecDeque::new(),
            pending: None,
        }
    }

    /// Asks for the next blocks, unless all have arrived.
    fn request_more(&mut self, task: &Task, reducers: &Range<usize>, is_urgent: bool) {
        if self.outputs.is_empty() {
            self.pending = None;
            return;
        }
        let outputs = self.outputs.iter().take(MAX_OUTPUTS_IN_A_REQUEST);
        let request = BlockRequest {
            outputs: outputs.copied().collect(),
            reducers: reducers.clone(),
            skip: self.arrived_blocks,
            quota: self.quota,
            is_urgent,
        };
        let link = &task.remote().executor.link;
        self.pending = Some(link.fetch(self.executor, request));
    }

    fn receive(&mut self, pieces: Vec<Piece>) {
        for piece in &pieces {
            match piece {
                Piece::Block { .. } => self.arrived_blocks += 1,
                Piece::End => {
                    self.outputs.pop_front();
                    self.arrived_blocks = 0;
                }
                Piece::Lost(_) => self.outputs.clear(),
            }
        }
        self.unread = pieces.into();
    }
}
