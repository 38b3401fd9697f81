//! The sorted runs that a sort has spilled, and their merge.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    iter,
    sync::Arc,
};

use arrow::{
    array::{Array, RecordBatch},
    compute::interleave,
    row::Rows,
};
use datafusion_common::Result;
use fatwood_functions::semantics::key_prefix;

use crate::{
    batches::{BATCH_ROWS, Batches, batch, generated},
    context::{Memory, TaskContext},
    keys::SortKeys,
    operators::limit,
    spill::{Page, Spiller, read_pages},
};

/// About how large a page of a run is.
const PAGE_BYTES: usize = 256 << 10;
/// What a merge holds for each run: a page, its keys, and the page before it.
const BYTES_PER_RUN: usize = 3 * PAGE_BYTES;
const MIN_RUNS_AT_ONCE: usize = 8;
const MAX_RUNS_AT_ONCE: usize = 512;

/// Sorted runs on disk, in the order in which their rows arrived.
pub(super) struct Runs {
    runs: Vec<Vec<Page>>,
    /// How many rows make a page, by the widest rows so far.
    page_rows: usize,
    keys: Arc<SortKeys>,
    limit: Option<usize>,
    spiller: Spiller,
    context: TaskContext,
}

impl Runs {
    pub fn new(keys: Arc<SortKeys>, limit: Option<usize>, context: &TaskContext) -> Self {
        Self {
            runs: Vec::new(),
            page_rows: BATCH_ROWS,
            keys,
            limit,
            spiller: Spiller::new(context),
            context: context.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Writes a run whose rows have about `row_bytes` each. `sorted` gives them in batches of the
    /// length that it is told.
    pub fn add(&mut self, row_bytes: usize, sorted: impl FnOnce(usize) -> Batches) -> Result<()> {
        self.page_rows = (PAGE_BYTES / row_bytes.max(1)).clamp(1, self.page_rows);
        self.write(sorted(self.page_rows))
    }

    fn write(&mut self, sorted: Batches) -> Result<()> {
        let pages = sorted.map(|rows| self.spiller.write(&rows?));
        let run = pages.collect::<Result<_>>()?;
        self.runs.push(run);
        Ok(())
    }

    /// The rows of all runs, in order. If the runs are too many for the memory, neighbours are first
    /// merged into longer ones.
    pub fn merged(mut self) -> Result<Batches> {
        if self.is_empty() {
            return Ok(Box::new(iter::empty()));
        }
        let at_once = self.context.share() / 2 / BYTES_PER_RUN;
        let at_once = at_once.clamp(MIN_RUNS_AT_ONCE, MAX_RUNS_AT_ONCE);
        while self.runs.len() > at_once {
            // With a file for each pass, that of the pass before is deleted when this one ends.
            self.spiller = Spiller::new(&self.context);
            for neighbours in std::mem::take(&mut self.runs).chunks(at_once) {
                let longer = self.merge(neighbours, self.page_rows)?;
                self.write(longer)?;
            }
        }
        self.merge(&self.runs, BATCH_ROWS.min(4 * self.page_rows))
    }

    /// Merges `runs` into batches of at most `batch_rows`.
    fn merge(&self, runs: &[Vec<Page>], batch_rows: usize) -> Result<Batches> {
        let mut merge = Merge {
            cursors: BinaryHeap::new(),
            pages: Vec::new(),
            keys: self.keys.clone(),
            batch_rows,
            memory: self.context.memory(),
        };
        merge.memory.hold(runs.len() * BYTES_PER_RUN);
        for pages in runs {
            merge.open(read_pages(pages.clone(), &self.context))?;
        }
        Ok(limit(0, self.limit, generated(move || merge.next_batch())))
    }
}

/// A running merge.
struct Merge {
    /// The runs that have rows left, with the one whose next row comes first on top.
    cursors: BinaryHeap<Box<Cursor>>,
    /// The current page of each run.
    pages: Vec<RecordBatch>,
    keys: Arc<SortKeys>,
    batch_rows: usize,
    memory: Memory,
}

/// The next row of one run.
struct Cursor {
    run: usize,
    later_pages: Batches,
    /// The keys of the current page.
    keys: Rows,
    row: usize,
    /// The [`key_prefix`] of the row's key.
    prefix: u64,
}

impl Merge {
    /// Adds a run, which comes after those so far.
    fn open(&mut self, mut run: Batches) -> Result<()> {
        let Some(page) = run.next().transpose()? else {
            return Ok(());
        };
        let mut cursor = Box::new(Cursor {
            run: self.pages.len(),
            later_pages: run,
            keys: self.keys.encode(&page)?,
            row: 0,
            prefix: 0,
        });
        cursor.move_to(0);
        self.cursors.push(cursor);
        self.pages.push(page);
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // The pages that this batch takes rows from, and which of them is each run's current one.
        let mut sources = self.pages.clone();
        let mut source_of_run = Vec::from_iter(0..sources.len());

        let mut picked = Vec::with_capacity(self.batch_rows);
        while picked.len() < self.batch_rows
            && let Some(mut cursor) = self.cursors.peek_mut()
        {
            picked.push((source_of_run[cursor.run], cursor.row));

            let next_row = cursor.row + 1;
            if next_row < cursor.keys.num_rows() {
                cursor.move_to(next_row);
            } else if let Some(page) = cursor.later_pages.next().transpose()? {
                cursor.keys = self.keys.encode(&page)?;
                cursor.move_to(0);
                source_of_run[cursor.run] = sources.len();
                sources.push(page.clone());
                self.pages[cursor.run] = page;
            } else {
                PeekMut::pop(cursor);
            }
        }
        if picked.is_empty() {
            return Ok(None);
        }

        let mut columns = Vec::new();
        for column in 0..sources[0].num_columns() {
            let arrays: Vec<&dyn Array> = sources
                .iter()
                .map(|page| page.column(column).as_ref())
                .collect();
            columns.push(interleave(&arrays, &picked)?);
        }
        batch(sources[0].schema_ref(), columns, picked.len()).map(Some)
    }
}

impl Cursor {
    fn move_to(&mut self, row: usize) {
        self.row = row;
        self.prefix = key_prefix(self.key());
    }

    fn key(&self) -> &[u8] {
        self.keys.row(self.row).data()
    }
}

/// The cursor whose row comes first is the greatest. Of rows that tie, that of the earlier run does.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        self.prefix
            .cmp(&other.prefix)
            .then_with(|| self.key().cmp(other.key()))
            .then(self.run.cmp(&other.run))
            .reverse()
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.run == other.run
    }
}

impl Eq for Cursor {}
