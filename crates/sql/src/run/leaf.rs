//! What all our leaves of a plan have in common.

/// Makes a plan node of a struct with `label`, `properties` and `statistics`.
///
/// Without `execute`, it is only for the compiler.
macro_rules! leaf {
    ($node:ty, $name:literal) => {
        $crate::run::leaf!($node, $name, |_| datafusion::common::internal_err!(
            "this leaf is compiled to an RDD"
        ));
    };
    ($node:ty, $name:literal, $execute:expr) => {
        const _: () = {
            use std::{fmt, sync::Arc};

            use datafusion::{
                common::{Result, Statistics, tree_node::TreeNodeRecursion},
                execution::{SendableRecordBatchStream, TaskContext},
                physical_expr::PhysicalExpr,
                physical_plan::{
                    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
                },
            };

            impl fmt::Debug for $node {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.write_str(&self.label)
                }
            }

            impl DisplayAs for $node {
                fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
                    f.write_str(&self.label)
                }
            }

            impl ExecutionPlan for $node {
                fn name(&self) -> &str {
                    $name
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

                fn with_new_children(
                    self: Arc<Self>,
                    _: Vec<Arc<dyn ExecutionPlan>>,
                ) -> Result<Arc<dyn ExecutionPlan>> {
                    Ok(self)
                }

                fn statistics_from_inputs(
                    &self,
                    _: &[Arc<Statistics>],
                    _: &StatisticsArgs,
                ) -> Result<Arc<Statistics>> {
                    Ok(self.statistics.clone())
                }

                fn execute(
                    &self,
                    _: usize,
                    _: Arc<TaskContext>,
                ) -> Result<SendableRecordBatchStream> {
                    let execute: fn(&Self) -> Result<SendableRecordBatchStream> = $execute;
                    execute(self)
                }
            }
        };
    };
}
pub(crate) use leaf;
