//! The parts of a plan that are ours: its feeds and its functions. The encoded plan holds only
//! their positions.

use std::sync::Arc;

use datafusion::{
    common::{Result, internal_datafusion_err, not_impl_err},
    execution::{FunctionRegistry, TaskContext},
    logical_expr::{AggregateUDF, ScalarUDF},
    physical_plan::ExecutionPlan,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::FeedExec;
use crate::{
    library::UserAggregate,
    plan::STATE,
    semantics::{FilteredAggregate, Kernel},
};

// The first byte of an aggregate that is not known by name says which kind it is.
const FRAMED: u8 = 0;
const USER_DEFINED: u8 = 1;

/// A codec that sets a plan's feeds and functions aside as the plan is encoded, and puts them back
/// as it is decoded.
#[derive(Debug, Default)]
pub(super) struct Carried {
    pub feeds: Mutex<Vec<FeedExec>>,
    pub functions: Mutex<Functions>,
    /// The partition that the plan is being decoded for.
    pub partition: usize,
}

/// The functions of ours that a plan calls. They are encoded only for an executor, so on threads
/// they may capture anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Functions {
    kernels: Vec<Arc<Kernel>>,
    aggregates: Vec<Arc<UserAggregate>>,
}

impl Carried {
    /// A codec that decodes a plan for `partition`.
    pub fn with(functions: &Functions, feeds: Vec<FeedExec>, partition: usize) -> Self {
        Self {
            feeds: Mutex::new(feeds),
            functions: Mutex::new(functions.clone()),
            partition,
        }
    }
}

/// Adds `new` to `all`, and appends its position to `bytes`.
fn put<T>(all: &mut Vec<T>, new: T, bytes: &mut Vec<u8>) {
    bytes.extend(all.len().to_le_bytes());
    all.push(new);
}

/// The item of `all` at the position that [`put`] wrote to `bytes`.
fn get<T: Clone>(all: &[T], bytes: &[u8]) -> Result<T> {
    let item = bytes
        .try_into()
        .ok()
        .and_then(|position| all.get(usize::from_le_bytes(position)).cloned());
    item.ok_or_else(|| internal_datafusion_err!("the plan names a part that its stage lacks"))
}

impl PhysicalExtensionCodec for Carried {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(feed) = node.downcast_ref::<FeedExec>() else {
            return not_impl_err!("the operator {}", node.name());
        };
        put(&mut self.feeds.lock(), feed.clone(), bytes);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(get(&self.feeds.lock(), bytes)?))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(kernel) = function.inner().downcast_ref::<Kernel>() {
            put(
                &mut self.functions.lock().kernels,
                Arc::new(kernel.for_partition(0)),
                bytes,
            );
        }
        Ok(())
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let functions = self.functions.lock();
        let kernel = get(&functions.kernels, bytes)?;
        Ok(Arc::new(kernel.for_partition(self.partition).into()))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(framed) = function.inner().downcast_ref::<FilteredAggregate>() {
            bytes.push(FRAMED);
            self.try_encode_udaf(&framed.own, bytes)?;
        } else if let Some(aggregate) = function.inner().downcast_ref::<UserAggregate>() {
            bytes.push(USER_DEFINED);
            put(
                &mut self.functions.lock().aggregates,
                Arc::new(aggregate.copy()),
                bytes,
            );
        }
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        match bytes {
            [] => STATE.udaf(name),
            [FRAMED, inner @ ..] => self
                .try_decode_udaf(name.trim_end_matches(FilteredAggregate::SUFFIX), inner)
                .map(FilteredAggregate::wrap),
            [_, position @ ..] => Ok(Arc::new(
                get(&self.functions.lock().aggregates, position)?
                    .copy()
                    .into(),
            )),
        }
    }
}
