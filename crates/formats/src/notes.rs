//! What readers leave out, and must report: malformed records that the user chose to skip, and half-written lines.
//!
//! Notes are sets, so a record counts once however often a query reads it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read, Write},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, FileInfo, Result, Source,
    lines::{TextFile, TextOptions},
    storage::{self, Entry},
};

/// Rejected records are held in memory, each with about this much beside its text.
const OVERHEAD: usize = 200;
const MOST_REJECTED_BYTES: usize = 256 << 20;

/// Where the readers of one task put their notes, and count the stored bytes that they have read and are to read. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Notebook(Arc<Mutex<Notes>>, Arc<[AtomicU64; 2]>);

/// The notes of a task, or of all tasks so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    warnings: BTreeSet<String>,
    /// By the rejects file, and then by the input's path and version.
    rejected: BTreeMap<String, BTreeMap<(String, String), Rejected>>,
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct Rejected {
    file: FileInfo,
    options: TextOptions,
    /// By their offsets.
    records: BTreeMap<u64, Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// It is counted on the driver, in one pass over the file.
    line: Option<u64>,
    why: String,
    text: Vec<u8>,
}

/// What a reader reports. It is a part of the plugin interface.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Warning(String),
    Reject { rejects: String, options: TextOptions, offset: u64, why: String, text: Vec<u8> },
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
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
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
        self.0.lock().unwrap_or_else(PoisonError::into_inner).warnings.insert(message);
    }

    pub(crate) fn add(&self, file: &FileInfo, note: Note) -> Result<()> {
        match note {
            Note::Warning(message) => self.warn(message),
            Note::Reject { rejects, options, offset, why, text } => {
                let records = [(offset, Record { line: None, why, text })].into();
                let rejected = Rejected { file: file.clone(), options, records };
                self.0.lock().unwrap_or_else(PoisonError::into_inner).add(&rejects, rejected)?;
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

    /// Adds `more`, and writes each rejects file that has grown.
    pub fn publish(&mut self, more: Vec<Self>) -> Result<Vec<News>> {
        let (mut news, mut grown) = (Vec::new(), BTreeSet::new());
        for Self { warnings, rejected, .. } in more {
            news.extend(
                warnings.into_iter().filter(|warning| self.warnings.insert(warning.clone())).map(News::Warning),
            );
            for (rejects, files) in rejected {
                for file in files.into_values() {
                    grown.extend(self.add(&rejects, file)?.then(|| rejects.clone()));
                }
            }
        }
        for rejects in grown {
            let files = self.rejected.get_mut(&rejects).expect("it has grown");
            let count = write(&rejects, files.values_mut()).map_err(|error| error.in_file(&rejects))?;
            news.push(News::Rejects(rejects, count));
        }
        Ok(news)
    }

    /// Says whether any record is new.
    fn add(&mut self, rejects: &str, mut more: Rejected) -> Result<bool> {
        let (records, before) = (std::mem::take(&mut more.records), self.bytes);
        let files = self.rejected.entry(rejects.to_owned()).or_default();
        let known = files.entry((more.file.path.clone(), more.file.version.clone())).or_insert(more);
        for (offset, record) in records {
            known.records.entry(offset).or_insert_with(|| {
                self.bytes += OVERHEAD + record.text.len();
                record
            });
        }
        if self.bytes > MOST_REJECTED_BYTES {
            let why = "over a million records or 256 MiB are malformed; check the format and its options";
            return Err(Error::refused(why).in_file(&known.file.path));
        }
        Ok(self.bytes > before)
    }
}

fn write<'a>(path: &str, files: impl Iterator<Item = &'a mut Rejected>) -> Result<u64> {
    let storage = storage::for_path(path)?;
    if let Some(Entry::File(found)) = storage.entry(path)? {
        let mut first = String::new();
        let read = BufReader::new(Source::new(found).stored(0, 0)?.take(64 << 10)).read_line(&mut first);
        if read.is_err() || !(first.is_empty() || (first.starts_with("{\"file\":") && first.contains(",\"line\":"))) {
            return Err(Error::refused("this is not an earlier rejects file, so it will not be replaced"));
        }
    }
    let (mut sink, mut count) = (storage.create(path)?, 0);
    for Rejected { file, options, records } in files {
        if records.values().any(|record| record.line.is_none()) {
            let lines = TextFile::open(&Source::new(file.clone()), options)?.lines_of(records.keys().copied())?;
            records.values_mut().zip(lines).for_each(|(record, line)| record.line = Some(line));
        }
        for Record { line, why, text } in records.values() {
            let [file, why, record] = [&file.path, why, &*String::from_utf8_lossy(text)].map(serde_json::Value::from);
            write!(sink, "{{\"file\":{file},\"line\":{},\"error\":{why},\"record\":{record}", line.unwrap_or(0))?;
            if str::from_utf8(text).is_err() {
                write!(sink, ",\"hex\":\"{}\"", hex::encode(text))?;
            }
            sink.write_all(b"}\n")?;
            count += 1;
        }
    }
    sink.finish()?;
    Ok(count)
}
