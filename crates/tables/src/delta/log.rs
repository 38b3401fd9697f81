//! A table's log: where it is, its commits, and the states that the kernel makes of them.

use std::{iter, path::Path};

use delta_kernel::{
    FilteredEngineData, KernelError, Snapshot, SnapshotRef,
    engine::arrow_utils::to_json_bytes,
    history_manager::{HistoryCommitType, latest_version_as_of},
};
use fatwood_formats::{Error, FileInfo, Result, table::store};
use serde::de::DeserializeOwned;
use url::Url;

use super::{
    actions::{self, Action},
    engine::{Stores, from_kernel, path_of},
};

pub(super) const LOG_FOLDER: &str = "_delta_log";

/// The log of the table in one folder, which need not exist.
#[derive(Clone)]
pub(super) struct Log {
    /// The table's folder, ending in a slash.
    pub root: Url,
}

/// The error for a folder without a log.
pub(super) fn no_table() -> Error {
    Error::refused(format!(
        "this is no Delta table, since it has no commit in a folder {LOG_FOLDER}"
    ))
}

/// The kernel's `rows` as values of ours.
pub(super) fn parse_rows<T: DeserializeOwned>(rows: FilteredEngineData) -> Result<Vec<T>> {
    actions::parse_lines(&to_json_bytes(iter::once(Ok(rows))).map_err(from_kernel)?)
}

impl Log {
    pub fn at(location: &str) -> Result<Self> {
        let location = store::absolute(location)?;
        let invalid = || Error::refused("this is no place for a table");
        let root = match location.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                let mut url =
                    Url::parse(&format!("{scheme}://{bucket}/")).map_err(Error::refused)?;
                let names = key.split('/').filter(|name| !name.is_empty());
                url.path_segments_mut()
                    .map_err(|()| invalid())?
                    .pop_if_empty()
                    .extend(names.chain([""]));
                url
            }
            _ => {
                Url::from_directory_path(real_path(Path::new(&location))).map_err(|()| invalid())?
            }
        };
        let root = root.join("./").map_err(Error::refused)?;
        Ok(Self { root })
    }

    /// The table's folder, without a slash at its end.
    pub fn folder(&self) -> String {
        path_of(&self.root).trim_end_matches('/').to_owned()
    }

    pub fn log_folder(&self) -> String {
        format!("{}/{LOG_FOLDER}", self.folder())
    }

    /// The path of a file that an action names. That may lie outside the table's folder, as in a clone.
    pub fn resolve(&self, named: &str) -> Result<String> {
        let path = path_of(&self.root.join(named).map_err(Error::malformed)?);
        store::check_reach(&self.folder(), &path)?;
        Ok(path)
    }

    /// The table at `version`, or else at its latest. `None` if there is no table.
    pub fn state(&self, version: Option<u64>) -> Result<Option<SnapshotRef>> {
        let mut builder = Snapshot::builder_for(self.root.as_str());
        if let Some(version) = version {
            builder = builder.at_version(version);
        }
        let error = match builder.build(&Stores) {
            Ok(state) => return Ok(Some(state)),
            Err(error) => error,
        };

        let commits = self.commits()?;
        let (Some((first, _)), Some((last, _))) = (commits.first(), commits.last()) else {
            return match error {
                KernelError::EmptyLog
                | KernelError::MissingVersion(_)
                | KernelError::InvalidTableLocation(_) => Ok(None),
                other => Err(from_kernel(other)),
            };
        };
        match version {
            Some(version) if version < *first || version > *last => Err(Error::refused(format!(
                "there is no version {version}; the log has the versions {first} to {last}"
            ))),
            _ => Err(from_kernel(error)),
        }
    }

    /// The version that was the latest at a time, in milliseconds since 1970.
    pub fn version_at(&self, time: i64) -> Result<u64> {
        let latest = self.state(None)?.ok_or_else(no_table)?;
        match latest_version_as_of(&latest, &Stores, time, HistoryCommitType::Recreatable) {
            Ok(commit) => Ok(commit.version),
            Err(cause) => Err(Error::refused(format!(
                "the table has no version of that time, which DESCRIBE HISTORY shows ({cause})"
            ))),
        }
    }

    /// The version and the file of each commit that the log still has, with the oldest first.
    pub fn commits(&self) -> Result<Vec<(u64, FileInfo)>> {
        let version = |name: &str| name.strip_suffix(".json")?.parse::<u64>().ok();
        let files = store::files_in(&self.log_folder(), &|name| version(name).is_some())?;
        let numbered = |file: FileInfo| Some((version(file.path.rsplit('/').next()?)?, file));
        Ok(files.into_iter().filter_map(numbered).collect())
    }

    fn commit_path(&self, version: u64) -> String {
        format!("{}/{version:020}.json", self.log_folder())
    }

    /// The actions of one commit, if the log has it.
    pub fn read_commit(&self, version: u64) -> Result<Option<Vec<Action>>> {
        let path = self.commit_path(version);
        let parse = |content: bytes::Bytes| actions::parse_lines(&content);
        let actions = store::read(&path)?.map(parse).transpose();
        actions.map_err(|error| error.in_file(path))
    }

    /// Writes a commit, unless the version is taken. Returns whether it was written.
    pub fn write_commit(&self, version: u64, actions: &[Action]) -> Result<bool> {
        let mut content = Vec::new();
        for action in actions {
            serde_json::to_writer(&mut content, action).map_err(Error::refused)?;
            content.push(b'\n');
        }
        store::create_new(&self.commit_path(version), content)
    }

    /// Writes the checkpoint of `version`.
    pub fn write_checkpoint(&self, version: u64) -> Result<()> {
        let state = self.state(Some(version))?.ok_or_else(no_table)?;
        state
            .checkpoint(&Stores, None)
            .map(drop)
            .map_err(from_kernel)
    }
}

/// `path`, with the links resolved in as much of it as exists.
fn real_path(path: &Path) -> std::path::PathBuf {
    let resolved = |above: &Path| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    };
    path.ancestors()
        .find_map(resolved)
        .unwrap_or_else(|| path.into())
}
