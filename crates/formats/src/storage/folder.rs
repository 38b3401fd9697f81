//! Small files in one folder, as a catalog keeps them.

use std::sync::Arc;

use super::{Entry, Listing, Storage, for_path, is_remote, join};
use crate::{Error, Result, Source};

/// A folder on a disk or in a store. It need not exist yet.
pub struct Folder {
    storage: Arc<dyn Storage>,
    path: String,
}

impl Folder {
    /// It touches nothing.
    pub fn new(path: &str) -> Result<Self> {
        Ok(Self { storage: for_path(path)?, path: path.to_owned() })
    }

    /// A path that means the same from any working folder.
    pub fn absolute(path: &str) -> Result<String> {
        Ok(if is_remote(path) { path.to_owned() } else { std::path::absolute(path)?.to_string_lossy().into() })
    }

    /// Whether a file, a folder or a glob names any file that a reader would take.
    pub fn has_data(path: &str) -> Result<bool> {
        Ok(!Listing::new(path)?.pruned(&|_| true)?.files.is_empty())
    }

    /// What is directly inside it.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.storage.children(&self.path)?.into_iter().map(|(name, _)| name).collect())
    }

    /// All of a file.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        match self.storage.entry(&join(&self.path, name))? {
            Some(Entry::File(file)) => Source::new(file.clone()).read_range(0..file.size),
            _ => Err(Error::refused("the file is missing")),
        }
    }

    /// Writes a file in one step, unless it exists. Says whether it did.
    pub fn create(&self, name: &str, content: Vec<u8>) -> Result<bool> {
        self.storage.replace(&join(&self.path, name), content, None)
    }

    /// Deletes it with all that it holds. Links are not followed.
    pub fn remove(&self) -> Result<()> {
        if !is_remote(&self.path) {
            let removed = std::fs::remove_dir_all(self.path.trim_end_matches('/'));
            return removed.or_else(|error| {
                if error.kind() == std::io::ErrorKind::NotFound {
                    Ok(())
                } else {
                    Err(Error::from(error).in_file(&self.path))
                }
            });
        }
        let (mut folders, mut files) = (vec![self.path.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for (name, entry) in self.storage.children(&folder)? {
                if matches!(entry, Some(Entry::Folder)) { &mut folders } else { &mut files }.push(join(&folder, &name));
            }
        }
        self.storage.delete(&self.path, files)
    }
}
