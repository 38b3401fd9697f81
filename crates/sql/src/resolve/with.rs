//! `WITH` tables: planned again for each use, computed once, or recursive.

use std::{ops::ControlFlow, sync::Arc};

use datafusion::{
    datasource::cte_worktable::CteWorkTable,
    logical_expr::{
        LogicalPlan, MaterializedCte, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan,
        RecursiveQuery,
    },
};

use super::{Lexical, Relation, Resolver, calls::function_name, unsupported};
use crate::{
    Result,
    error::Translate,
    semantics::common_type,
    syntax::{
        ast::{self, SetExpr},
        is_materialized,
    },
};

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
    /// Plans `body` where it can see the tables of `with`.
    pub(super) fn with(
        &mut self,
        with: &ast::With,
        body: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let plan = |this: &mut Self| {
            let mut materialized = Vec::new();
            for table in &with.cte_tables {
                let name = table.alias.name.value.to_lowercase();
                let body = if (is_materialized(table) || is_random(table))
                    && this.lexical.outer.is_empty()
                {
                    let id = MaterializedCteId::next();
                    let rows = this
                        .define(table, with.recursive)
                        .and_then(|rows| this.finish(rows))?;
                    materialized.push((id, name.clone(), rows.plan.clone()));
                    Body::Materialized(id, rows)
                } else {
                    Body::Inline(table.clone().into(), with.recursive, this.lexical.clone())
                };
                this.lexical
                    .common_tables
                    .push(Arc::new(CommonTable { name, body }));
            }
            let mut rows = body(this)?;
            for (id, name, table) in materialized.into_iter().rev() {
                let both = MaterializedCte::try_new(id, name, table, rows.plan).planned()?;
                rows.plan = LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(both)).into();
            }
            Ok(rows)
        };
        self.within(|_| {}, plan)
    }

    pub(super) fn common_table(&mut self, name: &str) -> Option<Result<Relation>> {
        let table = self
            .lexical
            .common_tables
            .iter()
            .rfind(|table| table.name == name.to_lowercase())?
            .clone();
        Some(match &table.body {
            Body::Inline(table, is_recursive, lexical) => self.deeper(name, |this| {
                this.within(
                    |own| *own = lexical.clone(),
                    |this| this.define(table, *is_recursive),
                )
            }),
            Body::Materialized(id, rows) => {
                let scan =
                    MaterializedCteScan::new(*id, table.name.clone(), rows.plan.schema().clone());
                self.renewed(Relation {
                    plan: LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)).into(),
                    ..rows.clone()
                })
            }
            Body::Work(label, rows) => self.scan(label, &rows.schema(), |schema| {
                Arc::new(CteWorkTable::new(label, schema))
            }),
        })
    }

    fn define(&mut self, table: &ast::Cte, is_recursive: bool) -> Result<Relation> {
        let names: Vec<String> = table
            .alias
            .columns
            .iter()
            .map(|column| column.name.value.clone())
            .collect();
        let name = table.alias.name.value.to_lowercase();
        let uses_itself = |body: &SetExpr| {
            ast::visit_relations(body, |used| {
                if used.to_string().to_lowercase().trim_matches(['`', '"']) == name {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })
            .is_break()
        };
        match &*table.query.body {
            SetExpr::SetOperation {
                left,
                op: ast::SetOperator::Union,
                set_quantifier,
                right,
            } if is_recursive && uses_itself(right) => {
                if table.query.order_by.is_some()
                    || table.query.limit_clause.is_some()
                    || table.query.with.is_some()
                {
                    return unsupported(
                        "ORDER BY, LIMIT or WITH in a recursive table's own definition",
                    );
                }
                let first = self.body(left)?.alias(&name, &names)?;
                self.recursive(
                    &name,
                    first,
                    right,
                    *set_quantifier != ast::SetQuantifier::All,
                )
            }
            _ => self.query(&table.query)?.alias(&name, &names),
        }
    }

    /// The first rows are widened to what the later ones need.
    fn recursive(
        &mut self,
        name: &str,
        first: Relation,
        later: &SetExpr,
        is_distinct: bool,
    ) -> Result<Relation> {
        let label = self.fresh(name).name;
        let round = |this: &mut Self, first: &Relation| {
            let work = Arc::new(CommonTable {
                name: name.to_owned(),
                body: Body::Work(label.clone(), first.clone()),
            });
            let rows = this.within(
                |lexical| lexical.common_tables.push(work),
                |this| this.body(later),
            )?;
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
        let names = first.names();
        let first = self.renewed(first)?;
        let later = self.renewed(later)?;
        let plan = RecursiveQuery::try_new(label, first.plan, later.plan, is_distinct).planned()?;
        Ok(Relation::new(LogicalPlan::RecursiveQuery(plan), names).declaring(types))
    }
}

/// Every use of such a table must see the same rows.
fn is_random(table: &ast::Cte) -> bool {
    const RANDOM: [&str; 4] = ["rand", "randn", "random", "uuid"];
    let found = ast::visit_expressions(table, |expr| match expr {
        ast::Expr::Function(call) if RANDOM.contains(&&*function_name(call)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
