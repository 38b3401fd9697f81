//! Between DataFusion's streams and our iterators.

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

/// A node that stands in for another, and claims the same of its rows.
pub(super) struct Pulled {
    label: String,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
    open: Box<dyn Fn() -> Result<SendableRecordBatchStream> + Send + Sync>,
}

leaf!(Pulled, "Pulled", |node| (node.open)());

impl Pulled {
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

    /// `open` is called when the first batch is asked for.
    pub fn batches(
        like: &Node,
        open: impl Fn() -> Result<Batches> + Send + Sync + 'static,
    ) -> Node {
        let schema = like.schema();
        let open = Arc::new(open);
        Self::stream(like, move || {
            let open = open.clone();
            let batches =
                stream::iter(iter::once_with(move || open().map(stream::iter))).try_flatten();
            Ok(Box::pin(RecordBatchStreamAdapter::new(
                schema.clone(),
                batches,
            )))
        })
    }

    /// Rows that are on their way already, as the input of one of DataFusion's operators.
    pub fn once(schema: SchemaRef, rows: Batches) -> Node {
        let rows = Mutex::new(Some(rows));
        Self::batches(&(Arc::new(EmptyExec::new(schema)) as Node), move || {
            rows.lock()
                .take()
                .ok_or_else(|| internal_datafusion_err!("an operator's input is read twice"))
        })
    }
}

pub(super) fn pull(node: &Node, context: &Arc<TaskContext>) -> Result<Batches> {
    let mut stream = block_on(async { node.execute(0, context.clone()) })?;
    Ok(Box::new(
        iter::from_fn(move || block_on(stream.next())).fuse(),
    ))
}
