//! Tables whose rows come from an RDD: a range of numbers, a program's records, or a cache.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    catalog::{Session, TableProvider},
    common::{Result as Planned, Statistics, stats::Precision},
    logical_expr::{Expr, TableType},
    physical_expr::EquivalenceProperties,
    physical_plan::{ExecutionPlan, PlanProperties},
};
use fatwood_core::{
    Context, Rdd,
    internal::{Chunks, Recipe, Site},
};

use super::one_partition;
use crate::{
    Result,
    error::Translate,
    run::{batches, leaf, row_width},
};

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

/// A scan of some columns of a [`ComputedTable`], in a physical plan.
pub(crate) struct ComputedExec {
    pub label: String,
    pub table: ComputedTable,
    pub columns: Vec<usize>,
    pub statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
}

leaf!(ComputedExec, "Computed");

impl ComputedExec {
    /// The table's rows, with only the scanned columns.
    pub fn rdd(&self, context: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>> {
        let all = self.table.rows.rows(context, is_explained)?;
        let recipe = Recipe::new(
            context,
            Site::here(&*self.table.label),
            vec![all.dependency()],
        );
        Ok(recipe.build(
            (all.upstream(), self.columns.clone()),
            |(all, columns), partition, task| {
                let project = move |batch: Result<RecordBatch>| {
                    Ok(vec![batch?.project(&columns).computed()?])
                };
                Ok(Chunks::new(
                    task,
                    batches(all.compute(partition, task)?).map(project),
                ))
            },
        ))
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
        let columns = projection.map_or_else(
            || (0..self.schema.fields().len()).collect(),
            <[usize]>::to_vec,
        );
        let schema = Arc::new(self.schema.project(&columns)?);
        let rows = self.rows.count() as usize;
        let bytes = Precision::Inexact(rows.saturating_mul(row_width(&schema)));
        let statistics = Arc::new(
            Statistics::new_unknown(&schema)
                .with_num_rows(Precision::Inexact(rows))
                .with_total_byte_size(bytes),
        );
        let names: Vec<&str> = schema
            .fields()
            .iter()
            .map(|field| &**field.name())
            .collect();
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
