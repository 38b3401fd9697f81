//! Hints, such as `/*+ BROADCAST(t), REPARTITION(8) */`.

use super::{Relation, Resolver};
use crate::{
    Error, Result,
    plan::{Step, Strategy},
    syntax::ast,
};

/// A name in lower case, and its arguments.
pub(super) struct Hint(String, Vec<String>);

pub(super) fn parse(comments: &[ast::OptimizerHint]) -> Vec<Hint> {
    let texts = comments
        .iter()
        .flat_map(|comment| comment.text.split(')'))
        .map(|text| text.trim_matches(|edge: char| edge == ',' || edge.is_whitespace()));
    let hint = |text: &str| {
        let (name, arguments) = text.split_once('(').unwrap_or((text, ""));
        let arguments = arguments
            .split(',')
            .map(|argument| argument.trim().trim_matches('`').to_lowercase())
            .filter(|argument| !argument.is_empty());
        Hint(name.trim().to_lowercase(), arguments.collect())
    };
    texts.filter(|text| !text.is_empty()).map(hint).collect()
}

impl Hint {
    /// The tables that it wants joined in some way.
    pub(super) fn tables(&self) -> Vec<(String, Strategy)> {
        Strategy::named(&self.0).map_or(Vec::new(), |strategy| {
            self.1
                .iter()
                .map(|table| (table.clone(), strategy))
                .collect()
        })
    }
}

impl Resolver {
    /// `rows` are the whole result.
    pub(super) fn hinted(
        &mut self,
        rows: Relation,
        Hint(name, arguments): &Hint,
    ) -> Result<Relation> {
        let count = arguments.first().and_then(|first| first.parse().ok());
        let keys: Vec<ast::Expr> = arguments[usize::from(count.is_some())..]
            .iter()
            .map(|key| ast::Expr::Identifier(key.as_str().into()))
            .collect();
        match (&**name, count) {
            _ if Strategy::named(name).is_some() => Ok(rows),
            ("coalesce", Some(count)) => Ok(rows.under(Step::coalesce(count)?)),
            ("repartition" | "rebalance", _) => self.repartition(rows, count, &keys),
            _ => Err(Error::Plan(format!(
                "unknown hint '{name}'; the hints are BROADCAST, SHUFFLE_HASH, MERGE, REPARTITION and COALESCE(N)"
            ))),
        }
    }

    /// Marks a table of `FROM` that a hint names.
    pub(super) fn marked(&self, rows: Relation) -> Relation {
        let is_named = |table: &String| {
            rows.columns
                .iter()
                .all(|column| column.qualifiers.contains(table))
        };
        match self
            .lexical
            .hints
            .iter()
            .rfind(|(table, _)| is_named(table))
        {
            Some(&(_, strategy)) => rows.under(Step::Hint(strategy)),
            None => rows,
        }
    }
}
