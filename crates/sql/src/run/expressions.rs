//! Encoding expressions as bytes, inside a stage's plan or on their own, and decoding them.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        compute::SortOptions,
        datatypes::{Schema, SchemaRef},
    },
    common::{Result, ScalarValue, internal_datafusion_err},
    execution::TaskContext,
    physical_expr::{
        PhysicalExpr, PhysicalSortExpr, expressions::Literal, scalar_subquery::ScalarSubqueryExpr,
    },
    physical_plan::ExecutionPlan,
};
use datafusion_proto::{
    physical_plan::{
        PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
        PhysicalProtoConverterExtension, from_proto::parse_physical_expr,
        to_proto::serialize_physical_expr_with_converter,
    },
    protobuf::{PhysicalExprNode, PhysicalPlanNode},
};
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{
    carried::{Carried, Functions},
    guards::guarded,
};
use crate::{plan::STATE, syntax::with_deep_stack};

/// The context in which a decoder looks functions up by name.
pub(super) static FUNCTIONS: LazyLock<Arc<TaskContext>> = LazyLock::new(|| STATE.task_ctx());

/// Expressions outside a plan, on their way to an executor.
#[derive(Serialize, Deserialize)]
pub(super) struct SentKeys {
    encoded: Vec<Vec<u8>>,
    functions: Functions,
}

/// A sort order on its way to an executor.
#[derive(Serialize, Deserialize)]
pub(super) struct SentOrder {
    keys: SentKeys,
    directions: Vec<Direction>,
}

/// The [`SortOptions`] of one key, in a form that can be serialized.
#[derive(Serialize, Deserialize)]
struct Direction {
    descending: bool,
    nulls_first: bool,
}

/// An expression that a function of ours evaluates by itself.
#[derive(Clone)]
pub(crate) struct StandaloneExpr {
    expr: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
}

impl SentKeys {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Result<Self> {
        let carried = Carried::default();
        let encode = |key| {
            Ok(Expressions::default()
                .physical_expr_to_proto(key, &carried)?
                .encode_to_vec())
        };
        let encoded = with_deep_stack(|| keys.into_iter().map(encode).collect::<Result<_>>())?;
        Ok(Self {
            encoded,
            functions: carried.functions.into_inner(),
        })
    }

    /// Decodes the expressions, over columns of `schema`.
    pub fn open(&self, schema: &Schema) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        let carried = Carried::with(&self.functions, Vec::new(), 0);
        let decode = |bytes: &Vec<u8>| {
            let node = PhysicalExprNode::decode(&bytes[..])
                .map_err(|cause| internal_datafusion_err!("{cause}"))?;
            parse_physical_expr(&node, &FUNCTIONS, schema, &carried)
        };
        with_deep_stack(|| self.encoded.iter().map(decode).collect())
    }
}

impl StandaloneExpr {
    /// Detaches `expr`. It is encoded and decoded once, so that it is guarded as any other is.
    pub fn new(expr: &Arc<dyn PhysicalExpr>, schema: SchemaRef) -> Result<Self> {
        let expr = SentKeys::new([expr])?.open(&schema)?.remove(0);
        Ok(Self { expr, schema })
    }

    pub fn evaluate(&self, inputs: Vec<ArrayRef>) -> Result<ArrayRef> {
        let batch = RecordBatch::try_new(self.schema.clone(), inputs)?;
        self.expr.evaluate(&batch)?.into_array(batch.num_rows())
    }
}

impl Serialize for StandaloneExpr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = SentKeys::new([&self.expr]).map_err(ser::Error::custom)?;
        (sent, &self.schema).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StandaloneExpr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (sent, schema) = <(SentKeys, SchemaRef)>::deserialize(deserializer)?;
        let expr = sent.open(&schema).map_err(de::Error::custom)?.remove(0);
        Ok(Self { expr, schema })
    }
}

impl SentOrder {
    pub fn new(order: &[PhysicalSortExpr]) -> Result<Self> {
        let directions = order.iter().map(|key| Direction {
            descending: key.options.descending,
            nulls_first: key.options.nulls_first,
        });
        Ok(Self {
            keys: SentKeys::new(order.iter().map(|key| &key.expr))?,
            directions: directions.collect(),
        })
    }

    pub fn open(&self, schema: &Schema) -> Result<Vec<PhysicalSortExpr>> {
        let exprs = self.keys.open(schema)?;
        let keys = exprs
            .into_iter()
            .zip(&self.directions)
            .map(|(expr, direction)| {
                let options = SortOptions {
                    descending: direction.descending,
                    nulls_first: direction.nulls_first,
                };
                PhysicalSortExpr::new(expr, options)
            });
        Ok(keys.collect())
    }
}

/// Sees every expression as it is encoded: notes `random()` and its kin, guards `AND` and `OR`, and
/// puts each subquery's value in its place.
#[derive(Default)]
pub(super) struct Expressions {
    is_volatile: AtomicBool,
}

impl Expressions {
    pub fn is_volatile(&self) -> bool {
        self.is_volatile.load(Relaxed)
    }
}

impl PhysicalProtoConverterExtension for Expressions {
    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        self.is_volatile.fetch_or(expr.is_volatile_node(), Relaxed);
        if let Some(guarded) = guarded(expr)? {
            return self.physical_expr_to_proto(&guarded, codec);
        }
        let Some(subquery) = expr.downcast_ref::<ScalarSubqueryExpr>() else {
            return serialize_physical_expr_with_converter(expr, codec, self);
        };
        let value: Option<ScalarValue> = subquery.results().get(subquery.index());
        let value = value
            .ok_or_else(|| internal_datafusion_err!("a subquery is used before it has run"))?;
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
