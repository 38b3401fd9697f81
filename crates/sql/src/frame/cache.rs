//! Keeping a DataFrame's rows. They are a finished stage's blocks, so they stay in memory as they
//! are, spill when the budget is short, and are computed again if they are lost.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use fatwood_core::{Context, Rdd};
use parking_lot::Mutex;

use super::{GUESSED_ROWS, Resolved};
use crate::{
    DataFrame, Result, compile,
    plan::{Computed, Plan},
    resolve::Node,
    session::Environment,
    syntax::with_deep_stack,
};

struct Cache {
    environment: Arc<Environment>,
    plan: Plan,
    /// Its rows and their number, once they are there.
    kept: OnceLock<(Rdd<RecordBatch>, f64)>,
    filling: Mutex<()>,
}

impl DataFrame {
    /// The same rows, which are computed when they are first used, and kept until the last
    /// DataFrame over them is dropped.
    ///
    /// Its types never change afterwards, so they are inferred from all the data now.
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
            environment: environment.clone(),
            plan,
            kept: OnceLock::new(),
            filling: Mutex::new(()),
        });
        Self::start(
            &self.session,
            Node::source(Some(&environment), move |resolver| {
                let rows = resolver
                    .computed("cache", &schema, cache.clone())?
                    .alias("", &names)?;
                for (column, origin) in rows.shown().zip(&origins) {
                    if let Some(origin) = origin {
                        resolver.note_origin(column, *origin);
                    }
                }
                Ok(rows)
            }),
        )
    }
}

impl Computed for Cache {
    fn count(&self) -> f64 {
        self.kept.get().map_or_else(
            || compile::estimated_rows(&self.plan.physical).unwrap_or(GUESSED_ROWS),
            |(_, count)| *count,
        )
    }

    fn rows(&self, _: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>> {
        let _filling = self.filling.lock();
        match self.kept.get() {
            Some((rows, _)) => Ok(rows.clone()),
            None if is_explained => Ok(compile::keep(&self.environment, &self.plan, true)?.0),
            None => compile::keep(&self.environment, &self.plan, false)
                .map(|kept| self.kept.get_or_init(|| kept).0.clone()),
        }
    }
}
