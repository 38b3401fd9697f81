//! The leaf through which an RDD feeds a stage's plan.

use std::{fmt, iter, sync::Arc};

use datafusion::{
    arrow::array::RecordBatch,
    common::{DataFusionError, Result, Statistics, internal_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs, stream::RecordBatchStreamAdapter,
    },
};
use fatwood_core::{Rdd, internal::Task};

use super::{batches, with_schema};

#[derive(Clone)]
pub(crate) struct FeedExec {
    pub label: String,
    pub rows: Rdd<RecordBatch>,
    /// Every task reads the RDD's only partition, instead of the one with its own number.
    pub is_broadcast: bool,
    pub properties: Arc<PlanProperties>,
    pub statistics: Arc<Statistics>,
    /// The partition to read and the task that reads it. Only a task's private copy has them.
    pub binding: Option<(usize, Task)>,
}

impl fmt::Debug for FeedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl DisplayAs for FeedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl ExecutionPlan for FeedExec {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(self.statistics.clone())
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some((partition, task)) = self.binding.clone() else {
            return internal_err!("a plan runs only inside a task");
        };
        let (rows, schema) = (self.rows.upstream(), self.schema());
        let opened = iter::once_with(move || rows.compute(partition, &task));
        let read = opened.flat_map(|chunks| {
            let (chunks, error) = chunks.map_or_else(|error| (None, Some(Err(error))), |chunks| (Some(chunks), None));
            chunks.into_iter().flat_map(batches).chain(error)
        });
        let renamed = read.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)).map(move |batch| {
            batch
                .and_then(|batch| with_schema(batch, &schema))
                .map_err(|error| DataFusionError::External(Box::new(error)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(renamed))))
    }
}
