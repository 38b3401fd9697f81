//! Queries that a statement makes of its own text and the user's expressions. Those go in as they were parsed,
//! and are never spelled out again.

use std::{ops::ControlFlow, sync::Arc};

use sqlparser::ast::{visit_expressions, visit_expressions_mut};

use super::super::Run;
use crate::{
    DataFrame, Error, Result,
    parser::{self, Quotes, ast},
};

/// The names by which a template knows the table that is being changed, and the source of a `MERGE`.
pub(super) const TARGET: &str = "`fatwood:target`";
pub(super) const SOURCE: &str = "`fatwood:source`";

/// The functions that give another answer each time.
const RANDOM: [&str; 8] = [
    "monotonically_increasing_id",
    "rand",
    "randn",
    "random",
    "randstr",
    "shuffle",
    "uniform",
    "uuid",
];

/// The expressions that the text of some queries stands for.
#[derive(Default)]
pub(super) struct Template(Vec<ast::Expr>);

impl Template {
    /// The text that stands for `expression`.
    pub fn hold(&mut self, expression: &ast::Expr) -> String {
        self.0.push(expression.clone());
        format!("${}", self.0.len())
    }

    /// The text that stands for a condition, which holds for all rows if there is none. A statement tests a
    /// row more than once, so the answer must not be random.
    pub fn hold_condition(&mut self, condition: Option<&ast::Expr>) -> Result<String> {
        let Some(condition) = condition else {
            return Ok("true".into());
        };
        let random = visit_expressions(condition, |part| match part {
            ast::Expr::Function(call)
                if RANDOM.contains(&&*call.name.to_string().to_lowercase()) =>
            {
                ControlFlow::Break(call.name.to_string())
            }
            _ => ControlFlow::Continue(()),
        });
        match random {
            ControlFlow::Break(name) => Err(Error::Plan(format!(
                "a condition cannot call {name}, which gives another answer each time; choose the rows \
                 in the source of a MERGE"
            ))),
            ControlFlow::Continue(()) => Ok(self.hold(condition)),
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
                *part = ast::Expr::Nested(Box::new(self.0[number - 1].clone()));
            }
            ControlFlow::<()>::Continue(())
        });

        let mut environment = run.environment.clone();
        for (name, rows) in tables {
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
