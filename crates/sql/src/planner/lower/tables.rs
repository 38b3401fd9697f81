//! The leaves of a plan.

use std::any::Any;

use arrow::{
    array::{ArrayRef, new_null_array},
    datatypes::DataType,
};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::{EmptyRelation, TableScan, Values};
use fatwood_execution::batch;
use fatwood_formats::{Scan, Value};
use fatwood_functions::{
    error::external,
    expr::{Expr, constant_value},
};

use super::{Lowerer, schema_of, select::projected};
use crate::{
    logical::{ComputedTable, FileTable, WorkTable},
    planner::node::{FileScan, Kind, Node, columns_label},
};

impl Lowerer {
    pub(super) fn scan(&mut self, scan: &TableScan) -> Result<Node> {
        let schema = schema_of(&scan.projected_schema);
        let all_columns = || (0..scan.source.schema().fields().len()).collect();
        let columns: Vec<usize> = scan.projection.clone().unwrap_or_else(all_columns);

        let source: &dyn Any = &*scan.source;
        if let Some(table) = source.downcast_ref::<FileTable>() {
            self.reads_structs |= schema
                .fields()
                .iter()
                .any(|field| matches!(field.data_type(), DataType::Struct(_)));
            let files = file_scan(table, scan, columns)?;
            Ok(Kind::Scan(Box::new(files)).over(Vec::new(), schema))
        } else if let Some(table) = source.downcast_ref::<ComputedTable>() {
            Ok(Kind::Computed(table.clone(), columns).over(Vec::new(), schema))
        } else if let Some(table) = source.downcast_ref::<WorkTable>() {
            self.work_table_uses.push(table.name.clone());
            let round = Kind::WorkTable(table.name.clone()).over(Vec::new(), table.schema.clone());
            let values = columns.into_iter().map(Expr::Column);
            projected(round, values.collect(), schema)
        } else {
            internal_err!("the table {} is of no known kind", scan.table_name)
        }
    }
}

/// A scan of these `columns` of `table`, which leaves out the files that the filters rule out.
fn file_scan(table: &FileTable, logical: &TableScan, columns: Vec<usize>) -> Result<FileScan> {
    let mut scan = Scan::default();
    if logical.filters.is_empty() {
        scan.limit = logical.fetch;
    }
    scan.predicate = table.predicate_of(&logical.filters);
    let input = table
        .input
        .narrowed(scan.predicate.as_ref())
        .map_err(external)?;

    let schema = logical.projected_schema.as_arrow();
    let mut ranges = Vec::new();
    for (&column, field) in columns.iter().zip(schema.fields()) {
        let bounds = input
            .description()
            .bounds
            .get(column)
            .cloned()
            .unwrap_or_default();
        let [min, max] = [bounds.min, bounds.max].map(|bound| number(bound?, field.data_type()));
        ranges.push(min.zip(max));
    }
    scan.columns = Some(columns);

    let mut label = columns_label(&format!("Scan: {input:?}"), schema);
    if let Some(predicate) = &scan.predicate {
        label += &format!(", prune_by=[{}]", predicate.columns().join(", "));
    }
    Ok(FileScan {
        label,
        rows: table.estimated_rows(&input),
        input,
        scan,
        ranges,
        runtime_filters: Vec::new(),
    })
}

/// A format's bound on a column of integers, decimals or dates, as a number for estimates. A decimal
/// counts in units of its last digit.
fn number(bound: Value, data_type: &DataType) -> Option<f64> {
    match (bound, data_type) {
        (Value::Integer(value), _) if data_type.is_integer() => Some(value as f64),
        (Value::Decimal(digits, stored_scale), DataType::Decimal128(_, scale))
            if stored_scale == *scale =>
        {
            Some(digits as f64)
        }
        (Value::Date(days), DataType::Date32) => Some(days.into()),
        _ => None,
    }
}

pub(super) fn values(values: &Values) -> Result<Node> {
    let schema = schema_of(&values.schema);
    let mut columns: Vec<ArrayRef> = Vec::new();
    for (position, field) in schema.fields().iter().enumerate() {
        let mut column = Vec::new();
        for row in &values.values {
            let value = constant_value(row[position].clone())?;
            if value.data_type() == *field.data_type() {
                column.push(value);
            } else {
                column.push(value.cast_to(field.data_type())?);
            }
        }
        columns.push(ScalarValue::iter_to_array(column)?);
    }
    let rows = batch(&schema, columns, values.values.len())?;
    Ok(Kind::Values(rows).over(Vec::new(), schema))
}

/// A table without rows, or the one row that a query without `FROM` selects from.
pub(super) fn empty(empty: &EmptyRelation) -> Result<Node> {
    let schema = schema_of(&empty.schema);
    let count = usize::from(empty.produce_one_row);
    let nulls = schema.fields().iter();
    let nulls = nulls.map(|field| new_null_array(field.data_type(), count));
    let rows = batch(&schema, nulls.collect(), count)?;
    Ok(Kind::Values(rows).over(Vec::new(), schema))
}
