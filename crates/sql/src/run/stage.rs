//! A stage's plan as an RDD.
//!
//! DataFusion's operators share state between partitions and between clones. So the plan is kept as bytes, and each
//! attempt decodes its own copy, binds the leaves to its partition, and runs that as partition 0 of 1.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::Schema},
    common::{Result, ScalarValue, internal_datafusion_err, not_impl_err},
    execution::{
        SessionState, TaskContext,
        disk_manager::{DiskManagerBuilder, DiskManagerMode},
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
    physical_expr::{PhysicalExpr, expressions::Literal, scalar_subquery::ScalarSubqueryExpr},
    physical_optimizer::{
        PhysicalOptimizerRule, combine_partial_final_agg::CombinePartialFinalAggregate, limit_pushdown::LimitPushdown,
    },
    physical_plan::ExecutionPlan,
    prelude::SessionConfig,
};
use datafusion_proto::{
    bytes::{physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_proto_converter},
    physical_plan::{
        PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
        to_proto::serialize_physical_expr_with_converter,
    },
    protobuf::{PhysicalExprNode, PhysicalPlanNode},
};
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Determinism, Partitions, Recipe, Site, Task},
};
use futures::StreamExt;
use parking_lot::Mutex;

use super::{FeedExec, block_on, memory::TaskPool};
use crate::{error::Translate, plan::with_deep_stack};

/// What all the tasks of one query share.
pub(crate) struct Runtime {
    context: Context,
    /// Knows the functions by name.
    functions: Arc<TaskContext>,
    config: SessionConfig,
    environment: RuntimeEnv,
}

impl Runtime {
    pub fn new(context: &Context, state: &SessionState) -> crate::Result<Arc<Self>> {
        let resources = context.resources();
        let spills = DiskManagerMode::Directories(vec![resources.scratch.path()?]);
        let disk = DiskManagerBuilder::default().with_mode(spills).with_max_temp_directory_size(u64::MAX);
        let environment = RuntimeEnvBuilder::new().with_disk_manager_builder(disk).build().planned()?;
        let merge_room = (resources.budget.task_share() / 16).clamp(1 << 20, 16 << 20);
        let config = state
            .config()
            .clone()
            .with_sort_spill_reservation_bytes(merge_room)
            .with_sort_in_place_threshold_bytes(merge_room);
        Ok(Arc::new(Self { context: context.clone(), functions: state.task_ctx(), config, environment }))
    }

    /// The RDD whose partitions are `plan` run over those of its feeds.
    pub fn rdd(
        self: &Arc<Self>,
        name: String,
        plan: Arc<dyn ExecutionPlan>,
        partitions: usize,
        determinism: Determinism,
    ) -> crate::Result<Rdd<RecordBatch>> {
        let plan = CombinePartialFinalAggregate::new().optimize(plan, self.config.options()).planned()?;
        let plan = LimitPushdown::new().optimize(plan, self.config.options()).planned()?;
        let (leaves, expressions) = (Leaves::default(), Expressions::default());
        let encoded = physical_plan_to_bytes_with_proto_converter(plan, &leaves, &expressions).planned()?;
        let feeds = leaves.0.into_inner();
        let recipe =
            Recipe::new(&self.context, Site::here(name), feeds.iter().map(|feed| feed.rows.dependency()).collect())
                .partitions(Partitions::Fixed(partitions))
                .at_best(if expressions.is_volatile.into_inner() { Determinism::Indeterminate } else { determinism });
        Ok(recipe.build((self.clone(), encoded, Arc::new(feeds)), |(runtime, encoded, feeds), partition, task| {
            let bind = |feed: &FeedExec| FeedExec {
                binding: Some((if feed.is_broadcast { 0 } else { partition }, task.clone())),
                ..feed.clone()
            };
            let leaves = Leaves(Mutex::new(feeds.iter().map(bind).collect()));
            let plan = with_deep_stack(|| {
                physical_plan_from_bytes_with_extension_codec(&encoded, &runtime.functions, &leaves)
            })
            .computed()?;
            let mut stream = block_on(async { plan.execute(0, runtime.task_context(task)) }).computed()?;
            Ok(Chunks::new(
                task,
                iter::from_fn(move || block_on(stream.next())).map(|batch| Ok(vec![batch.computed()?])),
            ))
        }))
    }

    fn task_context(&self, task: &Task) -> Arc<TaskContext> {
        let environment =
            RuntimeEnv { memory_pool: Arc::new(TaskPool::new(&task.resources().budget)), ..self.environment.clone() };
        let (scalar, higher_order, aggregate, window) = Default::default();
        Arc::new(TaskContext::new(
            None,
            String::new(),
            self.config.clone(),
            scalar,
            higher_order,
            aggregate,
            window,
            Arc::new(environment),
        ))
    }
}

/// The stage's feeds. The encoded plan holds only their positions.
#[derive(Debug, Default)]
struct Leaves(Mutex<Vec<FeedExec>>);

impl PhysicalExtensionCodec for Leaves {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(feed) = node.downcast_ref::<FeedExec>() else { return not_impl_err!("the operator {}", node.name()) };
        let mut feeds = self.0.lock();
        bytes.extend(feeds.len().to_le_bytes());
        feeds.push(feed.clone());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let feed =
            bytes.try_into().ok().and_then(|position| self.0.lock().get(usize::from_le_bytes(position)).cloned());
        Ok(Arc::new(feed.ok_or_else(|| internal_datafusion_err!("the plan names a feed that its stage lacks"))?))
    }
}

/// Sees every expression as it is encoded: notes `random()` and its kin, and puts each subquery's value in its place.
#[derive(Default)]
struct Expressions {
    is_volatile: AtomicBool,
}

impl PhysicalProtoConverterExtension for Expressions {
    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        self.is_volatile.fetch_or(expr.is_volatile_node(), Relaxed);
        let Some(subquery) = expr.downcast_ref::<ScalarSubqueryExpr>() else {
            return serialize_physical_expr_with_converter(expr, codec, self);
        };
        let value: Option<ScalarValue> = subquery.results().get(subquery.index());
        let value = value.ok_or_else(|| internal_datafusion_err!("a subquery is used before it has run"))?;
        serialize_physical_expr_with_converter(&(Arc::new(Literal::new(value)) as _), codec, self)
    }

    fn execution_plan_to_proto(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(plan.clone(), codec, self)
    }

    fn proto_to_execution_plan(
        &self,
        proto: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.default_proto_to_execution_plan(proto, context)
    }

    fn proto_to_physical_expr(
        &self,
        proto: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.default_proto_to_physical_expr(proto, schema, context)
    }
}
