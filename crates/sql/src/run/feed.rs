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

/// A leaf whose rows are a partition of an RDD.
#[derive(Clone)]
pub(crate) struct FeedExec {
    pub label: String,
    pub rows: Rows,
    /// Every task reads the RDD's only partition, instead of the one with its own number.
    pub is_broadcast: bool,
    /// What the feed reads, if that is known. Two feeds with the same identity give the same rows.
    pub identity: Option<String>,
    pub properties: Arc<PlanProperties>,
    pub statistics: Arc<Statistics>,
}

/// Where a feed's rows come from.
#[derive(Clone)]
pub(crate) enum Rows {
    /// On the driver: the whole RDD.
    Planned(Rdd<RecordBatch>),
    /// In a task's private copy of the plan: the partition that this task reads.
    Bound {
        rows: Upstream<RecordBatch>,
        partition: usize,
        task: Task,
    },
}

impl FeedExec {
    /// A feed that reads one partition of `rows` in `task`.
    pub fn bound(
        rows: Upstream<RecordBatch>,
        partition: usize,
        task: &Task,
        properties: Arc<PlanProperties>,
    ) -> Self {
        let statistics = Arc::new(Statistics::new_unknown(
            properties.equivalence_properties().schema(),
        ));
        let rows = Rows::Bound {
            rows,
            partition,
            task: task.clone(),
        };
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
    /// The partition's batches, without empty ones. It is not computed until the stream is polled.
    fn read(&self) -> Result<SendableRecordBatchStream> {
        let Rows::Bound {
            rows,
            partition,
            task,
        } = self.rows.clone()
        else {
            return internal_err!("a plan runs only inside a task");
        };
        let schema = self.schema();
        let opened = iter::once_with(move || rows.compute(partition, &task));
        let read = opened.flat_map(|chunks| {
            let (chunks, error) = match chunks {
                Ok(chunks) => (Some(chunks), None),
                Err(error) => (None, Some(Err(error))),
            };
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
