//! Keeping a DataFrame's rows. They are a finished stage's blocks, so they stay in memory as they
//! are, spill when the budget is short, and are computed again if they are lost.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use fatwood_core::{Context, Rdd};
use parking_lot::Mutex;

use super::Resolved;
use crate::{
    DataFrame, Result,
    logical::Computed,
    planner::{Plan, Planner},
    resolve::Node,
};
use fatwood_functions::stack::with_deep_stack;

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
        let plan = with_deep_stack(|| settled.plan())?;
        let names = settled.columns()?;
        let schema = plan.schema.clone();
        let Resolved { rows, resolver } = settled.resolved()?;
        let origins: Vec<_> = rows.shown().map(|column| resolver.origin(column)).collect();

        let cache = Arc::new(Cache {
            planner: environment.planner(),
            plan,
            kept: OnceLock::new(),
            filling: Mutex::new(()),
        });
        let node = Node::source(Some(&environment), move |resolver| {
            let rows = resolver
                .computed("cache", &schema, cache.clone())?
                .alias("", &names)?;
            for (column, origin) in rows.shown().zip(&origins) {
                if let Some(origin) = origin {
                    resolver.note_origin(column, *origin);
                }
            }
            Ok(rows)
        });
        Self::start(&self.session, node)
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
