//! `WITH` tables: planned again for each use, computed once, or recursive.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc};

use datafusion_expr::{
    LogicalPlan, MaterializedCte, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan,
    RecursiveQuery,
};
use fatwood_functions::{error::Translate, semantics::common_type};

use super::{Analyzer, Lexical, Relation, calls::function_name, sets::check_widths, unsupported};
use crate::{
    Error, Result,
    logical::WorkTable,
    parser::{
        ast::{self, SetExpr},
        is_materialized,
    },
};

/// A table that a `WITH` clause defines.
pub(super) struct CommonTable {
    /// The table's name, in lower case.
    name: String,
    body: Body,
}

/// Where a use of a [`CommonTable`] gets its rows.
enum Body {
    /// A definition that is planned again for each use, in the surroundings where it was written.
    Inline {
        definition: Box<ast::Cte>,
        is_recursive: bool,
        lexical: Box<Lexical>,
    },
    /// Rows that are computed once, and scanned by each use.
    Materialized {
        id: MaterializedCteId,
        rows: Relation,
    },
    /// The last round's rows, inside a recursive table's own definition.
    Work { label: String, rows: Relation },
}

impl Analyzer {
    /// Plans `body` where it can see the tables of `with`.
    pub(super) fn with(
        &mut self,
        with: &ast::With,
        body: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let plan = |this: &mut Self| {
            let mut materialized = Vec::new();
            let mut names = HashSet::new();
            for table in &with.cte_tables {
                let name = table.alias.name.value.to_lowercase();
                if !names.insert(name.clone()) {
                    return Err(Error::Plan(format!("WITH defines {name} twice")));
                }
                let is_computed_once = is_materialized(table) || this.is_random(table);
                let table_body = if is_computed_once && this.lexical.outer.is_empty() {
                    let id = MaterializedCteId::next();
                    let rows = this.define(table, with.recursive)?;
                    let rows = this.finish(rows)?;
                    materialized.push((id, name.clone(), rows.plan.clone()));
                    Body::Materialized { id, rows }
                } else {
                    Body::Inline {
                        definition: table.clone().into(),
                        is_recursive: with.recursive,
                        lexical: this.lexical.clone().into(),
                    }
                };
                this.lexical.common_tables.push(Arc::new(CommonTable {
                    name,
                    body: table_body,
                }));
            }

            let mut rows = body(this)?;
            for (id, name, table) in materialized.into_iter().rev() {
                let both = MaterializedCte::try_new(id, name, table, rows.plan).planned()?;
                rows.plan = LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(both)).into();
            }
            Ok(rows)
        };
        // The tables go out of scope when `within` restores the surroundings.
        self.within(|_| {}, plan)
    }

    /// Plans a use of the nearest `WITH` table that is called `name`, if there is one.
    pub(super) fn common_table(&mut self, name: &str) -> Option<Result<Relation>> {
        let table = self
            .lexical
            .common_tables
            .iter()
            .rfind(|table| table.name == name.to_lowercase())?
            .clone();
        Some(match &table.body {
            Body::Inline {
                definition,
                is_recursive,
                lexical,
            } => self.expand_definition(name, |this| {
                this.within(
                    |current| *current = Lexical::clone(lexical),
                    |this| this.define(definition, *is_recursive),
                )
            }),
            Body::Materialized { id, rows } => {
                let scan =
                    MaterializedCteScan::new(*id, table.name.clone(), rows.plan.schema().clone());
                self.with_fresh_names(Relation {
                    plan: LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)).into(),
                    ..rows.clone()
                })
            }
            Body::Work { label, rows } => self.scan(label, &rows.schema(), |schema| {
                Arc::new(WorkTable {
                    name: label.clone(),
                    schema,
                })
            }),
        })
    }

    /// Plans the definition of a `WITH` table. `is_recursive` says whether its clause has
    /// `RECURSIVE`.
    fn define(&mut self, table: &ast::Cte, is_recursive: bool) -> Result<Relation> {
        let names: Vec<String> = table
            .alias
            .columns
            .iter()
            .map(|column| column.name.value.clone())
            .collect();
        let name = table.alias.name.value.to_lowercase();
        match &*table.query.body {
            SetExpr::SetOperation {
                left,
                op: ast::SetOperator::Union,
                set_quantifier,
                right,
            } if is_recursive && uses_table(right, &name) => {
                if table.query.order_by.is_some()
                    || table.query.limit_clause.is_some()
                    || table.query.with.is_some()
                    || !table.query.pipe_operators.is_empty()
                {
                    return unsupported(
                        "ORDER BY, LIMIT, |> or WITH in a recursive table's own definition",
                    );
                }
                let first = self.body(left)?.alias(&name, &names)?;
                let is_distinct = *set_quantifier != ast::SetQuantifier::All;
                self.recursive(&name, first, right, is_distinct)
            }
            _ => self.query(&table.query)?.alias(&name, &names),
        }
    }

    /// Plans a recursive table from its `first` rows and the query for each `later` round. The
    /// first rows are widened to the types that the later ones need.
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
                body: Body::Work {
                    label: label.clone(),
                    rows: first.clone(),
                },
            });
            let rows = this.within(
                |lexical| lexical.common_tables.push(work),
                |this| this.body(later),
            )?;
            check_widths(first, &rows)?;
            Ok::<_, Error>(rows)
        };

        // A round is planned once to learn its types, and again over the widened rows.
        let trial = round(self, &first)?;
        let types = first
            .shown()
            .zip(trial.shown())
            .map(|(a, b)| common_type(&a.data_type, &b.data_type))
            .collect::<Result<Vec<_>>>()?;
        let first = self.cast_to(first, &types)?;
        let later = round(self, &first)?;
        let later = self.cast_to(later, &types)?;

        let names = first.names();
        let first = self.with_fresh_names(first)?;
        let later = self.with_fresh_names(later)?;
        let plan = RecursiveQuery::try_new(label, first.plan, later.plan, is_distinct).planned()?;
        Ok(Relation::new(LogicalPlan::RecursiveQuery(plan), names).with_declared_types(types))
    }

    /// Whether `table` may call a random function. Every use of such a table must see the same rows.
    fn is_random(&self, table: &ast::Cte) -> bool {
        const RANDOM: [&str; 7] = [
            "aes_encrypt",
            "rand",
            "randn",
            "random",
            "randstr",
            "uniform",
            "uuid",
        ];
        // The functions in SQL may call each other, so they are all taken to be random if one is.
        let has_random_function = || {
            let environment = &self.environment;
            let mut functions = environment
                .function_names()
                .filter_map(|name| environment.sql_function(name));
            functions.any(|function| {
                RANDOM
                    .iter()
                    .any(|name| function.sql.to_lowercase().contains(name))
            })
        };
        let is_random = |name: &str| {
            RANDOM.contains(&name) || (self.is_sql_function(name) && has_random_function())
        };
        let search = ast::visit_expressions(table, |expr| match expr {
            ast::Expr::Function(call) if is_random(&function_name(call)) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        search.is_break()
    }
}

/// Whether `body` reads a table called `name`, which is in lower case.
fn uses_table(body: &SetExpr, name: &str) -> bool {
    let search = ast::visit_relations(body, |used| {
        if used.to_string().to_lowercase().trim_matches(['`', '"']) == name {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    search.is_break()
}
