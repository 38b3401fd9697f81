//! What readers leave out, and must report: malformed records that the user chose to skip, and
//! half-written lines.
//!
//! Notes are sets, so a record counts once however often a query reads it.

mod rejects;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rejects::{Record, Rejected};
use serde::{Deserialize, Serialize};

use crate::{Error, FileInfo, Result, lines::Decoding, panics::lock};

/// Rejected records are held in memory, each with about this much beside its text.
const OVERHEAD: usize = 200;
const MOST_REJECTED_BYTES: usize = 256 << 20;

/// Where the readers of one task put their notes, and count the stored bytes that they have read
/// and are to read. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Notebook(Arc<Mutex<Notes>>, Arc<[AtomicU64; 2]>);

/// The notes of a task, or of all tasks so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    warnings: BTreeSet<String>,
    /// By the rejects file, and then by the input's path and version. A file that is in use may
    /// have no records.
    rejected: BTreeMap<String, BTreeMap<(String, String), Rejected>>,
    bytes: usize,
}

/// What a reader reports.
pub(crate) enum Note {
    Warning(String),
    Reject {
        rejects: String,
        offset: u64,
        why: String,
        decoding: Decoding,
        record: Vec<u8>,
    },
}

/// What [`Notes::publish`] has that the user has not been told.
pub enum News {
    /// A message.
    Warning(String),
    /// A rejects file, and how many records it holds now.
    Rejects(String, u64),
}

impl Notebook {
    /// Empties it.
    pub fn take(&self) -> Notes {
        std::mem::take(&mut lock(&self.0))
    }

    /// The bytes read so far, and the size of the splits that have been started.
    pub fn bytes(&self) -> [u64; 2] {
        self.1.each_ref().map(|count| count.load(Relaxed))
    }

    pub(crate) fn count_read(&self, bytes: u64) {
        self.1[0].fetch_add(bytes, Relaxed);
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.1[1].fetch_add(bytes, Relaxed);
    }

    pub(crate) fn warn(&self, message: String) {
        lock(&self.0).warnings.insert(message);
    }

    /// Says that a reader would list malformed records in this file, so that it holds none of an
    /// earlier run's.
    pub(crate) fn claim(&self, rejects: &str) {
        lock(&self.0)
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
                let records = [(
                    offset,
                    Record {
                        line: None,
                        why,
                        text: record,
                    },
                )]
                .into();
                let rejected = Rejected {
                    file: file.clone(),
                    decoding,
                    records,
                };
                lock(&self.0).add(&rejects, rejected)?;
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

    /// Adds `more`, and writes each rejects file that has grown. One that an earlier run has left
    /// is removed.
    pub fn publish(&mut self, more: Vec<Self>) -> Result<Vec<News>> {
        let mut news = Vec::new();
        let mut changed = BTreeSet::new();
        for Self {
            warnings, rejected, ..
        } in more
        {
            news.extend(
                warnings
                    .into_iter()
                    .filter(|warning| self.warnings.insert(warning.clone()))
                    .map(News::Warning),
            );
            for (path, files) in rejected {
                if !self.rejected.contains_key(&path) {
                    self.rejected.insert(path.clone(), BTreeMap::new());
                    changed.insert(path.clone());
                }
                for file in files.into_values() {
                    changed.extend(self.add(&path, file)?.then(|| path.clone()));
                }
            }
        }
        for (path, files) in self
            .rejected
            .iter_mut()
            .filter(|(path, _)| changed.contains(*path))
        {
            if !files.is_empty() {
                let count = rejects::write(path, files.values_mut())
                    .map_err(|error| error.in_file(path))?;
                news.push(News::Rejects(path.clone(), count));
            } else if let Err(error) = rejects::remove_earlier(path) {
                news.push(News::Warning(format!(
                    "the rejects of an earlier run cannot be removed: {error}"
                )));
            }
        }
        Ok(news)
    }

    /// Says whether any record is new.
    fn add(&mut self, rejects: &str, mut more: Rejected) -> Result<bool> {
        let records = std::mem::take(&mut more.records);
        let before = self.bytes;
        let files = self.rejected.entry(rejects.to_owned()).or_default();
        let known = files
            .entry((more.file.path.clone(), more.file.version.clone()))
            .or_insert(more);
        for (offset, record) in records {
            known.records.entry(offset).or_insert_with(|| {
                self.bytes += OVERHEAD + record.text.len();
                record
            });
        }
        if self.bytes > MOST_REJECTED_BYTES {
            let why =
                "over a million records or 256 MiB are malformed; check the format and its options";
            return Err(Error::refused(why).in_file(&known.file.path));
        }
        Ok(self.bytes > before)
    }
}
