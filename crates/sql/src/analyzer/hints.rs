//! Hints, such as `/*+ BROADCAST(t), REPARTITION(8) */`.

use super::{Analyzer, Relation};
use crate::{
    Error, Result,
    logical::{Step, Strategy},
    parser::ast,
};

/// One hint, in lower case.
pub(super) struct Hint {
    name: String,
    arguments: Vec<String>,
}

/// The hints in the `/*+ … */` comments of a `SELECT`.
pub(super) fn parse(comments: &[ast::OptimizerHint]) -> Vec<Hint> {
    comments
        .iter()
        .flat_map(|comment| comment.text.split(')'))
        .map(|text| text.trim_matches(|edge: char| edge == ',' || edge.is_whitespace()))
        .filter(|text| !text.is_empty())
        .map(Hint::parse)
        .collect()
}

impl Hint {
    /// Reads a hint that lacks its closing parenthesis, such as `BROADCAST(a, b`.
    fn parse(text: &str) -> Self {
        let (name, arguments) = text.split_once('(').unwrap_or((text, ""));
        let arguments = arguments
            .split(',')
            .map(|argument| argument.trim().trim_matches('`').to_lowercase())
            .filter(|argument| !argument.is_empty());
        Self {
            name: name.trim().to_lowercase(),
            arguments: arguments.collect(),
        }
    }

    /// The tables that a join hint names, each with its strategy. Any other hint has none.
    pub(super) fn tables(&self) -> Vec<(String, Strategy)> {
        let Some(strategy) = Strategy::named(&self.name) else {
            return Vec::new();
        };
        self.arguments
            .iter()
            .map(|table| (table.clone(), strategy))
            .collect()
    }
}

impl Analyzer {
    /// Applies a hint about partitions to `rows`, which are the whole result of a `SELECT`.
    pub(super) fn hinted(&mut self, rows: Relation, hint: &Hint) -> Result<Relation> {
        let Hint { name, arguments } = hint;
        // A join hint has been applied to its tables in `FROM`.
        if Strategy::named(name).is_some() {
            return Ok(rows);
        }

        let count = arguments.first().and_then(|first| first.parse().ok());
        let keys: Vec<ast::Expr> = arguments[usize::from(count.is_some())..]
            .iter()
            .map(|key| ast::Expr::Identifier(key.as_str().into()))
            .collect();
        match (&**name, count) {
            ("coalesce", Some(count)) => Ok(rows.under(Step::coalesce(count)?)),
            ("repartition" | "rebalance", _) => self.repartition(rows, count, &keys),
            _ => Err(Error::Plan(format!(
                "unknown hint '{name}'; \
                 the hints are BROADCAST, SHUFFLE_HASH, MERGE, REPARTITION and COALESCE(N)"
            ))),
        }
    }

    /// Marks a table of `FROM` with the strategy of the last join hint that names it, if any does.
    pub(super) fn with_join_hint(&self, rows: Relation) -> Relation {
        let is_named = |table: &String| {
            rows.columns
                .iter()
                .all(|column| column.qualifiers.contains(table))
        };
        let hints = &self.lexical.hints;
        match hints.iter().rfind(|(table, _)| is_named(table)) {
            Some(&(_, strategy)) => rows.under(Step::Hint(strategy)),
            None => rows,
        }
    }
}
