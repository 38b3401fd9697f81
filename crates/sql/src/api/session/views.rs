//! Creating views: temporary ones of a query or of files, and those that the warehouse stores.

use std::sync::Arc;

use fatwood_formats::{Depth, Files, internal::Folder, schema::parse};

use super::{Run, tables::already_exists};
use crate::{
    DataFrame, Error, Result,
    catalog::{Definition, View},
    environment::{Environment, Unresolved},
    parser::{NewTable, NewView},
    plan::{Operation, TemporaryView},
};

impl Run<'_> {
    /// Runs `CREATE VIEW` with a query.
    pub(super) fn create_view(&self, new: &NewView) -> Result<()> {
        let selected = self.query(&new.query)?.columns()?;
        let alters_temporary = new.is_alteration && self.has_temporary_view(&new.name);
        if new.is_temporary || alters_temporary {
            self.create_temporary_view(new, selected)
        } else {
            self.create_stored_view(new, selected)
        }
    }

    /// Adds a view to the session. `selected` names the columns that its query gives at present.
    fn create_temporary_view(&self, new: &NewView, selected: Vec<String>) -> Result<()> {
        if new.if_not_exists && self.has_temporary_view(&new.name) {
            return Ok(());
        }
        self.check_view_name(&new.name, new.or_replace)?;

        let view = Unresolved::view(Operation::TemporaryView(TemporaryView {
            name: new.name.clone(),
            query: new.query.clone(),
            selected,
            columns: new.columns.clone(),
            parameters: self.environment.parameters.clone(),
            database: self.environment.database.clone(),
        }));

        let mut trial = self.environment.clone();
        Arc::make_mut(&mut trial).set_view(&new.name, view.clone());
        self.check_resolves(&trial, view.clone())?;

        self.session
            .change(|environment| environment.set_view(&new.name, view));
        self.session.recache();
        Ok(())
    }

    /// Adds a view to the catalog. `selected` names the columns that its query gives at present.
    fn create_stored_view(&self, new: &NewView, selected: Vec<String>) -> Result<()> {
        // Fail at once if there is no warehouse.
        self.environment.warehouse()?;

        let mut notes = new.notes.clone();
        if new.is_alteration {
            let Definition::View(old) = self.stored_definition(&new.name)? else {
                return Err(Error::Plan(format!(
                    "{} is a table, and not a view",
                    new.name
                )));
            };
            notes = old.notes.clone();
        }
        let name = self.environment.key_of(&new.name);
        let stored = Definition::View(View {
            sql: new.text.clone(),
            selected: if new.follows_columns && new.columns.is_empty() {
                Vec::new()
            } else {
                selected
            },
            database: self.environment.database.clone(),
            notes,
            columns: new.columns.clone(),
            double_quotes: self.environment.settings.quotes,
            folder: Folder::absolute(".")?,
        });

        let mut trial = self.environment.only_stored();
        let trial_catalog = Arc::make_mut(&mut Arc::make_mut(&mut trial).catalog);
        trial_catalog.insert(name.clone(), stored.clone());
        let view = Unresolved::source(&trial, Operation::Table(new.name.clone()));
        self.check_resolves(&trial, view)?;

        self.transact(|transaction| {
            transaction.change(&name, |old| match old {
                Some(old) if new.if_not_exists => Ok(Some(old.clone())),
                Some(old) if !new.or_replace || matches!(old, Definition::Table(_)) => {
                    Err(already_exists(&name))
                }
                _ => Ok(Some(stored.clone())),
            })
        })
    }

    /// Resolves a new view in a `trial` environment where it is already in place, so that a view
    /// that would use itself is refused.
    fn check_resolves(&self, trial: &Arc<Environment>, view: Unresolved) -> Result<()> {
        let rows = DataFrame::unchecked(self.session, trial, view)?;
        rows.check_options().map(drop)
    }

    /// Runs `CREATE TEMPORARY VIEW … USING`, which names files and has no query.
    pub(super) fn create_view_of_files(&self, new: &NewTable) -> Result<()> {
        if new.if_not_exists && self.has_temporary_view(&new.name) {
            return Ok(());
        }
        self.check_view_name(&new.name, new.or_replace)?;

        let Some(path) = &new.location else {
            if new.columns.is_empty() {
                return Err(Error::Plan(
                    "a view of files needs OPTIONS (path '…')".into(),
                ));
            }
            let no_rows = DataFrame::empty(self.session, parse(&new.schema())?)?;
            return no_rows.create_or_replace_temp_view(&new.name);
        };
        let mut files = Files::new(path);
        if let Some(format) = &new.format {
            files = files.format(format);
        }
        for (key, value) in &new.options {
            files = files.option(key, value);
        }
        if !new.columns.is_empty() {
            files = files.schema(&new.schema());
        }

        // The files are opened only so that a wrong path or option fails this statement.
        self.environment.open(&files, true, Depth::SomeFiles)?;
        self.session.register_files(&new.name, files);
        Ok(())
    }

    pub(super) fn has_temporary_view(&self, name: &str) -> bool {
        self.environment.views.contains_key(&name.to_lowercase())
    }

    /// Fails if a temporary view has this name already, unless it is to be replaced.
    pub(super) fn check_view_name(&self, view: &str, or_replace: bool) -> Result<()> {
        if !or_replace && self.has_temporary_view(view) {
            return Err(Error::Plan(format!(
                "the temporary view {view} already exists; write CREATE OR REPLACE"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Session, api::answer};

    #[test]
    fn a_view_of_files_is_made_as_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.parquet");
        Session::local()
            .unwrap()
            .range(1)
            .write()
            .save(&path)
            .unwrap();
        let first = "CREATE TEMP VIEW v AS SELECT 7 AS id";
        let files = format!("USING parquet OPTIONS (path '{}')", path.display());
        assert_eq!(
            answer(&format!(
                "{first}; CREATE TEMP VIEW IF NOT EXISTS v {files}; SELECT * FROM v"
            )),
            "[7]"
        );
        let cached = "CREATE TEMP VIEW w AS SELECT id FROM v; CACHE TABLE w";
        assert_eq!(
            answer(&format!(
                "{first}; {cached}; CREATE OR REPLACE TEMP VIEW v {files}; SELECT * FROM w"
            )),
            "[0]"
        );
        assert!(
            answer(&format!("CREATE TEMP VIEW v {files} AS SELECT 1")).starts_with("syntax error")
        );
        assert!(answer(&format!("DROP TABLE `{}`", path.display())).starts_with("unknown table"));
    }

    #[test]
    fn a_cached_table_follows_the_views_that_a_program_changes() {
        let session = Session::local().unwrap();
        session.range(1).create_or_replace_temp_view("v").unwrap();
        assert_eq!(
            session
                .answer("CREATE TEMP VIEW w AS SELECT id FROM v; CACHE TABLE w; SELECT * FROM w"),
            "[0]"
        );
        session.range(2).create_or_replace_temp_view("v").unwrap();
        assert_eq!(session.answer("SELECT * FROM w"), "[0][1]");
        assert!(session.drop_temp_view("v"));
        assert!(
            session
                .answer("SELECT * FROM w")
                .starts_with("unknown table 'v'")
        );
    }
}
