//! `ALTER TABLE` and `ALTER VIEW`.

use arrow::datatypes::Field;
use fatwood_formats::schema::{declared, is_named, parse, parse_declared, sql_name, to_text};
use fatwood_functions::{error::suggest, expr::fold_constant};

use super::{Run, tables::already_exists};
use crate::{
    Column, Error, Result,
    analyzer::{Analyzer, cast_to_column},
    catalog::{ColumnNotes, Definition, Table, split_key},
    parser::{self, Alteration, ColumnChange, NewColumn, Target, ast::Expr},
    write::PartitionOverwriteMode,
};

impl Run<'_> {
    pub(super) fn alter(&self, name: &str, alteration: &Alteration) -> Result<()> {
        if !matches!(alteration, Alteration::Rename(_))
            && let Some(table) = self.try_begin(name)?
        {
            return table.alter(alteration);
        }
        match alteration {
            Alteration::DropColumns(_) => Err(needs_delta("dropping a column")),
            Alteration::AddConstraint(..) | Alteration::DropConstraint { .. } => {
                Err(needs_delta("a constraint"))
            }
            Alteration::Rename(new_name) if self.has_temporary_view(name) => {
                self.rename_temporary_view(name, new_name)
            }
            Alteration::Rename(new_name) => self.rename(name, new_name),
            Alteration::Notes(change) => {
                self.stored_definition(name)?;
                self.change_definition(name, &self.environment.key_of(name), |definition| {
                    definition
                        .notes_mut()
                        .into_iter()
                        .for_each(|notes| notes.apply(change));
                    Ok(())
                })
            }
            Alteration::AddColumns(columns) => {
                self.change_table(name, |table| self.add_columns(table, columns))
            }
            Alteration::Column(column, change) => {
                self.change_table(name, |table| self.change_column(table, column, change))
            }
            Alteration::FindPartitions(columns) => {
                let keys = &self.stored_table(name)?.partition_by;
                let is_key =
                    |column: &&String| keys.iter().any(|key| key.eq_ignore_ascii_case(column));
                if let Some(column) = columns.iter().find(|column| !is_key(column)) {
                    return Err(Error::Plan(format!(
                        "{name} is not partitioned by {column}"
                    )));
                }
                self.session.recache();
                Ok(())
            }
            Alteration::DropPartitions(partitions) => partitions
                .iter()
                .try_for_each(|values| self.drop_partition(name, values)),
        }
    }

    /// Lets `change` alter the entry that has this `key` at present. `name` is how the statement writes it.
    pub(super) fn change_definition(
        &self,
        name: &str,
        key: &str,
        change: impl Fn(&mut Definition) -> Result<()>,
    ) -> Result<()> {
        self.transact(|transaction| {
            transaction.change(key, |old| {
                let mut definition = old.cloned().ok_or_else(|| dropped(name))?;
                change(&mut definition)?;
                Ok(Some(definition))
            })
        })
    }

    fn change_table(&self, name: &str, change: impl Fn(&mut Table) -> Result<()>) -> Result<()> {
        self.stored_table(name)?;
        self.change_definition(
            name,
            &self.environment.key_of(name),
            |definition| match definition {
                Definition::Table(table) => change(table),
                _ => Err(dropped(name)),
            },
        )
    }

    /// Gives a table or a view another name, in its own database unless that names one. No file moves.
    fn rename(&self, name: &str, new_name: &str) -> Result<()> {
        self.stored_definition(name)?;
        let key = self.environment.key_of(name);
        let (database, _) = split_key(&self.environment.catalog, &key);
        let new_key = self.environment.clone().using(database).key_of(new_name);
        self.transact(|transaction| {
            transaction.change_all(|catalog| {
                let definition = catalog.get(&key).ok_or_else(|| dropped(name))?;
                if catalog.contains_key(&new_key) {
                    return Err(already_exists(new_name));
                }
                Ok([
                    (key.clone(), None),
                    (new_key.clone(), Some(definition.clone())),
                ]
                .into())
            })
        })
    }

    fn rename_temporary_view(&self, name: &str, new_name: &str) -> Result<()> {
        if new_name.contains('.') {
            return Err(Error::Plan("a temporary view is in no database".into()));
        }
        self.check_view_name(new_name, false)?;
        let view = self.environment.views[&name.to_lowercase()].clone();
        self.session.set_view(new_name, view);
        self.session.drop_temp_view(name);
        Ok(())
    }

    /// Adds columns before the partition columns. They are null in the files that lack them.
    fn add_columns(&self, table: &mut Table, new: &[NewColumn]) -> Result<()> {
        let mut columns = parse(&table.schema)?;
        if may_lack_headers(table) {
            let in_files = columns.len() - table.partition_by.len();
            let least = table.options.entry("min_columns".into());
            least.or_insert_with(|| in_files.to_string());
        }
        for column in new {
            if columns.iter().any(|known| is_named(known, &column.name)) {
                return Err(Error::Plan(format!(
                    "the table has a column {} already",
                    column.name
                )));
            }
            let field = declared::column(&column.name, &parse_declared(&column.data_type)?);
            table
                .column_notes
                .extend(self.column_notes(column, &field)?);
            columns.insert(columns.len() - table.partition_by.len(), field);
        }
        table.schema = to_text(&columns);
        Ok(())
    }

    fn change_column(&self, table: &mut Table, name: &str, change: &ColumnChange) -> Result<()> {
        let columns = parse(&table.schema)?;
        let Some(column) = columns.iter().find(|column| is_named(column, name)) else {
            let suggestion = suggest(name, columns.iter().map(|column| column.name().as_str()));
            return Err(Error::Plan(format!("unknown column '{name}'{suggestion}")));
        };
        let mut notes = table
            .column_notes
            .remove(&name.to_lowercase())
            .unwrap_or_default();
        match change {
            ColumnChange::Restate(data_type, comment) => {
                let own = sql_name(&declared::type_of(column));
                if sql_name(&parse_declared(data_type)?) != own {
                    return Err(Error::Plan(format!(
                        "{name} is a {own} in the table's files; write the table again with \
                         CREATE OR REPLACE TABLE … AS SELECT"
                    )));
                }
                notes.comment = comment.clone().or(notes.comment);
            }
            ColumnChange::Comment(comment) => notes.comment = Some(comment.clone()),
            ColumnChange::Default(default) => {
                notes.default = self.checked_default(default.as_deref(), column)?
            }
            ColumnChange::AllowNulls => notes.is_required = false,
            ColumnChange::ForbidNulls => return Err(needs_delta("SET NOT NULL")),
            ColumnChange::Rename(_) => return Err(needs_delta("renaming a column")),
        }
        if notes != ColumnNotes::default() {
            table.column_notes.insert(name.to_lowercase(), notes);
        }
        Ok(())
    }

    /// The entry of [`Table::column_notes`] for a new column, which is `field`, if it needs one.
    pub(super) fn column_notes(
        &self,
        new: &NewColumn,
        field: &Field,
    ) -> Result<Option<(String, ColumnNotes)>> {
        let notes = ColumnNotes {
            comment: new.comment.clone(),
            is_required: new.is_required,
            default: self.checked_default(new.default.as_deref(), field)?,
        };
        Ok((notes != ColumnNotes::default()).then(|| (new.name.to_lowercase(), notes)))
    }

    /// A column's default as the catalog stores it. It must be a constant that fits the column.
    fn checked_default(
        &self,
        text: Option<&str>,
        column: &Field,
    ) -> Result<Option<(String, parser::Quotes)>> {
        let Some(text) = text else {
            return Ok(None);
        };
        let settings = &self.environment.settings;
        let mut analyzer = Analyzer::new(&self.environment.only_stored(), Default::default());
        let value = analyzer.constant(&parser::expression(text, settings.quotes)?)?;
        fold_constant(cast_to_column(column, value, &settings.zone)?.expr)?;
        Ok(Some((text.to_owned(), settings.quotes)))
    }

    /// Removes the rows of a managed table's partition, by overwriting it with none.
    fn drop_partition(&self, name: &str, values: &[(String, Expr)]) -> Result<()> {
        if !self.stored_table(name)?.is_managed {
            return Err(Error::Plan(format!(
                "{name} is an external table, whose partitions are its folders; remove the folder"
            )));
        }
        let target = Target {
            name: name.to_owned(),
            fixed: values.to_vec(),
            overwrites: true,
            ..Target::default()
        };
        let fixed = values.iter().map(|(column, _)| Column::named(column));
        let no_rows = self.table(name)?.limit(0)?.drop(fixed)?;
        self.insert(&target, Some(PartitionOverwriteMode::Static), no_rows)
    }
}

fn dropped(name: &str) -> Error {
    Error::Plan(format!(
        "{name} has been dropped or replaced in the meantime"
    ))
}

/// The error for a `change` that a table's plain files cannot follow.
fn needs_delta(change: &str) -> Error {
    Error::Plan(format!(
        "not supported: {change} needs a Delta table; write the table again with CREATE OR REPLACE TABLE … \
         AS SELECT"
    ))
}

/// Whether the table's files may be CSV without a header, whose columns are known only by their positions.
fn may_lack_headers(table: &Table) -> bool {
    let mut options = table.options.iter();
    let header = options.find(|(name, _)| name.eq_ignore_ascii_case("header"));
    let has_headers = header.map_or(table.is_managed, |(_, value)| {
        value.eq_ignore_ascii_case("true")
    });
    matches!(&*table.format.to_lowercase(), "csv" | "tsv") && !has_headers
}
