//! The batches that a window still needs. Those that do not fit in memory are on disk.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    buffer::{NullBuffer, ScalarBuffer},
    datatypes::{Decimal128Type, Field, Schema, SchemaRef},
};
use datafusion_common::Result;

use crate::{
    batches::{batch, logical_size},
    context::{Memory, TaskContext},
    spill::{Page, Spiller},
};

/// So many batches stay in memory however small the budget is, since partitions that are small
/// need no more.
const MIN_HELD_BATCHES: usize = 2;
/// How many spilled batches are kept after they have been read.
const CACHED_BATCHES: usize = 6;

/// Consecutive batches, whose rows are found by their numbers.
pub(super) struct Buffer {
    entries: VecDeque<Entry>,
    /// The number of the next row to arrive.
    end: usize,
    schema: Option<SchemaRef>,
    held_bytes: usize,
    memory: Memory,
    spiller: Spiller,
    /// The spilled batches that were read last, with the latest at the back.
    cache: VecDeque<Numbered>,
}

struct Entry {
    range: Range<usize>,
    store: Store,
}

enum Store {
    Held { rows: RecordBatch, bytes: usize },
    Spilled(Page),
}

/// A batch, with the number of its first row.
#[derive(Clone)]
pub(super) struct Numbered {
    pub start: usize,
    pub rows: RecordBatch,
}

impl Buffer {
    pub fn new(context: &TaskContext) -> Self {
        Self {
            entries: VecDeque::new(),
            end: 0,
            schema: None,
            held_bytes: 0,
            memory: context.memory(),
            spiller: Spiller::new(context),
            cache: VecDeque::new(),
        }
    }

    /// Adds a batch of `count` rows. All batches must have columns of the same types.
    pub fn push(&mut self, columns: Vec<ArrayRef>, count: usize) -> Result<()> {
        let schema = self.schema.get_or_insert_with(|| {
            let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
            Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))))
        });
        let rows = batch(schema, columns, count)?;

        let bytes = logical_size(&rows);
        let fits = self.memory.try_hold(self.held_bytes + bytes);
        let store = if fits || self.entries.len() <= MIN_HELD_BATCHES {
            self.held_bytes += bytes;
            Store::Held { rows, bytes }
        } else {
            Store::Spilled(self.spiller.write(&rows)?)
        };
        self.memory.hold(self.held_bytes);

        let range = self.end..self.end + count;
        self.end = range.end;
        self.entries.push_back(Entry { range, store });
        Ok(())
    }

    /// Drops the batches that lie wholly before `row`.
    pub fn release_before(&mut self, row: usize) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.range.end <= row) {
            if let Store::Held { bytes, .. } = entry.store {
                self.held_bytes -= bytes;
            }
        }
        self.cache.retain(|cached| cached.range().end > row);
    }

    /// The rows of the batch that has `row`, unless that has not arrived.
    pub fn batch_range(&self, row: usize) -> Option<Range<usize>> {
        let entry = self.entries.get(self.position_of(row))?;
        Some(entry.range.clone())
    }

    fn position_of(&self, row: usize) -> usize {
        self.entries.partition_point(|entry| entry.range.end <= row)
    }

    /// The batch that has `row`, which has arrived and has not been released.
    pub fn batch_at(&mut self, row: usize) -> Result<Numbered> {
        let entry = &self.entries[self.position_of(row)];
        let start = entry.range.start;
        let page = match &entry.store {
            Store::Held { rows, .. } => {
                let rows = rows.clone();
                return Ok(Numbered { start, rows });
            }
            Store::Spilled(page) => page,
        };
        if let Some(cached) = self.cache.iter().find(|cached| cached.start == start) {
            return Ok(cached.clone());
        }

        let rows = page.read()?;
        if self.cache.len() == CACHED_BATCHES {
            self.cache.pop_front();
        }
        let read = Numbered { start, rows };
        self.cache.push_back(read.clone());
        Ok(read)
    }
}

impl Numbered {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.rows.num_rows()
    }
}

/// Reads a column of 128-bit numbers from a buffer. It is quick while the rows lie close together.
pub(super) struct Numbers {
    column: usize,
    /// The number of the row that the first of `values` belongs to.
    start: usize,
    values: ScalarBuffer<i128>,
    nulls: Option<NullBuffer>,
}

impl Numbers {
    pub fn new(column: usize) -> Self {
        Self {
            column,
            start: 0,
            values: Vec::new().into(),
            nulls: None,
        }
    }

    /// The number in `row`, unless it is null.
    #[inline]
    pub fn get(&mut self, buffer: &mut Buffer, row: usize) -> Result<Option<i128>> {
        if row.wrapping_sub(self.start) >= self.values.len() {
            self.load(buffer, row)?;
        }
        let offset = row - self.start;
        let is_valid = self
            .nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(offset));
        Ok(is_valid.then(|| self.values[offset]))
    }

    #[cold]
    fn load(&mut self, buffer: &mut Buffer, row: usize) -> Result<()> {
        let Numbered { start, rows } = buffer.batch_at(row)?;
        let numbers = rows.column(self.column).as_primitive::<Decimal128Type>();
        self.start = start;
        self.values = numbers.values().clone();
        self.nulls = numbers.nulls().cloned();
        Ok(())
    }
}
