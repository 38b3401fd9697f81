//! The statements around queries, in Spark's grammar.

use sqlparser::{
    ast::{Expr, Query, SelectItem, SetExpr, TableWithJoins, With},
    keywords::Keyword,
    parser::Parser,
    tokenizer::Token,
};

use super::{
    Command, CopyTo, NewTable, NewView, Parsed, Shown, Target, check_chains, dialect::type_text,
    reader::Reader, select_of,
};

/// Parses the next statement. `text` is the whole script.
pub(super) fn parse(parser: &mut Parser, text: &str) -> Parsed<Command> {
    Reader { parser, text }.command()
}

/// An entry in a list of columns.
struct ListedColumn {
    name: String,
    /// The type as text, if one is given.
    data_type: Option<String>,
}

impl Reader<'_, '_> {
    fn command(&mut self) -> Parsed<Command> {
        Ok(if self.is_at_insert_after_with() {
            self.insert_after_with()?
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
            let is_view = self.one_of(&["table", "view"])? == "view";
            let if_exists = self.take("if exists");
            let name = self.table()?;
            Command::Drop {
                name,
                is_view,
                if_exists,
            }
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
            self.one_of(&["compute statistics noscan", "compute statistics"])?;
            Command::Analyze(name)
        } else if self.take("truncate table") {
            Command::Truncate(self.table()?)
        } else if self.take("summarize") {
            Command::Summarize(self.table_or_query()?)
        } else if self.take("copy") {
            Command::Copy(self.copy_to()?)
        } else if self.take("use") {
            self.take_any(&["database", "schema"]);
            if !self.name()?.eq_ignore_ascii_case("default") {
                let only = "default, which is the only database";
                return self
                    .parser
                    .expected(only, self.parser.get_current_token().clone());
            }
            Command::UseDefault
        } else if self.take("set") {
            self.setting()?
        } else {
            let known = "a query, or CREATE, INSERT, TRUNCATE, DROP, SHOW, DESCRIBE, EXPLAIN, \
                         CACHE, UNCACHE, REFRESH, ANALYZE, SUMMARIZE, COPY, DECLARE, EXECUTE or SET";
            return self.parser.expected(known, self.parser.peek_token());
        })
    }

    /// Whether `WITH tables INSERT` comes next.
    fn is_at_insert_after_with(&self) -> bool {
        if !self.is_at("with") {
            return false;
        }
        let mut depth = 0;
        for index in self.parser.index().. {
            match &self.parser.token_at(index).token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                Token::Word(word) if depth == 0 && word.keyword == Keyword::INSERT => return true,
                Token::Word(word) if depth == 0 && word.keyword == Keyword::SELECT => break,
                Token::SemiColon | Token::EOF => break,
                _ => {}
            }
        }
        false
    }

    /// Reads `WITH tables INSERT target query`, as if the tables came before the query.
    fn insert_after_with(&mut self) -> Parsed<Command> {
        let with = With {
            with_token: self.parser.next_token().into(),
            recursive: self.take("recursive"),
            cte_tables: self.parser.parse_comma_separated(Parser::parse_cte)?,
        };
        self.one_of(&["insert"])?;
        let target = self.target()?;
        let mut query = select_of([]);
        *query.body = SetExpr::Query(self.query()?);
        query.with = Some(with);
        Ok(Command::Insert(target, check_chains(query)?))
    }

    /// Reads a query, or a table or a path as the query of all its rows.
    fn table_or_query(&mut self) -> Parsed<Box<Query>> {
        if self.at_query() {
            return self.query();
        }
        let mut query = select_of([]);
        if let SetExpr::Select(select) = &mut *query.body {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
            select.from = vec![TableWithJoins {
                relation: self.parser.parse_table_factor()?,
                joins: Vec::new(),
            }];
        }
        Ok(query)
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

    /// Reads what follows `SHOW`.
    fn shown(&mut self) -> Parsed<Shown> {
        let choices = [
            "tables",
            "views",
            "functions",
            "columns in",
            "columns from",
            "partitions",
        ];
        Ok(match self.one_of(&choices)? {
            "tables" => Shown::Tables,
            "views" => Shown::Views,
            "functions" => Shown::Functions,
            "partitions" => Shown::Partitions(self.table()?),
            _ => Shown::Columns(self.table()?),
        })
    }

    /// Reads what follows `DESCRIBE`.
    fn describe(&mut self) -> Parsed<Command> {
        let has_name = matches!(self.parser.peek_nth_token(1).token, Token::Word(_));
        if has_name && self.take_any(&["function extended", "function"]).is_some() {
            return Ok(Command::DescribeFunction(self.table()?));
        }
        self.take_any(&["table", "query"]);
        if self.at_query() {
            return Ok(Command::DescribeQuery(self.query()?));
        }
        let is_extended = self.take("extended") || self.take("formatted");
        let name = self.table()?;
        Ok(Command::Describe { name, is_extended })
    }

    /// Reads what follows `CREATE`.
    fn create(&mut self) -> Parsed<Command> {
        let or_replace = self.take("or replace");
        let is_temporary = self.take("temporary") || self.take("temp");
        let kinds: &[&str] = if is_temporary {
            &["view", "function"]
        } else {
            &["table", "external table", "view", "function"]
        };
        let kind = self.one_of(kinds)?;
        if kind == "function" {
            return self
                .function(or_replace, is_temporary)
                .map(Command::CreateFunction);
        }
        let is_view = kind == "view";
        let if_not_exists = self.take("if not exists");
        let name = self.table()?;
        let columns = if self.at_list() {
            self.list(Self::column)?
        } else {
            Vec::new()
        };

        let is_view_of_files = is_temporary && self.is_at("using");
        if is_view && !is_view_of_files {
            self.skip_comment()?;
            self.one_of(&["as"])?;
            let start = self.parser.peek_token().span.start;
            let query = self.query()?;
            return Ok(Command::CreateView(NewView {
                name,
                columns: columns.into_iter().map(|column| column.name).collect(),
                query,
                text: self.text_from(start),
                is_temporary,
                or_replace,
                if_not_exists,
            }));
        }

        let mut table = NewTable {
            name,
            is_temporary,
            or_replace,
            if_not_exists,
            ..NewTable::default()
        };
        for column in columns {
            let Some(data_type) = column.data_type else {
                let expected = "a type for each column before this";
                return self.parser.expected(expected, self.parser.peek_token());
            };
            table.columns.push((column.name, data_type));
        }
        self.table_clauses(&mut table)?;
        translate_spark_options(&mut table);
        // A view of files has no query.
        if !is_temporary {
            table.query = self.optional_query()?;
        }
        Ok(Command::CreateTable(table))
    }

    /// Reads the clauses of `CREATE TABLE`, which come in any order, into `table`.
    fn table_clauses(&mut self, table: &mut NewTable) -> Parsed<()> {
        loop {
            if self.take("using") || self.take("stored as") {
                table.format = Some(self.name()?.to_lowercase());
            } else if self.take("options") {
                table.options.extend(self.list(Self::option)?);
            } else if self.take("partitioned by") {
                let columns = self.list(Self::column)?;
                table.partition_by = columns.iter().map(|column| column.name.clone()).collect();
                // A partition column that has a type here is one more column of the table.
                for column in columns {
                    if let Some(data_type) = column.data_type {
                        table.columns.push((column.name, data_type));
                    }
                }
            } else if self.take("location") {
                table.location = Some(self.parser.parse_literal_string()?);
            } else if self.is_at("comment") {
                self.skip_comment()?;
            } else if self.take("tblproperties") {
                // Properties are accepted and ignored.
                self.list(Self::option)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Reads a query, with or without `AS` before it, if one comes next.
    fn optional_query(&mut self) -> Parsed<Option<Box<Query>>> {
        if self.take("as") || self.at_query() {
            Ok(Some(self.query()?))
        } else {
            Ok(None)
        }
    }

    /// Reads and drops `COMMENT 'text'`, if it comes next.
    pub(super) fn skip_comment(&mut self) -> Parsed<()> {
        if self.take("comment") {
            self.parser.parse_literal_string()?;
        }
        Ok(())
    }

    /// Reads what stands between `INSERT` and its query.
    fn target(&mut self) -> Parsed<Target> {
        let overwrites = self.one_of(&["into", "overwrite"])? == "overwrite";
        self.take("table");
        let name = self.table()?;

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
        Ok(Target {
            name,
            columns,
            by_name,
            fixed,
            overwrites,
        })
    }

    /// Reads `column = value` in `PARTITION (…)`. A column without a value gives `None`.
    fn partition_value(&mut self) -> Parsed<Option<(String, Expr)>> {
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

    /// Reads a column's name, and its type if it has one.
    fn column(&mut self) -> Parsed<ListedColumn> {
        let name = self.name()?;
        let has_type =
            matches!(self.parser.peek_token().token, Token::Word(_)) && !self.is_at("comment");
        let ends_type = |word| {
            matches!(
                word,
                Keyword::COMMENT | Keyword::NOT | Keyword::DEFAULT | Keyword::PRIMARY
            )
        };
        let data_type = if has_type {
            Some(type_text(self.parser, ends_type)?)
        } else {
            None
        };
        self.skip_comment()?;
        Ok(ListedColumn { name, data_type })
    }

    /// Reads `key = value` or `key value`, and gives the key in lower case.
    fn option(&mut self) -> Parsed<(String, String)> {
        let key = self.name()?.to_lowercase();
        let _ = self.parser.consume_token(&Token::Eq);
        let value = match self.parser.next_token().token {
            Token::SingleQuotedString(value) => value,
            Token::Word(word) => word.value,
            other => other.to_string(),
        };
        Ok((key, value))
    }
}

/// Replaces the options that only Spark has by what they mean here.
fn translate_spark_options(table: &mut NewTable) {
    // Types are always inferred.
    table.options.remove("inferschema");
    if let Some(separator) = table.options.remove("sep") {
        table.options.insert("delimiter".into(), separator);
    }
    let path = table.options.remove("path");
    if table.location.is_none() {
        table.location = path;
    }
}
