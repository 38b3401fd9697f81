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
use fatwood_core::{
    Rdd,
    internal::{Task, Upstream},
};

use super::{batches, with_schema};

#[derive(Clone)]
pub(crate) struct FeedExec {
    pub label: String,
    pub rows: Rows,
    /// Every task reads the RDD's only partition, instead of the one with its own number.
    pub is_broadcast: bool,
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
    pub fn bound(rows: Upstream<RecordBatch>, partition: usize, task: &Task, properties: Arc<PlanProperties>) -> Self {
        let statistics = Arc::new(Statistics::new_unknown(properties.equivalence_properties().schema()));
        let rows = Rows::Bound(rows, partition, task.clone());
        Self { label: String::new(), rows, is_broadcast: false, properties, statistics }
    }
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
        let Rows::Bound(rows, partition, task) = self.rows.clone() else {
            return internal_err!("a plan runs only inside a task");
        };
        let schema = self.schema();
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
