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

const VERSION: u32 = 1;
const WHOLE_EVERY: u64 = 64;

pub(crate) struct Warehouse {
    root: String,
    log: Folder,
    /// What has been read so far, and the number of the next change.
    known: Mutex<(Arc<Catalog>, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Change {
    fatwood: u32,
    id: u64,
    entries: Entries,
}

/// What a change sets, with `None` for what it drops.
pub(super) type Entries = BTreeMap<String, Option<Definition>>;

impl Warehouse {
    pub fn open(path: &str) -> Result<Self> {
        let root = Folder::absolute(path)?.trim_end_matches('/').to_owned();
        Ok(Self {
            log: Folder::new(&format!("{root}/_catalog"))?,
            root,
            known: Mutex::default(),
        })
    }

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

    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.catch_up()?.0)
    }

    /// Whether `name` stands for the files of `table` at this moment.
    pub fn holds(&self, name: &str, table: &Table) -> Result<bool> {
        let catalog = self.catalog()?;
        Ok(
            matches!(catalog.get(&name.to_lowercase()), Some(Definition::Table(now)) if now.location == table.location),
        )
    }

    /// Makes the change that `decide` gives for the catalog as it is now, if any. It starts over if
    /// another writer was first.
    pub(super) fn append(
        &self,
        decide: impl Fn(&Catalog) -> Result<Option<Entries>>,
    ) -> Result<()> {
        let id = RandomState::new().hash_one(());
        loop {
            let (catalog, number) = self.catch_up()?;
            let Some(changed) = decide(&catalog)? else {
                return Ok(());
            };
            let mut entries = Entries::new();
            if number % WHOLE_EVERY == 0 {
                entries.extend(
                    catalog
                        .iter()
                        .map(|(name, entry)| (name.clone(), Some(entry.clone()))),
                );
            }
            entries.extend(changed);
            let change = Change {
                fatwood: VERSION,
                id,
                entries,
            };
            let json = serde_json::to_vec_pretty(&change).expect("it holds only text and numbers");
            // An answer may have been lost, and the retry then refused.
            if self.log.create(&file(number), json)? || self.read(number)?.id == id {
                return Ok(());
            }
        }
    }

    /// Makes a change that sets nothing. No change that was prepared before it can be made after
    /// it.
    pub(super) fn fence(&self) -> Result<()> {
        self.append(|_| Ok(Some(Entries::new())))
    }

    fn catch_up(&self) -> Result<(Arc<Catalog>, u64)> {
        let mut known = self.known.lock();
        let numbers = self
            .log
            .names()?
            .into_iter()
            .filter_map(|name| name.strip_suffix(".json")?.parse::<u64>().ok());
        let Some(last) = numbers.max() else {
            return Ok(known.clone());
        };
        for number in known.1.max(last - last % WHOLE_EVERY)..=last {
            let change = self.read(number)?;
            let catalog = Arc::make_mut(&mut known.0);
            if number % WHOLE_EVERY == 0 {
                catalog.clear();
            }
            for (name, entry) in change.entries {
                catalog.remove(&name);
                catalog.extend(entry.map(|entry| (name, entry)));
            }
            known.1 = number + 1;
        }
        Ok(known.clone())
    }

    fn read(&self, number: u64) -> Result<Change, Error> {
        let damaged = |cause| Error::malformed(format!("the catalog is damaged ({cause})"));
        let read = || {
            let change: serde_json::Value =
                serde_json::from_slice(&self.log.read(&file(number))?).map_err(damaged)?;
            match change["fatwood"].as_u64() {
                Some(newer) if newer > VERSION.into() => Err(Error::refused(format!(
                    "this catalog has version {newer}; upgrade fatwood"
                ))),
                _ => serde_json::from_value(change).map_err(damaged),
            }
        };
        read().map_err(|error| error.in_file(format!("{}/_catalog/{}", self.root, file(number))))
    }
}

fn file(number: u64) -> String {
    format!("{number:012}.json")
}
