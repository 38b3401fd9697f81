//! Queries whose results other parts of the plan wait for: scalar subqueries, and materialised `WITH`.

use std::collections::{BTreeSet, HashMap};

use datafusion_common::ScalarValue;
use fatwood_execution::{exchange::Route, with_schema};
use fatwood_functions::{
    error::{Translate, failure},
    expr::Expr,
};

use super::{Compiler, Fragment, Kind, Node, Subplan};
use crate::Result;

impl Compiler<'_> {
    /// Compiles the whole query, a subplan or one round of a recursive table. The scalar subqueries in
    /// it run first, at the same time.
    pub(super) fn compile_query(&mut self, root: &Node) -> Result<Fragment> {
        if self.subplans.is_empty() {
            return self.compile(root);
        }
        let mut numbers = BTreeSet::new();
        with_exprs_changed(root, &mut |expr| {
            numbers.extend(expr.parts().filter_map(|part| match part {
                Expr::Subquery(number, _) => Some(*number),
                _ => None,
            }));
        });
        let values = self.in_branches(
            Vec::from_iter(numbers),
            |_| true,
            |compiler, number| {
                let scalars = compiler.scalars.clone();
                Ok((
                    number,
                    scalars.get(number, || compiler.run_scalar_subquery(number))?,
                ))
            },
        )?;

        let values: HashMap<usize, ScalarValue> = values.into_iter().collect();
        let root = with_exprs_changed(root, &mut |expr| {
            *expr = expr.with_leaves(&|leaf| match leaf {
                Expr::Subquery(number, _) => Expr::literal(values[number].clone()),
                other => other.clone(),
            });
        });
        self.compile(&root)
    }

    /// Finds the value of the subplan with this `number`.
    fn run_scalar_subquery(&mut self, number: usize) -> Result<ScalarValue> {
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
        Ok(value)
    }

    /// Reads the rows of a materialised table, which runs when it is first read.
    pub(super) fn materialized(&mut self, subplan: &Subplan) -> Result<Fragment> {
        let root = &subplan.root;
        let (kept, estimate) = self.materialized.clone().get(subplan.number, || {
            let body = self.compile_query(root)?;
            let kept = self.exchange(&body, root, Route::Gather)?.by_map()?;
            Ok((kept, (*self.estimates.of(root)).clone()))
        })?;
        // Another branch may have run the table.
        self.estimates.note(root, estimate);
        Ok(kept)
    }
}

/// A copy of `node` and of all beneath it, in which `change` has been given each expression.
fn with_exprs_changed(node: &Node, change: &mut dyn FnMut(&mut Expr)) -> Node {
    let mut kind = node.kind.clone();
    match &mut kind {
        // A subquery in there may have another value in each round.
        Kind::Recursive { .. } => return node.clone(),
        Kind::Operator(operator) => operator.exprs_mut().into_iter().for_each(&mut *change),
        Kind::Repartition(_, keys) => keys.iter_mut().for_each(&mut *change),
        Kind::SortPartitions(keys) => keys.iter_mut().for_each(|key| change(&mut key.value)),
        _ => {}
    }
    let inputs = node
        .inputs
        .iter()
        .map(|input| with_exprs_changed(input, change));
    kind.over(inputs.collect(), node.schema.clone())
}
