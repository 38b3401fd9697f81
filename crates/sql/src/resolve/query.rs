//! A whole query: its body, its order and its limit.

use datafusion::logical_expr::LogicalPlanBuilder;

use super::{Combination, Relation, Resolver, Scope, unsupported};
use crate::{
    Error, Result,
    error::Translate,
    semantics::{Typed, unify},
    syntax::ast::{self, SetExpr},
};

impl Resolver {
    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        if query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.locks.is_empty()
        {
            return unsupported("FOR, SETTINGS or FORMAT after a query");
        }
        let body = |this: &mut Self| {
            this.ordered(query)
                .and_then(|rows| this.limited(rows, query))
        };
        match &query.with {
            Some(with) => self.with(with, body),
            None => body(self),
        }
    }

    fn ordered(&mut self, query: &ast::Query) -> Result<Relation> {
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(ast::OrderByKind::Expressions(keys)) => keys,
            Some(_) => return unsupported("this form of ORDER BY"),
        };
        match &*query.body {
            SetExpr::Select(select) => self.select(select, order),
            body if order.is_empty() => self.body(body),
            body => self.body(body).and_then(|rows| self.sorted(rows, order)),
        }
    }

    fn limited(&mut self, rows: Relation, query: &ast::Query) -> Result<Relation> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return unsupported(other),
        };
        let limit = match &query.fetch {
            Some(ast::Fetch {
                with_ties: false,
                percent: false,
                quantity: Some(count),
            }) => Some(count),
            Some(other) => return unsupported(other),
            None => limit,
        };
        match (
            offset.map(|offset| self.count(offset)).transpose()?,
            limit.map(|limit| self.count(limit)).transpose()?,
        ) {
            (None, None) => Ok(rows),
            (skip, fetch) => rows.limit(skip.unwrap_or(0), fetch),
        }
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => {
                let rows = values
                    .rows
                    .iter()
                    .map(|row| self.exprs(row.iter(), &Scope::of(&[])))
                    .collect::<Result<Vec<_>>>()?;
                self.values(
                    &Vec::from_iter((1..=rows[0].len()).map(|number| format!("col{number}"))),
                    rows,
                )
            }
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                use ast::{SetOperator::*, SetQuantifier::*};
                let left = self.body(left)?;
                let right = self.body(right)?;
                let (left, right) = if matches!(set_quantifier, ByName | AllByName | DistinctByName)
                {
                    self.by_name(left, right, true)?
                } else {
                    (left, right)
                };
                let how = match op {
                    Union => Combination::Union,
                    Intersect => Combination::Intersect,
                    Except | Minus => Combination::Except,
                };
                self.combine(left, how, matches!(set_quantifier, All | AllByName), right)
            }
            other => unsupported(other),
        }
    }

    /// There is at least one row.
    pub fn values(&mut self, names: &[String], rows: Vec<Vec<Typed>>) -> Result<Relation> {
        let mut columns = vec![Vec::new(); names.len()];
        for (row, number) in rows.into_iter().zip(1..) {
            if row.len() != names.len() {
                return Err(Error::Plan(format!(
                    "row {number} of VALUES has {} values, and the first has {}",
                    row.len(),
                    names.len()
                )));
            }
            columns
                .iter_mut()
                .zip(row)
                .for_each(|(column, value)| column.push(value));
        }
        let (columns, types): (Vec<_>, Vec<_>) =
            columns.into_iter().map(unify).collect::<Result<_>>()?;
        let folded = |column: Vec<Typed>| {
            column
                .into_iter()
                .map(|value| crate::plan::fold_constant(value.expr))
                .collect::<Result<Vec<_>>>()
        };
        let columns = columns
            .into_iter()
            .map(folded)
            .collect::<Result<Vec<_>>>()?;
        let rows = (0..columns[0].len())
            .map(|row| columns.iter().map(|column| column[row].clone()).collect())
            .collect();
        let values = Relation::new(
            LogicalPlanBuilder::values(rows)
                .and_then(LogicalPlanBuilder::build)
                .planned()?,
            names,
        );
        self.renewed(values.declaring(types))
    }

    /// The same, under new names in the plan.
    pub(super) fn renewed(&mut self, rows: Relation) -> Result<Relation> {
        let values = rows
            .shown()
            .map(|column| (column.name.clone(), column.value()))
            .collect();
        self.project(rows, values)
    }
}
