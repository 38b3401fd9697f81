//! What we add to DataFusion's logical plan: its tables, and the steps that it has none for.

mod computed;
mod files;
mod pushdown;
mod range;
mod step;
mod step_node;
mod strategy;

use arrow::datatypes::SchemaRef;
pub(crate) use computed::{Computed, ComputedTable};
use datafusion_expr::TableSource;
pub(crate) use files::FileTable;
pub(crate) use range::Range;
pub(crate) use step::{Pipeline, Step};
pub(crate) use strategy::Strategy;

/// The last round's rows of a recursive `WITH` table, inside its own definition.
pub(crate) struct WorkTable {
    pub name: String,
    pub schema: SchemaRef,
}

impl TableSource for WorkTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
