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

use super::{BlockRequest, Location, Piece, Worker};
use crate::{Error, Result, execution::Task, scheduler::ExecutorId};

const MOST_IN_FLIGHT: usize = 32 << 20;
/// Larger answers only leave the processor's cache.
const LARGEST_ANSWER: usize = 1 << 20;
const OUTPUTS_ASKED: usize = 1024;
/// How often a waiting task looks whether it has been cancelled.
const PATIENCE: Duration = Duration::from_millis(20);

/// Yields each block with the number of its records.
///
/// `L` is told of an output that cannot be read: its position, whether its holder is cut off, and
/// the error.
pub(crate) struct Fetch<L> {
    task: Task,
    locations: Vec<Location>,
    at: usize,
    reducers: Range<usize>,
    /// The current output, if it is this executor's own.
    own: Option<(Arc<MapOutput>, Range<usize>)>,
    holders: HashMap<ExecutorId, Holder>,
    quota: usize,
    lose: L,
}

#[derive(Default)]
struct Holder {
    /// Those that have not wholly arrived, and how many blocks of the first have.
    outputs: VecDeque<u64>,
    skip: usize,
    arrived: VecDeque<Piece>,
    asked: Option<Receiver<Result<Vec<Piece>, String>>>,
}

impl<L: Fn(usize, bool, Error) -> Error> Fetch<L> {
    pub fn start(task: &Task, locations: Vec<Location>, reducers: Range<usize>, lose: L) -> Self {
        let mut holders = HashMap::<ExecutorId, Holder>::new();
        for Location { executor, output } in locations
            .iter()
            .filter(|at| at.executor != task.away().worker.id())
        {
            holders
                .entry(*executor)
                .or_default()
                .outputs
                .push_back(*output);
        }
        let in_flight = MOST_IN_FLIGHT.min(task.resources().budget.task_share() / 8);
        let quota = LARGEST_ANSWER.min(in_flight / 2 / holders.len().max(1));
        for (executor, holder) in &mut holders {
            holder.ask(&task.away().worker, *executor, &reducers, quota, false);
        }
        Self {
            task: task.clone(),
            locations,
            at: 0,
            reducers,
            own: None,
            holders,
            quota,
            lose,
        }
    }

    fn next_block(&mut self) -> Result<Option<(u32, Fetched)>> {
        while let Some(&location) = self.locations.get(self.at) {
            self.task.check_cancelled()?;
            let block = match self.holders.contains_key(&location.executor) {
                true => self.next_from(location.executor)?,
                false => self
                    .next_own(location.output)
                    .map_err(|lost| (self.lose)(self.at, false, lost.into()))?,
            };
            if block.is_some() {
                return Ok(block);
            }
            (self.at, self.own) = (self.at + 1, None);
        }
        Ok(None)
    }

    fn next_own(&mut self, output: u64) -> fatwood_shuffle::Result<Option<(u32, Fetched)>> {
        let (output, positions) = match &mut self.own {
            Some(open) => open,
            absent => {
                let output = self.task.away().worker.output(output)?;
                absent.insert((output.clone(), output.positions(self.reducers.clone())))
            }
        };
        positions
            .next()
            .map(|position| Ok((output.index()[position].records, output.fetch(position)?)))
            .transpose()
    }

    fn next_from(&mut self, executor: ExecutorId) -> Result<Option<(u32, Fetched)>> {
        let Self {
            task,
            holders,
            reducers,
            quota,
            lose,
            at,
            ..
        } = self;
        let worker = &task.away().worker;
        let holder = holders.get_mut(&executor).expect("it holds this output");
        let lost = |is_cut_off, cause: String| {
            let file = format!("executor {executor}");
            lose(
                *at,
                is_cut_off,
                fatwood_shuffle::Error::LostBlock { file, cause }.into(),
            )
        };
        loop {
            match holder.arrived.pop_front() {
                Some(Piece::Block(records, packed)) => {
                    task.record(|figures| figures.remote_bytes_read += packed.size() as u64);
                    let bytes = packed
                        .unpack()
                        .map_err(|cause| lost(false, cause.to_string()))?;
                    return Ok(Some((records, Fetched::Encoded(bytes))));
                }
                Some(Piece::End) => return Ok(None),
                Some(Piece::Lost(error)) => return Err(lose(*at, false, error.into())),
                None => task.check_cancelled()?,
            }
            match holder
                .asked
                .as_ref()
                .map(|asked| asked.recv_timeout(PATIENCE))
            {
                Some(Ok(Ok(pieces))) => {
                    holder.receive(pieces);
                    holder.ask(
                        worker,
                        executor,
                        reducers,
                        *quota,
                        holder.arrived.is_empty(),
                    );
                }
                Some(Ok(Err(cause))) => return Err(lost(true, cause)),
                Some(Err(RecvTimeoutError::Timeout)) => {}
                Some(Err(RecvTimeoutError::Disconnected)) | None => return Err(Error::Cancelled),
            }
        }
    }
}

impl Holder {
    fn ask(
        &mut self,
        worker: &Worker,
        executor: ExecutorId,
        reducers: &Range<usize>,
        quota: usize,
        is_urgent: bool,
    ) {
        let outputs: Vec<u64> = self.outputs.iter().take(OUTPUTS_ASKED).copied().collect();
        let request = BlockRequest {
            outputs,
            reducers: reducers.clone(),
            skip: self.skip,
            quota,
            is_urgent,
        };
        self.asked = (!request.outputs.is_empty()).then(|| worker.link().fetch(executor, request));
    }

    fn receive(&mut self, pieces: Vec<Piece>) {
        for piece in &pieces {
            match piece {
                Piece::Block(..) => self.skip += 1,
                Piece::End => {
                    self.outputs.pop_front();
                    self.skip = 0;
                }
                Piece::Lost(_) => self.outputs.clear(),
            }
        }
        self.arrived = pieces.into();
    }
}

impl<L: Fn(usize, bool, Error) -> Error> Iterator for Fetch<L> {
    type Item = Result<(u32, Fetched)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}

impl Worker {
    /// Answers a peer. It blocks while it reads and encodes.
    pub fn serve(&self, request: &BlockRequest, should_compress: bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut room = request.quota;
        let mut skip = request.skip;
        let mut must_send = request.is_urgent;
        let mut fill = || {
            for &output in &request.outputs {
                let output = self.output(output)?;
                for position in output
                    .positions(request.reducers.clone())
                    .skip(std::mem::take(&mut skip))
                {
                    let block = output.index()[position];
                    if !std::mem::take(&mut must_send) && block.bytes as usize > room {
                        return Ok(());
                    }
                    room = room.saturating_sub(block.bytes as usize);
                    pieces.push(Piece::Block(
                        block.records,
                        output.pack(position, should_compress)?,
                    ));
                }
                pieces.push(Piece::End);
            }
            Ok(())
        };
        let lost = fill().err();
        pieces.extend(lost.map(Piece::Lost));
        pieces
    }
}
