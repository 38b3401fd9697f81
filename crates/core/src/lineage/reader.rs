//! A shuffle as the tasks that read it see it.

use std::{iter, ops::Range, sync::Arc};

use fatwood_shuffle::internal::{Fetched, MapOutput};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Attachment, Shuffle, shuffle::MapLocation, with_packer};
use crate::{
    Error, Result,
    executor::{CountedBlock, Fetch, FetchFailure, Task},
    protocol::Topic,
    scheduler::{LostInput, StageId},
};

/// Reads a shuffle's blocks, wherever they are.
#[derive(Clone)]
pub struct ShuffleReader(Side);

/// The process that the reader is in.
#[derive(Clone)]
enum Side {
    Driver(Arc<Shuffle>),
    Executor(Arc<AttachedShuffle>),
}

/// The places of up to so many map outputs go with a stage, which spares each executor a question.
const MAX_PACKED_LOCATIONS: usize = 256;

type Blocks = Box<dyn Iterator<Item = Result<CountedBlock>> + Send>;

impl ShuffleReader {
    pub(super) fn new(shuffle: Arc<Shuffle>) -> Self {
        Self(Side::Driver(shuffle))
    }

    /// The blocks that `maps`, or else all map tasks, have written for `reducers`, in map order. A
    /// block that cannot be had is reported to the scheduler.
    pub fn read(
        &self,
        maps: Option<Range<usize>>,
        reducers: Range<usize>,
        task: &Task,
    ) -> impl Iterator<Item = Result<Fetched>> + Send + use<> {
        let blocks: Blocks = match &self.0 {
            Side::Driver(shuffle) => {
                let mut reader = LocalReader {
                    maps: maps.unwrap_or(0..shuffle.map_side().known_partitions()),
                    shuffle: shuffle.clone(),
                    reducers,
                    task: task.clone(),
                    current: None,
                };
                Box::new(iter::from_fn(move || reader.next_block().transpose()))
            }
            Side::Executor(shuffle) => match shuffle.fetch(maps, reducers, task) {
                Ok(blocks) => blocks,
                Err(error) => Box::new(iter::once(Err(error))),
            },
        };

        let task = task.clone();
        blocks.map(move |counted| {
            let CountedBlock { records, block } = counted?;
            task.record(|figures| figures.shuffle_records_read += u64::from(records));
            Ok(block)
        })
    }
}

/// Reads map outputs that are all in this process.
struct LocalReader {
    shuffle: Arc<Shuffle>,
    /// The map tasks whose outputs are still to be opened.
    maps: Range<usize>,
    reducers: Range<usize>,
    task: Task,
    current: Option<OpenOutput>,
}

struct OpenOutput {
    output: Arc<MapOutput>,
    /// The positions of the blocks that are still to be read.
    remaining: Range<usize>,
    /// What to report if a block cannot be read.
    if_lost: LostInput,
}

impl LocalReader {
    fn next_block(&mut self) -> Result<Option<CountedBlock>> {
        loop {
            if let Some(open) = &mut self.current
                && let Some(position) = open.remaining.next()
            {
                self.task.check_cancelled()?;
                let block = open
                    .output
                    .fetch(position)
                    .map_err(|error| self.task.lose_input(open.if_lost, error.into()))?;
                let records = open.output.index()[position].records;
                return Ok(Some(CountedBlock { records, block }));
            }
            let Some(map) = self.maps.next() else {
                return Ok(None);
            };
            self.current = Some(self.open(map)?);
        }
    }

    fn open(&self, map: usize) -> Result<OpenOutput> {
        let stage = self.shuffle.stage();
        let statuses = self.shuffle.statuses();
        if let Some(accepted) = statuses.accepted(map)
            && let Some(output) = accepted.blocks.local()
        {
            return Ok(OpenOutput {
                output: output.clone(),
                remaining: output.positions(self.reducers.clone()),
                if_lost: LostInput {
                    stage,
                    partition: map,
                    producer: Some(accepted.producer),
                    is_cut_off: false,
                },
            });
        }
        Err(report_missing(stage, map, &self.task))
    }
}

/// An executor's stand-in for a shuffle, which asks the driver where the map outputs are.
#[derive(Serialize, Deserialize)]
struct AttachedShuffle {
    stage: StageId,
    maps: usize,
    attachment: usize,
    /// Where the map outputs were when the stage was packed, if they were few and all there.
    packed: Option<Arc<Vec<MapLocation>>>,
    #[serde(skip)]
    last_answer: Mutex<Option<KnownLocations>>,
}

struct KnownLocations {
    /// How many map outputs the driver had lost when the asking attempt started.
    losses: u64,
    by_map: Arc<Vec<MapLocation>>,
}

impl AttachedShuffle {
    fn fetch(
        &self,
        maps: Option<Range<usize>>,
        reducers: Range<usize>,
        task: &Task,
    ) -> Result<Blocks> {
        let maps = maps.unwrap_or(0..self.maps);
        let by_map = self.locations(task)?;
        let wanted = by_map[maps.clone()].iter();
        let locations = wanted.map(|map| map.location).collect();

        let stage = self.stage;
        let reader = task.clone();
        let report_loss = move |failure: FetchFailure| {
            let map = maps.start + failure.position;
            let input = LostInput {
                stage,
                partition: map,
                producer: Some(by_map[map].producer),
                is_cut_off: failure.is_cut_off,
            };
            reader.lose_input(input, failure.error)
        };
        let blocks = Fetch::start(task, locations, reducers, report_loss);
        Ok(Box::new(blocks))
    }

    /// Where each map output is. The driver is asked again only after it has lost some output.
    fn locations(&self, task: &Task) -> Result<Arc<Vec<MapLocation>>> {
        let remote = task.remote();
        if remote.losses == 0
            && let Some(by_map) = &self.packed
        {
            return Ok(by_map.clone());
        }

        let mut last_answer = self.last_answer.lock();
        if let Some(known) = &*last_answer
            && known.losses >= remote.losses
        {
            return Ok(known.by_map.clone());
        }

        let answer: Vec<Option<MapLocation>> = remote.ask_for(Topic::MapOutputs {
            attachment: self.attachment,
        })?;
        let mut by_map = Vec::with_capacity(answer.len());
        for (map, location) in answer.into_iter().enumerate() {
            by_map.push(location.ok_or_else(|| report_missing(self.stage, map, task))?);
        }
        let by_map = Arc::new(by_map);
        *last_answer = Some(KnownLocations {
            losses: remote.losses,
            by_map: by_map.clone(),
        });
        Ok(by_map)
    }
}

/// Notes that `task` needs a map output that the driver has already given up, and gives the error.
fn report_missing(stage: StageId, map: usize, task: &Task) -> Error {
    let input = LostInput {
        stage,
        partition: map,
        producer: None,
        is_cut_off: false,
    };
    let why = format!("map output {map} of stage {stage} is being recomputed");
    task.lose_input(input, Error::Invalid(why))
}

impl Serialize for ShuffleReader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Side::Driver(shuffle) = &self.0 else {
            unreachable!("an executor sends no stage")
        };
        let maps = shuffle.map_side().known_partitions();
        let mut packed = None;
        if maps <= MAX_PACKED_LOCATIONS {
            packed = shuffle.locations().into_iter().collect();
        }
        let attached = AttachedShuffle {
            stage: shuffle.stage(),
            maps,
            packed: packed.map(Arc::new),
            attachment: with_packer(|packer| packer.attach(Attachment::Shuffle(shuffle.clone()))),
            last_answer: Mutex::default(),
        };
        attached.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ShuffleReader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let attached = AttachedShuffle::deserialize(deserializer)?;
        Ok(Self(Side::Executor(Arc::new(attached))))
    }
}
