//! Small files in one folder, as a catalog keeps them.

use std::{path::Path, sync::Arc};

use globset::Glob;

use super::{Creation, Entry, Listing, Storage, copy_permissions, for_path, is_remote, join};
use crate::{Error, Result, Source};

/// A folder on a disk or in a store. It need not exist yet.
pub struct Folder {
    storage: Arc<dyn Storage>,
    path: String,
}

impl Folder {
    /// It touches nothing.
    pub fn new(path: &str) -> Result<Self> {
        Ok(Self {
            storage: for_path(path)?,
            path: path.to_owned(),
        })
    }

    /// A path that means the same from any working folder.
    pub fn absolute(path: &str) -> Result<String> {
        Ok(if is_remote(path) {
            path.to_owned()
        } else {
            std::path::absolute(path)?.to_string_lossy().into()
        })
    }

    /// Whether a file, a folder or a glob names any file that a reader would take.
    pub fn has_data(path: &str) -> Result<bool> {
        Ok(!Listing::new(path)?.pruned(&|_| true)?.files.is_empty())
    }

    /// Makes it, with the permissions of the folder that it `replaces`. A store has neither those
    /// nor empty folders.
    pub fn make_like(&self, replaces: Option<&str>) -> Result<()> {
        if is_remote(&self.path) {
            return Ok(());
        }
        let made =
            std::fs::create_dir_all(&self.path).and_then(|()| match replaces.map(Path::new) {
                Some(old) if old.exists() => copy_permissions(old, self.path.as_ref()),
                _ => Ok(()),
            });
        made.map_err(|error| Error::from(error).in_file(&self.path))
    }

    /// What is directly inside it.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self
            .storage
            .children(&self.path)?
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }

    /// All of a file.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        match self.storage.entry(&join(&self.path, name))? {
            Some(Entry::File(file)) => Source::new(file.clone()).read_range(0..file.size),
            _ => Err(Error::refused("the file is missing")),
        }
    }

    /// Writes a file in one step, unless it exists. Says whether it did.
    ///
    /// A [`Lease`](crate::journal::Lease) tells beforehand whether the store heeds that condition.
    pub fn create(&self, name: &str, content: Vec<u8>) -> Result<bool> {
        match self.storage.create_new(&join(&self.path, name), content)? {
            Creation::Created => Ok(true),
            Creation::AlreadyThere => Ok(false),
            Creation::Unsupported => {
                Err(Error::refused("the store has no conditional writes").in_file(&self.path))
            }
        }
    }

    /// Whether `path`, which is a file, a folder or a glob, may name a file inside this folder.
    pub fn overlaps(&self, path: &str) -> bool {
        for (ours, theirs) in segments(&self.path).iter().zip(segments(path)) {
            if theirs == "**" {
                break;
            }
            if *ours != theirs
                && !Glob::new(&theirs).is_ok_and(|glob| glob.compile_matcher().is_match(ours))
            {
                return false;
            }
        }
        true
    }
}

/// The names on the way to `path`, with its links resolved and a store's scheme in one spelling.
fn segments(path: &str) -> Vec<String> {
    let resolved = match super::url(path) {
        Some((scheme, rest)) => {
            let store = match &*scheme {
                "s3a" => "s3",
                "gcs" => "gs",
                "azure" | "abfs" | "abfss" => "az",
                other => other,
            };
            let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
            format!(
                "{store}:/{}/{key}",
                bucket.split('@').next().unwrap_or(bucket)
            )
        }
        None => {
            let path = Path::new(path);
            let resolve = |above: &Path| {
                Some(
                    above
                        .canonicalize()
                        .ok()?
                        .join(path.strip_prefix(above).ok()?),
                )
            };
            path.ancestors()
                .find_map(resolve)
                .unwrap_or_else(|| path.into())
                .to_string_lossy()
                .into_owned()
        }
    };
    resolved
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(str::to_owned)
        .collect()
}
