//! Publishing the [`Notes`] of tasks: warnings go to the user, and skipped records to a *rejects
//! file*, as JSON Lines. Only such a file is ever replaced or removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufRead, BufReader, Read, Write},
};

use serde_json::Value;

use crate::{
    Error, FileInfo, Result, Source,
    lines::{TextFile, TextOptions},
    notes::{Notes, Record, Rejected},
    storage::{self, Entry},
};

impl Notes {
    /// Adds `more`, and writes each rejects file that has grown. One that an earlier run has left
    /// is removed.
    pub fn publish(&mut self, more: Vec<Self>) -> Result<Vec<News>> {
        let mut news = Vec::new();
        let mut changed = BTreeSet::new();
        for notes in more {
            for warning in notes.warnings {
                if self.warnings.insert(warning.clone()) {
                    news.push(News::Warning(warning));
                }
            }
            for (path, files) in notes.rejected {
                if !self.rejected.contains_key(&path) {
                    self.rejected.insert(path.clone(), BTreeMap::new());
                    changed.insert(path.clone());
                }
                for file in files.into_values() {
                    if self.add(&path, file)? {
                        changed.insert(path.clone());
                    }
                }
            }
        }

        for (path, files) in &mut self.rejected {
            if !changed.contains(path) {
                continue;
            }
            if !files.is_empty() {
                let count = write(path, files.values_mut()).map_err(|error| error.in_file(path))?;
                news.push(News::Rejects(path.clone(), count));
            } else if let Err(error) = remove_earlier(path) {
                news.push(News::Warning(format!(
                    "the rejects of an earlier run cannot be removed: {error}"
                )));
            }
        }
        Ok(news)
    }
}

/// What [`Notes::publish`] has that the user has not been told.
pub enum News {
    /// A message.
    Warning(String),
    /// A rejects file, and how many records it holds now.
    Rejects(String, u64),
}

/// Writes the rejects file at `path`, with the skipped records of `files`. Returns their number.
fn write<'a>(path: &str, files: impl Iterator<Item = &'a mut Rejected>) -> Result<u64> {
    let storage = storage::for_path(path)?;
    if let Some(Entry::File(existing)) = storage.entry(path)?
        && existing.size > 0
        && !lists_rejects(existing)?
    {
        return Err(Error::refused(
            "this is not an earlier rejects file, so it will not be replaced",
        ));
    }

    let mut sink = storage.create(path)?;
    let mut count = 0;
    for rejected in files {
        rejected.count_lines()?;
        for record in rejected.records.values() {
            record.write_json(&rejected.file.path, &mut sink)?;
            count += 1;
        }
    }
    sink.finish()?;
    Ok(count)
}

impl Rejected {
    /// Gives each record its line number, unless all have theirs.
    fn count_lines(&mut self) -> Result<()> {
        if self.records.values().all(|record| record.line.is_some()) {
            return Ok(());
        }
        let options = TextOptions::from_decoding(&self.decoding);
        let text = TextFile::open(&Source::new(self.file.clone()), &options)?;
        let lines = text.lines_of(self.records.keys().copied())?;
        for (record, line) in self.records.values_mut().zip(lines) {
            record.line = Some(line);
        }
        Ok(())
    }
}

impl Record {
    /// Writes the record's line of the rejects file. Text that is not UTF-8 is given in hex too.
    fn write_json(&self, input_path: &str, sink: &mut impl Write) -> io::Result<()> {
        let file = Value::from(input_path);
        let line = self.line.unwrap_or(0);
        let why = Value::from(self.why.as_str());
        let record = Value::from(String::from_utf8_lossy(&self.text));
        write!(
            sink,
            "{{\"file\":{file},\"line\":{line},\"error\":{why},\"record\":{record}"
        )?;
        if str::from_utf8(&self.text).is_err() {
            write!(sink, ",\"hex\":\"{}\"", hex::encode(&self.text))?;
        }
        sink.write_all(b"}\n")
    }
}

/// Removes the rejects file that an earlier run has left at `path`. A path that cannot be looked at
/// is no error while there is nothing to write to it.
fn remove_earlier(path: &str) -> Result<()> {
    if let Ok(storage) = storage::for_path(path)
        && let Ok(Some(Entry::File(existing))) = storage.entry(path)
        && lists_rejects(existing).unwrap_or(false)
    {
        let folder = path.trim_end_matches(|last| last != '/');
        storage.delete(folder, vec![path.to_owned()])?;
    }
    Ok(())
}

/// Whether the first line of `file` looks like that of a rejects file.
fn lists_rejects(file: FileInfo) -> Result<bool> {
    let start = Source::new(file).stored(0, 0)?.take(64 << 10);
    let mut first_line = Vec::new();
    BufReader::new(start).read_until(b'\n', &mut first_line)?;
    let first_line = String::from_utf8_lossy(&first_line);
    let has = |key: &&str| first_line.contains(&format!(",\"{key}\":"));
    Ok(first_line.starts_with("{\"file\":") && ["line", "error", "record"].iter().all(has))
}
