//! Adapters between DataFusion's streams and our iterators.

use std::{iter, sync::Arc};

use datafusion::{
    arrow::datatypes::SchemaRef,
    common::{Result, Statistics, internal_datafusion_err},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{PlanProperties, empty::EmptyExec, stream::RecordBatchStreamAdapter},
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Batches, Node};
use crate::run::{block_on, leaf};

/// A leaf of a plan that stands in for another node, and claims the same properties for its rows.
pub(super) struct Pulled {
    label: String,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
    open: Box<dyn Fn() -> Result<SendableRecordBatchStream> + Send + Sync>,
}

leaf!(Pulled, "Pulled", |node| (node.open)());

impl Pulled {
    /// A node that stands in for `like`, and takes its rows from the stream that `open` gives.
    pub fn stream(
        like: &Node,
        open: impl Fn() -> Result<SendableRecordBatchStream> + Send + Sync + 'static,
    ) -> Node {
        let properties = like.properties().clone();
        let statistics = Arc::new(Statistics::new_unknown(&like.schema()));
        Arc::new(Self {
            label: like.name().to_owned(),
            properties,
            statistics,
            open: Box::new(open),
        })
    }

    /// A node that stands in for `like`, and takes its rows from the iterator that `open` gives.
    /// `open` is called when the first batch is asked for.
    pub fn batches(
        like: &Node,
        open: impl Fn() -> Result<Batches> + Send + Sync + 'static,
    ) -> Node {
        let schema = like.schema();
        let open = Arc::new(open);
        Self::stream(like, move || {
            let open = open.clone();
            let opened = iter::once_with(move || open().map(stream::iter));
            let batches = stream::iter(opened).try_flatten();
            let adapter = RecordBatchStreamAdapter::new(schema.clone(), batches);
            Ok(Box::pin(adapter))
        })
    }

    /// A node that feeds `rows` to one of DataFusion's operators. It can be read only once.
    pub fn once(schema: SchemaRef, rows: Batches) -> Node {
        let rows = Mutex::new(Some(rows));
        let like: Node = Arc::new(EmptyExec::new(schema));
        Self::batches(&like, move || {
            rows.lock()
                .take()
                .ok_or_else(|| internal_datafusion_err!("an operator's input is read twice"))
        })
    }
}

/// Runs `node` on this thread, as an iterator that blocks for each batch.
pub(super) fn pull(node: &Node, context: &Arc<TaskContext>) -> Result<Batches> {
    let mut stream = block_on(async { node.execute(0, context.clone()) })?;
    let batches = iter::from_fn(move || block_on(stream.next()));
    Ok(Box::new(batches.fuse()))
}
