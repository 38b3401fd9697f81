//! The databases, tables, views and functions of a warehouse.
//!
//! These types are its stored form, so a change to one needs a new version in [`log`]. They hold
//! only our own names, text and numbers: types are spelled as in SQL, and a view is its query as it
//! was written.

mod log;
mod passwords;
mod transaction;

use std::collections::BTreeMap;

pub(crate) use log::{Entries, Warehouse};
use serde::{Deserialize, Serialize};
pub(crate) use transaction::Transaction;

use crate::{
    Error, Result,
    parser::{Notes, Parameter, Quotes, Returns},
};

/// The definitions by their keys. That of a table or a view is its name in lower case, with that of its
/// database and a dot before it unless that is the default one. See also [`function_key`] and
/// [`database_key`].
pub(crate) type Catalog = BTreeMap<String, Definition>;

/// The database that every warehouse has.
pub(crate) const DEFAULT_DATABASE: &str = "default";

/// What a name in the catalog stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Definition {
    Table(Table),
    View(View),
    Function(Function),
    Database(Notes),
}

/// A table: where its files are, and how they are read and written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    /// The columns as the option `schema` takes them, with any partition columns last.
    pub schema: String,
    pub partition_by: Vec<String>,
    pub format: String,
    pub options: BTreeMap<String, String>,
    /// Where the files are. A managed table's location is inside the warehouse and relative to it,
    /// so that the warehouse may move.
    pub location: String,
    /// Whether the warehouse owns the files, and so removes them with the table.
    pub is_managed: bool,
    pub statistics: Option<Statistics>,
    #[serde(flatten)]
    pub notes: Notes,
    /// What is said of some columns beside their types, by their names in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub column_notes: BTreeMap<String, ColumnNotes>,
}

/// What a table says of a column beside its type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnNotes {
    pub comment: Option<String>,
    /// Whether the column is `NOT NULL`.
    pub is_required: bool,
    /// The expression for a value that an insertion leaves out, and what double quotes mark in it.
    pub default: Option<(String, Quotes)>,
}

/// The size of a table when it was analysed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub rows: u64,
    pub bytes: u64,
}

/// A named query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    pub sql: String,
    /// The column names that the query gave when the view was made, which a later change to a table
    /// does not alter. There are none if the view follows such changes.
    pub selected: Vec<String>,
    /// The view's own names for those columns, if it gives any.
    pub columns: Vec<String>,
    /// What double quotes mark in `sql`.
    pub double_quotes: Quotes,
    /// Where the query's relative paths start.
    pub folder: String,
    /// The database of the names in the query that have none.
    #[serde(
        default = "default_database",
        skip_serializing_if = "is_default_database"
    )]
    pub database: String,
    #[serde(flatten)]
    pub notes: Notes,
}

/// A function that is written in SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Function {
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    /// An expression, or the query of a function that returns a table.
    pub sql: String,
    /// What double quotes mark in `sql` and in the parameters' defaults.
    pub double_quotes: Quotes,
    /// Where the body's relative paths start.
    pub folder: String,
    /// The database of the names in the body that have none.
    #[serde(
        default = "default_database",
        skip_serializing_if = "is_default_database"
    )]
    pub database: String,
}

fn default_database() -> String {
    DEFAULT_DATABASE.to_owned()
}

fn is_default_database(name: &str) -> bool {
    name == DEFAULT_DATABASE
}

/// The key of a function, by which it may share its name with a table. `key` is that of such a table.
pub(crate) fn function_key(key: &str) -> String {
    format!("\0{key}")
}

/// The key of a database, which starts those of its tables.
pub(crate) fn database_key(name: &str) -> String {
    format!("{}.", name.to_lowercase())
}

pub(crate) fn has_database(catalog: &Catalog, name: &str) -> bool {
    name.eq_ignore_ascii_case(DEFAULT_DATABASE) || catalog.contains_key(&database_key(name))
}

/// The database and the own name of the table, view or function that has this `key`.
pub(crate) fn split_key<'a>(catalog: &Catalog, key: &'a str) -> (&'a str, &'a str) {
    let key = key.trim_start_matches('\0');
    match key.split_once('.') {
        Some((database, name)) if has_database(catalog, database) => (database, name),
        // Version 1 has no databases, and a name there may have a dot.
        _ => (DEFAULT_DATABASE, key),
    }
}

/// The keys of the tables and views in `catalog`.
pub(crate) fn table_names(catalog: &Catalog) -> impl Iterator<Item = &String> {
    let entries = catalog.iter();
    entries.filter_map(|(key, entry)| {
        matches!(entry, Definition::Table(_) | Definition::View(_)).then_some(key)
    })
}

impl Definition {
    /// Whether version 1 of the stored form holds all of this.
    fn fits_version_1(&self) -> bool {
        match self {
            Self::Table(table) => table.notes == Notes::default() && table.column_notes.is_empty(),
            Self::View(view) => {
                view.notes == Notes::default()
                    && is_default_database(&view.database)
                    && !view.selected.is_empty()
            }
            Self::Function(_) | Self::Database(_) => false,
        }
    }

    /// The comment and the properties, which all but a function have.
    pub fn notes_mut(&mut self) -> Option<&mut Notes> {
        match self {
            Self::Table(Table { notes, .. })
            | Self::View(View { notes, .. })
            | Self::Database(notes) => Some(notes),
            Self::Function(_) => None,
        }
    }

    /// The table, or an error that says that `name` is a view.
    pub fn as_table(&self, name: &str) -> Result<&Table> {
        if let Self::Table(table) = self {
            Ok(table)
        } else {
            Err(Error::Plan(format!("{name} is a view, and not a table")))
        }
    }
}
