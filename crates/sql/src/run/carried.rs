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
    semantics::{Framed, Kernel},
};

/// The first byte of an aggregate that is not known by name.
const FRAMED: u8 = 0;
const OWN: u8 = 1;

#[derive(Debug, Default)]
pub(super) struct Carried {
    pub feeds: Mutex<Vec<FeedExec>>,
    pub functions: Mutex<Functions>,
    /// The one that is being decoded for.
    pub partition: usize,
}

/// They are encoded only for an executor, so on threads they may capture anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Functions {
    kernels: Vec<Arc<Kernel>>,
    aggregates: Vec<Arc<UserAggregate>>,
}

impl Carried {
    pub fn with(functions: &Functions, feeds: Vec<FeedExec>, partition: usize) -> Self {
        Self {
            feeds: Mutex::new(feeds),
            functions: Mutex::new(functions.clone()),
            partition,
        }
    }
}

fn put<T>(all: &mut Vec<T>, new: T, bytes: &mut Vec<u8>) {
    bytes.extend(all.len().to_le_bytes());
    all.push(new);
}

fn get<T: Clone>(all: &[T], bytes: &[u8]) -> Result<T> {
    let found = bytes
        .try_into()
        .ok()
        .and_then(|position| all.get(usize::from_le_bytes(position)).cloned());
    found.ok_or_else(|| internal_datafusion_err!("the plan names a part that its stage lacks"))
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
        Ok(Arc::new(
            get(&self.functions.lock().kernels, bytes)?
                .for_partition(self.partition)
                .into(),
        ))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(framed) = function.inner().downcast_ref::<Framed>() {
            bytes.push(FRAMED);
            self.try_encode_udaf(&framed.own, bytes)?;
        } else if let Some(own) = function.inner().downcast_ref::<UserAggregate>() {
            bytes.push(OWN);
            put(
                &mut self.functions.lock().aggregates,
                Arc::new(own.copy()),
                bytes,
            );
        }
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        match bytes {
            [] => STATE.udaf(name),
            [FRAMED, own @ ..] => self
                .try_decode_udaf(name.trim_end_matches(Framed::SUFFIX), own)
                .map(Framed::wrap),
            [_, position @ ..] => Ok(Arc::new(
                get(&self.functions.lock().aggregates, position)?
                    .copy()
                    .into(),
            )),
        }
    }
}
