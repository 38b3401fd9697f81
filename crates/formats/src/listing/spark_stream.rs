//! The output folder of a Spark stream. Only the files in its log are data, and any others are
//! those of failed batches.
//!
//! The log has a file for each batch, named by its number. One that ends in `.compact` holds all
//! the earlier ones too.

use std::collections::HashSet;

use serde::Deserialize;

use crate::{
    Error, Result,
    paths::{file_name, join},
    storage::{Storage, names::SPARK_STREAM_LOG},
};

/// One line of the log, which adds or removes a file.
#[derive(Deserialize)]
struct LogEntry {
    /// The file's path, where the folder was when the file was written.
    path: String,
    action: String,
}

/// The names of the files that the stream has committed to `folder`. No two of its files have the
/// same name.
pub(super) fn committed_names(storage: &dyn Storage, folder: &str) -> Result<HashSet<String>> {
    let log = join(folder, SPARK_STREAM_LOG);
    let mut batches: Vec<(u64, String)> = storage
        .child_names(&log)?
        .into_iter()
        .filter_map(|name| Some((name.trim_end_matches(".compact").parse().ok()?, name)))
        .collect();
    batches.sort();
    let last_compacted = batches
        .iter()
        .rposition(|(_, name)| name.ends_with(".compact"))
        .unwrap_or(0);

    let mut names = HashSet::new();
    for (_, name) in &batches[last_compacted..] {
        let path = join(&log, name);
        let unreadable = |why: String| {
            Error::refused(format!("this part of a stream's log {why}")).in_file(&path)
        };
        let content = match storage.file(&path)? {
            Some(file) => storage.read(&file)?,
            None => None,
        };
        let content =
            content.ok_or_else(|| unreadable("has just been removed; run the job again".into()))?;
        let entries = content
            .strip_prefix(b"v1")
            .ok_or_else(|| unreadable("is not of version 1".into()))?;
        for entry in serde_json::Deserializer::from_slice(entries).into_iter::<LogEntry>() {
            let entry = entry.map_err(|cause| unreadable(format!("is damaged: {cause}")))?;
            let name = file_name(&entry.path).to_owned();
            if entry.action == "add" {
                names.insert(name);
            } else {
                names.remove(&name);
            }
        }
    }
    Ok(names)
}
