//! Reading a scan again, to find a row that gives the values on which a query has failed.

use std::{collections::HashMap, time::Instant};

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::SchemaRef,
};
use fatwood_core::Context;
use fatwood_execution::{plan::Select, with_schema};
use fatwood_functions::{
    expr::{Cell, Expr, StandaloneExpr},
    semantics::rows_with_one_nan,
};

use super::node::FileScan;

/// Projections are followed until a value has so many parts, written out.
const MAX_PARTS: usize = 1_000;

/// A scan with the filters and projections directly above it, all as expressions of its own columns.
pub(super) struct RowSearch {
    files: FileScan,
    schema: SchemaRef,
    /// The columns of the scan and of each projection, by their names.
    pub columns: HashMap<String, Expr>,
    filters: Vec<Expr>,
    /// The values of the topmost projection so far.
    top: Vec<Expr>,
}

impl RowSearch {
    pub fn new(files: FileScan, schema: SchemaRef) -> Self {
        let top: Vec<Expr> = (0..schema.fields().len()).map(Expr::Column).collect();
        let names = schema.fields().iter().map(|field| field.name().clone());
        Self {
            files,
            columns: names.zip(top.clone()).collect(),
            schema,
            filters: Vec::new(),
            top,
        }
    }

    /// Puts `select` on top, which gives the columns of `output`. Returns whether it could be followed.
    pub fn follow(&mut self, select: &Select, output: &SchemaRef) -> bool {
        let over_scan = |expr: &Expr| {
            expr.with_leaves(&|leaf| match leaf {
                Expr::Column(position) => self.top[*position].clone(),
                other => other.clone(),
            })
        };
        let values: Vec<Expr> = select.values.iter().map(over_scan).collect();
        let filter = select.filter.as_ref().map(over_scan);
        let is_plain =
            |expr: &Expr| expr.parts().nth(MAX_PARTS).is_none() && expr.may_be_repeated();
        if !values.iter().chain(&filter).all(is_plain) {
            return false;
        }

        for (field, value) in output.fields().iter().zip(&values) {
            self.columns.insert(field.name().clone(), value.clone());
        }
        self.filters.extend(filter);
        self.top = values;
        true
    }

    /// The place of a row that passes the filters, and for which each `wanted` expression gives its cell.
    /// If the task that failed read this scan itself, it read the split at `partition`.
    pub fn place_of(
        &self,
        wanted: &[(&Expr, &Cell)],
        partition: usize,
        context: &Context,
        deadline: Instant,
    ) -> Option<String> {
        // One that holds a subquery cannot be bound.
        let bind = |expr: &Expr| StandaloneExpr::new(expr.clone(), self.schema.clone()).ok();
        let filters: Vec<StandaloneExpr> = self.filters.iter().filter_map(bind).collect();
        let mut tests = Vec::new();
        for (expr, cell) in wanted {
            tests.push((bind(expr)?, *cell));
        }

        let find = |batch: &RecordBatch| {
            let batch = with_schema(rows_with_one_nan(batch.clone()), &self.schema).ok()?;
            first_match(&batch, &tests, &filters)
        };
        let mut scan = self.files.scan.clone();
        scan.predicate = None;
        scan.limit = None;
        let input = &self.files.input;
        let splits = context.splits(input).ok()?;
        input
            .place_of_row(&splits, partition, &scan, deadline, &find)
            .ok()?
    }
}

/// The first of `rows` for which each test's expression gives its cell, and which no filter leaves out.
fn first_match(
    rows: &RecordBatch,
    tests: &[(StandaloneExpr, &Cell)],
    filters: &[StandaloneExpr],
) -> Option<usize> {
    let values_of =
        |expr: &StandaloneExpr, rows: &RecordBatch| expr.evaluate(rows.columns().to_vec());
    // An expression may fail on other rows of the batch, and is then evaluated for each row alone.
    let for_batch = Vec::from_iter(tests.iter().map(|(expr, _)| values_of(expr, rows).ok()));

    (0..rows.num_rows()).find(|&row| {
        let mut tests = tests.iter().zip(&for_batch);
        let has_cells = tests.all(|((expr, cell), values)| match values {
            Some(values) => cell.is_at(values, row),
            None => values_of(expr, &rows.slice(row, 1)).is_ok_and(|value| cell.is_at(&value, 0)),
        });
        // A filter that fails may be the very failure that is sought.
        let leaves_out = |filter: &StandaloneExpr| {
            values_of(filter, &rows.slice(row, 1)).is_ok_and(|passes| {
                passes
                    .as_boolean_opt()
                    .is_some_and(|passes| passes.true_count() == 0)
            })
        };
        has_cells && !filters.iter().any(leaves_out)
    })
}
