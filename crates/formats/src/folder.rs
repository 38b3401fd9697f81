//! Small files in one folder, as a catalog keeps them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::Glob;

use crate::{
    Error, Result, Source,
    listing::Listing,
    paths::{self, is_remote, join},
    storage::{Creation, Entry, Storage, copy_permissions, for_path},
};

/// A folder on a disk or in a store. It need not exist yet.
pub struct Folder {
    storage: Arc<dyn Storage>,
    path: String,
}

impl Folder {
    /// The folder at `path`. This does not touch storage.
    pub fn new(path: &str) -> Result<Self> {
        let path = paths::without_file_scheme(path).into_owned();
        Ok(Self {
            storage: for_path(&path)?,
            path,
        })
    }

    /// A path that means the same from any working folder.
    pub fn absolute(path: &str) -> Result<String> {
        let path = &*paths::without_file_scheme(path);
        if is_remote(path) {
            return Ok(path.to_owned());
        }
        Ok(std::path::absolute(path)?.to_string_lossy().into())
    }

    /// Whether a file, a folder or a glob names any file that a reader would take.
    pub fn has_data(path: &str) -> Result<bool> {
        Ok(!Listing::new(path)?.pruned(&|_| true)?.files.is_empty())
    }

    /// Makes the folder, with the permissions of the one that it `replaces`. A store has neither
    /// permissions nor empty folders, so nothing happens there.
    pub fn make_like(&self, replaces: Option<&str>) -> Result<()> {
        if is_remote(&self.path) {
            return Ok(());
        }
        let in_folder = |error| Error::from(error).in_file(&self.path);
        std::fs::create_dir_all(&self.path).map_err(in_folder)?;
        if let Some(old) = replaces.map(Path::new)
            && old.exists()
        {
            copy_permissions(old, self.path.as_ref()).map_err(in_folder)?;
        }
        Ok(())
    }

    /// The names directly inside the folder.
    pub fn names(&self) -> Result<Vec<String>> {
        self.storage.child_names(&self.path)
    }

    /// The whole content of the file `name`.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        match self.storage.entry(&join(&self.path, name))? {
            Some(Entry::File(file)) => Source::new(file.clone()).read_range(0..file.size),
            _ => Err(Error::refused("the file is missing")),
        }
    }

    /// Writes a file in one step, unless it exists. Returns whether it was written.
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
        for (name, pattern) in segments(&self.path).iter().zip(segments(path)) {
            if pattern == "**" {
                break;
            }
            let matches = *name == pattern
                || Glob::new(&pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name));
            if !matches {
                return false;
            }
        }
        true
    }
}

/// The names on the way to `path`, with its links resolved and a store's scheme in one spelling.
fn segments(path: &str) -> Vec<String> {
    let resolved = match paths::url(path) {
        Some((scheme, rest)) => canonical_url(&scheme, rest),
        None => resolve_links(Path::new(path))
            .to_string_lossy()
            .into_owned(),
    };
    resolved
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A URL with one scheme for each kind of store, and without the account in its authority.
fn canonical_url(scheme: &str, rest: &str) -> String {
    let store = match scheme {
        "s3a" => "s3",
        "gcs" => "gs",
        "azure" | "abfs" | "abfss" => "az",
        other => other,
    };
    let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
    let bucket = authority.split('@').next().unwrap_or(authority);
    format!("{store}:/{bucket}/{key}")
}

/// `path`, with the links resolved in as much of it as exists.
fn resolve_links(path: &Path) -> PathBuf {
    for above in path.ancestors() {
        if let Ok(real) = above.canonicalize()
            && let Ok(rest) = path.strip_prefix(above)
        {
            return real.join(rest);
        }
    }
    path.into()
}
