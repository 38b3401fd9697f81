//! What the driver keeps of a shuffle's map outputs.
//!
//! It keeps nothing for a pair of a map task and a reducer, since there may be billions. Each
//! output's sizes are added to totals and dropped, and a reducer learns from an output's holder
//! which blocks are its own.

use std::{collections::HashMap, ops::Range};

use crate::{
    remote::{Held, MapSummary},
    scheduler::{AttemptId, ExecutorId},
};

/// Beyond this many reducers, a total for each on each executor costs more than placing tasks by it
/// saves.
const MOST_PLACED_REDUCERS: usize = 100_000;

#[derive(Default)]
pub(super) struct MapStatuses {
    accepted: Vec<Option<(AttemptId, Held)>>,
    present: usize,
    sizes: ShuffleSizes,
    /// For each executor: how many outputs it holds, and their bytes for each reducer.
    by_executor: HashMap<ExecutorId, (usize, Vec<f32>)>,
}

/// What the first accepted attempt of each map task wrote.
#[derive(Clone, Default)]
pub struct ShuffleSizes {
    /// For each reducer.
    pub by_reducer: Vec<Volume>,
    /// For each map task, with the keys that it sampled.
    pub by_map: Vec<Option<(Volume, Vec<Vec<u8>>)>>,
}

/// An amount of data.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    /// The number of records.
    pub records: u64,
    /// Their size in memory.
    pub bytes: u64,
}

impl MapStatuses {
    pub fn make_room(&mut self, maps: usize, reducers: usize) {
        self.accepted.resize(maps, None);
        self.sizes.by_map.resize(maps, None);
        self.sizes.by_reducer.resize(reducers, Volume::default());
    }

    pub fn accept(
        &mut self,
        map: usize,
        producer: AttemptId,
        blocks: Held,
        MapSummary { sizes, sample }: MapSummary,
    ) {
        let ShuffleSizes { by_reducer, by_map } = &mut self.sizes;
        by_map[map].get_or_insert_with(|| {
            let mut total = Volume::default();
            for size in &sizes {
                for sum in [&mut total, &mut by_reducer[size.reducer as usize]] {
                    sum.records += u64::from(size.records);
                    sum.bytes += u64::from(size.bytes);
                }
            }
            (total, sample)
        });
        if let Some(location) = blocks
            .location()
            .filter(|_| by_reducer.len() <= MOST_PLACED_REDUCERS)
        {
            let empty = || (0, vec![0.0; by_reducer.len()]);
            let (outputs, bytes) = self
                .by_executor
                .entry(location.executor)
                .or_insert_with(empty);
            *outputs += 1;
            sizes
                .iter()
                .for_each(|size| bytes[size.reducer as usize] += size.bytes as f32);
        }
        self.accepted[map] = Some((producer, blocks));
        self.present += 1;
    }

    pub fn forget(&mut self, map: usize) {
        let Some((_, blocks)) = self.accepted[map].take() else {
            return;
        };
        self.present -= 1;
        if let Some(location) = blocks.location()
            && let Some((outputs, _)) = self.by_executor.get_mut(&location.executor)
        {
            *outputs -= 1;
            if *outputs == 0 {
                self.by_executor.remove(&location.executor);
            }
        }
    }

    pub fn accepted(&self, map: usize) -> Option<&(AttemptId, Held)> {
        self.accepted.get(map)?.as_ref()
    }

    pub fn is_complete(&self) -> bool {
        self.present > 0 && self.present == self.accepted.len()
    }

    pub fn sizes(&self) -> &ShuffleSizes {
        &self.sizes
    }

    /// The bytes that each executor holds for `reducers`.
    pub fn holders(&self, reducers: Range<usize>) -> impl Iterator<Item = (ExecutorId, f32)> {
        self.by_executor
            .iter()
            .map(move |(executor, (_, bytes))| (*executor, bytes[reducers.clone()].iter().sum()))
    }

    /// The executor that holds one output, and its bytes.
    pub fn holder(&self, map: usize) -> Option<(ExecutorId, f32)> {
        Some((
            self.accepted(map)?.1.location()?.executor,
            self.sizes.by_map[map].as_ref()?.0.bytes as f32,
        ))
    }
}
