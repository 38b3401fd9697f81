//! The statements around queries, in Spark's grammar.

use datafusion::sql::sqlparser::{keywords::Keyword, parser::Parser, tokenizer::Token};

use super::{
    Command, NewTable, NewView, Parsed, Shown, Target, dialect::type_text, reader::Reader,
};

/// `text` is the whole script.
pub(super) fn parse(parser: &mut Parser, text: &str) -> Parsed<Command> {
    Reader { parser, text }.command()
}

impl Reader<'_, '_> {
    fn command(&mut self) -> Parsed<Command> {
        Ok(if self.at_query() {
            Command::Query(self.query()?)
        } else if self.take("explain analyze") {
            Command::ExplainAnalyze(self.query()?)
        } else if self.take("explain") {
            self.any(&["extended", "formatted", "cost"]);
            Command::Explain(self.query()?)
        } else if self.take("create") {
            self.create()?
        } else if self.take("insert") {
            Command::Insert(self.target()?, self.query()?)
        } else if self.take("drop") {
            let is_view = self.one_of(&["table", "view"])? == "view";
            Command::Drop {
                is_view,
                if_exists: self.take("if exists"),
                name: self.table()?,
            }
        } else if self.take("show") {
            Command::Show(
                match self.one_of(&[
                    "tables",
                    "views",
                    "functions",
                    "columns in",
                    "columns from",
                    "partitions",
                ])? {
                    "tables" => Shown::Tables,
                    "views" => Shown::Views,
                    "functions" => Shown::Functions,
                    "partitions" => Shown::Partitions(self.table()?),
                    _ => Shown::Columns(self.table()?),
                },
            )
        } else if self.any(&["describe", "desc"]).is_some() {
            self.any(&["table", "query"]);
            match self.at_query() {
                true => Command::DescribeQuery(self.query()?),
                false => Command::Describe {
                    is_extended: self.any(&["extended", "formatted"]).is_some(),
                    name: self.table()?,
                },
            }
        } else if let Some(words) = self.any(&["cache table", "cache lazy table"]) {
            let name = self.table()?;
            Command::Cache {
                name,
                is_lazy: words.contains("lazy"),
                query: (self.take("as") || self.at_query())
                    .then(|| self.query())
                    .transpose()?,
            }
        } else if self.take("uncache table") {
            Command::Uncache {
                if_exists: self.take("if exists"),
                name: Some(self.table()?),
            }
        } else if self.take("clear cache") {
            Command::Uncache {
                name: None,
                if_exists: true,
            }
        } else if self.any(&["refresh table", "refresh"]).is_some() {
            Command::Refresh(self.table()?)
        } else if self.take("analyze table") {
            let name = self.table()?;
            self.one_of(&["compute statistics noscan", "compute statistics"])
                .map(|_| Command::Analyze(name))?
        } else if self.take("truncate table") {
            Command::Truncate(self.table()?)
        } else if self.take("set") {
            self.setting()?
        } else {
            let known = "a query, or CREATE, INSERT, TRUNCATE, DROP, SHOW, DESCRIBE, EXPLAIN, CACHE, UNCACHE, REFRESH, ANALYZE or SET";
            return self.parser.expected(known, self.parser.peek_token());
        })
    }

    fn create(&mut self) -> Parsed<Command> {
        let or_replace = self.take("or replace");
        let is_temporary = self.any(&["temporary", "temp"]).is_some();
        let is_view = self.one_of(if is_temporary {
            &["view"]
        } else {
            &["table", "external table", "view"]
        })? == "view";
        let mut table = NewTable {
            or_replace,
            is_temporary,
            if_not_exists: self.take("if not exists"),
            name: self.table()?,
            ..NewTable::default()
        };
        let columns = if self.at_list() {
            self.list(Self::column)?
        } else {
            Vec::new()
        };
        if is_view && !(is_temporary && self.is_at("using")) {
            self.take("comment")
                .then(|| self.parser.parse_literal_string())
                .transpose()?;
            self.one_of(&["as"])?;
            let start = self.parser.peek_token().span.start;
            let query = self.query()?;
            let text = self.text_from(start);
            let columns = columns.into_iter().map(|(name, _)| name).collect();
            return Ok(Command::CreateView(NewView {
                name: table.name,
                columns,
                query,
                text,
                is_temporary,
                or_replace,
                if_not_exists: table.if_not_exists,
            }));
        }
        if columns.iter().any(|(_, data_type)| data_type.is_empty()) {
            return self.parser.expected(
                "a type for each column before this",
                self.parser.peek_token(),
            );
        }
        table.columns = columns;
        while let Some(clause) = self.any(&[
            "using",
            "stored as",
            "options",
            "partitioned by",
            "location",
            "comment",
            "tblproperties",
        ]) {
            match clause {
                "options" => table.options.extend(self.list(Self::option)?),
                "partitioned by" => {
                    let columns = self.list(Self::column)?;
                    table.partition_by = columns.iter().map(|(name, _)| name.clone()).collect();
                    table.columns.extend(
                        columns
                            .into_iter()
                            .filter(|(_, data_type)| !data_type.is_empty()),
                    );
                }
                "location" => table.location = Some(self.parser.parse_literal_string()?),
                "tblproperties" => drop(self.list(Self::option)?),
                "comment" => drop(self.parser.parse_literal_string()?),
                _ => table.format = Some(self.name()?.to_lowercase()),
            }
        }
        // Spark's names. Types are always inferred.
        table.options.remove("inferschema");
        let separator = table.options.remove("sep");
        table
            .options
            .extend(separator.map(|separator| ("delimiter".into(), separator)));
        table.location = table.location.or(table.options.remove("path"));
        // A view of files has no query.
        table.query = (!is_temporary && (self.take("as") || self.at_query()))
            .then(|| self.query())
            .transpose()?;
        Ok(Command::CreateTable(table))
    }

    fn target(&mut self) -> Parsed<Target> {
        let overwrites = self.one_of(&["into", "overwrite"])? == "overwrite";
        self.take("table");
        let name = self.table()?;
        let value = |this: &mut Self| {
            Ok((
                this.name()?,
                this.parser
                    .consume_token(&Token::Eq)
                    .then(|| this.parser.parse_expr())
                    .transpose()?,
            ))
        };
        let partition = if self.take("partition") {
            self.list(value)?
        } else {
            Vec::new()
        };
        let fixed = partition
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        let columns = if self.at_list() {
            self.list(Self::name)?
        } else {
            Vec::new()
        };
        Ok(Target {
            name,
            columns,
            by_name: self.take("by name"),
            fixed,
            overwrites,
            partition_overwrite_mode: None,
        })
    }

    fn setting(&mut self) -> Parsed<Command> {
        if self.take("time zone") {
            return Ok(Command::Set(
                Some("time_zone".into()),
                Some(self.parser.parse_literal_string()?),
            ));
        }
        // The substitution of variables has spelled it so.
        if self.is_at("hivevar")
            && matches!(
                self.parser.peek_nth_token_ref(2).token,
                Token::SingleQuotedString(_)
            )
        {
            self.parser.advance_token();
            self.parser.expect_token(&Token::Colon)?;
            let name = self.parser.parse_literal_string()?;
            self.parser.expect_token(&Token::Eq)?;
            return Ok(Command::Define {
                name,
                value: self.parser.parse_literal_string()?,
            });
        }
        let mut until = |stop: Token| {
            let mut text = String::new();
            while ![&stop, &Token::SemiColon, &Token::EOF]
                .contains(&&self.parser.peek_token().token)
            {
                text.push_str(
                    self.parser
                        .next_token()
                        .to_string()
                        .trim_matches(['\'', '"', '`']),
                );
            }
            let _ = self.parser.consume_token(&Token::Eq);
            Some(text).filter(|text| !text.is_empty())
        };
        Ok(Command::Set(until(Token::Eq), until(Token::EOF)))
    }

    /// A name, and its type if it has one.
    fn column(&mut self) -> Parsed<(String, String)> {
        let name = self.name()?;
        let has_type =
            matches!(self.parser.peek_token().token, Token::Word(_)) && !self.is_at("comment");
        let ends = |word| {
            matches!(
                word,
                Keyword::COMMENT | Keyword::NOT | Keyword::DEFAULT | Keyword::PRIMARY
            )
        };
        let data_type = if has_type {
            type_text(self.parser, ends)?
        } else {
            String::new()
        };
        self.take("comment")
            .then(|| self.parser.parse_literal_string())
            .transpose()?;
        Ok((name, data_type))
    }

    fn option(&mut self) -> Parsed<(String, String)> {
        let key = self.name()?.to_lowercase();
        let _ = self.parser.consume_token(&Token::Eq);
        Ok(match self.parser.next_token().token {
            Token::SingleQuotedString(value) => (key, value),
            Token::Word(word) => (key, word.value),
            other => (key, other.to_string()),
        })
    }
}
