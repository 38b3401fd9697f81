//! A step in a physical plan, and the planner that puts it there.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    catalog::Session,
    common::{Result, Statistics, internal_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext, context::QueryPlanner},
    logical_expr::{
        LogicalPlan, UserDefinedLogicalNode, physical_planning_context::PhysicalPlanningContext,
    },
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_optimizer::{PhysicalOptimizerRule, output_requirements::OutputRequirements},
    physical_plan::{
        ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
        PlanProperties, StatisticsArgs,
    },
    physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner},
};

use super::{Step, StepNode};
use crate::plan::one_partition;

/// A [`Step`] over its input. It never runs, since the compiler replaces it.
#[derive(Debug)]
pub(crate) struct StepExec {
    pub step: Step,
    /// The keys of a repartition. Empty for any other step.
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    fn plan(
        step: Step,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = match &step {
            Step::Typed(_, schema) => EquivalenceProperties::new(schema.inner().clone()),
            Step::Repartition(..) | Step::Opaque => EquivalenceProperties::new(input.schema()),
            Step::Hint(_) | Step::Ordered | Step::Coalesce(_) => {
                input.equivalence_properties().clone()
            }
        };
        Arc::new(Self {
            step,
            keys,
            input,
            properties: one_partition(properties, None),
        })
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.step)
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "Step"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![matches!(
            self.step,
            Step::Hint(_) | Step::Ordered | Step::Coalesce(_)
        )]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.keys
            .iter()
            .try_fold(TreeNodeRecursion::Continue, |so_far, key| {
                so_far.visit_sibling(|| visit(key))
            })
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(
            self.step.clone(),
            self.keys.clone(),
            children.remove(0),
        ))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        if !self.step.is_typed() {
            return Ok(inputs[0].clone());
        }
        let rows = inputs[0].num_rows.to_inexact();
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows),
        ))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a step is compiled to an RDD")
    }
}

/// DataFusion's physical planner, extended to turn each [`StepNode`] into a [`StepExec`].
#[derive(Debug)]
pub(crate) struct PlanSteps;

#[async_trait]
impl QueryPlanner for PlanSteps {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)])
            .create_physical_plan(plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for PlanSteps {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(StepNode { step, .. }) = node.as_any().downcast_ref() else {
            return Ok(None);
        };
        let keys = node
            .expressions()
            .into_iter()
            .map(|key| session.create_physical_expr(key, logical_inputs[0].schema()));
        // A sort beneath these must stay, as one beneath the whole result does.
        let input = match step {
            Step::Ordered | Step::Typed(..) => OutputRequirements::new_add_mode()
                .optimize(inputs[0].clone(), session.config_options())?,
            _ => inputs[0].clone(),
        };
        Ok(Some(StepExec::plan(
            step.clone(),
            keys.collect::<Result<_>>()?,
            input,
        )))
    }
}
