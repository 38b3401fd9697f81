//! Queries whose results other parts of the plan wait for: scalar subqueries, and materialised and
//! recursive `WITH`.

use std::collections::HashSet;

use datafusion::{
    arrow::{
        array::{BooleanArray, RecordBatch},
        compute::filter_record_batch,
        row::{OwnedRow, RowConverter, SortField},
    },
    common::ScalarValue,
    physical_expr::EquivalenceProperties,
    physical_plan::{
        ExecutionPlan, materialized_cte::MaterializedCteExec, recursive_query::RecursiveQueryExec,
        scalar_subquery::ScalarSubqueryExec,
    },
};

use super::{Compiler, Fragment, Node};
use crate::{
    Result,
    error::{Translate, failure},
    run::{Route, logical_size, with_schema},
};

const MAX_RECURSIONS: usize = 10_000;

impl Compiler {
    /// Runs each subquery. Its value is put in its place when a stage that uses it is encoded.
    pub(super) fn scalar_subqueries(&mut self, node: &ScalarSubqueryExec) -> Result<Fragment> {
        node.results().clear();
        for subquery in node.subqueries() {
            let fragment = self.compile(&subquery.plan)?;
            let mut value = None;
            for batch in self.fetch("subquery", &fragment)? {
                let batch = batch?;
                if batch.num_rows() > 1 || value.is_some() {
                    return Err(failure(
                        "a subquery that is used as a value gave more than one row",
                    ));
                }
                value = Some(ScalarValue::try_from_array(batch.column(0), 0));
            }
            let value = value.unwrap_or_else(|| {
                ScalarValue::try_from(subquery.plan.schema().field(0).data_type())
            });
            node.results()
                .set(subquery.index, value.planned()?)
                .planned()?;
        }
        self.compile(node.input())
    }

    /// Runs the body of a materialised `WITH`, and compiles the query that reads it.
    pub(super) fn materialize(
        &mut self,
        node: &Node,
        table: &MaterializedCteExec,
    ) -> Result<Fragment> {
        let body = self.compile(table.body())?;
        let kept = self
            .exchange(&body, table.body(), Route::Gather)?
            .by_map()?;
        self.materialized.insert(table.buffer().id(), kept);
        self.compile(node.children()[1])
    }

    /// Runs a recursive `WITH` as a loop on the driver, which holds the rows so far.
    pub(super) fn recursive(&mut self, query: &RecursiveQueryExec) -> Result<Fragment> {
        let name = query.name();
        let schema = query.schema();
        let fields = schema
            .fields()
            .iter()
            .map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).planned()?;
        let mut seen: HashSet<OwnedRow> = HashSet::new();
        let mut reservation = self.context.resources().budget.working();
        let mut all = Vec::new();
        let title = format!("rows of {name}");
        let properties = EquivalenceProperties::new(schema.clone());

        for round in 0..=MAX_RECURSIONS {
            // A subquery may have another value in this round.
            self.exchanges.clear();
            let term = if round == 0 {
                query.static_term()
            } else {
                query.recursive_term()
            };
            let fragment = self.compile(term)?;

            let mut new = Vec::new();
            for batch in self.fetch(&format!("a round of {name}"), &fragment)? {
                let mut batch = with_schema(batch?, &schema)?;
                let mut seen_bytes = 0;
                if query.is_distinct() {
                    batch = unseen_rows(&batch, &converter, &mut seen)?;
                    seen_bytes = logical_size(&batch) + 64 * batch.num_rows();
                }
                if !reservation.try_grow(logical_size(&batch) + seen_bytes) {
                    let advice = "check that it ends, or raise the budget";
                    let message = format!(
                        "the recursive query {name} has outgrown the memory budget; {advice}"
                    );
                    return Err(failure(message));
                }
                if batch.num_rows() > 0 {
                    new.push(batch);
                }
            }

            if new.is_empty() && (round > 0 || self.explanation.is_none()) {
                return self.rows_from_driver(&title, all, properties);
            }
            all.extend(new.iter().cloned());
            let work_table = self.rows_from_driver(&title, new, properties.clone())?;
            self.work_tables.insert(name.to_owned(), work_table);
        }
        Err(failure(format!(
            "the recursive query {name} has not ended after {MAX_RECURSIONS} rounds"
        )))
    }
}

/// The rows of `batch` that are not in `seen`, which then has them too.
fn unseen_rows(
    batch: &RecordBatch,
    converter: &RowConverter,
    seen: &mut HashSet<OwnedRow>,
) -> Result<RecordBatch> {
    let rows = converter.convert_columns(batch.columns()).planned()?;
    let mut is_new = BooleanArray::builder(batch.num_rows());
    for row in rows.iter() {
        is_new.append_value(seen.insert(row.owned()));
    }
    filter_record_batch(batch, &is_new.finish()).planned()
}
