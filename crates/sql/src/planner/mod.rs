//! From an optimised logical plan to RDD stages, in two steps.
//!
//! `lower` gives the physical plan of the whole query, as if it had one partition (`node`). `stages`
//! then cuts that into stages, adds every exchange, and runs each stage as soon as it is cut.

mod column_sources;
mod estimate;
mod lower;
mod node;
mod row_search;
mod selectivity;
mod stages;

use std::{any::Any, collections::BTreeSet, sync::Arc};

use arrow::datatypes::SchemaRef;
pub(crate) use column_sources::ColumnSources;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::LogicalPlan;
use estimate::Estimates;
use fatwood_core::Context;
use fatwood_execution::Codegen;
use fatwood_formats::{Input, Predicate};
use fatwood_functions::{error::Translate, semantics::with_output_limit};
use node::PhysicalPlan;
pub(crate) use stages::{Compiled, Rule};

use crate::{
    Result,
    logical::{FileTable, Strategy},
    optimizer,
};

/// A constant that is larger than this is left for tasks to compute, which keep to the memory budget.
const MAX_FOLDED_BYTES: usize = 64 << 20;

/// A query at each step of its planning.
pub(crate) struct Plan {
    logical: Arc<LogicalPlan>,
    optimised: LogicalPlan,
    physical: PhysicalPlan,
    /// The schema of the result, with the names as the user spells them.
    pub schema: SchemaRef,
}

/// Where a plan runs, and the settings that decide its stages.
#[derive(Clone)]
pub(crate) struct Planner {
    pub context: Context,
    /// The number of reduce tasks, if the user chose it.
    pub partitions: Option<usize>,
    /// The strategy of every join without a hint, if the user chose one.
    pub join_strategy: Option<Strategy>,
    pub rules_off: BTreeSet<Rule>,
    pub codegen: Codegen,
    /// The most rows that a recursive query may give.
    pub recursion_rows: usize,
}

impl Plan {
    /// The input of each scan of files, with the predicate that it is given.
    pub fn scans(&self) -> Result<Vec<(Input, Option<Predicate>)>> {
        let mut scans = Vec::new();
        let note = |node: &LogicalPlan| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(table) = (&*scan.source as &dyn Any).downcast_ref::<FileTable>()
            {
                scans.push((table.input.clone(), table.predicate_of(&scan.filters)));
            }
            Ok(TreeNodeRecursion::Continue)
        };
        self.optimised.apply_with_subqueries(note).planned()?;
        Ok(scans)
    }

    /// Optimises and lowers a resolved plan, whose columns the user knows by those of `schema`.
    pub fn new(logical: Arc<LogicalPlan>, schema: SchemaRef) -> Result<Self> {
        let optimised =
            with_output_limit(MAX_FOLDED_BYTES, || optimizer::optimize(&logical)).outcome?;
        let physical = lower::lower(&optimised).planned()?;
        Ok(Self {
            logical,
            optimised,
            physical,
            schema,
        })
    }

    /// How many rows the query seems to give.
    pub fn estimated_rows(&self) -> f64 {
        Estimates::default().of(&self.physical.root).rows
    }
}
