//! Subqueries in expressions: scalar ones, `EXISTS`, `IN`, `ANY` and `ALL`.

use std::sync::Arc;

use arrow::datatypes::DataType::Boolean;
use datafusion_expr::{
    Expr, Operator, Subquery,
    expr::{Exists, InSubquery, SetComparison, SetQuantifier},
};
use fatwood_functions::semantics::Typed;

use super::{Analyzer, Lexical, Relation, Scope, expr::comparison, unsupported};
use crate::{
    Error, Result,
    parser::ast::{self, Expr as Sql},
};

impl Analyzer {
    /// Resolves an expression that has a subquery as an operand.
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
            } => {
                let rows = self.correlated(query, scope, None)?;
                condition(Expr::Exists(Exists::new(subquery(&rows), *negated)))
            }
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
                let (value, rows) = self.comparison_operands(expr, query, scope)?;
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
                let (value, rows) = self.comparison_operands(left, query, scope)?;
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

    /// Resolves a subquery that may use the columns of `scope`. If `width` is given, the subquery
    /// must have that many columns.
    pub(super) fn correlated(
        &mut self,
        query: &ast::Query,
        scope: &Scope,
        width: Option<usize>,
    ) -> Result<Relation> {
        let enter = |lexical: &mut Lexical| {
            lexical.outer.push(scope.columns.to_vec());
            lexical.only_where = None;
            lexical.lambdas.clear();
        };
        // The subquery's aggregates do not make the enclosing query an aggregate.
        let has_met_aggregate = self.has_met_aggregate;
        let rows = self.within(enter, |this| this.query(query));
        self.has_met_aggregate = has_met_aggregate;
        let rows = rows?;

        let count = rows.shown().count();
        if let Some(width) = width
            && width != count
        {
            return Err(Error::Plan(format!(
                "the subquery gives {count} columns, where {width} would fit"
            )));
        }
        self.finish(rows)
    }

    /// Resolves a value and a subquery of one column, and casts both to the type in which they are
    /// compared.
    fn comparison_operands(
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

    /// `(values) IN (query)`. It is true if some row equals the values. Otherwise it is null if
    /// some row differs from them only where either side is null, and else false.
    fn tuple_in(&mut self, values: &[Sql], query: &ast::Query, scope: &Scope) -> Result<Typed> {
        let surely = self.exists_match(values, query, scope, |is_equal| is_equal)?;
        let perhaps = self.exists_match(values, query, scope, Expr::is_not_false)?;
        surely.or(perhaps.and(Typed::null())?)
    }

    /// An `EXISTS` for a row of `query` whose equality with `values` passes `test`.
    fn exists_match(
        &mut self,
        values: &[Sql],
        query: &ast::Query,
        scope: &Scope,
        test: fn(Expr) -> Expr,
    ) -> Result<Typed> {
        // The values are compared inside the subquery, so their columns are outer references.
        let values = self.within(
            |lexical| lexical.outer.push(scope.columns.to_vec()),
            |this| this.exprs(values, &Scope::of(&[])),
        )?;
        let rows = self.correlated(query, scope, Some(values.len()))?;

        let mut is_equal = Typed::literal(true);
        for (value, column) in values.into_iter().zip(&rows.columns) {
            is_equal = is_equal.and(value.compare(Operator::Eq, column.value())?)?;
        }
        let matches = rows.filter(Typed::new(test(is_equal.expr), Boolean))?;
        let exists = Exists::new(subquery(&matches), false);
        Ok(Typed::new(Expr::Exists(exists), Boolean))
    }
}

/// The plan of `rows` as a subquery, with the outer columns that it uses.
pub(super) fn subquery(rows: &Relation) -> Subquery {
    Subquery {
        outer_ref_columns: rows.plan.all_out_ref_exprs(),
        subquery: Arc::clone(&rows.plan),
        spans: Default::default(),
    }
}
