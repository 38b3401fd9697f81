//! A planned query, and the ways to run it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;

use crate::{
    Error, Result, Session, Writer,
    compile::{self, Compiled},
    plan::{Plan, Query, with_deep_stack},
    run::{self, conflict},
};

/// The rows of a query. Nothing runs until they are asked for, and each request runs the query again.
#[derive(Clone)]
#[must_use = "nothing runs until the rows are asked for"]
pub struct DataFrame {
    pub(crate) session: Session,
    pub(crate) plan: Arc<Plan>,
}

impl DataFrame {
    pub(crate) fn new(session: &Session, query: Query) -> Result<Self> {
        Ok(Self { session: session.clone(), plan: Arc::new(Plan::new(session, query)?) })
    }

    /// Whether the statement began with `EXPLAIN`. The other methods treat it as the query that follows.
    pub fn is_explain(&self) -> bool {
        self.plan.query().is_explain
    }

    /// The logical, optimised and physical plans, and the stages as far as estimates can tell. It runs no task.
    pub fn explain(&self) -> Result<String> {
        with_deep_stack(|| compile::explain(&self.session, &self.plan))
    }

    /// All the rows, in order. There is at least one batch, so that an empty result still has its schema.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.run(&[], |compiled| {
            let mut batches = run::results(&compiled.rows)?.collect::<Result<Vec<_>, _>>()?;
            if batches.is_empty() {
                batches.push(RecordBatch::new_empty(compiled.schema));
            }
            Ok(batches)
        })
    }

    /// Starts to say where and how the rows are written.
    pub fn write(&self) -> Writer {
        Writer::new(self.clone())
    }

    /// Compiles the query and gives it to `consume`. If a record contradicts a sampled schema, it starts over with a
    /// schema inferred from all of that input.
    ///
    /// Rows that agree on the columns `together` are in neighbouring partitions, and mostly in one.
    pub(crate) fn run<R>(
        &self,
        together: &[String],
        consume: impl Fn(Compiled) -> fatwood_core::Result<R>,
    ) -> Result<R> {
        with_deep_stack(|| {
            let mut plan = self.plan.clone();
            loop {
                let error = match compile::compile(&self.session, &plan, together)
                    .and_then(|compiled| Ok(consume(compiled)?))
                {
                    Err(Error::Job(error)) => error,
                    outcome => return outcome,
                };
                let corrected = conflict(&error).and_then(|conflict| plan.corrected(&self.session, conflict.path()?));
                plan = Arc::new(corrected.ok_or(error)??);
            }
        })
    }
}
