//! What a stage's operators did, summed over its tasks.

use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::OperatorFigures;

/// The sums, by each operator's id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OperatorTotals(BTreeMap<u64, OperatorFigures>);

impl OperatorTotals {
    /// Those of one task.
    pub fn of(operators: &[OperatorFigures]) -> Self {
        let mut totals = Self::default();
        operators.iter().for_each(|operator| totals.add(operator));
        totals
    }

    /// One for each operator, for people to read.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.values().map(
            |OperatorFigures {
                 name,
                 depth,
                 rows,
                 duration,
                 ..
             }| {
                format!(
                    "{rows:>12} rows {:>8.3} s  {}{name}",
                    duration.as_secs_f64(),
                    " ".repeat(*depth)
                )
            },
        )
    }

    fn add(&mut self, more: &OperatorFigures) {
        let add = |sum: &mut OperatorFigures| {
            (sum.rows, sum.duration) = (sum.rows + more.rows, sum.duration + more.duration)
        };
        self.0
            .entry(more.id)
            .and_modify(add)
            .or_insert_with(|| more.clone());
    }
}

impl AddAssign for OperatorTotals {
    fn add_assign(&mut self, other: Self) {
        other.0.values().for_each(|operator| self.add(operator));
    }
}
