//! Tables whose rows come from an RDD: a range of numbers, a program's records, or a cache.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{
        array::{Int64Array, RecordBatch},
        datatypes::{DataType, Field, Schema, SchemaRef},
    },
    catalog::{Session, TableProvider},
    common::{Result as Planned, Statistics, stats::Precision},
    logical_expr::{Expr, TableType},
    physical_expr::EquivalenceProperties,
    physical_plan::{ExecutionPlan, PlanProperties},
};
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Partitions, Recipe, Site},
};

use super::one_partition;
use crate::{
    Error, Result,
    error::Translate,
    run::{leaf, row_width},
};

pub(crate) trait Computed: Send + Sync {
    /// How many rows it has, known or guessed.
    fn count(&self) -> f64;

    /// It may run stages, unless the query is only being explained.
    fn rows(&self, context: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>>;
}

#[derive(Clone)]
pub(crate) struct ComputedTable {
    pub label: String,
    pub schema: SchemaRef,
    pub rows: Arc<dyn Computed>,
}

pub(crate) struct ComputedExec {
    pub label: String,
    pub table: ComputedTable,
    pub columns: Vec<usize>,
    pub statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
}

leaf!(ComputedExec, "Computed");

impl ComputedExec {
    pub fn rdd(&self, context: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>> {
        let all = self.table.rows.rows(context, is_explained)?;
        let recipe = Recipe::new(context, Site::here(&*self.table.label), vec![all.dependency()]);
        Ok(recipe.build((all.upstream(), self.columns.clone()), |(all, columns), partition, task| {
            let project =
                move |batch: fatwood_core::Result<RecordBatch>| Ok(vec![batch?.project(&columns).computed()?]);
            Ok(Chunks::new(task, crate::run::batches(all.compute(partition, task)?).map(project)))
        }))
    }
}

impl fmt::Debug for ComputedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

#[async_trait]
impl TableProvider for ComputedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let (schema, rows) = (Arc::new(self.schema.project(&columns)?), self.rows.count() as usize);
        let bytes = Precision::Inexact(rows.saturating_mul(row_width(&schema)));
        let statistics = Arc::new(
            Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(rows)).with_total_byte_size(bytes),
        );
        let names: Vec<&str> = schema.fields().iter().map(|field| &**field.name()).collect();
        let label = format!("{}, columns=[{}]", self.label, names.join(", "));
        Ok(Arc::new(ComputedExec {
            label,
            table: self.clone(),
            columns,
            statistics,
            properties: one_partition(EquivalenceProperties::new(schema), None),
        }))
    }
}

/// One column, `id`.
pub(crate) struct Range {
    start: i64,
    step: i64,
    count: u64,
    partitions: Option<usize>,
}

impl Range {
    pub fn new(start: i64, end: i64, step: i64, partitions: Option<usize>) -> Result<Self> {
        if step == 0 {
            return Err(Error::Plan("the step of a range must not be zero".into()));
        }
        let count = if end.cmp(&start) == step.cmp(&0) { end.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
        Ok(Self { start, step, count, partitions })
    }

    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, true)]))
    }
}

impl Computed for Range {
    fn count(&self) -> f64 {
        self.count as f64
    }

    fn rows(&self, context: &Context, _: bool) -> Result<Rdd<RecordBatch>> {
        const BATCH_ROWS: u64 = 8192;
        const FEWEST_IN_A_TASK: u64 = 1 << 17;
        let parts = self
            .partitions
            .unwrap_or((self.count / FEWEST_IN_A_TASK).clamp(1, 4 * context.default_parallelism() as u64) as usize);
        let recipe = Recipe::new(context, Site::here("range"), Vec::new()).partitions(Partitions::Fixed(parts));
        Ok(recipe.build((self.start, self.step, self.count, parts), |(start, step, count, parts), part, task| {
            let [first, end] = [part, part + 1].map(|part| (u128::from(count) * part as u128 / parts as u128) as u64);
            let (schema, number) =
                (Self::schema(), move |position: u64| start.wrapping_add(step.wrapping_mul(position as i64)));
            let batch = move |first: u64| {
                let numbers =
                    Int64Array::from_iter_values((first..end.min(first.saturating_add(BATCH_ROWS))).map(number));
                Ok(vec![RecordBatch::try_new(schema.clone(), vec![Arc::new(numbers)]).computed()?])
            };
            Ok(Chunks::new(task, (first..end).step_by(BATCH_ROWS as usize).map(batch)))
        }))
    }
}
