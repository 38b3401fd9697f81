//! `SHOW` and `DESCRIBE`.

use sqlparser::tokenizer::Token;

use super::{Command, Like, Parsed, Shown, reader::Reader, statement::DATABASE};

impl Reader<'_, '_> {
    /// Reads what follows `SHOW`.
    pub(super) fn shown(&mut self) -> Parsed<Shown> {
        let choices = [
            "tables",
            "views",
            "databases",
            "schemas",
            "namespaces",
            "functions",
            "columns in",
            "columns from",
            "partitions",
            "tblproperties",
            "create table",
        ];
        Ok(match self.one_of(&choices)? {
            kind @ ("tables" | "views") => Shown::Tables {
                only_views: kind == "views",
                database: self.in_database()?,
                like: self.like()?,
            },
            "databases" | "schemas" | "namespaces" => Shown::Databases(self.like()?),
            "functions" => Shown::Functions(self.like()?),
            "partitions" => Shown::Partitions(self.table()?),
            "create table" => Shown::CreateTable(self.table()?),
            "tblproperties" => {
                let table = self.table()?;
                let keys = self
                    .at_list()
                    .then(|| self.list(Self::property_key))
                    .transpose()?;
                Shown::Properties(table, keys.and_then(|mut keys| keys.pop()))
            }
            _ => {
                let table = self.table()?;
                Shown::Columns(match self.in_database()? {
                    Some(database) if !table.contains('.') => format!("{database}.{table}"),
                    _ => table,
                })
            }
        })
    }

    /// Reads `IN database`, if it comes next.
    fn in_database(&mut self) -> Parsed<Option<String>> {
        let word = self.take_any(&["in", "from"]);
        word.map(|_| self.database()).transpose()
    }

    /// Reads a pattern, with or without `LIKE` before it, if one comes next.
    fn like(&mut self) -> Parsed<Like> {
        let is_there = self.take("like")
            || matches!(
                self.parser.peek_token_ref().token,
                Token::SingleQuotedString(_)
            );
        is_there
            .then(|| self.parser.parse_literal_string())
            .transpose()
    }

    /// Reads what follows `DESCRIBE`.
    pub(super) fn describe(&mut self) -> Parsed<Command> {
        let has_name = matches!(self.parser.peek_nth_token(1).token, Token::Word(_));
        if has_name && self.take_any(&["function extended", "function"]).is_some() {
            return Ok(Command::DescribeFunction(self.table()?));
        }
        if has_name && self.take_any(&DATABASE).is_some() {
            self.take("extended");
            return Ok(Command::DescribeDatabase(self.database()?));
        }
        let is_before_name = has_name
            || matches!(
                self.parser.peek_nth_token(1).token,
                Token::SingleQuotedString(_)
            );
        if is_before_name && self.take("history") {
            let name = self.table_or_path()?;
            let limit = self.take("limit").then(|| self.parser.parse_literal_uint());
            let limit = limit.transpose()?.map(|limit| limit as usize);
            return Ok(Command::DescribeHistory { name, limit });
        }
        self.take_any(&["table", "query"]);
        if self.at_query() {
            return Ok(Command::DescribeQuery(self.query()?));
        }
        let is_extended = self.take("extended") || self.take("formatted");
        let name = self.table()?;
        Ok(Command::Describe { name, is_extended })
    }
}
