//! The steps of a plan that DataFusion has none for. It carries them through, and the compiler makes them.

use std::{
    cmp::Ordering,
    collections::HashSet,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use async_trait::async_trait;
use datafusion::{
    arrow::array::RecordBatch,
    catalog::Session,
    common::{DFSchemaRef, Result as Planned, Statistics, internal_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext, context::QueryPlanner},
    logical_expr::{
        Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
        physical_planning_context::PhysicalPlanningContext,
    },
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_optimizer::{PhysicalOptimizerRule, output_requirements::OutputRequirements},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, StatisticsArgs,
    },
    physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner},
};
use fatwood_core::Rdd;

use super::one_partition;
use crate::{Error, Result};

const MAX_PARTITIONS: usize = 100_000;

/// How the two sides of a join meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Broadcast,
    ShuffledHash,
    SortMerge,
}

pub(crate) type Pipeline<T> = Arc<dyn Fn(&Rdd<RecordBatch>) -> Rdd<T> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Step {
    /// For the next join above.
    Hint(Strategy),
    /// The order of its input matters, although no step above says so.
    Ordered,
    /// By the hash of some columns, or else evenly.
    Repartition(Option<usize>, Vec<Expr>),
    Coalesce(usize),
    /// A dataset's closures, with the schema of what they give.
    Typed(Pipeline<RecordBatch>, DFSchemaRef),
}

impl Strategy {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "broadcast" | "broadcastjoin" | "mapjoin" => Self::Broadcast,
            "shuffle_hash" => Self::ShuffledHash,
            "merge" | "shuffle_merge" | "mergejoin" => Self::SortMerge,
            _ => return None,
        })
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["broadcast", "shuffled hash", "sort-merge"][*self as usize])
    }
}

impl Step {
    pub fn repartition(count: Option<usize>, keys: Vec<Expr>) -> Result<Self> {
        Ok(Self::Repartition(count.map(Self::check).transpose()?, keys))
    }

    pub fn coalesce(count: usize) -> Result<Self> {
        Self::check(count).map(Self::Coalesce)
    }

    pub fn check(partitions: usize) -> Result<usize> {
        let invalid = || Error::Plan(format!("the number of partitions must be from 1 to {MAX_PARTITIONS}"));
        Some(partitions).filter(|count| (1..=MAX_PARTITIONS).contains(count)).ok_or_else(invalid)
    }

    pub fn over(self, input: Arc<LogicalPlan>) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(StepNode { step: self, input }) })
    }

    fn is_typed(&self) -> bool {
        matches!(self, Self::Typed(..))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hint(strategy) => write!(f, "Hint: {strategy}"),
            Self::Ordered => f.write_str("In order"),
            Self::Repartition(count, keys) => {
                write!(f, "Repartition: {}", count.map_or("by size".into(), |count| count.to_string()))?;
                keys.iter().try_for_each(|key| write!(f, ", {key}"))
            }
            Self::Coalesce(count) => write!(f, "Coalesce: {count}"),
            Self::Typed(_, schema) => write!(f, "Typed: {}", schema.field_names().join(", ")),
        }
    }
}

#[derive(Debug)]
struct StepNode {
    step: Step,
    input: Arc<LogicalPlan>,
}

impl StepNode {
    /// The columns of a typed step have names that no other's have.
    fn identity(&self) -> (String, &LogicalPlan) {
        (format!("{:?}", self.step), &self.input)
    }
}

impl PartialEq for StepNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for StepNode {}

impl PartialOrd for StepNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for StepNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for StepNode {
    fn name(&self) -> &str {
        "Step"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        if let Step::Typed(_, schema) = &self.step { schema } else { self.input.schema() }
    }

    fn expressions(&self) -> Vec<Expr> {
        if let Step::Repartition(_, keys) = &self.step { keys.clone() } else { Vec::new() }
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let fields = UserDefinedLogicalNodeCore::schema(self).fields().iter();
        fields.filter(|_| self.step.is_typed()).map(|field| field.name().clone()).collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![if self.step.is_typed() {
            (0..self.input.schema().fields().len()).collect()
        } else {
            wanted.to_vec()
        }])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.step)
    }

    fn with_exprs_and_inputs(&self, keys: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Planned<Self> {
        let step = if let Step::Repartition(count, _) = self.step {
            Step::Repartition(count, keys)
        } else {
            self.step.clone()
        };
        Ok(Self { step, input: Arc::new(inputs.remove(0)) })
    }
}

#[derive(Debug)]
pub(super) struct PlanSteps;

#[async_trait]
impl QueryPlanner for PlanSteps {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Planned<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]).create_physical_plan(plan, session).await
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
    ) -> Planned<Option<Arc<dyn ExecutionPlan>>> {
        let Some(StepNode { step, .. }) = node.as_any().downcast_ref() else { return Ok(None) };
        let keys =
            node.expressions().into_iter().map(|key| session.create_physical_expr(key, logical_inputs[0].schema()));
        // A sort beneath these must stay, as one beneath the whole result does.
        let input = match step {
            Step::Ordered | Step::Typed(..) => {
                OutputRequirements::new_add_mode().optimize(inputs[0].clone(), session.config_options())?
            }
            _ => inputs[0].clone(),
        };
        Ok(Some(StepExec::plan(step.clone(), keys.collect::<Planned<_>>()?, input)))
    }
}

#[derive(Debug)]
pub(crate) struct StepExec {
    pub step: Step,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    fn plan(step: Step, keys: Vec<Arc<dyn PhysicalExpr>>, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let facts = match &step {
            Step::Typed(_, schema) => EquivalenceProperties::new(schema.inner().clone()),
            Step::Repartition(..) => EquivalenceProperties::new(input.schema()),
            Step::Hint(_) | Step::Ordered | Step::Coalesce(_) => input.equivalence_properties().clone(),
        };
        Arc::new(Self { step, keys, input, properties: one_partition(facts, None) })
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
        vec![matches!(self.step, Step::Hint(_) | Step::Ordered | Step::Coalesce(_))]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Planned<TreeNodeRecursion>,
    ) -> Planned<TreeNodeRecursion> {
        self.keys.iter().try_fold(TreeNodeRecursion::Continue, |so_far, key| so_far.visit_sibling(|| visit(key)))
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(self.step.clone(), self.keys.clone(), children.remove(0)))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<datafusion::physical_plan::ChildStats> {
        vec![datafusion::physical_plan::ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Planned<Arc<Statistics>> {
        let only_rows =
            || Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(inputs[0].num_rows.to_inexact()));
        Ok(if self.step.is_typed() { only_rows() } else { inputs[0].clone() })
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Planned<SendableRecordBatchStream> {
        internal_err!("a step is compiled to an RDD")
    }
}
