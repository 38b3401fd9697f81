//! Tables whose rows come from an RDD: a range of numbers, a program's records, or a cache.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion_expr::TableSource;
use fatwood_core::{Context, Rdd};

use crate::Result;

/// A source of rows that is computed as an RDD.
pub(crate) trait Computed: Send + Sync {
    /// How many rows there are, known or guessed.
    fn count(&self) -> f64;

    /// The rows as an RDD. Making it may run stages, unless the query is only being explained.
    fn rows(&self, context: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>>;
}

/// A [`Computed`] source as a table of a logical plan.
#[derive(Clone)]
pub(crate) struct ComputedTable {
    pub label: String,
    pub schema: SchemaRef,
    pub rows: Arc<dyn Computed>,
}

impl TableSource for ComputedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
