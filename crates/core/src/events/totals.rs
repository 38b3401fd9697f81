//! What a stage's operators did, summed over its tasks.

use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::OperatorFigures;

/// The figures of a stage's operators, summed over its tasks, by each operator's id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OperatorTotals(BTreeMap<u64, OperatorFigures>);

impl OperatorTotals {
    /// The totals of a single task.
    pub fn of(operators: &[OperatorFigures]) -> Self {
        let mut totals = Self::default();
        for operator in operators {
            totals.add(operator);
        }
        totals
    }

    /// A line for each operator, for people to read.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.values().map(|operator| {
            let OperatorFigures { name, rows, .. } = operator;
            let seconds = operator.duration.as_secs_f64();
            let indent = " ".repeat(operator.depth);
            format!("{rows:>12} rows {seconds:>8.3} s  {indent}{name}")
        })
    }

    /// Each operator's sums, each before those that feed it.
    pub(crate) fn into_figures(self) -> Vec<OperatorFigures> {
        self.0.into_values().collect()
    }

    pub(crate) fn add(&mut self, operator: &OperatorFigures) {
        if let Some(sum) = self.0.get_mut(&operator.id) {
            sum.rows += operator.rows;
            sum.duration += operator.duration;
            sum.spilled_bytes += operator.spilled_bytes;
        } else {
            self.0.insert(operator.id, operator.clone());
        }
    }
}

impl AddAssign for OperatorTotals {
    fn add_assign(&mut self, other: Self) {
        for operator in other.0.values() {
            self.add(operator);
        }
    }
}
