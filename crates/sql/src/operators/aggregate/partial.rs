//! The aggregate before a shuffle, which groups rows only as far as that pays.

use std::iter;

use datafusion::{arrow::array::RecordBatch, common::Result};

use super::{Aggregation, keys_of, stock};
use crate::{operators::Batches, run::batch};

/// A partial aggregate with this many groups has left the cache, and looks at whether it still
/// pays.
const PARTIAL_GROUPS: usize = 1 << 17;
/// If more of the latest rows than this start a new group, it passes rows on as they are, for a
/// while.
const MOSTLY_NEW: f64 = 0.8;
const PASSED_ROWS: usize = 1 << 21;

/// How fast a partial aggregate meets new groups.
#[derive(Default)]
pub(super) struct Pace {
    /// How often its limit has been doubled.
    doublings: u32,
    /// The rows since it was empty.
    pub rows: usize,
    /// The rows and the groups when it was half full.
    at_half: Option<(usize, usize)>,
    to_pass: usize,
}

impl Pace {
    /// For a table that has been emptied.
    pub fn restart(&mut self) {
        *self = Self {
            doublings: self.doublings,
            ..Self::default()
        };
    }
}

impl Aggregation {
    /// Gives states, and may give several for one group.
    pub(super) fn partial(mut self, mut input: Batches) -> Batches {
        let mut next = move || {
            while self.ready.is_empty() {
                match input.next().transpose()? {
                    Some(rows) if self.pace.to_pass > 0 => self.pass(&rows)?,
                    Some(rows) => self.add_partly(&rows)?,
                    None if self.table.len() == 0 => break,
                    None => self.flush()?,
                }
            }
            Ok(self.ready.pop_front())
        };
        Box::new(iter::from_fn(move || next().transpose()))
    }

    fn add_partly(&mut self, rows: &RecordBatch) -> Result<()> {
        let before = (self.pace.rows, self.table.len());
        let fits = self.add(rows)?;
        let groups = self.table.len();
        let limit = PARTIAL_GROUPS << self.pace.doublings;
        if 2 * groups >= limit {
            self.pace.at_half.get_or_insert(before);
        }
        if fits && groups < limit {
            return Ok(());
        }
        let (rows_then, groups_then) = self.pace.at_half.take().unwrap_or_default();
        let lately = (groups - groups_then) as f64 / (self.pace.rows - rows_then) as f64;
        let at_first = groups_then as f64 / rows_then.max(1) as f64;
        // If new groups are getting rarer, a larger table may hold them all. If not, a group's rows
        // lie close together.
        if fits && lately < MOSTLY_NEW && lately < 0.9 * at_first {
            self.pace.doublings += 1;
            return Ok(());
        }
        self.flush()?;
        self.pace.to_pass = if lately > MOSTLY_NEW && self.set_ids.is_empty() {
            PASSED_ROWS
        } else {
            0
        };
        if !fits {
            self.shrink();
        }
        Ok(())
    }

    /// Each row as a group of its own.
    fn pass(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut states = Vec::new();
        for (accumulator, (values, filter)) in
            self.accumulators.iter().zip(self.arguments.of(rows)?)
        {
            states.extend(accumulator.convert_to_state(&values, filter.as_ref())?);
        }
        let schema = self
            .states
            .as_ref()
            .expect("only a partial aggregate passes rows on");
        self.ready.push_back(batch(
            schema,
            [keys_of(stock(&self.node), rows)?, states].concat(),
            rows.num_rows(),
        )?);
        self.pace.to_pass = self.pace.to_pass.saturating_sub(rows.num_rows());
        Ok(())
    }
}
