//! The file that lists skipped records, as JSON Lines. Only such a file is ever replaced or
//! removed.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, FileInfo, Result, Source,
    lines::{Decoding, TextFile},
    storage::{self, Entry},
};

/// The skipped records of one input file.
#[derive(Serialize, Deserialize)]
pub(super) struct Rejected {
    pub file: FileInfo,
    pub decoding: Decoding,
    /// By their offsets.
    pub records: BTreeMap<u64, Record>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// It is counted on the driver, in one pass over the file.
    pub line: Option<u64>,
    pub why: String,
    pub text: Vec<u8>,
}

/// Gives the number of records.
pub(super) fn write<'a>(path: &str, files: impl Iterator<Item = &'a mut Rejected>) -> Result<u64> {
    let storage = storage::for_path(path)?;
    if let Some(Entry::File(found)) = storage.entry(path)?
        && found.size > 0
        && !lists_rejects(found)?
    {
        return Err(Error::refused(
            "this is not an earlier rejects file, so it will not be replaced",
        ));
    }
    let mut sink = storage.create(path)?;
    let mut count = 0;
    for Rejected {
        file,
        decoding,
        records,
    } in files
    {
        if records.values().any(|record| record.line.is_none()) {
            let text = TextFile::open(&Source::new(file.clone()), &decoding.options())?;
            let lines = text.lines_of(records.keys().copied())?;
            records
                .values_mut()
                .zip(lines)
                .for_each(|(record, line)| record.line = Some(line));
        }
        for Record { line, why, text } in records.values() {
            let [file, why, record] =
                [&file.path, why, &*String::from_utf8_lossy(text)].map(serde_json::Value::from);
            write!(
                sink,
                "{{\"file\":{file},\"line\":{},\"error\":{why},\"record\":{record}",
                line.unwrap_or(0)
            )?;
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

/// A path that cannot be looked at is no error while there is nothing to write to it.
pub(super) fn remove_earlier(path: &str) -> Result<()> {
    if let Ok(storage) = storage::for_path(path)
        && let Ok(Some(Entry::File(found))) = storage.entry(path)
        && lists_rejects(found).unwrap_or(false)
    {
        storage.delete(
            path.trim_end_matches(|last| last != '/'),
            vec![path.to_owned()],
        )?;
    }
    Ok(())
}

fn lists_rejects(file: FileInfo) -> Result<bool> {
    let mut first = Vec::new();
    BufReader::new(Source::new(file).stored(0, 0)?.take(64 << 10)).read_until(b'\n', &mut first)?;
    let first = String::from_utf8_lossy(&first);
    let has = |key: &&str| first.contains(&format!(",\"{key}\":"));
    Ok(first.starts_with("{\"file\":") && ["line", "error", "record"].iter().all(has))
}
