//! Creating, choosing, changing and dropping databases.

use super::{Run, show::details_of};
use crate::{
    DataFrame, Error, Result,
    catalog::{DEFAULT_DATABASE, Definition, Entries, database_key, has_database, split_key},
    parser::{GLOBAL_VIEWS, Notes, NotesChange},
};

impl Run<'_> {
    /// Runs `USE`.
    pub(super) fn use_database(&self, name: &str) -> Result<()> {
        self.environment.check_database(name)?;
        self.session
            .change(|environment| environment.database = name.to_lowercase());
        Ok(())
    }

    /// Runs `CREATE DATABASE`.
    pub(super) fn create_database(
        &self,
        name: &str,
        if_not_exists: bool,
        notes: &Notes,
    ) -> Result<()> {
        let is_word = !name.is_empty()
            && name
                .chars()
                .all(|letter| letter.is_alphanumeric() || letter == '_');
        if !is_word || name.eq_ignore_ascii_case(GLOBAL_VIEWS) {
            return Err(Error::Plan(format!(
                "a database's name has only letters, digits and underscores, and is not {GLOBAL_VIEWS}"
            )));
        }
        let key = database_key(name);
        self.transact(|transaction| {
            transaction.change_all(|catalog| {
                if has_database(catalog, name) && if_not_exists {
                    return Ok(Entries::new());
                }
                if has_database(catalog, name) {
                    return Err(Error::Plan(format!(
                        "the database {name} already exists; write IF NOT EXISTS"
                    )));
                }
                if let Some(table) = catalog.keys().find(|known| known.starts_with(&key)) {
                    return Err(Error::Plan(format!(
                        "the table `{table}` would seem to be in {name}; rename it first"
                    )));
                }
                Ok([(key.clone(), Some(Definition::Database(notes.clone())))].into())
            })
        })
    }

    /// Runs `DROP DATABASE`. Its managed tables lose their files, as with `DROP TABLE`.
    pub(super) fn drop_database(&self, name: &str, if_exists: bool, cascades: bool) -> Result<()> {
        if if_exists && !has_database(&self.environment.catalog, name) {
            return Ok(());
        }
        self.check_is_stored(name)?;
        let name = name.to_lowercase();
        self.transact(|transaction| {
            transaction.change_all(|catalog| {
                let own = catalog
                    .keys()
                    .filter(|key| split_key(catalog, key).0 == name);
                let entries = Entries::from_iter(own.map(|key| (key.clone(), None)));
                // One entry is the database itself.
                if entries.len() > 1 && !cascades {
                    return Err(Error::Plan(format!(
                        "the database {name} is not empty; CASCADE drops all that it holds"
                    )));
                }
                Ok(entries)
            })
        })
    }

    /// Runs `ALTER DATABASE` or `COMMENT ON DATABASE`.
    pub(super) fn alter_database(&self, name: &str, change: &NotesChange) -> Result<()> {
        self.check_is_stored(name)?;
        self.change_definition(name, &database_key(name), |definition| {
            definition
                .notes_mut()
                .into_iter()
                .for_each(|notes| notes.apply(change));
            Ok(())
        })
    }

    /// Runs `DESCRIBE DATABASE`.
    pub(super) fn describe_database(&self, name: &str) -> Result<DataFrame> {
        self.environment.check_database(name)?;
        let mut details = vec![("name".to_owned(), name.to_lowercase())];
        if let Some(Definition::Database(notes)) = self.environment.catalog.get(&database_key(name))
        {
            details.extend(details_of(notes));
        }
        self.listing(
            ["info_name", "info_value"],
            details.into_iter().map(<[String; 2]>::from),
        )
    }

    /// Fails unless the catalog has an entry for this database.
    fn check_is_stored(&self, name: &str) -> Result<()> {
        if name.eq_ignore_ascii_case(DEFAULT_DATABASE) {
            return Err(Error::Plan(
                "the default database cannot be dropped or changed".into(),
            ));
        }
        self.environment.check_database(name)
    }
}
