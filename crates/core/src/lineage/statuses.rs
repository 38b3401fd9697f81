//! What the driver keeps of a shuffle's map outputs.
//!
//! It keeps nothing for a pair of a map task and a reducer, since there may be billions. Each
//! output's sizes are added to totals and dropped, and a reducer learns from an output's holder
//! which blocks are its own.

use std::{collections::HashMap, ops::Range};

use fatwood_shuffle::internal::BlockInfo;

use crate::{
    protocol::{MapSummary, StoredBlocks},
    scheduler::{AttemptId, ExecutorId},
};

/// Beyond this many reducers, a total for each on each executor costs more than placing tasks by it
/// saves.
const MAX_PLACED_REDUCERS: usize = 100_000;

/// The outputs of one shuffle's map tasks, and their sizes.
#[derive(Default)]
pub(super) struct MapStatuses {
    /// The output of each map task that has one.
    accepted: Vec<Option<AcceptedOutput>>,
    /// How many map tasks have an output.
    present: usize,
    sizes: ShuffleSizes,
    by_executor: HashMap<ExecutorId, Holdings>,
}

/// The output of the attempt that counts for a map task.
#[derive(Clone)]
pub(super) struct AcceptedOutput {
    pub producer: AttemptId,
    pub blocks: StoredBlocks,
}

/// What one executor holds of the shuffle.
struct Holdings {
    outputs: usize,
    bytes_by_reducer: Vec<f32>,
}

/// What the first accepted attempt of each map task wrote.
#[derive(Clone, Default)]
pub struct ShuffleSizes {
    /// The input of each reducer.
    pub by_reducer: Vec<Volume>,
    /// The output of each map task that has run.
    pub by_map: Vec<Option<MapTaskSize>>,
}

/// What one map task wrote.
#[derive(Clone)]
pub struct MapTaskSize {
    /// The task's output for all reducers.
    pub volume: Volume,
    /// The encoded keys that the task sampled.
    pub sample: Vec<Vec<u8>>,
}

/// An amount of data.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    /// The number of records.
    pub records: u64,
    /// The size of the records in memory.
    pub bytes: u64,
}

impl MapStatuses {
    /// Sizes the lists, which is possible only once the lineage has been resolved.
    pub fn make_room(&mut self, maps: usize, reducers: usize) {
        self.accepted.resize(maps, None);
        self.sizes.by_map.resize(maps, None);
        self.sizes.by_reducer.resize(reducers, Volume::default());
    }

    pub fn accept(
        &mut self,
        map: usize,
        producer: AttemptId,
        blocks: StoredBlocks,
        summary: MapSummary,
    ) {
        if let Some(location) = blocks.location() {
            self.add_holdings(location.executor, &summary.sizes);
        }
        if self.sizes.by_map[map].is_none() {
            self.sizes.add(map, summary);
        }
        self.accepted[map] = Some(AcceptedOutput { producer, blocks });
        self.present += 1;
    }

    fn add_holdings(&mut self, executor: ExecutorId, sizes: &[BlockInfo]) {
        let reducers = self.sizes.by_reducer.len();
        if reducers > MAX_PLACED_REDUCERS {
            return;
        }
        let holdings = self
            .by_executor
            .entry(executor)
            .or_insert_with(|| Holdings {
                outputs: 0,
                bytes_by_reducer: vec![0.0; reducers],
            });
        holdings.outputs += 1;
        for size in sizes {
            holdings.bytes_by_reducer[size.reducer as usize] += size.bytes as f32;
        }
    }

    pub fn forget(&mut self, map: usize) {
        let Some(forgotten) = self.accepted[map].take() else {
            return;
        };
        self.present -= 1;
        if let Some(location) = forgotten.blocks.location()
            && let Some(holdings) = self.by_executor.get_mut(&location.executor)
        {
            holdings.outputs -= 1;
            if holdings.outputs == 0 {
                self.by_executor.remove(&location.executor);
            }
        }
    }

    pub fn accepted(&self, map: usize) -> Option<&AcceptedOutput> {
        self.accepted.get(map)?.as_ref()
    }

    pub fn is_complete(&self) -> bool {
        self.present > 0 && self.present == self.accepted.len()
    }

    pub fn sizes(&self) -> &ShuffleSizes {
        &self.sizes
    }

    /// Each executor that holds outputs, with its bytes for `reducers`.
    pub fn holders(&self, reducers: Range<usize>) -> impl Iterator<Item = (ExecutorId, f32)> {
        self.by_executor.iter().map(move |(executor, holdings)| {
            let bytes = holdings.bytes_by_reducer[reducers.clone()].iter().sum();
            (*executor, bytes)
        })
    }

    /// The executor that holds the output of one map task, with the bytes of that output.
    pub fn holder(&self, map: usize) -> Option<(ExecutorId, f32)> {
        let location = self.accepted(map)?.blocks.location()?;
        let size = self.sizes.by_map[map].as_ref()?;
        Some((location.executor, size.volume.bytes as f32))
    }
}

impl ShuffleSizes {
    fn add(&mut self, map: usize, summary: MapSummary) {
        let mut volume = Volume::default();
        for size in &summary.sizes {
            volume.add(size);
            self.by_reducer[size.reducer as usize].add(size);
        }
        self.by_map[map] = Some(MapTaskSize {
            volume,
            sample: summary.sample,
        });
    }
}

impl Volume {
    fn add(&mut self, block: &BlockInfo) {
        self.records += u64::from(block.records);
        self.bytes += u64::from(block.bytes);
    }
}
