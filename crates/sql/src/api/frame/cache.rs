//! Keeping a DataFrame's rows. They are a finished stage's blocks, so they stay in memory as they
//! are, spill when the budget is short, and are computed again if they are lost.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use fatwood_core::{Context, Rdd};
use fatwood_functions::stack::with_deep_stack;
use parking_lot::Mutex;

use super::Analyzed;
use crate::{
    DataFrame, Result,
    environment::{SideTable, Unresolved},
    logical::Computed,
    plan::Operation,
    planner::{Plan, Planner},
};

/// The source of a cached DataFrame: a plan that runs when its rows are first needed.
struct Cache {
    planner: Planner,
    plan: Plan,
    kept: OnceLock<Kept>,
    /// Held while the rows are computed, so that they are computed once.
    filling: Mutex<()>,
}

/// A cache's rows, once they have been computed.
struct Kept {
    rows: Rdd<RecordBatch>,
    count: f64,
}

impl DataFrame {
    /// A DataFrame of the same rows, which are computed when they are first used, and kept until
    /// the last DataFrame over them is dropped.
    ///
    /// The types of cached rows can never change, so this call infers them from all the data.
    #[doc(alias = "persist")]
    pub fn cache(&self) -> Result<Self> {
        let settled = self.settled()?;
        let environment = self.session.environment();
        let plan = with_deep_stack(|| settled.optimized())?;
        let names = settled.columns()?;
        let schema = plan.schema.clone();
        let Analyzed { rows, analyzer, .. } = settled.analyzed()?;
        let origins: Vec<_> = rows.shown().map(|column| analyzer.origin(column)).collect();

        let cache = Arc::new(Cache {
            planner: environment.planner(),
            plan,
            kept: OnceLock::new(),
            filling: Mutex::new(()),
        });
        let mut side_table = SideTable::default();
        let rows = side_table.computed_rows.push(cache);
        let source = Operation::Cached {
            schema,
            rows,
            names,
            origins,
        };
        Self::start(
            &self.session,
            Unresolved::source_with(&environment, source, side_table),
        )
    }
}

impl Computed for Cache {
    fn count(&self) -> f64 {
        match self.kept.get() {
            Some(kept) => kept.count,
            None => with_deep_stack(|| self.plan.estimated_rows()),
        }
    }

    fn rows(&self, _: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>> {
        let _filling = self.filling.lock();
        if let Some(kept) = self.kept.get() {
            return Ok(kept.rows.clone());
        }

        let (rows, count) = self.planner.keep(&self.plan, is_explained)?;
        // Explaining runs no stage, so there are no rows to keep.
        if is_explained {
            return Ok(rows);
        }
        let kept = self.kept.get_or_init(|| Kept { rows, count });
        Ok(kept.rows.clone())
    }
}
