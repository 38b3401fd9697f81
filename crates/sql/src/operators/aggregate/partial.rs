//! The aggregate before a shuffle, which groups rows only as far as that pays.

use std::iter;

use datafusion::{arrow::array::RecordBatch, common::Result};

use super::{Aggregation, keys_of, stock};
use crate::{operators::Batches, run::batch};

/// A partial aggregate with this many groups has outgrown the cache, and checks whether grouping
/// still pays.
const PARTIAL_GROUPS: usize = 1 << 17;
/// If more than this share of the latest rows start a new group, rows are passed on ungrouped for a
/// while.
const MOSTLY_NEW: f64 = 0.8;
/// How many rows are passed on ungrouped before grouping is tried again.
const PASSED_ROWS: usize = 1 << 21;

/// How fast a partial aggregate meets new groups.
#[derive(Default)]
pub(super) struct Pace {
    /// How often the limit on the number of groups has been doubled.
    doublings: u32,
    /// The rows added since the table was empty.
    pub rows: usize,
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

impl Pace {
    /// Starts counting again for a table that has been emptied. The limit stays.
    pub fn restart(&mut self) {
        *self = Self {
            doublings: self.doublings,
            ..Self::default()
        };
    }
}

impl Aggregation {
    /// Aggregates `input` into accumulator states. One group may have several rows of states.
    pub(super) fn partial(mut self, mut input: Batches) -> Batches {
        Box::new(iter::from_fn(move || {
            self.next_states(&mut input).transpose()
        }))
    }

    /// Reads `input` until a batch of states is ready. `None` at the end.
    fn next_states(&mut self, input: &mut Batches) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            match input.next().transpose()? {
                Some(rows) if self.pace.rows_to_pass > 0 => self.pass_ungrouped(&rows)?,
                Some(rows) => self.add_and_adapt(&rows)?,
                None if self.table.len() == 0 => break,
                None => self.flush()?,
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Adds `rows`. If that fills the table, either doubles its limit or flushes it.
    fn add_and_adapt(&mut self, rows: &RecordBatch) -> Result<()> {
        let before = Counts {
            rows: self.pace.rows,
            groups: self.table.len(),
        };
        let fits = self.add(rows)?;
        let groups = self.table.len();
        let limit = PARTIAL_GROUPS << self.pace.doublings;
        if 2 * groups >= limit && self.pace.at_half.is_none() {
            self.pace.at_half = Some(before);
        }
        if fits && groups < limit {
            return Ok(());
        }

        // The share of rows that started a new group, while each half of the table was filled.
        let half = self.pace.at_half.take().unwrap_or_default();
        let early_rate = half.groups as f64 / half.rows.max(1) as f64;
        let late_rate = (groups - half.groups) as f64 / (self.pace.rows - half.rows) as f64;

        // If new groups are getting rarer, a larger table may hold them all. If not, a group's rows
        // lie close together.
        if fits && late_rate < MOSTLY_NEW && late_rate < 0.9 * early_rate {
            self.pace.doublings += 1;
            return Ok(());
        }

        self.flush()?;
        self.pace.rows_to_pass = if late_rate > MOSTLY_NEW && self.set_ids.is_empty() {
            PASSED_ROWS
        } else {
            0
        };
        if !fits {
            self.shrink();
        }
        Ok(())
    }

    /// Moves each row to the output as a group of its own.
    fn pass_ungrouped(&mut self, rows: &RecordBatch) -> Result<()> {
        let inputs = self.arguments.evaluate(rows)?;
        let mut states = Vec::new();
        for (accumulator, input) in self.accumulators.iter().zip(inputs) {
            states.extend(accumulator.convert_to_state(&input.values, input.filter.as_ref())?);
        }

        let schema = self
            .state_schema
            .as_ref()
            .expect("only a partial aggregate passes rows on");
        let keys = keys_of(stock(&self.node), rows)?;
        let columns = [keys, states].concat();
        self.ready
            .push_back(batch(schema, columns, rows.num_rows())?);
        self.pace.rows_to_pass = self.pace.rows_to_pass.saturating_sub(rows.num_rows());
        Ok(())
    }
}
