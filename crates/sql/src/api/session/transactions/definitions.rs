//! `CREATE TABLE` and `ALTER TABLE`, for a table whose source keeps its definition. The catalog only knows where
//! such a table is.

use std::ops::ControlFlow;

use arrow::datatypes::Field;
use fatwood_formats::{
    Depth, Files,
    internal::shown,
    schema::{declared, is_named, parse, parse_declared, sql_name, to_text},
    table::{Definition, Effect, Read},
};
use fatwood_functions::{error::suggest, types};
use sqlparser::ast::visit_expressions;

use super::{
    super::{Run, tables::already_exists},
    Changing, Filling, TableOptions,
    insertion::columns_of,
    template::check_nothing_is_drawn,
};
use crate::{
    Column, DataFrame, Error, Result,
    catalog::{ColumnNotes, Table},
    parser::{self, Alteration, ColumnChange, NewColumn, NewTable, Notes, Quotes, ast},
};

impl Run<'_> {
    /// Makes the table of the kind `format` at `path`, replaces it, or checks the one that is there against the
    /// statement. `name` is the table's in the catalog, if it has one.
    pub(in super::super) fn create_in_source(
        &self,
        new: &NewTable,
        format: &str,
        path: &str,
        rows: Option<DataFrame>,
        name: Option<&str>,
    ) -> Result<()> {
        let mut table = self.begin_path(format, path)?;
        if let Some(name) = name {
            table.name = format!("the table {name}");
        }
        let definition = self.definition_in(new, rows.as_ref())?;
        if table.exists() && !new.or_replace {
            return match (name, rows) {
                (Some(_), None) => table.check_is(&definition),
                (None, _) if new.if_not_exists => Ok(()),
                _ => Err(already_exists(&shown(path))),
            };
        }

        let options = TableOptions::parse(new.options.clone())?;
        table.define(&definition, true)?;
        let layout = table.layout(if table.exists() {
            Effect::ReplacesFiles
        } else {
            Effect::AddsRows
        })?;
        table.parquet_options = options.parquet;
        let mut operation = String::from("CREATE TABLE");
        if table.exists() {
            table.remove_all_rows()?;
            operation = "CREATE OR REPLACE TABLE".into();
        }
        if let Some(rows) = rows {
            table.note_read(&rows)?;
            table.write(table.fitted(&rows.settled()?, Filling::default())?, &layout)?;
            operation += " AS SELECT";
        }
        table.commit(&operation)
    }

    /// The definition that `CREATE TABLE` gives.
    fn definition_in(&self, new: &NewTable, rows: Option<&DataFrame>) -> Result<Definition> {
        let mut definition = Definition::default();
        definition.partition_by = new.partition_by.clone();
        definition.comment = new.notes.comment.clone();
        definition.properties = new.notes.properties.clone();
        match (rows, &new.like) {
            (Some(_), _) if !new.columns.is_empty() => {
                return Err(Error::Plan(
                    "a table takes its columns from a list or from a query, and not from both"
                        .into(),
                ));
            }
            (Some(rows), _) => definition.columns = columns_of(&rows.settled()?)?,
            (None, Some(model)) => {
                definition.columns = columns_of(&self.table(model)?)?;
                if let Ok(model) = self.stored_table(model) {
                    definition.partition_by = self.as_it_is(model)?.partition_by;
                }
            }
            (None, None) => add_columns(&mut definition, &new.columns)?,
        }
        Ok(definition)
    }

    /// A table of the catalog, with the columns, partitions and notes that its source has for it at present.
    pub(in super::super) fn as_it_is(&self, table: &Table) -> Result<Table> {
        let mut table = table.clone();
        let source = self.environment.source_of("", &table)?;
        if self.environment.table_source(&source.files)?.is_none() {
            return Ok(table);
        }

        let text_of = |columns: Vec<Field>| {
            let columns = types::columns(&columns.into(), &types::UTC.into());
            to_text(columns.iter().map(AsRef::as_ref))
        };
        // A source that can only be read has no definition beside its columns.
        let Ok(Some(changing)) = self.begin_at(source.clone()) else {
            let input = self.environment.open(&source.files, false, Depth::Sample)?;
            let columns = input.description().schema.fields().iter();
            table.schema = text_of(columns.map(|column| Field::clone(column)).collect());
            table.partition_by = input.partition_columns();
            return Ok(table);
        };

        let definition = changing.definition()?;
        table.column_notes.clear();
        for column in &definition.columns {
            let notes = ColumnNotes {
                comment: definition.column_comments.get(column.name()).cloned(),
                is_required: !column.is_nullable(),
                default: None,
            };
            if notes != ColumnNotes::default() {
                table
                    .column_notes
                    .insert(column.name().to_lowercase(), notes);
            }
        }
        table.notes = notes_of(&definition);
        for (name, condition) in definition.constraints {
            table
                .notes
                .properties
                .insert(format!("delta.constraints.{name}"), condition);
        }
        table.schema = text_of(definition.columns);
        table.partition_by = definition.partition_by;
        Ok(table)
    }

    /// The name of the table source that a new table has, if it has one.
    pub(in super::super) fn source_of_new(&self, new: &NewTable) -> Result<Option<String>> {
        let model = new
            .like
            .as_ref()
            .and_then(|model| self.stored_table(model).ok());
        let mut files = Files::new(new.location.as_deref().unwrap_or_default());
        match new.format.as_ref().or(model.map(|model| &model.format)) {
            Some(format) if self.environment.formats.input(format).is_ok() => {
                files = files.format(format)
            }
            None if new.location.is_some() => {}
            _ => return Ok(None),
        }
        let source = self.environment.table_source(&files)?;
        Ok(source.map(|source| source.about().name.clone()))
    }
}

impl Changing<'_> {
    /// Fails unless the table has whatever columns, partitions and properties a statement has `listed`.
    fn check_is(&self, listed: &Definition) -> Result<()> {
        let own = self.definition()?;
        let text = |columns: &[Field]| to_text(columns).to_lowercase();
        let is_unset = |(key, value)| own.properties.get(key) != Some(value);
        let differs = if !listed.columns.is_empty() && text(&listed.columns) != text(&own.columns) {
            format!("columns, which are {}", to_text(&own.columns))
        } else if !listed.partition_by.is_empty()
            && listed.partition_by.join(",").to_lowercase()
                != own.partition_by.join(",").to_lowercase()
        {
            "partition columns".into()
        } else if listed.properties.iter().any(is_unset) {
            "properties".into()
        } else {
            return Ok(());
        };
        Err(Error::Plan(format!(
            "the table at {} has other {differs}; leave those out of the statement",
            self.source.files.shown_path()
        )))
    }

    /// Runs `ALTER TABLE`, but for a new name.
    pub(in super::super) fn alter(mut self, alteration: &Alteration) -> Result<()> {
        let mut definition = self.definition()?;
        let old = definition.clone();
        let operation = match alteration {
            Alteration::Notes(change) => {
                let mut notes = notes_of(&definition);
                notes.apply(change);
                (definition.comment, definition.properties) = (notes.comment, notes.properties);
                "SET TBLPROPERTIES"
            }
            Alteration::AddColumns(columns) => {
                add_columns(&mut definition, columns)?;
                "ADD COLUMNS"
            }
            Alteration::Column(name, ColumnChange::Rename(new_name)) => {
                return self.rename_column(&definition, name, new_name);
            }
            Alteration::Column(name, change) => {
                change_column(&mut definition, name, change)?;
                "CHANGE COLUMN"
            }
            Alteration::DropColumns(names) => {
                for name in names {
                    check_unconstrained(&definition, name)?;
                    definition.columns.remove(position(&definition, name)?);
                }
                "DROP COLUMNS"
            }
            Alteration::AddConstraint(name, condition) => {
                let quotes = self.run.environment.settings.quotes;
                if parser::expression(condition, quotes)?
                    != parser::expression(condition, Quotes::Text)?
                {
                    return Err(Error::Plan(
                        "a constraint is stored in Spark's SQL, so write its names in backticks, and not in \
                         double quotes"
                            .into(),
                    ));
                }
                if definition
                    .constraints
                    .insert(name.to_lowercase(), condition.clone())
                    .is_some()
                {
                    return Err(Error::Plan(format!(
                        "the table has a constraint {name} already"
                    )));
                }
                "ADD CONSTRAINT"
            }
            Alteration::DropConstraint { name, if_exists } => {
                if definition
                    .constraints
                    .remove(&name.to_lowercase())
                    .is_none()
                    && !if_exists
                {
                    return Err(Error::Plan(format!("the table has no constraint {name}")));
                }
                "DROP CONSTRAINT"
            }
            Alteration::Rename(_)
            | Alteration::FindPartitions(_)
            | Alteration::DropPartitions(_) => {
                return Err(Error::Plan(format!(
                    "{} has a log that says which files and partitions it has; change its rows with INSERT \
                     and DELETE",
                    self.name
                )));
            }
        };
        self.define(&definition, false)?;
        self.check_old_rows(&old)?;
        self.commit(operation)
    }

    fn rename_column(mut self, definition: &Definition, name: &str, new_name: &str) -> Result<()> {
        let column = position(definition, name)?;
        check_unconstrained(definition, name)?;
        if definition
            .position(new_name)
            .is_some_and(|other| other != column)
        {
            return Err(Error::Plan(format!(
                "the table has a column {new_name} already"
            )));
        }
        let outcome = self
            .transaction
            .rename_column(definition.columns[column].name(), new_name);
        self.placed(outcome)?;
        self.commit("RENAME COLUMN")
    }

    /// Fails if a row of the table breaks a constraint that the `old` definition did not have.
    fn check_old_rows(&mut self, old: &Definition) -> Result<()> {
        let new = self.definition()?;
        let mut conditions = Vec::new();
        for (name, condition) in &new.constraints {
            if old.constraints.get(name) != Some(condition) {
                conditions.push(condition.clone());
            }
        }
        for (column, before) in new.columns.iter().zip(&old.columns) {
            if is_named(before, column.name()) && before.is_nullable() && !column.is_nullable() {
                conditions.push(format!(
                    "{} IS NOT NULL",
                    parser::in_backticks(column.name())
                ));
            }
        }

        for text in conditions {
            let condition = parser::expression(&text, Quotes::Text)?;
            let is_broken = ast::Expr::IsNotTrue(Box::new(ast::Expr::Nested(Box::new(condition))));
            let broken = self.rows(None)?.filter(Column::leaf(is_broken))?;
            check_nothing_is_drawn(&broken)?;
            let count = broken.count()?;
            if count > 0 {
                return Err(Error::Plan(format!(
                    "{text} is not true for {count} of the table's rows"
                )));
            }
            self.change.add_read(Read::default());
        }
        Ok(())
    }
}

fn notes_of(definition: &Definition) -> Notes {
    Notes {
        comment: definition.comment.clone(),
        properties: definition.properties.clone(),
    }
}

fn position(definition: &Definition, name: &str) -> Result<usize> {
    definition.position(name).ok_or_else(|| {
        let suggestion = suggest(
            name,
            definition
                .columns
                .iter()
                .map(|column| column.name().as_str()),
        );
        Error::Plan(format!("unknown column '{name}'{suggestion}"))
    })
}

fn no_defaults() -> Error {
    Error::Plan("fatwood gives no DEFAULT to a column of a Delta table".into())
}

fn add_columns(definition: &mut Definition, columns: &[NewColumn]) -> Result<()> {
    for new in columns {
        if new.default.is_some() {
            return Err(no_defaults());
        }
        if definition.position(&new.name).is_some() {
            return Err(Error::Plan(format!(
                "the table has a column {} already",
                new.name
            )));
        }
        let listed = parse(&format!(
            "{} {}",
            parser::in_backticks(&new.name),
            new.data_type
        ))?;
        let listed = types::columns(&listed.into(), &types::UTC.into());
        definition
            .columns
            .push(Field::clone(&listed[0]).with_nullable(!new.is_required));
        let comment = new
            .comment
            .clone()
            .map(|comment| (new.name.clone(), comment));
        definition.column_comments.extend(comment);
    }
    Ok(())
}

fn change_column(definition: &mut Definition, name: &str, change: &ColumnChange) -> Result<()> {
    let position = position(definition, name)?;
    let column = &mut definition.columns[position];
    let comment = match change {
        ColumnChange::Restate(data_type, comment) => {
            let own = sql_name(&declared::type_of(column));
            if sql_name(&parse_declared(data_type)?) != own {
                return Err(Error::Plan(format!(
                    "{name} is a {own} in the table's files; write the table again with CREATE OR REPLACE \
                     TABLE … AS SELECT"
                )));
            }
            comment.as_ref()
        }
        ColumnChange::Comment(comment) => Some(comment),
        ColumnChange::AllowNulls | ColumnChange::ForbidNulls => {
            column.set_nullable(matches!(change, ColumnChange::AllowNulls));
            None
        }
        ColumnChange::Default(_) | ColumnChange::Rename(_) => return Err(no_defaults()),
    };
    let comment = comment.map(|comment| (column.name().clone(), comment.clone()));
    definition.column_comments.extend(comment);
    Ok(())
}

/// Fails if a constraint names `column`, which is about to lose that name.
fn check_unconstrained(definition: &Definition, column: &str) -> Result<()> {
    for (name, condition) in &definition.constraints {
        let found = visit_expressions(&parser::expression(condition, Quotes::Text)?, |part| {
            let first = match part {
                ast::Expr::Identifier(only) => Some(only),
                ast::Expr::CompoundIdentifier(parts) => parts.first(),
                _ => None,
            };
            match first {
                Some(first) if first.value.eq_ignore_ascii_case(column) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        });
        if found.is_break() {
            return Err(Error::Plan(format!(
                "the constraint {name} needs {column}; drop that first"
            )));
        }
    }
    Ok(())
}
