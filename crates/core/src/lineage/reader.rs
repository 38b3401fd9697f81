//! A shuffle as the tasks that read it see it.

use std::{iter, ops::Range, sync::Arc};

use fatwood_shuffle::internal::{Fetched, MapOutput};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Shuffle;
use crate::{
    Error, Result,
    execution::Task,
    remote::{About, Attachment, Fetch, Location, with_packer},
    scheduler::{AttemptId, LostInput, StageId},
};

/// Reads a shuffle's blocks, wherever they are.
#[derive(Clone)]
pub struct ShuffleReader(Side);

#[derive(Clone)]
enum Side {
    Driver(Arc<Shuffle>),
    Executor(Arc<Attached>),
}

#[derive(Serialize, Deserialize)]
struct Attached {
    stage: StageId,
    maps: usize,
    attachment: usize,
    /// What the driver last said, after the number of losses that it had counted by then.
    #[serde(skip)]
    known: Mutex<Option<(u64, Arc<Locations>)>>,
}

type Locations = Vec<(AttemptId, Location)>;
type Blocks = Box<dyn Iterator<Item = Result<(u32, Fetched)>> + Send>;

impl ShuffleReader {
    pub(super) fn new(shuffle: Arc<Shuffle>) -> Self {
        Self(Side::Driver(shuffle))
    }

    /// The blocks of `maps` for `reducers`, in map order. A block that cannot be had is reported to
    /// the scheduler.
    pub fn read(
        &self,
        maps: Option<Range<usize>>,
        reducers: Range<usize>,
        task: &Task,
    ) -> impl Iterator<Item = Result<Fetched>> + Send + use<> {
        let blocks = match &self.0 {
            Side::Driver(shuffle) => read_here(shuffle.clone(), maps, reducers, task.clone()),
            Side::Executor(shuffle) => shuffle
                .fetch(maps, reducers, task)
                .unwrap_or_else(|error| Box::new(iter::once(Err(error)))),
        };
        let task = task.clone();
        blocks.map(move |block| {
            let (records, block) = block?;
            task.record(|figures| figures.shuffle_records_read += u64::from(records));
            Ok(block)
        })
    }
}

fn read_here(
    shuffle: Arc<Shuffle>,
    maps: Option<Range<usize>>,
    reducers: Range<usize>,
    task: Task,
) -> Blocks {
    let stage = shuffle.stage();
    let mut maps = maps.unwrap_or(0..shuffle.map_side().known_partitions());
    let mut current: Option<(LostInput, Arc<MapOutput>, Range<usize>)> = None;
    let mut next_block = move || loop {
        if let Some((input, output, positions)) = &mut current
            && let Some(position) = positions.next()
        {
            task.check_cancelled()?;
            let block = output
                .fetch(position)
                .map_err(|error| task.lose_input(*input, error.into()))?;
            return Ok(Some((output.index()[position].records, block)));
        }
        let Some(map) = maps.next() else {
            return Ok(None);
        };
        let statuses = shuffle.statuses();
        let accepted = statuses
            .accepted(map)
            .and_then(|(producer, blocks)| Some((*producer, blocks.here()?)));
        let (producer, output) = accepted.ok_or_else(|| missing(stage, map, &task))?;
        let input = LostInput {
            stage,
            partition: map,
            producer: Some(producer),
            is_cut_off: false,
        };
        current = Some((input, output.clone(), output.positions(reducers.clone())));
    };
    Box::new(iter::from_fn(move || next_block().transpose()))
}

impl Attached {
    fn fetch(
        &self,
        maps: Option<Range<usize>>,
        reducers: Range<usize>,
        task: &Task,
    ) -> Result<Blocks> {
        let stage = self.stage;
        let maps = maps.unwrap_or(0..self.maps);
        let all = self.locations(task)?;
        let reader = task.clone();
        let locations = all[maps.clone()]
            .iter()
            .map(|(_, location)| *location)
            .collect();
        let lose = move |position: usize, is_cut_off, error| {
            let partition = maps.start + position;
            reader.lose_input(
                LostInput {
                    stage,
                    partition,
                    producer: Some(all[partition].0),
                    is_cut_off,
                },
                error,
            )
        };
        Ok(Box::new(Fetch::start(task, locations, reducers, lose)))
    }

    fn locations(&self, task: &Task) -> Result<Arc<Locations>> {
        let away = task.away();
        let mut known = self.known.lock();
        if let Some((_, locations)) = known.as_ref().filter(|(losses, _)| *losses >= away.losses) {
            return Ok(locations.clone());
        }
        let told: Vec<Option<_>> = away.learn(About::Locations(self.attachment))?;
        let present = told
            .into_iter()
            .enumerate()
            .map(|(map, told)| told.ok_or_else(|| missing(self.stage, map, task)));
        Ok(known
            .insert((away.losses, Arc::new(present.collect::<Result<_>>()?)))
            .1
            .clone())
    }
}

fn missing(stage: StageId, map: usize, task: &Task) -> Error {
    let error = Error::Invalid(format!(
        "map output {map} of stage {stage} is being recomputed"
    ));
    task.lose_input(
        LostInput {
            stage,
            partition: map,
            producer: None,
            is_cut_off: false,
        },
        error,
    )
}

impl Serialize for ShuffleReader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Side::Driver(shuffle) = &self.0 else {
            unreachable!("an executor sends no stage")
        };
        let attachment = with_packer(|packer| packer.attach(Attachment::Shuffle(shuffle.clone())));
        let stage = shuffle.stage();
        let maps = shuffle.map_side().known_partitions();
        Attached {
            stage,
            maps,
            attachment,
            known: Mutex::default(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ShuffleReader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Side::Executor(Arc::new(Attached::deserialize(
            deserializer,
        )?))))
    }
}
