//! `CREATE` of a table, a view or a database.

use std::collections::BTreeMap;

use sqlparser::{keywords::Keyword, parser::Parser, tokenizer::Token};

use super::{
    Command, GLOBAL_VIEWS, NewColumn, NewTable, NewView, Notes, NotesChange, Parsed,
    dialect::type_text, reader::Reader, statement::DATABASE,
};

impl Reader<'_, '_> {
    /// Reads what follows `CREATE`.
    pub(super) fn create(&mut self) -> Parsed<Command> {
        let or_replace = self.take("or replace");
        let is_global = self
            .take_any(&["global temporary", "global temp"])
            .is_some();
        let is_temporary = is_global || self.take("temporary") || self.take("temp");
        let kinds = match (is_global, is_temporary) {
            (true, _) => vec!["view"],
            (_, true) => vec!["view", "function"],
            _ => [
                &["table", "external table", "view", "function"],
                &DATABASE[..],
            ]
            .concat(),
        };
        let kind = self.one_of(&kinds)?;
        if kind == "function" {
            return self
                .function(or_replace, is_temporary)
                .map(Command::CreateFunction);
        }
        let if_not_exists = self.take("if not exists");
        if DATABASE.contains(&kind) && !or_replace {
            return self.new_database(if_not_exists);
        }

        let name = match (is_global, is_temporary) {
            (true, _) => format!("{GLOBAL_VIEWS}.{}", self.name()?),
            (_, true) => self.name()?,
            _ => self.table()?,
        };
        let mut table = NewTable {
            name,
            is_temporary,
            or_replace,
            if_not_exists,
            ..NewTable::default()
        };
        if self.at_list() {
            table.columns = self.list(Self::column)?;
        }
        let is_view_of_files = is_temporary && self.is_at("using");
        if kind == "view" && !is_view_of_files {
            return self.view(table).map(Command::CreateView);
        }

        if table
            .columns
            .iter()
            .any(|column| column.data_type.is_empty())
        {
            let expected = "a type for each column before this";
            return self.parser.expected(expected, self.parser.peek_token());
        }
        if table.columns.is_empty() && self.take("like") {
            table.like = Some(self.table()?);
        }
        self.table_clauses(&mut table)?;
        translate_spark_options(&mut table);
        // A view of files has no query.
        if !is_temporary && table.like.is_none() {
            table.query = self.optional_query()?;
        }
        Ok(Command::CreateTable(table))
    }

    fn new_database(&mut self, if_not_exists: bool) -> Parsed<Command> {
        let name = self.database()?;
        let mut notes = Notes::default();
        while self.note(&mut notes, &["with dbproperties", "with properties"])? {}
        if self.take("location") {
            return self.refuse(
                "a LOCATION of a database, whose tables are in the warehouse; give one to each table",
            );
        }
        Ok(Command::CreateDatabase {
            name,
            if_not_exists,
            notes,
        })
    }

    /// Reads what follows a view's name and its columns, which are in `head`.
    pub(super) fn view(&mut self, head: NewTable) -> Parsed<NewView> {
        let mut notes = Notes::default();
        let mut follows_columns = false;
        loop {
            if self.take("with schema") {
                follows_columns = self.one_of(&["evolution", "type evolution"])? == "evolution";
            } else if !self.note(&mut notes, &["tblproperties"])? {
                break;
            }
        }
        self.one_of(&["as"])?;
        let start = self.parser.peek_token().span.start;
        Ok(NewView {
            name: head.name,
            columns: head.columns.into_iter().map(|column| column.name).collect(),
            query: self.query()?,
            text: self.text_from(start),
            notes,
            follows_columns,
            is_alteration: false,
            is_temporary: head.is_temporary,
            or_replace: head.or_replace,
            if_not_exists: head.if_not_exists,
        })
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
                let typed = columns
                    .into_iter()
                    .filter(|column| !column.data_type.is_empty());
                table.columns.extend(typed);
            } else if self.take("clustered by") {
                self.skip_buckets()?;
            } else if self.take("location") {
                table.location = Some(self.parser.parse_literal_string()?);
            } else if !self.note(&mut table.notes, &["tblproperties"])? {
                return Ok(());
            }
        }
    }

    /// Reads and drops what follows `CLUSTERED BY`. Buckets only spare Spark a shuffle, and change no answer.
    fn skip_buckets(&mut self) -> Parsed<()> {
        self.list(Self::name)?;
        if self.take("sorted by") {
            self.list(|this| Parser::parse_order_by_expr(this.parser))?;
        }
        self.one_of(&["into"])?;
        self.parser.parse_literal_uint()?;
        self.one_of(&["buckets"]).map(drop)
    }

    /// Reads a comment, or one of `words` and its properties, into `notes`. Says whether either came next.
    fn note(&mut self, notes: &mut Notes, words: &[&'static str]) -> Parsed<bool> {
        if let Some(comment) = self.comment()? {
            notes.comment = Some(comment);
        } else if self.take_any(words).is_some() {
            notes.apply(&NotesChange::Set(self.properties()?));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads a column's name, and its type and all else that may be said of it.
    pub(super) fn column(&mut self) -> Parsed<NewColumn> {
        let mut column = NewColumn {
            name: self.name()?,
            ..NewColumn::default()
        };
        if matches!(self.parser.peek_token().token, Token::Word(_)) && !self.is_at("comment") {
            column.data_type = self.column_type()?;
        }
        loop {
            if self.take("not null") {
                column.is_required = true;
            } else if self.take("default") {
                column.default = Some(self.expression_text()?);
            } else if let Some(comment) = self.comment()? {
                column.comment = Some(comment);
            } else {
                return Ok(column);
            }
        }
    }

    pub(super) fn column_type(&mut self) -> Parsed<String> {
        use Keyword::*;
        type_text(self.parser, |word| {
            matches!(word, AFTER | COMMENT | DEFAULT | FIRST | NOT | PRIMARY)
        })
    }

    /// Reads `(key = value, …)`. The keys keep their case.
    pub(super) fn properties(&mut self) -> Parsed<BTreeMap<String, String>> {
        Ok(self.list(Self::property)?.into_iter().collect())
    }

    /// Reads `key = value` or `key value`, and gives the key in lower case.
    pub(super) fn option(&mut self) -> Parsed<(String, String)> {
        let (key, value) = self.property()?;
        Ok((key.to_lowercase(), value))
    }

    fn property(&mut self) -> Parsed<(String, String)> {
        let key = self.property_key()?;
        let _ = self.parser.consume_token(&Token::Eq);
        let value = match self.parser.next_token().token {
            Token::SingleQuotedString(value) => value,
            Token::Word(word) => word.value,
            other => other.to_string(),
        };
        Ok((key, value))
    }

    /// Reads text in quotes, or names with dots between them.
    pub(super) fn property_key(&mut self) -> Parsed<String> {
        let mut key = self.name()?;
        while self.parser.consume_token(&Token::Period) {
            key = format!("{key}.{}", self.name()?);
        }
        Ok(key)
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
