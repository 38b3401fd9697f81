//! The catalog as it is stored: numbered changes in `_catalog/`, each created only if its number is
//! free.
//!
//! A change is JSON. It has the version (`fatwood`), a random `id`, and the `entries` that it sets,
//! with a null for one that it drops. Every 64th lists all entries, so that a reader need not start
//! earlier.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use fatwood_formats::{Error, internal::Folder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Catalog, Definition, Table};
use crate::Result;

/// Version 2 adds functions, databases, comments, properties, `NOT NULL` and defaults. A change without any
/// is written as version 1, which earlier releases read.
const VERSION: u32 = 2;
/// A change whose number is a multiple of this lists all entries.
const FULL_LISTING_INTERVAL: u64 = 64;

/// A folder with a catalog, and with the files of its managed tables.
pub(crate) struct Warehouse {
    root: String,
    log: Folder,
    known: Mutex<Snapshot>,
}

/// The catalog, as far as the log has been read.
#[derive(Clone, Default)]
struct Snapshot {
    catalog: Arc<Catalog>,
    /// The number of the first change that `catalog` does not hold.
    next_number: u64,
}

/// One file of the log.
#[derive(Serialize, Deserialize)]
struct Change {
    /// The version of the format.
    fatwood: u32,
    /// A random number, by which a writer knows its own change.
    id: u64,
    entries: Entries,
}

/// What a change sets, with `None` for what it drops.
pub(crate) type Entries = BTreeMap<String, Option<Definition>>;

impl Warehouse {
    pub fn open(path: &str) -> Result<Self> {
        let root = Folder::absolute(path)?.trim_end_matches('/').to_owned();
        Ok(Self {
            log: Folder::new(&format!("{root}/_catalog"))?,
            root,
            known: Mutex::default(),
        })
    }

    /// The path of the folder at `location`, which is relative to the warehouse.
    pub fn path_of(&self, location: &str) -> String {
        format!("{}/{location}/", self.root)
    }

    /// A place for a managed table that no other has had.
    pub fn new_location(name: &str) -> String {
        let plain: String = name
            .to_lowercase()
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_')
            .take(60)
            .collect();
        format!(
            "tables/{}-{:016x}",
            plain.trim_start_matches('_'),
            RandomState::new().hash_one(())
        )
    }

    /// The catalog with every change that has been made so far.
    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.catch_up()?.catalog)
    }

    /// Whether `key` stands for the files of `table` at this moment.
    pub fn holds(&self, key: &str, table: &Table) -> Result<bool> {
        match self.catalog()?.get(key) {
            Some(Definition::Table(current)) => Ok(current.location == table.location),
            _ => Ok(false),
        }
    }

    /// Makes the change that `decide` gives for the catalog as it is now, if any. It starts over if
    /// another writer was first.
    pub(super) fn append(
        &self,
        decide: impl Fn(&Catalog) -> Result<Option<Entries>>,
    ) -> Result<()> {
        let id = RandomState::new().hash_one(());
        loop {
            let Snapshot {
                catalog,
                next_number: number,
            } = self.catch_up()?;
            let Some(changed) = decide(&catalog)? else {
                return Ok(());
            };

            let mut entries = Entries::new();
            if number % FULL_LISTING_INTERVAL == 0 {
                for (name, entry) in catalog.iter() {
                    entries.insert(name.clone(), Some(entry.clone()));
                }
            }
            entries.extend(changed);
            let mut definitions = entries.values().flatten();
            let fits_version_1 = definitions.all(Definition::fits_version_1);
            let change = Change {
                fatwood: if fits_version_1 { 1 } else { VERSION },
                id,
                entries,
            };
            let json = serde_json::to_vec_pretty(&change).expect("it holds only text and numbers");
            // An answer may have been lost, and the retry then refused.
            if self.log.create(&file_name(number), json)? || self.read(number)?.id == id {
                return Ok(());
            }
        }
    }

    /// Makes a change that sets nothing. No change that was prepared before it can be made after
    /// it.
    pub(super) fn fence(&self) -> Result<()> {
        self.append(|_| Ok(Some(Entries::new())))
    }

    /// Reads the changes that are new since the last call.
    fn catch_up(&self) -> Result<Snapshot> {
        let mut known = self.known.lock();
        let numbers = self
            .log
            .names()?
            .into_iter()
            .filter_map(|name| name.strip_suffix(".json")?.parse::<u64>().ok());
        let Some(last) = numbers.max() else {
            return Ok(known.clone());
        };

        let last_full_listing = last - last % FULL_LISTING_INTERVAL;
        for number in known.next_number.max(last_full_listing)..=last {
            let change = self.read(number)?;
            let catalog = Arc::make_mut(&mut known.catalog);
            if number % FULL_LISTING_INTERVAL == 0 {
                catalog.clear();
            }
            for (name, entry) in change.entries {
                match entry {
                    Some(definition) => catalog.insert(name, definition),
                    None => catalog.remove(&name),
                };
            }
            known.next_number = number + 1;
        }
        Ok(known.clone())
    }

    /// Reads the change with this `number`. An error names its file.
    fn read(&self, number: u64) -> Result<Change, Error> {
        let name = file_name(number);
        self.log
            .read(&name)
            .and_then(|json| parse_change(&json))
            .map_err(|error| error.in_file(format!("{}/_catalog/{name}", self.root)))
    }
}

/// Parses a file of the log. The version is checked first, since a newer one may have other fields.
fn parse_change(json: &[u8]) -> Result<Change, Error> {
    let damaged = |cause| Error::malformed(format!("the catalog is damaged ({cause})"));
    let change: serde_json::Value = serde_json::from_slice(json).map_err(damaged)?;
    match change["fatwood"].as_u64() {
        Some(newer) if newer > VERSION.into() => Err(Error::refused(format!(
            "this catalog has version {newer}; upgrade fatwood"
        ))),
        _ => serde_json::from_value(change).map_err(damaged),
    }
}

fn file_name(number: u64) -> String {
    format!("{number:012}.json")
}
