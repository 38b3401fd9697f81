//! How a reader sees one state of a folder, although it lists that a piece at a time while jobs
//! commit.
//!
//! A reader looks at the journal and at `_SUCCESS` before it lists, and again afterwards. A commit
//! that has changed anything in between either still has its record then, or has written `_SUCCESS`
//! anew.

use std::collections::{BTreeMap, HashMap};

use super::{Claim, Journal, Record, legacy::Ledger};
use crate::{
    FileInfo, Result,
    paths::{beneath, join},
    storage::{Child, Entry, Stamp, names::SUCCESS},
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
    /// What the commit adds to each folder, by that folder's relative path.
    added: HashMap<String, BTreeMap<String, Entry>>,
}

impl Watch {
    /// Notes the state of `folder`, which is about to be listed. `may_have_markers` is false if it
    /// is known to lack version 1's folder of markers.
    pub fn load(folder: &str, may_have_markers: bool) -> Result<Self> {
        let journal = Journal::of(folder)?;
        let commit = match committed(&journal)? {
            Some((claim, record)) => Some(Commit::new(&journal, claim, record)?),
            None => None,
        };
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

    /// A watch on a folder that was seen to have neither a journal nor `_SUCCESS`.
    pub fn of_unmarked(folder: &str) -> Result<Self> {
        Ok(Self {
            journal: Journal::of(folder)?,
            stamp: None,
            commit: None,
            ledger: None,
        })
    }

    /// Whether no commit has changed the folder since the watch was loaded, but for the one that
    /// was under way then.
    pub fn is_current(&self) -> Result<bool> {
        let Journal { storage, folder } = &self.journal;
        let claim = committed(&self.journal)?.map(|(claim, _)| claim);
        let known_claim = self.commit.as_ref().map(|commit| &commit.claim);
        if claim.as_ref() != known_claim {
            return Ok(false);
        }
        if let Some(ledger) = &self.ledger
            && !ledger.has_all_markers(&**storage, folder)?
        {
            return Ok(false);
        }
        Ok(storage.stamp_of(&join(folder, SUCCESS))? == self.stamp)
    }

    /// Whether the folder's data is just what lies in it.
    pub fn is_plain(&self) -> bool {
        self.commit.is_none() && self.ledger.is_none()
    }

    /// Adds to the `children` of a folder inside the watched one what the commit puts there.
    pub fn complete(&self, folder: &str, children: &mut Vec<Child>) {
        let relative = beneath(&self.journal.folder, folder).trim_end_matches('/');
        if let Some(commit) = &self.commit
            && let Some(added) = commit.added.get(relative)
        {
            children.retain(|child| !added.contains_key(&child.name));
            for (name, entry) in added {
                children.push(Child {
                    name: name.clone(),
                    entry: Some(entry.clone()),
                });
            }
        }
    }

    /// Whether a file inside the watched folder is data.
    pub fn is_live(&self, file: &FileInfo) -> bool {
        let name = beneath(&self.journal.folder, &file.path);
        if let Some(commit) = &self.commit
            && commit.record.removes(name, file)
        {
            return false;
        }
        self.ledger
            .as_ref()
            .is_none_or(|ledger| ledger.is_live(name, file))
    }
}

/// The first claim in `journal` that has a record, and that record.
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
            // Enter the file in its folder, and then each folder in the one above it.
            let mut rest = &*relative;
            let mut entry = Entry::File(file);
            while !rest.is_empty() {
                let (folder, name) = rest.rsplit_once('/').unwrap_or(("", rest));
                added
                    .entry(folder.to_owned())
                    .or_default()
                    .insert(name.to_owned(), entry);
                rest = folder;
                entry = Entry::Folder;
            }
        }
        Ok(Self {
            claim,
            record,
            added,
        })
    }
}
