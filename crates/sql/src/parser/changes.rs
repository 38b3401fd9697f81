//! The statements that change a table's rows in place, or look after its files: `DELETE`, `UPDATE`, `MERGE`,
//! `OPTIMIZE` and `VACUUM`.

use std::time::Duration;

use sqlparser::{
    ast::{Expr, Query, TableFactor},
    parser::Parser,
    tokenizer::Token,
};

use super::{
    ChosenRows, Command, Matching, Merge, MergeAction, MergeClause, NewValue, Optimization, Parsed,
    all_rows_of, check_chains, own_name, reader::Reader,
};

impl Reader<'_, '_> {
    /// Reads one of these statements, if it comes next.
    pub(super) fn change(&mut self) -> Parsed<Option<Command>> {
        let first = self.take_any(&["delete from", "update", "merge", "optimize", "vacuum"]);
        Ok(Some(match first {
            None => return Ok(None),
            Some("delete from") => {
                let (table, alias) = self.aliased_target(&["where"])?;
                let condition = self.condition_after("where")?;
                Command::Delete(ChosenRows {
                    table,
                    alias,
                    condition,
                })
            }
            Some("update") => {
                let (table, alias) = self.aliased_target(&["set"])?;
                self.one_of(&["set"])?;
                let values = self.new_values()?;
                let condition = self.condition_after("where")?;
                Command::Update(
                    ChosenRows {
                        table,
                        alias,
                        condition,
                    },
                    values,
                )
            }
            Some("merge") => Command::Merge(Box::new(self.merge()?)),
            Some("optimize") => Command::Optimize(self.optimization()?),
            Some(_) => self.vacuum()?,
        }))
    }

    /// Reads a table's name, a format and a path, or a path in quotes, which is given with a slash in it.
    pub(super) fn table_or_path(&mut self) -> Parsed<String> {
        let is_path = matches!(
            self.parser.peek_token_ref().token,
            Token::SingleQuotedString(_)
        );
        let name = self.table()?;
        Ok(if is_path && !name.contains('/') {
            format!("./{name}")
        } else {
            name
        })
    }

    /// Reads a table or a path, and gives it with its alias, which is none of the words that `follow`.
    fn aliased_target(&mut self, follow: &[&str]) -> Parsed<(String, String)> {
        let table = self.table_or_path()?;
        let is_word = matches!(self.parser.peek_token_ref().token, Token::Word(_));
        let alias = if self.take("as") || (is_word && !follow.iter().any(|word| self.is_at(word))) {
            self.name()?
        } else {
            own_name(&table).to_owned()
        };
        Ok((table, alias))
    }

    /// Reads `word` and a condition, if they come next.
    fn condition_after(&mut self, word: &str) -> Parsed<Option<Expr>> {
        self.take(word).then(|| self.expression()).transpose()
    }

    /// Reads a column's name, perhaps with a table's before it or with fields after it.
    fn path(&mut self) -> Parsed<Vec<String>> {
        let mut path = vec![self.name()?];
        while self.parser.consume_token(&Token::Period) {
            path.push(self.name()?);
        }
        Ok(path)
    }

    /// Reads `column = value, …`.
    fn new_values(&mut self) -> Parsed<Vec<NewValue>> {
        let mut values = Vec::new();
        while values.is_empty() || self.parser.consume_token(&Token::Comma) {
            let path = self.path()?;
            self.parser.expect_token(&Token::Eq)?;
            values.push(NewValue {
                path,
                value: self.expression()?,
            });
        }
        Ok(values)
    }

    /// Reads what follows `MERGE`.
    pub(super) fn merge(&mut self) -> Parsed<Merge> {
        let evolves_schema = self.take("with schema evolution");
        self.one_of(&["into"])?;
        let (table, alias) = self.aliased_target(&["using"])?;
        self.one_of(&["using"])?;
        let (source, source_alias) = self.merge_source()?;
        self.one_of(&["on"])?;
        let on = self.expression()?;

        let mut clauses = Vec::<MergeClause>::new();
        while clauses.is_empty() || self.is_at("when") {
            let clause = self.merge_clause()?;
            let takes_all = |earlier: &MergeClause| {
                earlier.matching == clause.matching && earlier.condition.is_none()
            };
            if clauses.iter().any(takes_all) {
                return self
                    .refuse("a clause that can never apply, since one before it has no condition");
            }
            clauses.push(clause);
        }
        Ok(Merge {
            table,
            alias,
            source,
            source_alias,
            on,
            clauses,
            evolves_schema,
        })
    }

    /// Reads what follows `USING`, and gives the query of its rows with its name.
    fn merge_source(&mut self) -> Parsed<(Box<Query>, String)> {
        let source = self.parser.parse_table_factor()?;
        let alias = match &source {
            TableFactor::Table {
                alias: None, name, ..
            } => name
                .0
                .last()
                .and_then(|part| part.as_ident())
                .map(|name| &name.value),
            TableFactor::Table { alias, .. }
            | TableFactor::Derived { alias, .. }
            | TableFactor::NestedJoin { alias, .. }
            | TableFactor::Function { alias, .. } => alias.as_ref().map(|alias| &alias.name.value),
            _ => None,
        };
        let alias = alias.cloned().unwrap_or_else(|| "source".into());
        Ok((check_chains(all_rows_of(source))?, alias))
    }

    fn merge_clause(&mut self) -> Parsed<MergeClause> {
        let kinds = [
            "when matched",
            "when not matched by source",
            "when not matched by target",
            "when not matched",
        ];
        let (matching, actions): (_, &[&str]) = match self.one_of(&kinds)? {
            "when matched" => (Matching::Both, &["update set", "delete"]),
            "when not matched by source" => (Matching::OnlyTarget, &["update set", "delete"]),
            _ => (Matching::OnlySource, &["insert"]),
        };
        let condition = self.condition_after("and")?;
        self.one_of(&["then"])?;
        let action = match self.one_of(actions)? {
            "delete" => MergeAction::Delete,
            _ if matching != Matching::OnlyTarget && self.parser.consume_token(&Token::Mul) => {
                MergeAction::SetAll
            }
            "insert" => self.inserted_values()?,
            _ => MergeAction::Set(self.new_values()?),
        };
        Ok(MergeClause {
            matching,
            condition,
            action,
        })
    }

    /// Reads `(columns) VALUES (values)`, which may lack the columns.
    fn inserted_values(&mut self) -> Parsed<MergeAction> {
        let paths = self.at_list().then(|| self.list(Self::path)).transpose()?;
        self.one_of(&["values"])?;
        let values = self.list(Self::expression)?;
        match paths {
            None => Ok(MergeAction::SetInOrder(values)),
            Some(paths) if paths.len() == values.len() => {
                let pairs = paths.into_iter().zip(values);
                Ok(MergeAction::Set(
                    pairs
                        .map(|(path, value)| NewValue { path, value })
                        .collect(),
                ))
            }
            Some(_) => self.parser.expected(
                "one value for each column before this",
                self.parser.peek_token(),
            ),
        }
    }

    /// Reads what follows `OPTIMIZE`.
    fn optimization(&mut self) -> Parsed<Optimization> {
        let table = self.table_or_path()?;
        let condition = self.condition_after("where")?;
        let sort_by = if !self.take("zorder by") {
            Vec::new()
        } else if self.at_list() {
            self.list(Self::name)?
        } else {
            let names = self
                .parser
                .parse_comma_separated(Parser::parse_identifier)?;
            names.into_iter().map(|name| name.value).collect()
        };
        Ok(Optimization {
            table,
            condition,
            sort_by,
        })
    }

    /// Reads what follows `VACUUM`.
    fn vacuum(&mut self) -> Parsed<Command> {
        let name = self.table_or_path()?;
        let mut retention = None;
        if self.take("retain") {
            let number = self.parser.next_token();
            let hours = number.to_string().parse::<f64>().ok();
            retention = hours.and_then(|hours| Duration::try_from_secs_f64(hours * 3600.0).ok());
            if retention.is_none() {
                return self.parser.expected("a number of hours", number);
            }
            self.one_of(&["hours"])?;
        }
        Ok(Command::Vacuum {
            name,
            retention,
            is_dry_run: self.take("dry run"),
        })
    }
}
