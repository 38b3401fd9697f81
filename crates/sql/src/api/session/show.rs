//! `SHOW` and `DESCRIBE`.

use std::collections::BTreeSet;

use fatwood_formats::schema::parse;
use fatwood_functions::types::{declared, sql_name};

use super::Run;
use crate::{
    Column, DataFrame, Error, Result,
    catalog::{ColumnNotes, Definition, Table, View, split_key},
    parser::{GLOBAL_VIEWS, Like, Notes, Shown, in_backticks, in_quotes},
};

/// The labels and values that `DESCRIBE` lists after the columns.
pub(super) type Details = Vec<(String, String)>;

impl Run<'_> {
    /// Runs `SHOW`.
    pub(super) fn show(&self, shown: &Shown) -> Result<DataFrame> {
        match shown {
            Shown::Tables {
                only_views,
                database,
                like,
            } => {
                let tables =
                    self.tables_in(database.as_ref().unwrap_or(&self.environment.database))?;
                let rows = tables.into_iter().filter(|[name, kind]| {
                    is_like(name, like) && (!only_views || kind.ends_with("view"))
                });
                self.listing(["name", "kind"], rows)
            }
            Shown::Databases(like) => {
                self.names_like("database", self.environment.databases(), like)
            }
            Shown::Functions(like) => {
                self.names_like("function", self.environment.function_names(), like)
            }
            Shown::Columns(table) => {
                let names = self.table(table)?.columns()?;
                self.listing(["col_name"], names.into_iter().map(|name| [name]))
            }
            Shown::Partitions(table) => self.show_partitions(table),
            Shown::Properties(table, wanted) => {
                let mut definition = self.current_definition(table)?;
                let properties = definition
                    .notes_mut()
                    .into_iter()
                    .flat_map(|notes| &notes.properties);
                let rows = properties
                    .filter(|(key, _)| wanted.as_ref().is_none_or(|wanted| wanted == *key))
                    .map(|(key, value)| [key.clone(), value.clone()]);
                self.listing(["key", "value"], rows)
            }
            Shown::CreateTable(name) => {
                let parts = Vec::from_iter(name.splitn(2, '.').map(in_backticks));
                let statement = match &self.current_definition(name)? {
                    Definition::View(view) => create_view(&parts.join("."), view),
                    other => create_table(&parts.join("."), other.as_table(name)?)?,
                };
                self.listing(["createtab_stmt"], [[statement]])
            }
        }
    }

    /// The catalog's table or view `name`, with what a table's source says of it at present.
    fn current_definition(&self, name: &str) -> Result<Definition> {
        Ok(match self.stored_definition(name)? {
            Definition::Table(table) => Definition::Table(self.as_it_is(table)?),
            other => other.clone(),
        })
    }

    /// The name and the kind of each table and view of a database, and then of each temporary view.
    pub(super) fn tables_in(&self, database: &str) -> Result<Vec<[String; 2]>> {
        let database = database.to_lowercase();
        if database != GLOBAL_VIEWS {
            self.environment.check_database(&database)?;
        }
        let catalog = &self.environment.catalog;
        let mut tables = Vec::new();
        for (key, definition) in catalog.iter() {
            let kind = match definition {
                Definition::Table(table) if table.is_managed => "managed table",
                Definition::Table(_) => "external table",
                Definition::View(_) => "view",
                Definition::Function(_) | Definition::Database(_) => continue,
            };
            let (own_database, name) = split_key(catalog, key);
            if own_database == database {
                tables.push([name.to_owned(), kind.to_owned()]);
            }
        }
        for name in self.environment.views.keys() {
            let name = match name.split_once('.') {
                Some((GLOBAL_VIEWS, _)) if database != GLOBAL_VIEWS => continue,
                Some((GLOBAL_VIEWS, own_name)) => own_name,
                _ => name,
            };
            tables.push([name.to_owned(), "temporary view".to_owned()]);
        }
        Ok(tables)
    }

    /// A column of those `names` that match the pattern, in order.
    fn names_like<'a>(
        &self,
        title: &str,
        names: impl Iterator<Item = &'a str>,
        like: &Like,
    ) -> Result<DataFrame> {
        let names = BTreeSet::from_iter(names.filter(|name| is_like(name, like)));
        self.listing([title], names.into_iter().map(|name| [name.into()]))
    }

    /// The distinct values of a table's partition columns, in order.
    pub(super) fn show_partitions(&self, name: &str) -> Result<DataFrame> {
        let rows = self.table(name)?;
        let of_source = rows
            .inputs()?
            .all()
            .find(|input| input.snapshot().is_some());
        let keys = match (self.stored(name), of_source) {
            (Some(Definition::Table(_)) | None, Some(input)) => input.partition_columns(),
            (Some(Definition::Table(table)), None) => table.partition_by.clone(),
            _ => Vec::new(),
        };
        if keys.is_empty() {
            return Err(Error::Plan(format!("{name} is not partitioned")));
        }
        let keys: Vec<Column> = keys.iter().map(|key| Column::named(key)).collect();
        rows.select(keys.clone())?.distinct()?.sort(keys)
    }

    /// Runs `DESCRIBE` of a table, a view or a path.
    pub(super) fn describe_table(&self, name: &str, is_extended: bool) -> Result<DataFrame> {
        let details = match self.stored(name) {
            Some(Definition::View(view)) if is_extended => [
                vec![("query".into(), view.sql.clone())],
                details_of(&view.notes),
            ]
            .concat(),
            Some(Definition::Table(table)) if is_extended => {
                self.table_details(&self.as_it_is(table)?)?
            }
            _ => Vec::new(),
        };
        self.describe(&self.table(name)?, details)
    }

    /// Lists the columns of `rows` with their types, and then the `details`.
    pub(super) fn describe(&self, rows: &DataFrame, details: Details) -> Result<DataFrame> {
        let schema = rows.arrow_schema()?;
        let columns = schema
            .fields()
            .iter()
            .map(|field| [field.name().clone(), sql_name(&declared::type_of(field))]);
        let details = details
            .into_iter()
            .map(|(name, value)| [format!("# {name}"), value]);
        self.listing(["col_name", "data_type"], columns.chain(details))
    }

    fn table_details(&self, table: &Table) -> Result<Details> {
        let mut details = vec![
            ("format".into(), table.format.clone()),
            ("location".into(), self.environment.path_of(table)?),
        ];
        if !table.partition_by.is_empty() {
            details.push(("partitioned by".into(), table.partition_by.join(", ")));
        }
        if let Some(statistics) = table.statistics {
            let size = format!("{} rows, {} bytes", statistics.rows, statistics.bytes);
            details.push(("statistics".into(), size));
        }
        details.extend(details_of(&table.notes));
        for (name, notes) in &table.column_notes {
            details.push((
                format!("column {name}"),
                column_clauses(notes).trim().to_owned(),
            ));
        }
        Ok(details)
    }
}

/// A comment and properties, as `DESCRIBE` lists them.
pub(super) fn details_of(notes: &Notes) -> Details {
    let comment = notes
        .comment
        .iter()
        .map(|comment| ("comment".into(), comment.clone()));
    let properties = notes
        .properties
        .iter()
        .map(|(key, value)| (format!("property {key}"), value.clone()));
    comment.chain(properties).collect()
}

/// Whether `name` matches a pattern, in any case. A `*` stands for any text, and a `|` parts alternatives.
pub fn is_like(name: &str, like: &Option<String>) -> bool {
    let matches = |pattern: &str| {
        let pieces = Vec::from_iter(pattern.trim().split('*'));
        let [first, middle @ .., last] = &pieces[..] else {
            return name == pattern.trim();
        };
        let between = name
            .strip_prefix(first)
            .and_then(|rest| rest.strip_suffix(last));
        let after = |rest: &'_ str, piece: &&str| rest.find(piece).map(|start| start + piece.len());
        between.is_some_and(|between| {
            let mut ends = middle.iter();
            ends.try_fold(0, |start, piece| {
                Some(start + after(&between[start..], piece)?)
            })
            .is_some()
        })
    };
    like.as_ref()
        .is_none_or(|pattern| pattern.to_lowercase().split('|').any(matches))
}

/// The statement that makes an empty table like `table`, or one over the same external files.
fn create_table(name: &str, table: &Table) -> Result<String> {
    let mut columns = Vec::new();
    for column in parse(&table.schema)? {
        let notes = table.column_notes.get(&column.name().to_lowercase());
        columns.push(format!(
            "  {} {}{}",
            in_backticks(column.name()),
            sql_name(&declared::type_of(&column)),
            notes.map(column_clauses).unwrap_or_default()
        ));
    }
    let mut lines = vec![
        format!("CREATE TABLE {name} (\n{})", columns.join(",\n")),
        format!("USING {}", table.format),
    ];
    if !table.options.is_empty() {
        lines.push(format!("OPTIONS {}", pairs(&table.options)));
    }
    if !table.partition_by.is_empty() {
        lines.push(format!("PARTITIONED BY {}", names(&table.partition_by)));
    }
    if !table.is_managed {
        lines.push(format!("LOCATION {}", in_quotes(&table.location)));
    }
    lines.extend(clauses(&table.notes));
    Ok(lines.join("\n"))
}

fn create_view(name: &str, view: &View) -> String {
    let mut lines = vec![format!("CREATE VIEW {name}")];
    if !view.columns.is_empty() {
        lines.push(names(&view.columns));
    }
    lines.extend(clauses(&view.notes));
    if view.selected.is_empty() {
        lines.push("WITH SCHEMA EVOLUTION".into());
    }
    lines.push(format!("AS {}", view.sql));
    lines.join("\n")
}

/// What follows a column's type in `CREATE TABLE`, with a space before each clause.
fn column_clauses(notes: &ColumnNotes) -> String {
    let mut text = String::new();
    if notes.is_required {
        text += " NOT NULL";
    }
    if let Some((default, _)) = &notes.default {
        text += &format!(" DEFAULT {default}");
    }
    if let Some(comment) = &notes.comment {
        text += &format!(" COMMENT {}", in_quotes(comment));
    }
    text
}

fn clauses(notes: &Notes) -> Vec<String> {
    let mut clauses = Vec::from_iter(
        notes
            .comment
            .iter()
            .map(|comment| format!("COMMENT {}", in_quotes(comment))),
    );
    if !notes.properties.is_empty() {
        clauses.push(format!("TBLPROPERTIES {}", pairs(&notes.properties)));
    }
    clauses
}

fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let spelled = pairs
        .into_iter()
        .map(|(key, value)| format!("{} = {}", in_quotes(key), in_quotes(value)));
    format!("({})", Vec::from_iter(spelled).join(", "))
}

fn names(names: &[String]) -> String {
    format!(
        "({})",
        Vec::from_iter(names.iter().map(|name| in_backticks(name))).join(", ")
    )
}
