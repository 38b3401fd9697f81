//! A hash join of any kind. The left side is the table; the right streams past it, and keeps its
//! order.

mod probe;
mod table;

use std::{iter, sync::Arc};

use datafusion::{
    arrow::{compute::concat_batches, datatypes::SchemaRef},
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

pub(super) struct Join {
    kind: JoinType,
    /// Of the left side and of the right.
    keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    nulls_match: bool,
    filter: Option<JoinFilter>,
    left: SchemaRef,
    schema: SchemaRef,
    columns: Vec<ColumnIndex>,
    fetch: usize,
    task: Task,
}

/// Where each column of a join's output comes from.
pub(crate) fn output_columns(join: &HashJoinExec) -> Vec<ColumnIndex> {
    let all = build_join_schema(
        &join.left().schema(),
        &join.right().schema(),
        join.join_type(),
    )
    .1;
    let kept = join
        .projection
        .as_deref()
        .map(|kept| kept.iter().map(|&column| all[column].clone()).collect());
    kept.unwrap_or(all)
}

impl Join {
    /// `None` if it is left to DataFusion.
    pub fn new(stock: &HashJoinExec, task: &Task) -> Result<Option<Self>> {
        let schemas = [stock.left().schema(), stock.right().schema()];
        let keys: [Vec<_>; 2] = <(Vec<_>, Vec<_>)>::from_iter(stock.on().iter().cloned()).into();
        let types = |side: usize| {
            keys[side]
                .iter()
                .map(|key| key.data_type(&schemas[side]))
                .collect::<Result<Vec<_>>>()
        };
        if stock.null_aware || types(0)? != types(1)? || !KeyTable::supports(&types(0)?) {
            return Ok(None);
        }
        Ok(Some(Self {
            kind: *stock.join_type(),
            keys,
            nulls_match: stock.null_equality() == NullEquality::NullEqualsNull,
            filter: stock.filter().cloned(),
            left: schemas[0].clone(),
            schema: stock.schema(),
            columns: output_columns(stock),
            fetch: stock.fetch().unwrap_or(usize::MAX),
            task: task.clone(),
        }))
    }

    pub fn build(&self, input: Batches, context: &TaskContext) -> Result<Table> {
        let memory = MemoryConsumer::new("a join's table").register(context.memory_pool());
        let mut batches = Vec::new();
        for next in input {
            let next = next?;
            memory.try_grow(logical_size(&next))?;
            batches.push(batch(
                &self.left,
                next.columns().iter().map(without_slack).collect(),
                next.num_rows(),
            )?);
        }
        let rows = concat_batches(&self.left, &batches)?;
        drop(batches);
        if rows.num_rows() > i32::MAX as usize {
            return resources_err!(
                "a join's table would have {} rows in one task",
                rows.num_rows()
            );
        }
        let keys = evaluate(&self.keys[0], &rows)?;
        Table::new(rows, &keys, self.nulls_match, memory)
    }

    /// The right side is not even opened if an empty table makes it needless.
    pub fn over(
        self: Arc<Self>,
        table: Arc<Table>,
        right: impl FnOnce() -> Result<Batches>,
    ) -> Result<Batches> {
        use JoinType::*;
        if table.rows.num_rows() == 0 && !matches!(self.kind, Right | Full | RightAnti | RightMark)
        {
            return Ok(Box::new(iter::empty()));
        }
        let mut wanted = self.fetch;
        let mut probe = Probe::new(self, table, right()?);
        Ok(coalesced(iter::from_fn(move || {
            let next = (wanted > 0).then(|| probe.next().transpose())??;
            Some(next.map(|rows| {
                let count = rows.num_rows().min(wanted);
                wanted -= count;
                if count < rows.num_rows() {
                    rows.slice(0, count)
                } else {
                    rows
                }
            }))
        })))
    }
}
