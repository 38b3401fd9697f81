//! Queries that a statement makes of its own text and the user's expressions. Those go in as they were parsed,
//! and are never spelled out again.

use std::{ops::ControlFlow, sync::Arc};

use sqlparser::ast::{VisitMut, VisitorMut, visit_expressions_mut};

use super::{super::Run, Changing};
use crate::{
    DataFrame, Error, Result,
    parser::{self, Quotes, ast},
};

/// The names by which a template knows the table that is being changed, and the source of a `MERGE`.
pub(super) const TARGET: &str = "`fatwood:target`";
pub(super) const SOURCE: &str = "`fatwood:source`";

/// The expressions that the text of some queries stands for.
#[derive(Default)]
pub(super) struct Template {
    expressions: Vec<ast::Expr>,
    /// The rows of the subqueries in conditions, each by the name that now stands in its place.
    subqueries: Vec<(String, DataFrame)>,
}

impl Template {
    /// The text that stands for `expression`.
    pub fn hold(&mut self, expression: &ast::Expr) -> String {
        self.expressions.push(expression.clone());
        format!("${}", self.expressions.len())
    }

    /// The text that stands for a condition on the rows of `table` and of any `source`. It holds for all
    /// rows if there is none.
    ///
    /// A statement tests a row more than once, and a subquery with a `LIMIT` or a sample may give other
    /// rows each time. So each subquery that uses no column of those rows is computed once.
    pub fn hold_condition(
        &mut self,
        table: &mut Changing,
        source: Option<&DataFrame>,
        condition: Option<&ast::Expr>,
    ) -> Result<String> {
        let Some(mut condition) = condition.cloned() else {
            return Ok("true".into());
        };
        // A column hides a variable of its name, also inside a subquery.
        let mut columns = table.rows(None)?.columns()?;
        if let Some(source) = source {
            columns.extend(source.columns()?);
        }
        let mut environment = table.run.environment.clone();
        let variables = &mut Arc::make_mut(&mut environment).declared;
        variables.retain(|name, _| {
            !columns
                .iter()
                .any(|column| column.eq_ignore_ascii_case(name))
        });
        let run = Run {
            session: table.run.session,
            environment,
        };

        let mut compute_once = |subquery: &mut ast::Query| -> Result<()> {
            // One that cannot stand alone is correlated, or has a mistake that the statement will report.
            let Ok(rows) = run.query(subquery).and_then(|rows| rows.settled()) else {
                return Ok(());
            };
            table.note_read(&rows)?;
            let names = (0..rows.columns()?.len()).map(|position| format!("c{position}"));
            let name = format!("`fatwood:subquery{}`", self.subqueries.len());
            *subquery = *parser::query(&format!("SELECT * FROM {name}"), Quotes::Text)?;
            self.subqueries.push((name, rows.to_df(names)?.cache()?));
            Ok(())
        };
        let mut visitor = OutermostQueries {
            visit: &mut compute_once,
            depth: 0,
        };
        match VisitMut::visit(&mut condition, &mut visitor) {
            ControlFlow::Break(error) => Err(error),
            ControlFlow::Continue(()) => Ok(self.hold(&condition)),
        }
    }

    /// Plans the query `text`, in which each of `tables` has its name.
    pub fn query(&self, run: &Run, text: &str, tables: &[(&str, &DataFrame)]) -> Result<DataFrame> {
        let mut query = parser::query(text, Quotes::Text)?;
        let _ = visit_expressions_mut(&mut query, |part| {
            if let ast::Expr::Value(value) = part
                && let ast::Value::Placeholder(name) = &value.value
                && let Some(number) = name
                    .strip_prefix('$')
                    .and_then(|digits| digits.parse::<usize>().ok())
            {
                *part = ast::Expr::Nested(Box::new(self.expressions[number - 1].clone()));
            }
            ControlFlow::<()>::Continue(())
        });

        let mut environment = run.environment.clone();
        let subqueries = self.subqueries.iter().map(|(name, rows)| (&**name, rows));
        for (name, rows) in tables.iter().copied().chain(subqueries) {
            let views = &mut Arc::make_mut(&mut environment).views;
            views.insert(
                name.trim_matches('`').to_owned(),
                rows.unresolved()?.clone(),
            );
        }
        Run {
            session: run.session,
            environment,
        }
        .query(&query)
    }
}

/// Fails if `rows` are chosen by a function such as `rand`, since a statement tests a row more than once.
pub(super) fn check_nothing_is_drawn(rows: &DataFrame) -> Result<()> {
    if rows.has_draws()? {
        return Err(Error::Plan(
            "a condition cannot call a function such as rand, which gives another answer each time; \
             choose the rows in a subquery that stands alone, or in the source of a MERGE"
                .into(),
        ));
    }
    Ok(())
}

/// Visits the queries in an expression that lie inside no other query.
struct OutermostQueries<'a> {
    visit: &'a mut dyn FnMut(&mut ast::Query) -> Result<()>,
    depth: usize,
}

impl VisitorMut for OutermostQueries<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        self.depth -= 1;
        if self.depth == 0
            && let Err(error) = (self.visit)(query)
        {
            return ControlFlow::Break(error);
        }
        ControlFlow::Continue(())
    }
}
