//! A change to the catalog, together with the folders of managed tables that it makes or gives up.
//!
//! A transaction holds a lease in the journal of `tables/`, where it notes each such folder
//! beforehand. When it ends, it removes the ones that the catalog does not name. If it is killed, a
//! later write does so.
//!
//! A transaction that seems dead may only be paused. So that later write first takes away its
//! permit, and then makes a change of its own. Any change that was prepared with the permit has
//! then either been made, or finds its number taken.

use std::cell::{Cell, RefCell};

use fatwood_formats::{
    Error,
    internal::{Folder, Job, Journal, Lease, remove_folder, sweep_beside},
};

use super::{Catalog, Definition, Entries, Warehouse, database_key, passwords, split_key};
use crate::Result;

/// The warehouse's folder of managed tables.
const TABLES: &str = "tables";
/// The name of the note without which a transaction may not change the catalog.
const PERMIT: &str = "permit";
/// The suffix of a note whose name starts with that of a folder in `tables/`.
const FOLDER_NOTE: &str = ".folder";

/// The right to change the catalog, which [`Warehouse::transact`] lends.
pub(crate) struct Transaction<'a> {
    warehouse: &'a Warehouse,
    lease: Lease,
    /// The locations that have been noted.
    locations: RefCell<Vec<String>>,
    /// Whether a change has failed, and may yet reach the catalog.
    is_in_doubt: Cell<bool>,
}

impl Warehouse {
    /// Runs `work`, which may change the catalog. It fails first if the store cannot keep two such
    /// changes apart.
    pub fn transact<R>(&self, work: impl FnOnce(&Transaction) -> Result<R>) -> Result<R> {
        let lease = Lease::take(self.journal()?)?;
        if !lease.has_conditional_writes()? {
            let why = "this store ignores or refuses conditional writes, without which jobs could \
                       undo each other's changes to the catalog; keep the warehouse in another";
            return Err(Error::refused(why).in_file(self.path_of("_catalog")).into());
        }

        lease.job().add_note(PERMIT)?;
        let mut transaction = Transaction {
            warehouse: self,
            lease,
            locations: RefCell::default(),
            is_in_doubt: Cell::new(false),
        };
        let outcome = work(&transaction);
        let tidied = transaction.tidy();
        if !matches!(tidied, Ok(true)) {
            transaction.lease.leave();
        }

        let result = outcome?;
        tidied.map_err(|cause| {
            crate::Error::Plan(format!(
                "the change is made, but the old files stay until the next write: {cause}"
            ))
        })?;
        Ok(result)
    }

    /// Removes what killed changes have left.
    pub fn sweep(&self) -> Result<()> {
        for sighting in self.journal()?.snapshot_jobs()? {
            if sighting.seems_dead()? {
                self.sweep_job(&sighting.job)?;
            }
        }
        Ok(())
    }

    /// Stops a job that seems dead from changing the catalog, and removes the folders that it has
    /// noted and no table names.
    fn sweep_job(&self, job: &Job) -> Result<()> {
        job.remove_note(PERMIT)?;
        let names = job.names()?;
        let folders = names
            .iter()
            .filter_map(|name| name.strip_suffix(FOLDER_NOTE));
        let locations: Vec<String> = folders.map(|folder| format!("{TABLES}/{folder}")).collect();
        if !locations.is_empty() {
            self.fence()?;
            if !self.remove_unnamed(&locations)? {
                return Ok(());
            }
        }
        Ok(job.remove()?)
    }

    fn journal(&self) -> Result<Journal> {
        Ok(Journal::of(&self.path_of(TABLES))?)
    }

    /// Removes the folders at those `locations` of which no table names a file. Says whether none
    /// is left for later.
    fn remove_unnamed(&self, locations: &[String]) -> Result<bool> {
        let mut is_done = true;
        for location in locations {
            if folder_in_tables(location).is_none() || self.is_named(&*self.catalog()?, location)? {
                continue;
            }
            let path = self.path_of(location);
            sweep_beside(&path);
            is_done &= remove_folder(&path)?;
        }
        Ok(is_done)
    }

    /// Whether a table in `catalog` has files in the folder at `location`.
    fn is_named(&self, catalog: &Catalog, location: &str) -> Result<bool> {
        let folder = Folder::new(&self.path_of(location))?;
        Ok(catalog.values().any(|entry| match entry {
            Definition::Table(table) if table.is_managed => table.location == location,
            Definition::Table(table) => folder.overlaps(&table.location),
            Definition::View(_) | Definition::Function(_) | Definition::Database(_) => false,
        }))
    }
}

/// The name of the folder, if `location` is one that a managed table can have.
fn folder_in_tables(location: &str) -> Option<&str> {
    location
        .strip_prefix(TABLES)?
        .strip_prefix('/')
        .filter(|name| !name.is_empty() && !name.contains(['/', '.']))
}

/// Fails if `entries` add something to a database that `catalog` lacks, which may have been dropped since
/// the statement started.
fn check_databases(catalog: &Catalog, entries: &Entries) -> Result<()> {
    for (key, new) in entries {
        let is_addition = new.is_some() && !catalog.contains_key(key);
        if is_addition
            && let Some((database, _)) = split_key(catalog, key).1.split_once('.')
            && split_key(catalog, key).0 == super::DEFAULT_DATABASE
            && *key != database_key(database)
        {
            return Err(crate::Error::Plan(format!(
                "unknown database '{database}'; CREATE DATABASE makes one"
            )));
        }
    }
    Ok(())
}

impl Transaction<'_> {
    /// Notes a managed table's location, so that its folder is removed unless the catalog names it
    /// in the end.
    pub fn note(&self, location: &str) -> Result<()> {
        if let Some(folder) = folder_in_tables(location) {
            self.lease
                .job()
                .add_note(&format!("{folder}{FOLDER_NOTE}"))?;
            self.locations.borrow_mut().push(location.to_owned());
        }
        Ok(())
    }

    /// Replaces the entry for `key` by what `decide` makes of the current one, where `None` stands
    /// for no entry. It starts over if another writer was first.
    pub fn change(
        &self,
        key: &str,
        decide: impl Fn(Option<&Definition>) -> Result<Option<Definition>>,
    ) -> Result<()> {
        self.change_all(|catalog| Ok([(key.to_owned(), decide(catalog.get(key))?)].into()))
    }

    /// Sets the entries that `decide` gives for the current catalog, all at once. It starts over if another
    /// writer was first.
    pub fn change_all(&self, decide: impl Fn(&Catalog) -> Result<Entries>) -> Result<()> {
        let outcome = self.warehouse.append(|catalog| {
            self.is_in_doubt.set(false);
            let mut entries = decide(catalog)?;
            entries.retain(|key, new| catalog.get(key) != new.as_ref());
            if entries.is_empty() {
                return Ok(None);
            }
            check_databases(catalog, &entries)?;
            for definition in entries.values().flatten() {
                passwords::check_absent(definition)?;
            }
            self.note_folders_given_up(catalog, &entries)?;

            if !self.lease.job().names()?.contains(PERMIT) {
                let why = "this job has been silent for so long that another has taken it for \
                           dead; run it again";
                return Err(crate::Error::Plan(why.into()));
            }
            self.is_in_doubt.set(true);
            Ok(Some(entries))
        });
        if outcome.is_ok() {
            self.is_in_doubt.set(false);
        }
        outcome
    }

    /// Notes the folders of the managed tables that `entries` drop or replace.
    fn note_folders_given_up(&self, catalog: &Catalog, entries: &Entries) -> Result<()> {
        let mut after = catalog.clone();
        for (key, new) in entries {
            match new {
                Some(definition) => after.insert(key.clone(), definition.clone()),
                None => after.remove(key),
            };
        }
        for key in entries.keys() {
            // Files that another table takes over are no longer ours to delete, whatever
            // becomes of that table.
            if let Some(Definition::Table(old)) = catalog.get(key)
                && old.is_managed
                && !self.warehouse.is_named(&after, &old.location)?
            {
                self.note(&old.location)?;
            }
        }
        Ok(())
    }

    /// Removes the noted folders that the catalog does not name. Says whether none is left for
    /// later.
    fn tidy(&self) -> Result<bool> {
        let locations = self.locations.borrow();
        if self.is_in_doubt.get() && !locations.is_empty() {
            self.warehouse.fence()?;
        }
        self.warehouse.remove_unnamed(&locations)
    }
}
