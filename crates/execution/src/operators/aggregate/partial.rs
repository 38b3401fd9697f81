//! The aggregate before a shuffle, which groups rows only as far as that pays.

use std::{collections::VecDeque, sync::Arc};

use arrow::array::RecordBatch;
use datafusion_common::Result;

use super::{Source, Spec, groups::Groups};
use crate::batches::{Batches, generated};

/// A partial aggregate with this many groups has outgrown the cache, and checks whether grouping
/// still pays.
const PARTIAL_GROUPS: usize = 1 << 17;
/// If more than this share of the latest rows start a new group, rows are passed on ungrouped for a
/// while.
const MOSTLY_NEW: f64 = 0.8;
/// How many rows are passed on ungrouped before grouping is tried again.
const PASSED_ROWS: usize = 1 << 21;

/// Aggregates `input` into accumulator states. One group may have several rows of states.
pub(super) fn over(spec: Arc<Spec>, source: Source, input: Batches) -> Result<Batches> {
    let mut partial = Partial {
        groups: Groups::new(&spec)?,
        max_bytes: spec.max_partial_bytes(),
        spec,
        source,
        input,
        ready: VecDeque::new(),
        doublings: 0,
        rows: 0,
        at_half: None,
        rows_to_pass: 0,
    };
    Ok(generated(move || partial.next_states()))
}

/// A running partial aggregate, which watches how fast it meets new groups.
struct Partial {
    spec: Arc<Spec>,
    source: Source,
    input: Batches,
    groups: Groups,
    max_bytes: usize,
    /// Output that has not been handed on yet.
    ready: VecDeque<RecordBatch>,
    /// How often the limit on the number of groups has been doubled.
    doublings: u32,
    /// The rows added since the table was empty.
    rows: usize,
    /// The counts just before the table reached half of its limit.
    at_half: Option<Counts>,
    /// How many more rows are to be passed on ungrouped.
    rows_to_pass: usize,
}

/// How many rows a table had taken at some moment, and how many groups they made.
#[derive(Default)]
struct Counts {
    rows: usize,
    groups: usize,
}

impl Partial {
    /// Reads the input until a batch of states is ready. `None` at the end.
    fn next_states(&mut self) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            match self.input.next().transpose()? {
                Some(rows) if self.rows_to_pass > 0 => {
                    self.rows_to_pass = self.rows_to_pass.saturating_sub(rows.num_rows());
                    return self.groups.ungrouped_states(&self.source, &rows).map(Some);
                }
                Some(rows) => self.add_and_adapt(&rows)?,
                None if self.groups.len() == 0 => break,
                None => self.flush()?,
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Adds `rows`. If that fills the table, either doubles its limit or flushes it.
    fn add_and_adapt(&mut self, rows: &RecordBatch) -> Result<()> {
        let before = Counts {
            rows: self.rows,
            groups: self.groups.len(),
        };
        let fits = self.groups.add(&self.source, rows)? && self.groups.bytes() <= self.max_bytes;
        self.rows += rows.num_rows();

        let groups = self.groups.len();
        let limit = PARTIAL_GROUPS << self.doublings;
        if 2 * groups >= limit && self.at_half.is_none() {
            self.at_half = Some(before);
        }
        if fits && groups < limit {
            return Ok(());
        }

        // The share of rows that started a new group, while each half of the table was filled.
        let half = self.at_half.take().unwrap_or_default();
        let early_rate = half.groups as f64 / half.rows.max(1) as f64;
        let late_rate = (groups - half.groups) as f64 / (self.rows - half.rows) as f64;

        // If new groups are getting rarer, a larger table may hold them all. If not, a group's rows
        // lie close together.
        if fits && late_rate < MOSTLY_NEW && late_rate < 0.9 * early_rate {
            self.doublings += 1;
            return Ok(());
        }

        self.flush()?;
        if late_rate > MOSTLY_NEW && self.spec.sets.is_empty() {
            self.rows_to_pass = PASSED_ROWS;
        }
        if !fits {
            // A new table gives back the room that the emptied one still holds.
            self.groups = Groups::new(&self.spec)?;
        }
        Ok(())
    }

    /// Moves all groups to the output, and starts counting again.
    fn flush(&mut self) -> Result<()> {
        self.ready.extend(self.groups.take_states()?);
        self.rows = 0;
        self.at_half = None;
        Ok(())
    }
}
