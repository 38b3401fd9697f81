//! What readers leave out, and must report: malformed records that the user chose to skip, and
//! half-written lines.
//!
//! Notes are sets, so a record counts once however often a query reads it. The driver
//! [publishes](crate::rejects) them.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use crate::{Error, FileInfo, Result, panics::lock};

/// Rejected records are held in memory, each with about this much beside its text.
const RECORD_OVERHEAD: usize = 200;
const MAX_REJECTED_BYTES: usize = 256 << 20;

/// Where the readers of one task put their notes, and count the stored bytes that they have read
/// and are to read. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Notebook {
    notes: Arc<Mutex<Notes>>,
    progress: Arc<Progress>,
}

/// How far a task has got with its input, in stored bytes.
#[derive(Default)]
struct Progress {
    read: AtomicU64,
    expected: AtomicU64,
}

/// The notes of a task, or of all tasks so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub(crate) warnings: BTreeSet<String>,
    /// The skipped records, by their rejects file, and then by the input's path and version. A
    /// rejects file that is in use may have no records.
    pub(crate) rejected: BTreeMap<String, BTreeMap<(String, String), Rejected>>,
    /// About how much memory the skipped records take.
    bytes: usize,
}

/// What a reader reports.
pub(crate) enum Note {
    Warning(String),
    /// A malformed record that has been skipped, and is to be listed in the file `rejects`.
    Reject {
        rejects: String,
        offset: u64,
        why: String,
        decoding: Decoding,
        record: Vec<u8>,
    },
}

/// The skipped records of one input file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rejected {
    pub file: FileInfo,
    pub decoding: Decoding,
    /// The records, by their offsets.
    pub records: BTreeMap<u64, Record>,
}

/// One skipped record.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// The record's line number, which the driver counts later, in one pass over the file.
    pub line: Option<u64>,
    pub why: String,
    pub text: Vec<u8>,
}

/// The text options that decide which line an offset lies in. This is a part of the plugin
/// interface.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Decoding {
    pub encoding: Option<String>,
    pub replaces_invalid_bytes: bool,
}

impl Notebook {
    /// Takes out the notes, and leaves none.
    pub fn take(&self) -> Notes {
        std::mem::take(&mut lock(&self.notes))
    }

    /// The bytes read so far, and the size of the splits that have been started.
    pub fn bytes(&self) -> [u64; 2] {
        let Progress { read, expected } = &*self.progress;
        [read.load(Relaxed), expected.load(Relaxed)]
    }

    pub(crate) fn count_read(&self, bytes: u64) {
        self.progress.read.fetch_add(bytes, Relaxed);
    }

    /// Counts a split of this many stored `bytes` as started.
    pub(crate) fn expect(&self, bytes: u64) {
        self.progress.expected.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn warn(&self, message: String) {
        lock(&self.notes).warnings.insert(message);
    }

    /// Says that a reader would list malformed records in this file, so that it holds none of an
    /// earlier run's.
    pub(crate) fn claim(&self, rejects: &str) {
        lock(&self.notes)
            .rejected
            .entry(rejects.to_owned())
            .or_default();
    }

    pub(crate) fn add(&self, file: &FileInfo, note: Note) -> Result<()> {
        match note {
            Note::Warning(message) => self.warn(message),
            Note::Reject {
                rejects,
                offset,
                why,
                decoding,
                record,
            } => {
                let record = Record {
                    line: None,
                    why,
                    text: record,
                };
                let rejected = Rejected {
                    file: file.clone(),
                    decoding,
                    records: BTreeMap::from([(offset, record)]),
                };
                lock(&self.notes).add(&rejects, rejected)?;
            }
        }
        Ok(())
    }
}

impl Notes {
    /// Whether there is nothing to report.
    pub fn is_empty(&self) -> bool {
        self.warnings.is_empty() && self.rejected.is_empty()
    }

    /// Adds records to those of the file `rejects`. Returns whether any is new.
    pub(crate) fn add(&mut self, rejects: &str, mut more: Rejected) -> Result<bool> {
        let records = std::mem::take(&mut more.records);
        let before = self.bytes;
        let files = self.rejected.entry(rejects.to_owned()).or_default();
        let known = files
            .entry((more.file.path.clone(), more.file.version.clone()))
            .or_insert(more);
        for (offset, record) in records {
            if let Entry::Vacant(vacant) = known.records.entry(offset) {
                self.bytes += RECORD_OVERHEAD + record.text.len();
                vacant.insert(record);
            }
        }

        if self.bytes > MAX_REJECTED_BYTES {
            let why =
                "over a million records or 256 MiB are malformed; check the format and its options";
            return Err(Error::refused(why).in_file(&known.file.path));
        }
        Ok(self.bytes > before)
    }
}
