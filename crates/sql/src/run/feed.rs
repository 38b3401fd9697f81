//! The leaf through which an RDD feeds a stage's plan.

use std::{iter, sync::Arc};

use datafusion::{
    arrow::array::RecordBatch,
    common::{DataFusionError, Result, Statistics, internal_err},
    execution::SendableRecordBatchStream,
    physical_plan::{ExecutionPlan, PlanProperties, stream::RecordBatchStreamAdapter},
};
use fatwood_core::{
    Rdd,
    internal::{Task, Upstream},
};

use super::{batches, leaf, with_schema};

#[derive(Clone)]
pub(crate) struct FeedExec {
    pub label: String,
    pub rows: Rows,
    /// Every task reads the RDD's only partition, instead of the one with its own number.
    pub is_broadcast: bool,
    /// Two feeds with the same one give the same rows.
    pub identity: Option<String>,
    pub properties: Arc<PlanProperties>,
    pub statistics: Arc<Statistics>,
}

#[derive(Clone)]
pub(crate) enum Rows {
    Planned(Rdd<RecordBatch>),
    /// In a task's private copy: with the partition to read, and that task.
    Bound(Upstream<RecordBatch>, usize, Task),
}

impl FeedExec {
    pub fn bound(
        rows: Upstream<RecordBatch>,
        partition: usize,
        task: &Task,
        properties: Arc<PlanProperties>,
    ) -> Self {
        let statistics = Arc::new(Statistics::new_unknown(
            properties.equivalence_properties().schema(),
        ));
        let rows = Rows::Bound(rows, partition, task.clone());
        Self {
            label: String::new(),
            rows,
            is_broadcast: false,
            identity: None,
            properties,
            statistics,
        }
    }
}

leaf!(FeedExec, "Feed", FeedExec::read);

impl FeedExec {
    fn read(&self) -> Result<SendableRecordBatchStream> {
        let Rows::Bound(rows, partition, task) = self.rows.clone() else {
            return internal_err!("a plan runs only inside a task");
        };
        let schema = self.schema();
        let opened = iter::once_with(move || rows.compute(partition, &task));
        let read = opened.flat_map(|chunks| {
            let (chunks, error) = chunks.map_or_else(
                |error| (None, Some(Err(error))),
                |chunks| (Some(chunks), None),
            );
            chunks.into_iter().flat_map(batches).chain(error)
        });
        let renamed = read
            .filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
            .map(move |batch| {
                batch
                    .and_then(|batch| with_schema(batch, &schema))
                    .map_err(|error| DataFusionError::External(Box::new(error)))
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::iter(renamed),
        )))
    }
}
