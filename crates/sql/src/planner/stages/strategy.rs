//! Choosing how the sides of a join meet.
//!
//! Costs are in rows handled, roughly, and count only what is still to do. The first side has run
//! by then.

use std::fmt;

use fatwood_core::internal::Capacity;
use fatwood_execution::table_bytes;

use super::Size;
use crate::logical::Strategy;

/// A hash table, with the copy of its rows, takes this many times their size.
pub(super) const TABLE_OVERHEAD: f64 = 4.0;
/// The cost of shuffling one row.
const SHUFFLE: f64 = 1.0;
/// The cost of inserting one row into a hash table.
const INSERT: f64 = 2.0;
/// A table this small costs next to nothing.
const TRIVIAL_ROWS: f64 = 10_000.0;
/// What a search costs more in a table that is far larger than the processor's cache.
const CACHE_MISS: f64 = 0.5;
/// The size of a table's rows above which searches count as cache misses.
const CACHED_BYTES: f64 = 32e6;

/// Whether each executor can hold a table of these rows beside its other work. All its tasks share the one table.
pub(super) fn fits_everywhere(size: Size, capacity: Capacity) -> bool {
    (size.bytes * TABLE_OVERHEAD).max(table_bytes(size.bytes as usize, size.rows as usize) as f64)
        <= capacity.memory as f64 / 4.0
}

/// What the costs of the strategies for one join depend on.
pub(super) struct Comparison {
    /// The real size of the side that has run.
    pub first: Size,
    /// The estimated size of the other side.
    pub second: Size,
    /// The tasks of the second side.
    pub tasks: usize,
    /// Whether the second side is partitioned by the join's keys already.
    pub is_partitioned: bool,
    /// Whether the kind of join allows the first side to go to every task.
    pub can_broadcast: bool,
    pub capacity: Capacity,
    pub hint: Option<Strategy>,
}

impl Comparison {
    /// The hinted strategy if the join allows it, and else the cheapest.
    pub fn choice(&self) -> Strategy {
        let possible = self
            .costs()
            .into_iter()
            .filter_map(|(strategy, cost)| Some((strategy, cost.ok()?)));
        let cheapest = possible
            .min_by(|(_, a), (_, b)| a.total_cmp(b))
            .map_or(Strategy::ShuffledHash, |(strategy, _)| strategy);
        self.hint
            .filter(|hint| *hint != Strategy::Broadcast || self.can_broadcast)
            .unwrap_or(cheapest)
    }

    /// Each strategy's cost, or why it will not do.
    fn costs(&self) -> [(Strategy, Result<f64, &'static str>); 2] {
        let mut shuffled = self.first.rows * (SHUFFLE + INSERT);
        if !self.is_partitioned {
            shuffled += self.second.rows * SHUFFLE;
        }
        [
            (Strategy::Broadcast, self.broadcast_cost()),
            (Strategy::ShuffledHash, Ok(shuffled)),
        ]
    }

    /// The cost of broadcasting the first side, or why that will not do.
    fn broadcast_cost(&self) -> Result<f64, &'static str> {
        if !self.can_broadcast {
            return Err("it would repeat rows in this kind of join");
        }
        if !fits_everywhere(self.first, self.capacity) {
            return Err("the table would not fit");
        }
        let inserts = self.first.rows * INSERT;
        if self.first.rows <= TRIVIAL_ROWS {
            return Ok(inserts);
        }
        let misses = if self.first.bytes > CACHED_BYTES {
            self.second.rows * CACHE_MISS
        } else {
            0.0
        };
        // Each executor builds the table. Even a single one counts double, since its tasks wait meanwhile.
        let copies = self.capacity.executors.max(2).min(self.tasks);
        Ok(inserts * copies as f64 + misses)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |side: Size| format!("{:.0} rows, {:.1} MB", side.rows, side.bytes / 1e6);
        let cut = if self.is_partitioned {
            ", already partitioned by the keys"
        } else {
            ""
        };
        writeln!(
            f,
            "  build side: {}; other side: {}, in {} tasks{cut}",
            size(self.first),
            size(self.second),
            self.tasks
        )?;
        for (strategy, cost) in self.costs() {
            match cost {
                Ok(cost) => writeln!(f, "  {strategy}: cost {cost:.0}")?,
                Err(why) => writeln!(f, "  {strategy}: no, {why}")?,
            }
        }
        let choice = self.choice();
        let hinted = if self.hint == Some(choice) {
            ", as hinted"
        } else {
            ""
        };
        writeln!(f, "  chosen: {choice}{hinted}")
    }
}
