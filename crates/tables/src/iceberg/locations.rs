//! From the paths that a table's records hold to where the files are.
//!
//! Those paths are absolute. In a table that has been moved or copied they still name the old place.

use fatwood_formats::{Result, table::store};

/// Resolves the paths of one table. The default takes them as they are.
#[derive(Default)]
pub(super) struct Locations {
    /// The folders that the table was written in, if it is no longer there.
    old_roots: Vec<String>,
    /// The folder that it is in now.
    root: String,
    /// Where its metadata has been read from. It is empty for a catalog on this machine.
    metadata_path: String,
}

impl Locations {
    /// The locations of a table that has not moved, and whose metadata has been read from `metadata_path`.
    pub fn as_they_are(metadata_path: &str) -> Self {
        Self {
            metadata_path: metadata_path.to_owned(),
            ..Self::default()
        }
    }

    /// The locations of a table that states `location`, and whose metadata has been read from
    /// `metadata_path`. It counts as moved if `manifest`, a path from that metadata, is found beside it.
    pub fn new(location: &str, metadata_path: &str, manifest: &str) -> Result<Self> {
        let unmoved = || Self::as_they_are(metadata_path);
        let folder = metadata_path.rsplit_once('/').map(|(folder, _)| folder);
        let Some(root) = folder.and_then(|folder| folder.strip_suffix("/metadata")) else {
            return Ok(unmoved());
        };

        let mut old_roots = vec![plain(location).trim_end_matches('/').to_owned()];
        if let Some((above, _)) = plain(manifest).rsplit_once("/metadata/") {
            old_roots.insert(0, above.to_owned());
        }
        if old_roots[0] == plain(root) {
            return Ok(unmoved());
        }
        let moved = Self {
            old_roots,
            root: root.to_owned(),
            ..unmoved()
        };
        match moved.beneath_root(&plain(manifest)) {
            Some(path) if store::find(&path)?.is_some() => Ok(moved),
            _ => Ok(unmoved()),
        }
    }

    /// Where the file is that the table's records call `path`.
    pub fn resolve(&self, path: &str) -> Result<String> {
        let path = plain(path);
        if let Some(moved) = self.beneath_root(&path) {
            return Ok(moved);
        }
        store::check_reach(&self.metadata_path, &path)?;
        store::absolute(&path)
    }

    /// The new place of `path`, if it has moved with the table.
    fn beneath_root(&self, path: &str) -> Option<String> {
        let mut old_roots = self.old_roots.iter();
        let rest = old_roots.find_map(|old| path.strip_prefix(old)?.strip_prefix('/'))?;
        Some(format!("{}/{rest}", self.root))
    }
}

/// One spelling for the several that Hadoop has. These are no true URLs: a `%` stands for itself.
fn plain(path: &str) -> String {
    if let Some(key) = path.strip_prefix("s3a://").or(path.strip_prefix("s3n://")) {
        return format!("s3://{key}");
    }
    let mut schemes = ["file://localhost", "file://", "file:"].iter();
    let local = schemes.find_map(|scheme| path.strip_prefix(scheme));
    local.unwrap_or(path).trim_start_matches("./").to_owned()
}
