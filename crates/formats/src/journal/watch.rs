//! How a reader sees one state of a folder, although it lists that a piece at a time while jobs
//! commit.
//!
//! It looks at the journal and at `_SUCCESS` before it lists, and again afterwards. A commit that
//! has changed anything in between either still has its record then, or has written `_SUCCESS`
//! anew.

use std::collections::{BTreeMap, HashMap};

use super::{Claim, Journal, Record, legacy::Ledger};
use crate::{
    FileInfo, Result,
    storage::{Entry, Stamp, beneath, join, names::SUCCESS},
};

/// One folder, as it was before it was listed.
pub(crate) struct Watch {
    journal: Journal,
    stamp: Option<Stamp>,
    commit: Option<Commit>,
    ledger: Option<Ledger>,
}

/// A commit that has not been carried out in full.
struct Commit {
    claim: Claim,
    record: Record,
    /// What it adds to each folder, by that folder's relative path.
    added: HashMap<String, BTreeMap<String, Entry>>,
}

impl Watch {
    /// `may_have_markers` is false if the folder is known to lack version 1's folder of markers.
    pub fn load(folder: &str, may_have_markers: bool) -> Result<Self> {
        let journal = Journal::of(folder)?;
        let commit = committed(&journal)?
            .map(|(claim, record)| Commit::new(&journal, claim, record))
            .transpose()?;
        let stamp = journal.storage.stamp_of(&join(folder, SUCCESS))?;
        let success = stamp.as_ref().map(|stamp| &stamp.file);
        let ledger = Ledger::load(&*journal.storage, folder, success, may_have_markers)?;
        Ok(Self {
            journal,
            stamp,
            commit,
            ledger,
        })
    }

    /// For a folder that was seen to have neither a journal nor `_SUCCESS`.
    pub fn of_unmarked(folder: &str) -> Result<Self> {
        Ok(Self {
            journal: Journal::of(folder)?,
            stamp: None,
            commit: None,
            ledger: None,
        })
    }

    /// Whether no commit has changed the folder since it was loaded, but for the one that it knows.
    pub fn is_current(&self) -> Result<bool> {
        let Journal { storage, folder } = &self.journal;
        let claim = committed(&self.journal)?.map(|(claim, _)| claim);
        Ok(
            claim.as_ref() == self.commit.as_ref().map(|commit| &commit.claim)
                && self.ledger.as_ref().map_or(Ok(true), |ledger| {
                    ledger.has_all_markers(&**storage, folder)
                })?
                && storage.stamp_of(&join(folder, SUCCESS))? == self.stamp,
        )
    }

    /// Whether the folder's data is just what lies in it.
    pub fn is_plain(&self) -> bool {
        self.commit.is_none() && self.ledger.is_none()
    }

    /// Adds to the `children` of a folder inside the watched one what the commit puts there.
    pub fn complete(&self, folder: &str, children: &mut Vec<(String, Option<Entry>)>) {
        let relative = beneath(&self.journal.folder, folder).trim_end_matches('/');
        if let Some(added) = self
            .commit
            .as_ref()
            .and_then(|commit| commit.added.get(relative))
        {
            children.retain(|(name, _)| !added.contains_key(name));
            children.extend(
                added
                    .iter()
                    .map(|(name, entry)| (name.clone(), Some(entry.clone()))),
            );
        }
    }

    /// Whether a file inside the watched folder is data.
    pub fn is_live(&self, file: &FileInfo) -> bool {
        let name = beneath(&self.journal.folder, &file.path);
        !self
            .commit
            .as_ref()
            .is_some_and(|commit| commit.record.removes(name, file))
            && self
                .ledger
                .as_ref()
                .is_none_or(|ledger| ledger.is_live(name, file))
    }
}

fn committed(journal: &Journal) -> Result<Option<(Claim, Record)>> {
    for claim in journal.claims()? {
        if let Some(record) = claim.record()? {
            return Ok(Some((claim, record)));
        }
    }
    Ok(None)
}

impl Commit {
    fn new(journal: &Journal, claim: Claim, record: Record) -> Result<Self> {
        let mut added = HashMap::<String, BTreeMap<String, Entry>>::new();
        // If the claim has ended, the watch is not current, and nothing that rests on it is used.
        for file in record.added_files(journal, &claim)?.unwrap_or_default() {
            let relative = beneath(&journal.folder, &file.path).to_owned();
            let mut rest = &*relative;
            let mut entry = Entry::File(file);
            while !rest.is_empty() {
                let (folder, name) = rest.rsplit_once('/').unwrap_or(("", rest));
                added
                    .entry(folder.to_owned())
                    .or_default()
                    .insert(name.to_owned(), entry);
                (rest, entry) = (folder, Entry::Folder);
            }
        }
        Ok(Self {
            claim,
            record,
            added,
        })
    }
}
