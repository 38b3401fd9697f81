//! An input as DataFusion's planner sees it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    arrow::datatypes::{DataType, Schema, SchemaRef},
    catalog::{Session, TableProvider},
    common::{
        ColumnStatistics, DataFusionError, Result, ScalarValue, Statistics, stats::Precision,
    },
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_expr::EquivalenceProperties,
    physical_plan::{ExecutionPlan, PlanProperties},
};
use fatwood_formats::{Input, Predicate, Scan, Value};

use super::{one_partition, pushdown::to_predicate};
use crate::{
    compile::Values,
    run::{RuntimeFilter, leaf, row_width},
};

/// The files of an input, as a table of a logical plan.
#[derive(Debug)]
pub(crate) struct FileTable {
    input: Input,
    /// The input's schema, as the plan names and types it.
    folded: SchemaRef,
    /// How many rows the input had when it was last counted, and in how many bytes.
    counted: Option<(u64, u64)>,
}

/// A scan of a [`FileTable`], in a physical plan.
#[derive(Clone)]
pub(crate) struct ScanExec {
    pub label: String,
    pub input: Input,
    pub scan: Scan,
    pub statistics: Arc<Statistics>,
    pub properties: Arc<PlanProperties>,
    /// The runtime filters that the compiler has added.
    pub runtime_filters: Vec<PlannedFilter>,
}

/// A runtime filter, with what is known of its keys for estimates.
#[derive(Clone)]
pub(crate) struct PlannedFilter {
    pub filter: RuntimeFilter,
    pub key_values: Values,
}

impl FileTable {
    pub fn new(input: Input, folded: SchemaRef, counted: Option<(u64, u64)>) -> Self {
        Self {
            input,
            folded,
            counted,
        }
    }

    /// The part of `filter` that the format understands, over the columns' stored names.
    fn predicate(&self, filter: &Expr) -> Option<Predicate> {
        let stored = &self.input.description().schema;
        to_predicate(filter, &|folded| {
            let position = self.folded.index_of(folded).ok()?;
            Some(stored.field(position).name().clone())
        })
    }

    /// Statistics for a scan of `columns`. All are marked inexact, so that no answer is ever taken
    /// from them.
    fn estimate(&self, input: &Input, columns: &[usize], schema: &Schema) -> Statistics {
        const GUESSED_ROW_BYTES: u64 = 64;
        let description = input.description();
        let bytes: u64 = input.files().iter().map(|file| file.size).sum();
        let counted = self
            .counted
            .filter(|(rows, _)| *rows > 0)
            .map(|(rows, counted_bytes)| {
                (rows as f64 * bytes as f64 / counted_bytes as f64) as u64
            });
        let rows = counted
            .or(description.rows)
            .unwrap_or(bytes / GUESSED_ROW_BYTES) as usize;
        let column = |&index: &usize| {
            let bounds = description.bounds.get(index).cloned().unwrap_or_default();
            let known = |value| {
                scalar(value, self.folded.field(index).data_type())
                    .map_or(Precision::Absent, Precision::Inexact)
            };
            ColumnStatistics::new_unknown()
                .with_min_value(known(bounds.min))
                .with_max_value(known(bounds.max))
        };
        Statistics {
            num_rows: Precision::Inexact(rows),
            total_byte_size: Precision::Inexact(rows.saturating_mul(row_width(schema))),
            column_statistics: columns.iter().map(column).collect(),
        }
    }
}

/// A format's bound on a column as a value of `data_type`, if it is an integer, a decimal or a date
/// that fits the type.
fn scalar(value: Option<Value>, data_type: &DataType) -> Option<ScalarValue> {
    match (value?, data_type) {
        (Value::Integer(value), _) if data_type.is_integer() => {
            ScalarValue::from(i64::try_from(value).ok()?)
                .cast_to(data_type)
                .ok()
        }
        (Value::Decimal(digits, stored_scale), DataType::Decimal128(precision, scale))
            if stored_scale == *scale =>
        {
            Some(ScalarValue::Decimal128(Some(digits), *precision, *scale))
        }
        (Value::Date(days), DataType::Date32) => Some(ScalarValue::Date32(Some(days))),
        _ => None,
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.folded.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::*;
        Ok(filters
            .iter()
            .map(|filter| self.predicate(filter).map_or(Unsupported, |_| Inexact))
            .collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(
            || (0..self.folded.fields().len()).collect(),
            <[usize]>::to_vec,
        );
        let schema = Arc::new(self.folded.project(&columns)?);
        let predicates: Vec<Predicate> = filters
            .iter()
            .filter_map(|filter| self.predicate(filter))
            .collect();

        let mut scan = Scan::default();
        scan.columns = Some(columns);
        scan.limit = if filters.is_empty() { limit } else { None };
        scan.predicate = (!predicates.is_empty()).then_some(Predicate::And(predicates));
        let external = |error| DataFusionError::External(Box::new(crate::Error::from(error)));
        let input = self
            .input
            .narrowed(scan.predicate.as_ref())
            .map_err(external)?;
        let statistics =
            Arc::new(self.estimate(&input, scan.columns.as_deref().unwrap_or_default(), &schema));

        let names: Vec<&str> = schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let mut label = format!("Scan: {input:?}, columns=[{}]", names.join(", "));
        if let Some(predicate) = &scan.predicate {
            label += &format!(", prune_by=[{}]", predicate.columns().join(", "));
        }
        let properties = one_partition(EquivalenceProperties::new(schema), None);
        Ok(Arc::new(ScanExec {
            label,
            input,
            scan,
            statistics,
            properties,
            runtime_filters: Vec::new(),
        }))
    }
}

leaf!(ScanExec, "Scan");
