//! Queries whose results other parts of the plan wait for: scalar subqueries, and materialised and
//! recursive `WITH`.

use std::collections::HashSet;

use datafusion::{
    arrow::{
        array::BooleanArray,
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

    /// A loop on the driver, which holds the rows so far.
    pub(super) fn recursive(&mut self, query: &RecursiveQueryExec) -> Result<Fragment> {
        let name = query.name();
        let schema = query.schema();
        let converter = RowConverter::new(
            schema
                .fields()
                .iter()
                .map(|field| SortField::new(field.data_type().clone()))
                .collect(),
        )
        .planned()?;
        let mut seen: HashSet<OwnedRow> = HashSet::new();
        let mut reservation = self.context.resources().budget.working();
        let mut all = Vec::new();
        let title = format!("rows of {name}");
        let facts = EquivalenceProperties::new(schema.clone());
        for round in 0..=MAX_RECURSIONS {
            // A subquery may have another value in this round.
            self.exchanges.clear();
            let fragment = self.compile(if round == 0 {
                query.static_term()
            } else {
                query.recursive_term()
            })?;
            let mut new = Vec::new();
            for batch in self.fetch(&format!("a round of {name}"), &fragment)? {
                let mut batch = with_schema(batch?, &schema)?;
                if query.is_distinct() {
                    let rows = converter.convert_columns(batch.columns()).planned()?;
                    let is_new: BooleanArray = rows
                        .iter()
                        .map(|row| Some(seen.insert(row.owned())))
                        .collect();
                    batch = filter_record_batch(&batch, &is_new).planned()?;
                }
                let in_set = if query.is_distinct() {
                    logical_size(&batch) + 64 * batch.num_rows()
                } else {
                    0
                };
                if !reservation.try_grow(logical_size(&batch) + in_set) {
                    let advice = "check that it ends, or raise the budget";
                    let message = format!(
                        "the recursive query {name} has outgrown the memory budget; {advice}"
                    );
                    return Err(failure(message));
                }
                new.extend((batch.num_rows() > 0).then_some(batch));
            }
            if new.is_empty() && (round > 0 || self.explanation.is_none()) {
                return self.held(&title, all, facts);
            }
            all.extend(new.iter().cloned());
            self.work_tables
                .insert(name.to_owned(), self.held(&title, new, facts.clone())?);
        }
        Err(failure(format!(
            "the recursive query {name} has not ended after {MAX_RECURSIONS} rounds"
        )))
    }
}
