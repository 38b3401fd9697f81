//! What the name of a table, a view or a function stands for. It is written `name` or `database.name`.

use fatwood_functions::error::suggest;

use super::Environment;
use crate::{
    Error, Result,
    catalog::{DEFAULT_DATABASE, Definition, has_database},
};

impl Environment {
    /// The catalog's key for the table or view that is written `name`.
    pub fn key_of(&self, name: &str) -> String {
        let full_name = self.with_database(name);
        match full_name.split_once('.') {
            Some((DEFAULT_DATABASE, own_name)) => own_name.to_owned(),
            _ => full_name,
        }
    }

    /// A name in lower case that means the same as `name`, whichever database is the current one.
    pub fn full_name(&self, name: &str) -> String {
        if self.views.contains_key(&name.to_lowercase()) {
            name.to_lowercase()
        } else {
            self.with_database(name)
        }
    }

    fn with_database(&self, name: &str) -> String {
        if name.contains('.') {
            name.to_lowercase()
        } else {
            format!("{}.{}", self.database, name.to_lowercase())
        }
    }

    /// What the catalog has under `name`, even if a temporary view hides it.
    pub fn definition(&self, name: &str) -> Option<&Definition> {
        let definition = self.catalog.get(&self.key_of(name))?;
        matches!(definition, Definition::Table(_) | Definition::View(_)).then_some(definition)
    }

    /// The names of the databases, the default one first.
    pub fn databases(&self) -> impl Iterator<Item = &str> {
        let stored = self
            .catalog
            .iter()
            .filter_map(|(key, definition)| match definition {
                Definition::Database(_) => key.strip_suffix('.'),
                _ => None,
            });
        [DEFAULT_DATABASE].into_iter().chain(stored)
    }

    /// Fails unless there is a database of this name.
    pub fn check_database(&self, name: &str) -> Result<()> {
        if has_database(&self.catalog, name) {
            return Ok(());
        }
        Err(Error::Plan(format!(
            "unknown database '{name}'; put a path in single quotes{}",
            suggest(&name.to_lowercase(), self.databases())
        )))
    }
}
