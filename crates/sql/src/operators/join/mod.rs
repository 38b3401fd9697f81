//! A hash join of any kind. The left side is the table; the right streams past it, and keeps its
//! order.

mod probe;
mod table;

use std::{iter, sync::Arc};

use datafusion::{
    arrow::{
        compute::concat_batches,
        datatypes::{DataType, Schema, SchemaRef},
    },
    common::{JoinType, NullEquality, Result, resources_err},
    execution::{TaskContext, memory_pool::MemoryConsumer},
    physical_expr::PhysicalExpr,
    physical_plan::{
        ExecutionPlan,
        joins::{
            HashJoinExec,
            utils::{ColumnIndex, JoinFilter, build_join_schema},
        },
    },
};
use fatwood_core::internal::Task;
use probe::Probe;
pub(crate) use table::Table;

use super::{
    Batches,
    coalesce::{coalesced, without_slack},
    keys::KeyTable,
};
use crate::run::{batch, evaluate, logical_size};

/// The description of a hash join, which [builds](Self::build) a table and then
/// [probes](Self::over) it.
pub(super) struct Join {
    kind: JoinType,
    left_keys: Vec<Arc<dyn PhysicalExpr>>,
    right_keys: Vec<Arc<dyn PhysicalExpr>>,
    /// Whether a null key equals another null key.
    nulls_match: bool,
    /// The condition that a pair of rows must meet beside having equal keys.
    filter: Option<JoinFilter>,
    left_schema: SchemaRef,
    schema: SchemaRef,
    /// Where each column of the output comes from.
    columns: Vec<ColumnIndex>,
    /// The most rows to give.
    fetch: usize,
    task: Task,
}

/// Where each column of a join's output comes from.
pub(crate) fn output_columns(join: &HashJoinExec) -> Vec<ColumnIndex> {
    let (_, columns) = build_join_schema(
        &join.left().schema(),
        &join.right().schema(),
        join.join_type(),
    );
    match join.projection.as_deref() {
        Some(kept) => kept.iter().map(|&column| columns[column].clone()).collect(),
        None => columns,
    }
}

fn key_types(keys: &[Arc<dyn PhysicalExpr>], schema: &Schema) -> Result<Vec<DataType>> {
    keys.iter().map(|key| key.data_type(schema)).collect()
}

impl Join {
    /// Our operator for `stock`, or `None` if the join is left to DataFusion.
    pub fn new(stock: &HashJoinExec, task: &Task) -> Result<Option<Self>> {
        if stock.null_aware {
            return Ok(None);
        }
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = stock.on().iter().cloned().unzip();
        let left_schema = stock.left().schema();
        let left_types = key_types(&left_keys, &left_schema)?;
        let right_types = key_types(&right_keys, &stock.right().schema())?;
        if left_types != right_types || !KeyTable::supports(&left_types) {
            return Ok(None);
        }

        Ok(Some(Self {
            kind: *stock.join_type(),
            left_keys,
            right_keys,
            nulls_match: stock.null_equality() == NullEquality::NullEqualsNull,
            filter: stock.filter().cloned(),
            left_schema,
            schema: stock.schema(),
            columns: output_columns(stock),
            fetch: stock.fetch().unwrap_or(usize::MAX),
            task: task.clone(),
        }))
    }

    /// Reads all of the left side into a table.
    pub fn build(&self, input: Batches, context: &TaskContext) -> Result<Table> {
        let memory = MemoryConsumer::new("a join's table").register(context.memory_pool());
        let mut batches = Vec::new();
        for rows in input {
            let rows = rows?;
            memory.try_grow(logical_size(&rows))?;
            let columns = rows.columns().iter().map(without_slack).collect();
            batches.push(batch(&self.left_schema, columns, rows.num_rows())?);
        }

        let rows = concat_batches(&self.left_schema, &batches)?;
        drop(batches);
        if rows.num_rows() > i32::MAX as usize {
            return resources_err!(
                "a join's table would have {} rows in one task",
                rows.num_rows()
            );
        }
        let keys = evaluate(&self.left_keys, &rows)?;
        Table::new(rows, &keys, self.nulls_match, memory)
    }

    /// Streams the right side past `table`. The right side is not even opened if an empty table
    /// makes it needless.
    pub fn over(
        self: Arc<Self>,
        table: Arc<Table>,
        right: impl FnOnce() -> Result<Batches>,
    ) -> Result<Batches> {
        use JoinType::*;
        let keeps_unmatched_right = matches!(self.kind, Right | Full | RightAnti | RightMark);
        if table.rows.num_rows() == 0 && !keeps_unmatched_right {
            return Ok(Box::new(iter::empty()));
        }

        let mut remaining = self.fetch;
        let mut probe = Probe::new(self, table, right()?);
        let mut next_batch = move || {
            if remaining == 0 {
                return Ok(None);
            }
            let Some(mut rows) = probe.next()? else {
                return Ok(None);
            };
            if rows.num_rows() > remaining {
                rows = rows.slice(0, remaining);
            }
            remaining -= rows.num_rows();
            Ok(Some(rows))
        };
        Ok(coalesced(iter::from_fn(move || next_batch().transpose())))
    }
}
