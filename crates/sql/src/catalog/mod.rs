//! The tables, views and functions of a warehouse.
//!
//! These types are its stored form, so a change to one needs a new version in [`log`]. They hold
//! only our own names, text and numbers: types are spelled as in SQL, and a view is its query as it
//! was written.

mod log;
mod transaction;

use std::collections::BTreeMap;

pub(crate) use log::Warehouse;
use serde::{Deserialize, Serialize};
pub(crate) use transaction::Transaction;

use crate::{
    Error, Result,
    parser::{Parameter, Quotes, Returns},
};

/// The tables and views by their names in lower case, and the functions by their [keys](function_key).
pub(crate) type Catalog = BTreeMap<String, Definition>;

/// What a name in the catalog stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Definition {
    Table(Table),
    View(View),
    Function(Function),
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
    /// does not alter.
    pub selected: Vec<String>,
    /// The view's own names for those columns, if it gives any.
    pub columns: Vec<String>,
    /// What double quotes mark in `sql`.
    pub double_quotes: Quotes,
    /// Where the query's relative paths start.
    pub folder: String,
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
}

/// The key of the function `name` in the catalog, by which it may share its name with a table.
pub(crate) fn function_key(name: &str) -> String {
    format!("\0{}", name.to_lowercase())
}

/// The names of the tables and views in `catalog`.
pub(crate) fn table_names(catalog: &Catalog) -> impl Iterator<Item = &String> {
    catalog.keys().filter(|key| !key.starts_with('\0'))
}

impl Definition {
    /// The table, or an error that says that `name` is a view.
    pub fn as_table(&self, name: &str) -> Result<&Table> {
        if let Self::Table(table) = self {
            Ok(table)
        } else {
            Err(Error::Plan(format!("{name} is a view, and not a table")))
        }
    }
}
