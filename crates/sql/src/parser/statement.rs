//! The statements around queries, in Spark's grammar.

use sqlparser::{
    ast::{Expr, Query, SetExpr, With},
    keywords::Keyword,
    parser::Parser,
    tokenizer::Token,
};

use super::{
    Command, CopyTo, Parsed, Target, all_rows_of, check_chains, reader::Reader, select_of,
};

/// The words for a database.
pub(super) const DATABASE: [&str; 3] = ["database", "schema", "namespace"];

/// Parses the next statement. `text` is the whole script.
pub(super) fn parse(parser: &mut Parser, text: &str) -> Parsed<Command> {
    Reader { parser, text }.command()
}

impl Reader<'_, '_> {
    fn command(&mut self) -> Parsed<Command> {
        Ok(if self.is_at_write_after_with() {
            self.write_after_with()?
        } else if self.at_query() {
            Command::Query(self.query()?)
        } else if self.take("explain analyze") {
            Command::ExplainAnalyze(self.query()?)
        } else if self.take("explain") {
            self.take_any(&["extended", "formatted", "cost"]);
            Command::Explain(self.query()?)
        } else if self.take("create") {
            self.create()?
        } else if self.take("insert") {
            Command::Insert(self.target()?, self.query()?)
        } else if let Some(command) = self.change()? {
            command
        } else if let Some(command) = self.variable_command()? {
            command
        } else if let Some(words) = self.take_any(&["drop function", "drop temporary function"]) {
            let if_exists = self.take("if exists");
            Command::DropFunction {
                name: self.table()?,
                is_temporary: words.contains("temporary"),
                if_exists,
            }
        } else if self.take("drop") {
            self.dropped()?
        } else if self.take("alter") {
            self.alter()?
        } else if self.take("comment on") {
            self.comment_on()?
        } else if self
            .take_any(&["msck repair table", "repair table"])
            .is_some()
        {
            self.repair()?
        } else if self.take("show") {
            Command::Show(self.shown()?)
        } else if self.take("describe") || self.take("desc") {
            self.describe()?
        } else if let Some(words) = self.take_any(&["cache table", "cache lazy table"]) {
            let is_lazy = words.contains("lazy");
            let name = self.table()?;
            let query = self.optional_query()?;
            Command::Cache {
                name,
                is_lazy,
                query,
            }
        } else if self.take("uncache table") {
            let if_exists = self.take("if exists");
            let name = Some(self.table()?);
            Command::Uncache { name, if_exists }
        } else if self.take("clear cache") {
            Command::Uncache {
                name: None,
                if_exists: true,
            }
        } else if self.take("refresh table") || self.take("refresh") {
            Command::Refresh(self.table()?)
        } else if self.take("analyze table") {
            let name = self.table()?;
            // The whole table is counted, whatever part of it is named.
            if self.take("partition") {
                self.list(Self::partition_value)?;
            }
            self.one_of(&["compute statistics"])?;
            if self.take_any(&["noscan", "for all columns", "for columns"]) == Some("for columns") {
                self.parser.parse_identifiers()?;
            }
            Command::Analyze(name)
        } else if self.take("truncate table") {
            Command::Truncate(self.table_or_path()?)
        } else if self.take("summarize") {
            Command::Summarize(self.table_or_query()?)
        } else if self.take("copy") {
            Command::Copy(self.copy_to()?)
        } else if self.take("use") {
            if matches!(self.parser.peek_nth_token(1).token, Token::Word(_)) {
                self.one_of(&DATABASE)?;
            }
            Command::Use(self.database()?)
        } else if self.take("set") {
            self.setting()?
        } else {
            let known = "a query, or CREATE, ALTER, INSERT, UPDATE, DELETE FROM, MERGE, TRUNCATE, DROP, USE, \
                         SHOW, DESCRIBE, EXPLAIN, CACHE, UNCACHE, REFRESH, ANALYZE, OPTIMIZE, VACUUM, \
                         SUMMARIZE, COPY, DECLARE, EXECUTE or SET";
            return self.parser.expected(known, self.parser.peek_token());
        })
    }

    /// Reads what follows `DROP`, for a table, a view or a database.
    fn dropped(&mut self) -> Parsed<Command> {
        let kind = self.one_of(&[&["table", "view"], &DATABASE[..]].concat())?;
        let if_exists = self.take("if exists");
        if DATABASE.contains(&kind) {
            return Ok(Command::DropDatabase {
                name: self.database()?,
                if_exists,
                cascades: self.take_any(&["cascade", "restrict"]) == Some("cascade"),
            });
        }
        let name = self.table()?;
        // There is no trash, so every drop purges.
        self.take("purge");
        Ok(Command::Drop {
            name,
            is_view: kind == "view",
            if_exists,
        })
    }

    /// Whether `WITH tables INSERT` or `WITH tables MERGE` comes next.
    fn is_at_write_after_with(&self) -> bool {
        if !self.is_at("with") {
            return false;
        }
        let mut depth = 0;
        for index in self.parser.index().. {
            match &self.parser.token_at(index).token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                Token::Word(word) if depth == 0 && word.keyword == Keyword::INSERT => return true,
                // Only after a table's query is the word no name.
                Token::Word(word)
                    if depth == 0
                        && word.keyword == Keyword::MERGE
                        && self.parser.token_at(index - 1).token == Token::RParen =>
                {
                    return true;
                }
                Token::Word(word) if depth == 0 && word.keyword == Keyword::SELECT => break,
                Token::SemiColon | Token::EOF => break,
                _ => {}
            }
        }
        false
    }

    /// Reads `WITH tables` and an `INSERT` or a `MERGE`, as if the tables came before the query of its rows.
    fn write_after_with(&mut self) -> Parsed<Command> {
        let with = With {
            with_token: self.parser.next_token().into(),
            recursive: self.take("recursive"),
            cte_tables: self.parser.parse_comma_separated(Parser::parse_cte)?,
        };
        let with_tables = |rows: Box<Query>| {
            let mut query = select_of([]);
            *query.body = SetExpr::Query(rows);
            query.with = Some(with);
            check_chains(query)
        };
        if self.one_of(&["insert", "merge"])? == "insert" {
            return Ok(Command::Insert(self.target()?, with_tables(self.query()?)?));
        }
        let mut merge = self.merge()?;
        merge.source = with_tables(merge.source)?;
        Ok(Command::Merge(Box::new(merge)))
    }

    /// Reads a query, or a table or a path as the query of all its rows.
    fn table_or_query(&mut self) -> Parsed<Box<Query>> {
        if self.at_query() {
            return self.query();
        }
        Ok(all_rows_of(self.parser.parse_table_factor()?))
    }

    /// Reads what follows `COPY`.
    fn copy_to(&mut self) -> Parsed<CopyTo> {
        let query = self.table_or_query()?;
        self.one_of(&["to"])?;
        let mut copy = CopyTo {
            query,
            path: self.parser.parse_literal_string()?,
            partition_by: Vec::new(),
            options: Default::default(),
        };
        self.take("with");
        let mut has_more = self.parser.consume_token(&Token::LParen);
        while has_more {
            let is_flag = matches!(
                self.parser.peek_nth_token(1).token,
                Token::Comma | Token::RParen
            );
            if is_flag {
                copy.options
                    .insert(self.name()?.to_lowercase(), "true".into());
            } else if !self.take("partition_by") {
                copy.options.extend([self.option()?]);
            } else if self.at_list() {
                copy.partition_by = self.list(Self::name)?;
            } else {
                copy.partition_by = vec![self.name()?];
            }
            has_more = self.parser.consume_token(&Token::Comma);
            if !has_more {
                self.parser.expect_token(&Token::RParen)?;
            }
        }
        Ok(copy)
    }

    /// Reads a query, with or without `AS` before it, if one comes next.
    pub(super) fn optional_query(&mut self) -> Parsed<Option<Box<Query>>> {
        if self.take("as") || self.at_query() {
            Ok(Some(self.query()?))
        } else {
            Ok(None)
        }
    }

    /// Reads what stands between `INSERT` and its query.
    fn target(&mut self) -> Parsed<Target> {
        let overwrites = self.one_of(&["into", "overwrite"])? == "overwrite";
        self.take("table");
        let name = self.table_or_path()?;

        let mut fixed = Vec::new();
        if self.take("partition") {
            fixed.extend(self.list(Self::partition_value)?.into_iter().flatten());
        }
        let columns = if self.at_list() {
            self.list(Self::name)?
        } else {
            Vec::new()
        };
        let by_name = self.take("by name");
        let replace_where = (!overwrites && self.take("replace where"))
            .then(|| self.expression())
            .transpose()?;
        Ok(Target {
            name,
            columns,
            by_name,
            fixed,
            overwrites: overwrites || replace_where.is_some(),
            replace_where,
        })
    }

    /// Reads `column = value` in `PARTITION (…)`. A column without a value gives `None`.
    pub(super) fn partition_value(&mut self) -> Parsed<Option<(String, Expr)>> {
        let column = self.name()?;
        if !self.parser.consume_token(&Token::Eq) {
            return Ok(None);
        }
        Ok(Some((column, self.parser.parse_expr()?)))
    }

    /// Reads what follows `SET`.
    fn setting(&mut self) -> Parsed<Command> {
        if self.take("time zone") {
            let zone = self.parser.parse_literal_string()?;
            return Ok(Command::Set(Some("time_zone".into()), Some(zone)));
        }

        // The substitution of variables spells each definition as `SET hivevar:'name' = 'value'`.
        let third = &self.parser.peek_nth_token_ref(2).token;
        if self.is_at("hivevar") && matches!(third, Token::SingleQuotedString(_)) {
            self.parser.advance_token();
            self.parser.expect_token(&Token::Colon)?;
            let name = self.parser.parse_literal_string()?;
            self.parser.expect_token(&Token::Eq)?;
            let value = self.parser.parse_literal_string()?;
            return Ok(Command::Define { name, value });
        }

        let key = self.text_until(Token::Eq);
        let _ = self.parser.consume_token(&Token::Eq);
        let value = self.text_until(Token::EOF);
        Ok(Command::Set(key, value))
    }

    /// Joins the tokens before `stop` or the statement's end, without their quotes. `None` if that
    /// gives no text.
    fn text_until(&mut self, stop: Token) -> Option<String> {
        let ends = [stop, Token::SemiColon, Token::EOF];
        let mut text = String::new();
        while !ends.contains(&self.parser.peek_token_ref().token) {
            let token = self.parser.next_token().to_string();
            // A question mark has been given a number.
            let token = if token.starts_with("?#") { "?" } else { &token };
            text.push_str(token.trim_matches(['\'', '"', '`']));
        }
        (!text.is_empty()).then_some(text)
    }
}
