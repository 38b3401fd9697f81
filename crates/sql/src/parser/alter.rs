//! The statements that change a table, a view or a database: `ALTER`, `COMMENT ON` and `REPAIR TABLE`.

use sqlparser::{ast::Expr, parser::Parser, tokenizer::Token};

use super::{
    Alteration, ColumnChange, Command, NewTable, NewView, NotesChange, Parsed, reader::Reader,
    statement::DATABASE,
};

/// The way to change what a table's files hold.
const REWRITE: &str = "write the table again with CREATE OR REPLACE TABLE … AS SELECT";

impl Reader<'_, '_> {
    /// Reads what follows `ALTER`.
    pub(super) fn alter(&mut self) -> Parsed<Command> {
        let kind = self.one_of(&[&["table", "view"], &DATABASE[..]].concat())?;
        if DATABASE.contains(&kind) {
            let name = self.database()?;
            self.one_of(&["set dbproperties", "set properties"])?;
            return Ok(Command::AlterDatabase(
                name,
                NotesChange::Set(self.properties()?),
            ));
        }

        let name = self.table_or_path()?;
        if kind == "view" && self.is_at("as") {
            let head = NewTable {
                name,
                or_replace: true,
                ..NewTable::default()
            };
            return Ok(Command::CreateView(NewView {
                is_alteration: true,
                ..self.view(head)?
            }));
        }
        Ok(Command::Alter(name, self.alteration()?))
    }

    fn alteration(&mut self) -> Parsed<Alteration> {
        if self.take("replace columns") {
            return self.refuse(&format!("REPLACE COLUMNS; {REWRITE}"));
        }
        let choices = [
            "rename to",
            "set tblproperties",
            "unset tblproperties",
            "add columns",
            "add column",
            "add constraint",
            "add",
            "rename column",
            "drop columns",
            "drop column",
            "drop constraint",
            "drop",
            "recover partitions",
            "alter",
            "change",
        ];
        Ok(match self.one_of(&choices)? {
            "rename to" => Alteration::Rename(self.table()?),
            "set tblproperties" => Alteration::Notes(NotesChange::Set(self.properties()?)),
            "unset tblproperties" => {
                self.take("if exists");
                Alteration::Notes(NotesChange::Unset(self.list(Self::property_key)?))
            }
            "add columns" | "add column" => self.added_columns()?,
            "add constraint" => {
                let name = self.name()?;
                self.one_of(&["check"])?;
                self.parser.expect_token(&Token::LParen)?;
                let start = self.parser.peek_token().span.start;
                self.expression()?;
                let condition = self.text_from(start);
                self.parser.expect_token(&Token::RParen)?;
                Alteration::AddConstraint(name, condition)
            }
            "drop constraint" => {
                let if_exists = self.take("if exists");
                Alteration::DropConstraint {
                    name: self.name()?,
                    if_exists,
                }
            }
            "rename column" => {
                let name = self.name()?;
                self.one_of(&["to"])?;
                Alteration::Column(name, ColumnChange::Rename(self.name()?))
            }
            "drop columns" | "drop column" if self.at_list() => {
                Alteration::DropColumns(self.list(Self::name)?)
            }
            "drop columns" | "drop column" => {
                let names = self
                    .parser
                    .parse_comma_separated(Parser::parse_identifier)?;
                Alteration::DropColumns(names.into_iter().map(|name| name.value).collect())
            }
            "add" => {
                self.take("if not exists");
                let partitions = self.partitions()?.into_iter().flatten();
                if self.take("location") {
                    return self.refuse(
                        "a partition with a LOCATION; put its files in a folder such as day=1 of the table's",
                    );
                }
                Alteration::FindPartitions(partitions.map(|(column, _)| column).collect())
            }
            "drop" => {
                self.take("if exists");
                let partitions = self.partitions()?;
                self.take("purge");
                Alteration::DropPartitions(partitions)
            }
            "recover partitions" => Alteration::FindPartitions(Vec::new()),
            _ => {
                self.take("column");
                let name = self.name()?;
                let change = self.column_change(&name)?;
                Alteration::Column(name, change)
            }
        })
    }

    fn added_columns(&mut self) -> Parsed<Alteration> {
        let mut columns = if self.at_list() {
            self.list(Self::column)?
        } else {
            vec![self.column()?]
        };
        while self.parser.consume_token(&Token::Comma) {
            columns.push(self.column()?);
        }
        if columns
            .iter()
            .any(|column| column.is_required || column.default.is_some())
        {
            return self.refuse(&format!(
                "a new column with NOT NULL or a DEFAULT, since it is null in the rows that are there; {REWRITE}"
            ));
        }
        Ok(Alteration::AddColumns(columns))
    }

    /// Reads `PARTITION (column = value, …)` one or more times.
    fn partitions(&mut self) -> Parsed<Vec<Vec<(String, Expr)>>> {
        let mut partitions = Vec::new();
        while partitions.is_empty()
            || self.is_at("partition")
            || self.parser.consume_token(&Token::Comma)
        {
            self.one_of(&["partition"])?;
            match self.list(Self::partition_value)?.into_iter().collect() {
                Some(values) => partitions.push(values),
                None => {
                    let expected = "a value for each partition column before this";
                    return self.parser.expected(expected, self.parser.peek_token());
                }
            }
        }
        Ok(partitions)
    }

    /// Reads what follows `ALTER COLUMN name`.
    fn column_change(&mut self, name: &str) -> Parsed<ColumnChange> {
        if let Some(comment) = self.comment()? {
            return Ok(ColumnChange::Comment(comment));
        }
        let choices = [
            "set default",
            "drop default",
            "drop not null",
            "set not null",
            "type",
        ];
        Ok(match self.take_any(&choices) {
            Some("set default") => ColumnChange::Default(Some(self.expression_text()?)),
            Some("drop default") => ColumnChange::Default(None),
            Some("drop not null") => ColumnChange::AllowNulls,
            Some("set not null") => ColumnChange::ForbidNulls,
            // Hive's form has the new name before the type.
            None if self.name()?.to_lowercase() != name.to_lowercase() => {
                return self.refuse(&format!("renaming a column; {REWRITE}"));
            }
            _ => ColumnChange::Restate(self.column_type()?, self.comment()?),
        })
    }

    /// Reads what follows `COMMENT ON`.
    pub(super) fn comment_on(&mut self) -> Parsed<Command> {
        let kind = self.one_of(&[&["table"], &DATABASE[..]].concat())?;
        let name = self.table()?;
        self.one_of(&["is"])?;
        let is_removed = self.take("null");
        let comment = (!is_removed)
            .then(|| self.parser.parse_literal_string())
            .transpose()?;
        let change = NotesChange::Comment(comment);
        Ok(match kind {
            "table" => Command::Alter(name, Alteration::Notes(change)),
            _ => Command::AlterDatabase(name, change),
        })
    }

    /// Reads what follows `REPAIR TABLE`.
    pub(super) fn repair(&mut self) -> Parsed<Command> {
        let name = self.table()?;
        self.take_any(&["add partitions", "drop partitions", "sync partitions"]);
        Ok(Command::Alter(name, Alteration::FindPartitions(Vec::new())))
    }
}
