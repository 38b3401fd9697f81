//! Queries whose results other parts of the plan wait for: scalar subqueries, and materialised and
//! recursive `WITH`.

use std::collections::HashSet;

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    row::{OwnedRow, RowConverter, SortField},
};
use datafusion_common::ScalarValue;
use fatwood_execution::{exchange::Route, logical_size, with_schema};
use fatwood_functions::{
    error::{Translate, failure},
    expr::Expr,
};

use super::{Compiler, Fragment, Kind, Node, Subplan};
use crate::{Error, Result};

const MAX_RECURSIONS: usize = 10_000;

impl Compiler<'_> {
    /// Compiles the whole query, a subplan or one round of a recursive table. The scalar subqueries in
    /// it run first.
    pub(super) fn compile_query(&mut self, root: &Node) -> Result<Fragment> {
        if self.subplans.is_empty() {
            return self.compile(root);
        }
        let root = self.with_scalar_values(root)?;
        self.compile(&root)
    }

    /// A copy of `node` and of all beneath it, with the value of each scalar subquery in its place.
    fn with_scalar_values(&mut self, node: &Node) -> Result<Node> {
        let mut kind = node.kind.clone();
        let exprs = match &mut kind {
            // A subquery in there may have another value in each round.
            Kind::Recursive { .. } => return Ok(node.clone()),
            Kind::Operator(operator) => operator.exprs_mut(),
            Kind::Repartition(_, keys) => keys.iter_mut().collect(),
            _ => Vec::new(),
        };
        for expr in exprs {
            for part in expr.parts() {
                if let Expr::Subquery(number, _) = part {
                    self.run_scalar_subquery(*number)?;
                }
            }
            *expr = expr.with_leaves(&|leaf| match leaf {
                Expr::Subquery(number, _) => Expr::literal(self.scalars[number].clone()),
                other => other.clone(),
            });
        }

        let inputs = node
            .inputs
            .iter()
            .map(|input| self.with_scalar_values(input));
        Ok(kind.over(inputs.collect::<Result<_>>()?, node.schema.clone()))
    }

    /// Finds the value of the subplan with this `number`, unless it is known.
    fn run_scalar_subquery(&mut self, number: usize) -> Result<()> {
        if self.scalars.contains_key(&number) {
            return Ok(());
        }
        let root = &self.subplans[number].root;
        let fragment = self.compile_query(root)?;

        let mut value = ScalarValue::try_new_null(root.schema.field(0).data_type()).planned()?;
        let mut rows = 0;
        for batch in self.fetch("subquery", &fragment)? {
            let batch = with_schema(batch?, &root.schema)?;
            rows += batch.num_rows();
            if rows > 1 {
                return Err(failure(
                    "a subquery that is used as a value gave more than one row",
                ));
            }
            value = ScalarValue::try_from_array(batch.column(0), 0).planned()?;
        }
        self.scalars.insert(number, value);
        Ok(())
    }

    /// Reads the rows of a materialised table, which runs when it is first read.
    pub(super) fn materialized(&mut self, subplan: &Subplan) -> Result<Fragment> {
        if let Some(kept) = self.materialized.get(&subplan.number) {
            return Ok(kept.clone());
        }
        let body = self.compile_query(&subplan.root)?;
        let kept = self
            .exchange(&body, &subplan.root, Route::Gather)?
            .by_map()?;
        self.materialized.insert(subplan.number, kept.clone());
        Ok(kept)
    }

    /// Reads the latest round of the recursive table `name`, as `node`.
    pub(super) fn work_table(&self, node: &Node, name: &str) -> Result<Fragment> {
        match self.work_tables.get(name) {
            Some(round) => Ok(round.clone().renamed(&node.schema)),
            None => Err(Error::Plan(format!(
                "the recursive table {name} is used before its first rows"
            ))),
        }
    }

    /// Forgets all that rests on an earlier round of the recursive table `name`.
    fn start_round(&mut self, name: &str) {
        self.exchanges.clear();
        for subplan in self.subplans {
            if subplan.work_tables.iter().any(|used| used == name) {
                self.scalars.remove(&subplan.number);
                self.materialized.remove(&subplan.number);
            }
        }
    }

    /// Runs the recursive table `node` as a loop on the driver, which holds the rows so far.
    pub(super) fn recursive(
        &mut self,
        node: &Node,
        name: &str,
        is_distinct: bool,
    ) -> Result<Fragment> {
        let schema = &node.schema;
        let fields = schema
            .fields()
            .iter()
            .map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).planned()?;
        let mut seen: HashSet<OwnedRow> = HashSet::new();
        let mut reservation = self.settings.context.resources().budget.working();
        let mut all = Vec::new();
        let title = format!("rows of {name}");

        for round in 0..=MAX_RECURSIONS {
            self.start_round(name);
            let term = if round == 0 {
                &node.inputs[0]
            } else {
                &node.inputs[1]
            };
            let fragment = self.compile_query(term)?;

            let mut new = Vec::new();
            for batch in self.fetch(&format!("a round of {name}"), &fragment)? {
                let mut batch = with_schema(batch?, schema)?;
                let mut seen_bytes = 0;
                if is_distinct {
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
                return self.rows_from_driver(&title, all, schema);
            }
            all.extend(new.iter().cloned());
            let work_table = self.rows_from_driver(&title, new, schema)?;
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
