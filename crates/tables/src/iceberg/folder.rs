//! Finding the current metadata file in a table's folder.
//!
//! A table without a catalog commits by creating the file `v<N>.metadata.json`, so the last of those is
//! current. It then notes the number in `version-hint.text`, which may therefore lag. A table with a catalog
//! writes `<N>-<uuid>.metadata.json` and then asks the catalog to point to it. That may fail, so the newest
//! such file need not be current.

use fatwood_formats::{Error, Result, table::store};

/// How the names of metadata files end.
pub(super) const METADATA_SUFFIXES: [&str; 3] =
    [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];
const HINT: &str = "version-hint.text";
const MAX_HINT_BYTES: u64 = 1024;
/// How many candidates an error lists.
const SHOWN_CANDIDATES: usize = 5;

/// A metadata file.
struct Candidate {
    path: String,
    /// The file's name, without its suffix.
    stem: String,
    /// The number that the name starts with, after any `v`.
    version: Option<u64>,
    /// Whether the name is `v<N>`, so that the file's existence is its commit.
    is_committed: bool,
}

/// The path of the metadata to read for `location`, which is a metadata file or a table's folder.
pub(super) fn current_metadata(location: &str) -> Result<String> {
    if stem(&location.to_lowercase()).is_some() {
        return Ok(location.to_owned());
    }
    let folder = format!("{location}/metadata");
    // The hint is read first, so that it is never ahead of the listing.
    let hint = read_hint(&folder)?;
    let files = store::files_in(&folder, &|name| {
        stem(name).is_some() && !name.starts_with('.')
    })?;
    let mut candidates = Vec::from_iter(files.into_iter().map(|file| Candidate::new(file.path)));
    candidates.sort_by_key(|candidate| candidate.version);
    if candidates.is_empty() {
        return Err(Error::refused(
            "this is not an Iceberg table, since it has no file metadata/*.metadata.json",
        ));
    }

    match choose(&candidates, hint.as_deref()) {
        Some(current) => Ok(current.path.clone()),
        None => Err(undecided(&candidates, hint.as_deref())),
    }
}

/// The name of a metadata file without its suffix. `None` for any other file.
fn stem(name: &str) -> Option<&str> {
    let mut suffixes = METADATA_SUFFIXES.iter();
    suffixes.find_map(|suffix| name.strip_suffix(suffix))
}

fn read_hint(folder: &str) -> Result<Option<String>> {
    let path = format!("{folder}/{HINT}");
    if store::find(&path)?.is_none_or(|file| file.size > MAX_HINT_BYTES) {
        return Ok(None);
    }
    let bytes = store::read(&path)?.unwrap_or_default();
    let hint = String::from_utf8_lossy(&bytes).trim().to_owned();
    Ok((!hint.is_empty()).then_some(hint))
}

/// The current one of `candidates`, which are in the order of their versions, if the folder tells.
fn choose<'a>(candidates: &'a [Candidate], hint: Option<&str>) -> Option<&'a Candidate> {
    let last = candidates.last()?;
    let numbered = || candidates.iter().filter(|other| other.version.is_some());
    let is_alone_in_version = |candidate: &Candidate| {
        let peers = numbered().filter(|other| other.version == candidate.version);
        peers.count() <= 1
    };
    if !is_alone_in_version(last) {
        return None;
    }

    // A table that has both kinds of name has been handed to a catalog.
    if numbered().any(|candidate| candidate.is_committed) {
        let hinted = hint.and_then(|hint| hint.parse::<u64>().ok());
        let is_complete = hinted <= last.version;
        let is_all_committed = numbered().all(|candidate| candidate.is_committed);
        return (is_complete && is_all_committed).then_some(last);
    }

    let Some(hint) = hint else {
        return (candidates.len() == 1).then_some(last);
    };
    // A later file than the hinted one may or may not have been committed.
    let hinted = candidates.iter().find(|candidate| candidate.is(hint))?;
    (hinted.version == last.version).then_some(hinted)
}

/// The error that asks the user which of `candidates` is meant.
fn undecided(candidates: &[Candidate], hint: Option<&str>) -> Error {
    let newest = candidates.iter().rev().take(SHOWN_CANDIDATES);
    let mut listed = Vec::from_iter(newest.map(|candidate| store::shown(&candidate.path)));
    if candidates.len() > SHOWN_CANDIDATES {
        let others = candidates.len() - SHOWN_CANDIDATES;
        listed.push(format!("and {others} older ones"));
    }
    let reason = match hint {
        Some(hint) => format!("its {HINT} says {hint:?}, which its files do not bear out"),
        None => format!("it has no {HINT}"),
    };
    Error::refused(format!(
        "the folder does not say which of this Iceberg table's metadata is current ({reason}). Read the \
         table through its catalog, or give the path of one of these files in place of the folder's:\n  {}",
        listed.join("\n  ")
    ))
}

impl Candidate {
    fn new(path: String) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default();
        let stem = stem(name).unwrap_or(name).to_owned();
        let committed = stem.strip_prefix('v').and_then(|rest| rest.parse().ok());
        let proposed = || stem.split('-').next()?.parse().ok();
        Self {
            version: committed.or_else(proposed),
            is_committed: committed.is_some(),
            stem,
            path,
        }
    }

    /// Whether `hint` names this file, by its number or its name.
    fn is(&self, hint: &str) -> bool {
        let name = hint.rsplit('/').next().unwrap_or(hint);
        let name = stem(name).unwrap_or(name);
        let has_number = name
            .parse()
            .is_ok_and(|number| self.version == Some(number));
        has_number || self.stem == name || self.stem.strip_prefix('v') == Some(name)
    }
}
