//! The statements around queries, in Spark's grammar.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::{
    ast::{Expr, Ident, Query},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token},
};

use super::{dialect::type_text, limited};

pub(crate) enum Command {
    Query(Box<Query>),
    Explain(Box<Query>),
    ExplainAnalyze(Box<Query>),
    CreateTable(NewTable),
    CreateView(NewView),
    Insert(Insertion),
    Drop {
        name: String,
        is_view: bool,
        if_exists: bool,
    },
    Show(Shown),
    Describe {
        name: String,
        is_extended: bool,
    },
    DescribeQuery(Box<Query>),
    Cache {
        name: String,
        is_lazy: bool,
        query: Option<Box<Query>>,
    },
    /// One table, or all.
    Uncache {
        name: Option<String>,
        if_exists: bool,
    },
    Refresh(String),
    Truncate(String),
    Analyze(String),
    Set(Option<String>, Option<String>),
}

#[derive(Default)]
pub(crate) struct NewTable {
    pub name: String,
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub format: Option<String>,
    pub options: BTreeMap<String, String>,
    pub location: Option<String>,
    pub partition_by: Vec<String>,
    pub query: Option<Box<Query>>,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub(crate) struct NewView {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Box<Query>,
    pub text: String,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub(crate) struct Insertion {
    pub name: String,
    pub columns: Vec<String>,
    pub by_name: bool,
    /// The partition columns that have one value for all rows.
    pub fixed: Vec<(String, Expr)>,
    pub overwrites: bool,
    pub query: Box<Query>,
}

pub(crate) enum Shown {
    Tables,
    Views,
    Functions,
    Columns(String),
    Partitions(String),
}

type Parsed<T> = Result<T, ParserError>;

struct Reader<'a, 'b>(&'a mut Parser<'b>, &'a str);

/// `text` is the whole script.
pub(super) fn parse(parser: &mut Parser, text: &str) -> Parsed<Command> {
    Reader(parser, text).command()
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
            Command::Insert(self.insertion()?)
        } else if self.take("drop") {
            let is_view = self.one_of(&["table", "view"])? == "view";
            Command::Drop { is_view, if_exists: self.take("if exists"), name: self.table()? }
        } else if self.take("show") {
            Command::Show(
                match self.one_of(&["tables", "views", "functions", "columns in", "columns from", "partitions"])? {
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
                query: (self.take("as") || self.at_query()).then(|| self.query()).transpose()?,
            }
        } else if self.take("uncache table") {
            Command::Uncache { if_exists: self.take("if exists"), name: Some(self.table()?) }
        } else if self.take("clear cache") {
            Command::Uncache { name: None, if_exists: true }
        } else if self.any(&["refresh table", "refresh"]).is_some() {
            Command::Refresh(self.table()?)
        } else if self.take("analyze table") {
            let name = self.table()?;
            self.one_of(&["compute statistics noscan", "compute statistics"]).map(|_| Command::Analyze(name))?
        } else if self.take("truncate table") {
            Command::Truncate(self.table()?)
        } else if self.take("set") {
            self.setting()?
        } else {
            let known = "a query, or CREATE, INSERT, TRUNCATE, DROP, SHOW, DESCRIBE, EXPLAIN, CACHE, UNCACHE, REFRESH, ANALYZE or SET";
            return self.0.expected(known, self.0.peek_token());
        })
    }

    fn create(&mut self) -> Parsed<Command> {
        let (or_replace, is_temporary) = (self.take("or replace"), self.any(&["temporary", "temp"]).is_some());
        let is_view =
            self.one_of(if is_temporary { &["view"] } else { &["table", "external table", "view"] })? == "view";
        let mut table = NewTable {
            or_replace,
            is_temporary,
            if_not_exists: self.take("if not exists"),
            name: self.table()?,
            ..NewTable::default()
        };
        let is_listed = self.0.peek_token().token == Token::LParen && !self.at_query();
        let columns = if is_listed { self.list(Self::column)? } else { Vec::new() };
        if is_view && !(is_temporary && self.is_at("using")) {
            self.take("comment").then(|| self.0.parse_literal_string()).transpose()?;
            self.one_of(&["as"])?;
            let (start, query) = (self.0.peek_token().span.start, self.query()?);
            let (text, columns) = (self.text_from(start), columns.into_iter().map(|(name, _)| name).collect());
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
            return self.0.expected("a type for each column before this", self.0.peek_token());
        }
        table.columns = columns;
        while let Some(clause) =
            self.any(&["using", "stored as", "options", "partitioned by", "location", "comment", "tblproperties"])
        {
            match clause {
                "options" => table.options.extend(self.list(Self::option)?),
                "partitioned by" => {
                    let columns = self.list(Self::column)?;
                    table.partition_by = columns.iter().map(|(name, _)| name.clone()).collect();
                    table.columns.extend(columns.into_iter().filter(|(_, data_type)| !data_type.is_empty()));
                }
                "location" => table.location = Some(self.0.parse_literal_string()?),
                "tblproperties" => drop(self.list(Self::option)?),
                "comment" => drop(self.0.parse_literal_string()?),
                _ => table.format = Some(self.name()?.to_lowercase()),
            }
        }
        // Spark's names. Types are always inferred.
        table.options.remove("inferschema");
        let separator = table.options.remove("sep");
        table.options.extend(separator.map(|separator| ("delimiter".into(), separator)));
        table.location = table.location.or(table.options.remove("path"));
        table.query = (self.take("as") || self.at_query()).then(|| self.query()).transpose()?;
        Ok(Command::CreateTable(table))
    }

    fn insertion(&mut self) -> Parsed<Insertion> {
        let overwrites = self.one_of(&["into", "overwrite"])? == "overwrite";
        self.take("table");
        let name = self.table()?;
        let value = |this: &mut Self| {
            Ok((this.name()?, this.0.consume_token(&Token::Eq).then(|| this.0.parse_expr()).transpose()?))
        };
        let partition = if self.take("partition") { self.list(value)? } else { Vec::new() };
        let fixed = partition.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let columns = if self.0.peek_token().token == Token::LParen && !self.at_query() {
            self.list(Self::name)?
        } else {
            Vec::new()
        };
        Ok(Insertion { name, columns, by_name: self.take("by name"), fixed, overwrites, query: self.query()? })
    }

    fn setting(&mut self) -> Parsed<Command> {
        if self.take("time zone") {
            return Ok(Command::Set(Some("time_zone".into()), Some(self.0.parse_literal_string()?)));
        }
        let mut until = |stop: Token| {
            let mut text = String::new();
            while ![&stop, &Token::SemiColon, &Token::EOF].contains(&&self.0.peek_token().token) {
                text.push_str(self.0.next_token().to_string().trim_matches(['\'', '"', '`']));
            }
            let _ = self.0.consume_token(&Token::Eq);
            Some(text).filter(|text| !text.is_empty())
        };
        Ok(Command::Set(until(Token::Eq), until(Token::EOF)))
    }

    /// A name, and its type if it has one.
    fn column(&mut self) -> Parsed<(String, String)> {
        let (name, has_type) =
            (self.name()?, matches!(self.0.peek_token().token, Token::Word(_)) && !self.is_at("comment"));
        let ends = |word| matches!(word, Keyword::COMMENT | Keyword::NOT | Keyword::DEFAULT | Keyword::PRIMARY);
        let data_type = if has_type { type_text(self.0, ends)? } else { String::new() };
        self.take("comment").then(|| self.0.parse_literal_string()).transpose()?;
        Ok((name, data_type))
    }

    fn option(&mut self) -> Parsed<(String, String)> {
        let key = self.name()?.to_lowercase();
        let _ = self.0.consume_token(&Token::Eq);
        Ok(match self.0.next_token().token {
            Token::SingleQuotedString(value) => (key, value),
            Token::Word(word) => (key, word.value),
            other => (key, other.to_string()),
        })
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.0.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.0.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        self.0.expect_token(&Token::RParen).map(|_| items)
    }

    fn name(&mut self) -> Parsed<String> {
        self.0.parse_identifier().map(|Ident { value, .. }| value)
    }

    /// There is one database.
    fn table(&mut self) -> Parsed<String> {
        if self.is_at("default") && self.0.peek_nth_token(1).token == Token::Period {
            (0..2).for_each(|_| self.0.advance_token());
        }
        self.name()
    }

    fn query(&mut self) -> Parsed<Box<Query>> {
        limited(self.0.parse_query()?)
    }

    fn at_query(&self) -> bool {
        let first = (0..)
            .map(|ahead| self.0.peek_nth_token(ahead).token)
            .take(super::MAX_NESTING)
            .find(|token| *token != Token::LParen);
        first.is_none_or(|first| matches!(first, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES)))
    }

    /// What has been read since `start`, as it was written.
    fn text_from(&self, start: Location) -> String {
        let offset = |place: Location| {
            let line: usize = self.1.split_inclusive('\n').take(place.line as usize - 1).map(str::len).sum();
            self.1[line..]
                .char_indices()
                .nth(place.column as usize - 1)
                .map_or(self.1.len(), |(offset, _)| line + offset)
        };
        let next = self.0.peek_token();
        self.1[offset(start)..if next.token == Token::EOF { self.1.len() } else { offset(next.span.start) }]
            .trim_end()
            .to_owned()
    }

    fn is_at(&self, words: &str) -> bool {
        let is_word = |(word, ahead)| matches!(&self.0.peek_nth_token_ref(ahead).token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word));
        words.split(' ').zip(0..).all(is_word)
    }

    fn take(&mut self, words: &str) -> bool {
        self.is_at(words).then(|| words.split(' ').for_each(|_| self.0.advance_token())).is_some()
    }

    fn any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.take(words))
    }

    fn one_of(&mut self, choices: &[&'static str]) -> Parsed<&'static str> {
        self.any(choices).map_or_else(|| self.0.expected(&choices.join(" or ").to_uppercase(), self.0.peek_token()), Ok)
    }
}
