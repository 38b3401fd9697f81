//! A whole query: its `WITH` tables, its body, its order and its limit.

use std::sync::Arc;

use datafusion::{
    datasource::cte_worktable::CteWorkTable,
    logical_expr::{
        LogicalPlan, LogicalPlanBuilder, MaterializedCte, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan,
        RecursiveQuery,
    },
};

use super::{Combination, Lexical, Relation, Resolver, Scope, unsupported};
use crate::{
    Error, Result,
    error::Translate,
    semantics::{Typed, common_type, unify},
    syntax::{
        ast::{self, SetExpr},
        is_materialized,
    },
};

const MAX_DEPTH: usize = 200;
const MAX_TABLES: usize = 20_000;

pub(super) struct CommonTable {
    /// In lower case.
    name: String,
    body: Body,
}

enum Body {
    /// It is planned again for each use, in the surroundings of its definition.
    Inline(Box<ast::Cte>, bool, Lexical),
    Materialized(MaterializedCteId, Relation),
    /// The last round's rows, inside a recursive table's own definition.
    Work(String, Relation),
}

impl Resolver {
    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        if query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.locks.is_empty()
        {
            return unsupported("FOR, SETTINGS or FORMAT after a query");
        }
        self.within(
            |_| {},
            |this| {
                let mut materialized = Vec::new();
                for (table, is_recursive) in
                    query.with.iter().flat_map(|with| with.cte_tables.iter().map(|table| (table, with.recursive)))
                {
                    let (name, mut body) = (
                        table.alias.name.value.to_lowercase(),
                        Body::Inline(table.clone().into(), is_recursive, this.lexical.clone()),
                    );
                    if (is_materialized(table) || is_random(table)) && this.lexical.outer.is_empty() {
                        let (id, rows) = (
                            MaterializedCteId::next(),
                            this.define(table, is_recursive).and_then(|rows| this.finish(rows))?,
                        );
                        materialized.push((id, name.clone(), rows.plan.clone()));
                        body = Body::Materialized(id, rows);
                    }
                    this.lexical.common_tables.push(Arc::new(CommonTable { name, body }));
                }
                let mut rows = this.ordered(query).and_then(|rows| this.limited(rows, query))?;
                for (id, name, body) in materialized.into_iter().rev() {
                    rows.plan = LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(
                        MaterializedCte::try_new(id, name, body, rows.plan).planned()?,
                    ))
                    .into();
                }
                Ok(rows)
            },
        )
    }

    fn ordered(&mut self, query: &ast::Query) -> Result<Relation> {
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(ast::OrderByKind::Expressions(keys)) => keys,
            Some(all) => return unsupported(format!("{all:?}")),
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
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return unsupported(other),
        };
        let limit = match &query.fetch {
            Some(ast::Fetch { with_ties: false, percent: false, quantity: Some(count) }) => Some(count),
            Some(other) => return unsupported(other),
            None => limit,
        };
        match (offset.map(|offset| self.count(offset)).transpose()?, limit.map(|limit| self.count(limit)).transpose()?)
        {
            (None, None) => Ok(rows),
            (skip, fetch) => rows.limit(skip.unwrap_or(0), fetch),
        }
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => {
                let rows = values
                    .rows
                    .iter()
                    .map(|row| self.exprs(row.iter(), &Scope::of(&[])))
                    .collect::<Result<Vec<_>>>()?;
                self.values(&Vec::from_iter((1..=rows[0].len()).map(|number| format!("col{number}"))), rows)
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                use ast::{SetOperator::*, SetQuantifier::*};
                let (left, right) = (self.body(left)?, self.body(right)?);
                let (left, right) = if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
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
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        let folded = |column| {
            unify(column)?.0.into_iter().map(|value| crate::plan::fold_constant(value.expr)).collect::<Result<Vec<_>>>()
        };
        let columns = columns.into_iter().map(folded).collect::<Result<Vec<_>>>()?;
        let rows =
            (0..columns[0].len()).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect();
        let values =
            Relation::new(LogicalPlanBuilder::values(rows).and_then(LogicalPlanBuilder::build).planned()?, names);
        self.renewed(values)
    }

    /// The same, under new names in the plan.
    fn renewed(&mut self, rows: Relation) -> Result<Relation> {
        let values = rows.shown().map(|column| (column.name.clone(), column.value())).collect();
        self.project(rows, values)
    }

    pub(super) fn common_table(&mut self, name: &str) -> Option<Result<Relation>> {
        let table = self.lexical.common_tables.iter().rfind(|table| table.name == name.to_lowercase())?.clone();
        Some(match &table.body {
            Body::Inline(table, is_recursive, lexical) => self.deeper(name, |this| {
                this.within(|own| *own = lexical.clone(), |this| this.define(table, *is_recursive))
            }),
            Body::Materialized(id, rows) => {
                let scan = MaterializedCteScan::new(*id, table.name.clone(), rows.plan.schema().clone());
                self.renewed(Relation {
                    plan: LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)).into(),
                    ..rows.clone()
                })
            }
            Body::Work(label, rows) => {
                self.scan(label, &rows.schema(), |schema| Arc::new(CteWorkTable::new(label, schema)))
            }
        })
    }

    /// Plans what `name` stands for, within the limits.
    pub fn deeper<R>(&mut self, name: &str, plan: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::Plan(format!(
                "{name} is defined in terms of itself, or through over {MAX_DEPTH} others"
            )));
        } else if self.tables >= MAX_TABLES {
            return Err(Error::Plan(format!(
                "the query uses views and WITH tables over {MAX_TABLES} times; write AS MATERIALIZED for those that it repeats"
            )));
        }
        (self.depth, self.tables) = (self.depth + 1, self.tables + 1);
        let planned = plan(self);
        self.depth -= 1;
        planned
    }

    fn define(&mut self, table: &ast::Cte, is_recursive: bool) -> Result<Relation> {
        let names: Vec<String> = table.alias.columns.iter().map(|column| column.name.value.clone()).collect();
        let name = table.alias.name.value.to_lowercase();
        let uses_itself = |body: &SetExpr| {
            ast::visit_relations(body, |used| {
                if used.to_string().to_lowercase().trim_matches(['`', '"']) == name {
                    std::ops::ControlFlow::Break(())
                } else {
                    std::ops::ControlFlow::Continue(())
                }
            })
            .is_break()
        };
        match &*table.query.body {
            SetExpr::SetOperation { left, op: ast::SetOperator::Union, set_quantifier, right }
                if is_recursive && uses_itself(right) =>
            {
                if table.query.order_by.is_some() || table.query.limit_clause.is_some() || table.query.with.is_some() {
                    return unsupported("ORDER BY, LIMIT or WITH in a recursive table's own definition");
                }
                let first = self.body(left)?.alias(&name, &names)?;
                self.recursive(&name, first, right, *set_quantifier != ast::SetQuantifier::All)
            }
            _ => self.query(&table.query)?.alias(&name, &names),
        }
    }

    /// The first rows are widened to what the later ones need.
    fn recursive(&mut self, name: &str, first: Relation, later: &SetExpr, is_distinct: bool) -> Result<Relation> {
        let label = self.fresh(name).name;
        let round = |this: &mut Self, first: &Relation| {
            let work = Arc::new(CommonTable { name: name.to_owned(), body: Body::Work(label.clone(), first.clone()) });
            let rows = this.within(|lexical| lexical.common_tables.push(work), |this| this.body(later))?;
            super::sets::check_widths(first, &rows).map(|()| rows)
        };
        let trial = round(self, &first)?;
        let types = first
            .shown()
            .zip(trial.shown())
            .map(|(a, b)| common_type(&a.data_type, &b.data_type))
            .collect::<Result<Vec<_>>>()?;
        let first = self.cast_to(first, &types)?;
        let later = round(self, &first).and_then(|later| self.cast_to(later, &types))?;
        let (names, first, later) = (first.names(), self.renewed(first)?, self.renewed(later)?);
        let plan = RecursiveQuery::try_new(label, first.plan, later.plan, is_distinct).planned()?;
        Ok(Relation::new(LogicalPlan::RecursiveQuery(plan), names))
    }
}

/// Every use of such a table must see the same rows.
fn is_random(table: &ast::Cte) -> bool {
    let is_call = |expr: &ast::Expr| matches!(expr, ast::Expr::Function(call) if ["rand", "randn", "random", "uuid"].contains(&&*super::calls::function_name(call)));
    ast::visit_expressions(table, |expr| {
        if is_call(expr) { std::ops::ControlFlow::Break(()) } else { std::ops::ControlFlow::Continue(()) }
    })
    .is_break()
}
