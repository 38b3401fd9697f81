//! A whole query: its body, its order and its limit.

use datafusion_expr::LogicalPlanBuilder;
use fatwood_formats::internal::without_passwords;
use fatwood_functions::{
    error::Translate,
    expr::fold_constant,
    semantics::{Typed, unify},
    types::STRING,
};

use super::{Analyzer, Attribute, Relation, Scope, one_row, ungrouped, unsupported};
use crate::{
    Error, Result,
    parser::ast::{self, SetExpr},
    plan::SetOperation,
};

impl Analyzer {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        if query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.locks.is_empty()
        {
            return unsupported("FOR, SETTINGS or FORMAT after a query");
        }
        let body = |this: &mut Self| {
            let rows = this
                .ordered(query)
                .map_err(|error| ungrouped::with_place(error, query))?;
            let rows = this.limited(rows, query)?;
            let mut steps = query.pipe_operators.iter();
            steps.try_fold(rows, |rows, step| this.pipe(rows, step))
        };
        match &query.with {
            Some(with) => self.with(with, body),
            None => body(self),
        }
    }

    /// Resolves the body of `query` with its `ORDER BY`.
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

    /// Applies the `LIMIT`, `OFFSET` and `FETCH` of `query`.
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

        let skip = offset.map(|offset| self.count(offset)).transpose()?;
        let fetch = limit.map(|limit| self.count(limit)).transpose()?;
        if skip.is_none() && fetch.is_none() {
            return Ok(rows);
        }
        rows.limit(skip.unwrap_or(0), fetch)
    }

    /// Resolves a `SELECT`, a nested query, `VALUES` or a set operation.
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
                let names: Vec<String> = (1..=rows[0].len())
                    .map(|number| format!("col{number}"))
                    .collect();
                self.values(&names, rows)
            }
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                use ast::SetOperator::*;
                let left = self.body(left)?;
                let right = self.body(right)?;
                let how = match op {
                    Union => SetOperation::Union,
                    Intersect => SetOperation::Intersect,
                    Except | Minus => SetOperation::Except,
                };
                self.set_operation(left, how, *set_quantifier, right)
            }
            other => unsupported(other),
        }
    }

    /// Combines two queries, with a `quantifier` such as `ALL` or `BY NAME`.
    pub(super) fn set_operation(
        &mut self,
        mut left: Relation,
        how: SetOperation,
        quantifier: ast::SetQuantifier,
        mut right: Relation,
    ) -> Result<Relation> {
        use ast::SetQuantifier::*;
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            (left, right) = self.by_name(left, right, true)?;
        }
        self.combine(left, how, matches!(quantifier, All | AllByName), right)
    }

    /// A table of text with the columns `names`, which may have no rows.
    pub(super) fn listing(&mut self, names: &[String], rows: &[Vec<String>]) -> Result<Relation> {
        if !rows.is_empty() {
            let shown = |text: &String| Typed::text(without_passwords(text).into_owned());
            let texts = |row: &Vec<String>| row.iter().map(shown).collect();
            return self.values(names, rows.iter().map(texts).collect());
        }
        // With no value to take a type from, each column is a null of type STRING.
        let nulls = names
            .iter()
            .map(|name| Ok((name.clone(), Typed::null().cast(&STRING)?)))
            .collect::<Result<_>>()?;
        let no_rows = one_row()?.limit(0, Some(0))?;
        self.project(no_rows, nulls)
    }

    /// A table of constant `rows`, of which there must be at least one. Each column takes the type
    /// that its values have in common.
    pub(super) fn values(&mut self, names: &[String], rows: Vec<Vec<Typed>>) -> Result<Relation> {
        let mut columns = vec![Vec::new(); names.len()];
        for (row, number) in rows.into_iter().zip(1..) {
            if row.len() != names.len() {
                return Err(Error::Plan(format!(
                    "row {number} of VALUES has {} values, and the first has {}",
                    row.len(),
                    names.len()
                )));
            }
            for (column, value) in columns.iter_mut().zip(row) {
                column.push(value);
            }
        }
        let (columns, types): (Vec<_>, Vec<_>) =
            columns.into_iter().map(unify).collect::<Result<_>>()?;

        let mut rows = vec![Vec::new(); columns[0].len()];
        for column in columns {
            for (row, value) in rows.iter_mut().zip(column) {
                row.push(fold_constant(value.expr)?);
            }
        }
        let plan = LogicalPlanBuilder::values(rows)
            .and_then(LogicalPlanBuilder::build)
            .planned()?;
        self.with_fresh_names(Relation::new(plan, names).with_declared_types(types))
    }

    /// The shown columns of `rows`, under fresh names in the plan.
    pub(super) fn with_fresh_names(&mut self, rows: Relation) -> Result<Relation> {
        let values = rows.shown().map(Attribute::named_value).collect();
        self.project(rows, values)
    }
}
