//! From queries and DataFrame steps to a logical plan: names are looked up, and types settled.
//!
//! Each column of a plan has a name that no other has, so DataFusion never sees two alike, or one in another case. What the
//! user calls it is in its [`Attribute`].

mod calls;
mod expr;
mod from;
mod group;
mod hints;
mod inputs;
mod join;
mod literal;
mod node;
mod pivot;
mod query;
mod relation;
mod select;
mod sets;
mod subquery;

use std::{collections::HashMap, sync::Arc};

use datafusion::{common::Column, logical_expr::Expr, sql::sqlparser::tokenizer::Span};
pub(crate) use expr::Scope;
pub(crate) use from::one_row;
pub(crate) use inputs::{Inputs, Source};
pub(crate) use join::Constraint;
pub(crate) use node::Node;
pub(crate) use relation::{Attribute, Relation};
pub(crate) use select::{Selection, item_name};
pub(crate) use sets::Combination;

use crate::{Error, library::Setting, session::Environment};

#[derive(Clone)]
pub(crate) struct Resolver {
    pub environment: Arc<Environment>,
    pub inputs: Inputs,
    now: i64,
    /// How often each name has been given out.
    names: HashMap<String, usize>,
    lexical: Lexical,
    /// Of views within views, and of `WITH` tables within those.
    depth: usize,
    /// How many tables have been planned, with each use of a view or a `WITH` table counted.
    tables: usize,
}

/// What surrounds a piece of a query. A view sees none of it.
#[derive(Clone, Default)]
struct Lexical {
    /// The columns of the enclosing queries, the nearest last.
    outer: Vec<Vec<Attribute>>,
    common_tables: Vec<Arc<query::CommonTable>>,
    /// The parameters of the enclosing lambdas, by their names in lower case.
    lambdas: Vec<(String, crate::semantics::Typed)>,
    /// How tables are to be joined, by their names in lower case.
    hints: Vec<(String, crate::plan::Strategy)>,
    /// A pivot's condition on every aggregate.
    only_where: Option<Expr>,
    /// What relative paths start from, if not the working folder.
    folder: Option<String>,
}

impl Resolver {
    pub fn new(environment: &Arc<Environment>, inputs: Inputs) -> Self {
        let now = chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now()).timestamp_micros();
        Self {
            environment: environment.clone(),
            inputs,
            now,
            names: HashMap::new(),
            lexical: Lexical::default(),
            depth: 0,
            tables: 0,
        }
    }

    pub fn setting(&self) -> Setting {
        Setting { zone: self.environment.settings.zone.clone(), now: self.now }
    }

    /// A column that is called much like `name`, and like no other.
    fn fresh(&mut self, name: &str) -> Column {
        let plain: String = name
            .to_lowercase()
            .chars()
            .take(40)
            .map(|character| if ".#\0".contains(character) { '_' } else { character })
            .collect();
        let uses = self.names.entry(plain.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        Column::new_unqualified(if *uses == 1 && !plain.starts_with("__") && !plain.is_empty() {
            plain
        } else {
            format!("{plain}#{uses}")
        })
    }

    /// Runs `work` with other surroundings.
    fn within<R>(&mut self, change: impl FnOnce(&mut Lexical), work: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.lexical.clone();
        change(&mut self.lexical);
        let outcome = work(self);
        self.lexical = before;
        outcome
    }
}

fn unsupported<T>(what: impl std::fmt::Display) -> crate::Result<T> {
    Err(Error::Plan(format!("not supported: {what}")))
}

/// Adds a place to an error that has none, before its advice.
fn placed(error: Error, span: Span) -> Error {
    match error {
        Error::Plan(message) if span.start.line > 0 && !message.contains(" at line ") => {
            let (cause, advice) = message.split_at(message.find("; ").unwrap_or(message.len()));
            Error::Plan(format!("{cause} at line {}, column {}{advice}", span.start.line, span.start.column))
        }
        other => other,
    }
}
