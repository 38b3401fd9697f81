//! Subqueries in expressions.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType::Boolean,
    logical_expr::{
        Expr, Operator, Subquery,
        expr::{Exists, InSubquery, SetComparison, SetQuantifier},
    },
};

use super::{Relation, Resolver, Scope, expr::comparison, unsupported};
use crate::{
    Error, Result,
    semantics::Typed,
    syntax::ast::{self, Expr as Sql},
};

impl Resolver {
    pub(super) fn subquery_expr(&mut self, expr: &Sql, scope: &Scope) -> Result<Typed> {
        let condition = |expr| Ok(Typed::new(expr, Boolean));
        match expr {
            Sql::Subquery(query) => {
                let rows = self.correlated(query, scope, Some(1))?;
                Ok(Typed::new(
                    Expr::ScalarSubquery(subquery(&rows)),
                    rows.columns[0].data_type.clone(),
                ))
            }
            Sql::Exists {
                subquery: query,
                negated,
            } => condition(Expr::Exists(Exists::new(
                subquery(&self.correlated(query, scope, None)?),
                *negated,
            ))),
            Sql::InSubquery {
                expr,
                subquery: query,
                negated,
            } if let Sql::Tuple(values) = &**expr => {
                self.tuple_in(values, query, scope)?.negated_if(*negated)
            }
            Sql::InSubquery {
                expr,
                subquery: query,
                negated,
            } => {
                let (value, rows) = self.against(expr, query, scope)?;
                condition(Expr::InSubquery(InSubquery::new(value, rows, *negated)))
            }
            Sql::AnyOp {
                left,
                compare_op,
                right,
                ..
            }
            | Sql::AllOp {
                left,
                compare_op,
                right,
            } if let Sql::Subquery(query) = &**right => {
                let (value, rows) = self.against(left, query, scope)?;
                let quantifier = if matches!(expr, Sql::AnyOp { .. }) {
                    SetQuantifier::Any
                } else {
                    SetQuantifier::All
                };
                condition(Expr::SetComparison(SetComparison::new(
                    value,
                    rows,
                    comparison(compare_op)?,
                    quantifier,
                )))
            }
            _ => unsupported(expr),
        }
    }

    pub(super) fn correlated(
        &mut self,
        query: &ast::Query,
        scope: &Scope,
        width: Option<usize>,
    ) -> Result<Relation> {
        let enter = |lexical: &mut super::Lexical| {
            lexical.outer.push(scope.columns.to_vec());
            (lexical.only_where, lexical.lambdas) = Default::default();
        };
        let has_met_aggregate = self.has_met_aggregate;
        let rows = self.within(enter, |this| this.query(query));
        self.has_met_aggregate = has_met_aggregate;
        let rows = rows?;
        match width.filter(|&width| width != rows.shown().count()) {
            Some(width) => Err(Error::Plan(format!(
                "the subquery gives {} columns, where {width} would fit",
                rows.shown().count()
            ))),
            None => self.finish(rows),
        }
    }

    /// A value and a subquery of one column, in one type.
    fn against(
        &mut self,
        value: &Sql,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<(Box<Expr>, Subquery)> {
        let value = self.expr(value, scope)?;
        let rows = self.correlated(query, scope, Some(1))?;
        let mut sides = Typed::comparable(vec![rows.columns[0].value(), value])?;
        let value = sides.remove(1).expr.into();
        let rows = self.replace(rows, |_| Ok(sides[0].clone()))?.only_shown()?;
        Ok((value, subquery(&rows)))
    }

    /// True if some row equals the values, and otherwise null if one might but for its nulls or
    /// theirs.
    fn tuple_in(&mut self, values: &[Sql], query: &ast::Query, scope: &Scope) -> Result<Typed> {
        let mut exists = |test: fn(Expr) -> Expr| {
            let values = self.within(
                |lexical| lexical.outer.push(scope.columns.to_vec()),
                |this| this.exprs(values, &Scope::of(&[])),
            )?;
            let rows = self.correlated(query, scope, Some(values.len()))?;
            let mut equal = values
                .into_iter()
                .zip(&rows.columns)
                .map(|(value, column)| value.compare(Operator::Eq, column.value()));
            let all = equal.try_fold(Typed::literal(true), |all, equal| all.and(equal?))?;
            let matches = rows.clone().filter(Typed::new(test(all.expr), Boolean))?;
            Ok::<_, Error>(Typed::new(
                Expr::Exists(Exists::new(subquery(&matches), false)),
                Boolean,
            ))
        };
        let surely = exists(|all| all)?;
        let perhaps = exists(Expr::is_not_false)?;
        surely.or(perhaps.and(Typed::null())?)
    }
}

pub(super) fn subquery(rows: &Relation) -> Subquery {
    Subquery {
        outer_ref_columns: rows.plan.all_out_ref_exprs(),
        subquery: Arc::clone(&rows.plan),
        spans: Default::default(),
    }
}
