//! The tables and views of a warehouse.
//!
//! These types are its stored form, so a change to one needs a new version in [`log`]. They hold
//! only our own names, text and numbers: types are spelled as in SQL, and a view is its query as it
//! was written.

mod log;
mod transaction;

use std::collections::BTreeMap;

use fatwood_formats::Files;
pub(crate) use log::Warehouse;
use serde::{Deserialize, Serialize};
pub(crate) use transaction::Transaction;

use crate::{Error, Result, resolve::Source, session::Environment, syntax::Quotes};

/// By their names in lower case.
pub(crate) type Catalog = BTreeMap<String, Definition>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Definition {
    Table(Table),
    View(View),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    /// As the option `schema` takes it, with any partition columns last.
    pub schema: String,
    pub partition_by: Vec<String>,
    pub format: String,
    pub options: BTreeMap<String, String>,
    /// A managed table's is inside the warehouse and relative to it, so that the warehouse may
    /// move.
    pub location: String,
    pub is_managed: bool,
    pub statistics: Option<Statistics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    pub sql: String,
    /// The names that its query gave when it was made, which a later change to a table does not
    /// alter.
    pub selected: Vec<String>,
    /// Their names, if the view gives its own.
    pub columns: Vec<String>,
    pub double_quotes: Quotes,
    /// Where its relative paths start.
    pub folder: String,
}

impl Table {
    pub fn path(&self, environment: &Environment) -> Result<String> {
        Ok(if self.is_managed {
            environment.warehouse()?.path_of(&self.location)
        } else {
            self.location.clone()
        })
    }

    /// Its path as a writer takes a folder's.
    pub fn folder(&self, environment: &Environment) -> Result<String> {
        Ok(format!(
            "{}/",
            self.path(environment)?.trim_end_matches('/')
        ))
    }

    pub fn source(&self, name: &str, environment: &Environment) -> Result<Source> {
        let format = environment.context.formats().input(&self.format)?;
        let own = self
            .options
            .iter()
            .filter(|(key, _)| format.about().has_option(key));
        let files = own.fold(
            Files::new(self.path(environment)?)
                .format(&self.format)
                .schema(&self.schema),
            |files, (key, value)| files.option(key, value),
        );
        let counted = self.statistics.map(|known| (known.rows, known.bytes));
        Ok(Source {
            files,
            table: Some(name.to_lowercase()),
            takes_defaults: false,
            counted,
        })
    }
}

impl Definition {
    pub fn as_table(&self, name: &str) -> Result<&Table> {
        if let Self::Table(table) = self {
            Ok(table)
        } else {
            Err(Error::Plan(format!("{name} is a view, and not a table")))
        }
    }
}
