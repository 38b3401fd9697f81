//! From a file, a folder or a glob to the files that it names.

use globset::GlobBuilder;

use super::{Entry, FileInfo, Storage, for_path};
use crate::{Error, Result};

/// Folders whose raw files include rows that the table has deleted.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta"), (".hoodie", "Hudi")];

/// The files at `path`, in natural order (`part-2` before `part-10`). There is at least one.
///
/// A path that exists is taken literally, so `report [final].csv` needs no escaping.
pub(crate) fn list(path: &str) -> Result<Vec<FileInfo>> {
    let mut walk = Walk { storage: for_path(path)?, files: Vec::new() };
    let why_empty = if let Some(entry) = walk.storage.entry(path)? {
        walk.take(path, entry)?;
        "the folder holds no data files"
    } else if is_pattern(path) {
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        walk.matches(if path.starts_with('/') { "/" } else { "" }, &segments)?;
        "no file matches this pattern"
    } else {
        "no such file or folder"
    };
    if walk.files.is_empty() {
        return Err(Error::refused(why_empty).in_file(path));
    }
    walk.files.sort_by(|a, b| natord::compare(&a.path, &b.path).then_with(|| a.path.cmp(&b.path)));
    walk.files.dedup();
    Ok(walk.files)
}

struct Walk {
    storage: &'static dyn Storage,
    files: Vec<FileInfo>,
}

impl Walk {
    fn take(&mut self, path: &str, entry: Entry) -> Result<()> {
        if let Entry::File(file) = entry {
            self.files.push(file);
            return Ok(());
        }
        for name in self.storage.names(path)? {
            if let Some((_, kind)) = TABLE_LOGS.iter().find(|(log, _)| *log == name) {
                let why = format!("this is a {kind} table, whose files include deleted rows; it is not supported");
                return Err(Error::refused(why).in_file(path));
            }
            if !is_hidden(&name) {
                self.matches(&join(path, &name), &[])?;
            }
        }
        Ok(())
    }

    fn matches(&mut self, path: &str, pattern: &[&str]) -> Result<()> {
        let entry = if path.is_empty() { Some(Entry::Folder) } else { self.storage.entry(path)? };
        let (segment, rest) = match (entry, pattern.split_first()) {
            (Some(entry), None) => return self.take(path, entry),
            (Some(Entry::Folder), Some((segment, rest))) => (*segment, rest),
            _ => return Ok(()),
        };
        if !is_pattern(segment) || self.storage.entry(&join(path, segment))?.is_some() {
            return self.matches(&join(path, segment), rest);
        }
        let any_depth = segment == "**";
        if any_depth {
            self.matches(path, rest)?;
        }
        let glob = GlobBuilder::new(segment).build().map_err(Error::refused)?.compile_matcher();
        for name in self.storage.names(path)? {
            if glob.is_match(&name) && (!is_hidden(&name) || is_hidden(segment)) {
                self.matches(&join(path, &name), if any_depth { pattern } else { rest })?;
            }
        }
        Ok(())
    }
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

/// Markers, checksums, editors' leftovers and unfinished copies. `_id=3` is a partition folder.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
        || [".tmp", "._COPYING_", "~"].iter().any(|end| name.ends_with(end))
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}
