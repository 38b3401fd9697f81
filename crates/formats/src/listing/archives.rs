//! Zip archives as folders: a listing has their members in their place.

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    Error, FileInfo, Result, Source,
    paths::{beneath, has_extension, is_web},
    storage::{Entry, for_path, names::is_hidden},
};

/// An archive may always expand to this size.
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;
/// Deflate makes real tables up to about 50 times smaller, and nothing over 1,032 times.
const DEFAULT_MAX_EXPANSION: u64 = 200;

/// Which members of its archives a listing takes.
#[derive(Clone)]
pub(crate) struct Archives {
    /// What the path says after the archive's name, as `2024/*.csv` in `all.zip/2024/*.csv`. It is
    /// empty if all members are wanted.
    inner_path: String,
    max_expansion: u64,
}

impl Archives {
    /// Divides `path` where it enters an archive. Returns the part that storage can list.
    pub fn along(path: &str, max_expansion: Option<u64>) -> Result<(&str, Self)> {
        let mut archives = Self {
            inner_path: String::new(),
            max_expansion: max_expansion.unwrap_or(DEFAULT_MAX_EXPANSION),
        };
        let without_query = match path.split_once('?') {
            Some((address, _)) if is_web(path) => address,
            _ => path,
        };
        for (slash, _) in without_query.match_indices('/') {
            let outer = &path[..slash];
            let is_host = outer
                .rsplit_once("://")
                .is_some_and(|(_, rest)| !rest.contains('/'));
            if has_extension(outer, "zip")
                && !is_host
                && !matches!(for_path(outer)?.entry(outer)?, Some(Entry::Folder))
            {
                archives.inner_path = path[slash..].trim_matches('/').to_owned();
                return Ok((outer, archives));
            }
        }
        Ok((path, archives))
    }

    /// `files`, with each archive replaced by its members. An archive inside another stays a file.
    pub fn expand(&self, files: Vec<FileInfo>) -> Result<Vec<FileInfo>> {
        let mut expanded = Vec::with_capacity(files.len());
        for file in files {
            if has_extension(&file.path, "zip") && file.is_file && !file.is_member() {
                let members = self.members(&file);
                expanded.extend(members.map_err(|error| error.in_file(&file.path))?);
            } else {
                expanded.push(file);
            }
        }
        Ok(expanded)
    }

    fn members(&self, archive: &FileInfo) -> Result<Vec<FileInfo>> {
        // A name that is no valid pattern can still be taken literally.
        let glob = GlobBuilder::new(&super::name_rules::with_any_case_of_extension(
            &self.inner_path,
        ))
        .literal_separator(true)
        .build();
        let pattern = glob.ok().map(|glob| glob.compile_matcher());
        let members: Vec<FileInfo> = Source::new(archive.clone())
            .files()?
            .iter()
            .map(|member| member.info().clone())
            .filter(|member| self.takes(beneath(&archive.path, &member.path), pattern.as_ref()))
            .collect();

        let size = members.iter().map(|member| member.size);
        let size = size.fold(0, u64::saturating_add);
        if size > ALWAYS_ALLOWED_BYTES && size / archive.size.max(1) >= self.max_expansion {
            return Err(Error::refused(format!(
                "the archive would expand to {}, which is over {} times its size; if you trust it, \
                 raise the option max_expansion",
                bytesize::ByteSize(size),
                self.max_expansion
            )));
        }
        Ok(members)
    }

    /// Whether the inner path selects the member `name`, or a folder above it.
    fn takes(&self, name: &str, pattern: Option<&GlobMatcher>) -> bool {
        if name == self.inner_path {
            return true;
        }
        let folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        let is_named = |path: &str| {
            path == self.inner_path || pattern.is_some_and(|pattern| pattern.is_match(path))
        };
        !name.split('/').any(is_hidden)
            && (self.inner_path.is_empty() || folders.chain([name]).any(is_named))
    }
}
