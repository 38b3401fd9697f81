//! `HAVING`, whose subqueries may use aggregates of the query around them, as in
//! `HAVING EXISTS (SELECT 1 FROM bonus WHERE amount < min(emp.salary))`.

use std::mem;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema, tree_node::TreeNode};
use datafusion_expr::{Expr, ExprSchemable};
use fatwood_functions::{error::Translate, semantics::Typed};
use indexmap::IndexMap;

use super::{Analyzer, Scope, group::Grouping, rewrite::rewrite};
use crate::{Result, parser::ast};

impl Analyzer {
    /// Resolves the condition of `HAVING`. It comes with the aggregates that its subqueries use.
    pub(super) fn having(
        &mut self,
        condition: &ast::Expr,
        scope: &Scope,
        grouping: Option<&Grouping>,
    ) -> Result<(Typed, IndexMap<Expr, Column>)> {
        let earlier = mem::take(&mut self.outer_aggregates);
        let value = self.within(
            |lexical| lexical.having_depth = Some(lexical.outer.len()),
            |this| this.after_grouping(condition, scope, grouping, false),
        );
        let aggregates = mem::replace(&mut self.outer_aggregates, earlier);

        // Unlike `WHERE`, Spark's `HAVING` takes a number, which is true unless it is zero.
        match value? {
            number if number.data_type.is_numeric() => {
                Ok((number.cast(&DataType::Boolean)?, aggregates))
            }
            other => Ok((other, aggregates)),
        }
    }

    /// In the `WHERE` of a subquery of `HAVING`, replaces each aggregate of the outer rows by a reference to
    /// the column in which the outer query will compute it.
    pub(super) fn lift_outer_aggregates(&mut self, condition: &mut Expr) -> Result<()> {
        let depth = self.lexical.having_depth;
        let Some([outer]) = depth.and_then(|depth| self.lexical.outer.get(depth..)) else {
            return Ok(());
        };
        let outer: Vec<Column> = outer.iter().map(|known| known.column.clone()).collect();
        let is_foreign = |part: &Expr| match part {
            Expr::OuterReferenceColumn(_, column) => Ok(!outer.contains(column)),
            _ => Ok(matches!(part, Expr::Column(_))),
        };
        rewrite(condition, |part| {
            let is_aggregate = matches!(part, Expr::AggregateFunction(_));
            if !is_aggregate || !part.contains_outer() || part.exists(is_foreign).planned()? {
                return Ok(None);
            }
            let data_type = part.get_type(&DFSchema::empty()).planned()?;
            let mut call = part.clone();
            rewrite(&mut call, |part| match part {
                Expr::OuterReferenceColumn(_, column) => Ok(Some(column.clone().into())),
                _ => Ok(None),
            })?;
            let fresh = self.fresh("aggregate");
            let column = self.outer_aggregates.entry(call).or_insert(fresh).clone();
            let field = Field::new(&column.name, data_type, true);
            Ok(Some(Expr::OuterReferenceColumn(field.into(), column)))
        })
    }
}
