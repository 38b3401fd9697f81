//! Which of the names in a folder are data.

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    Error, Result,
    paths::file_name,
    storage::{
        Child, FileInfo,
        names::{is_bookkeeping, is_hidden, is_partition},
    },
};

/// Where a listing departs from the usual rule, which takes every name at any depth that is not hidden.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameRules {
    /// Whether a name such as `__init__.py` is data.
    pub keeps_underscored: bool,
    /// Whether the files in a subfolder count only if that is a partition, or lies inside one.
    pub skips_plain_folders: bool,
    /// A glob that the name of each file must match.
    pub file_pattern: Option<String>,
}

/// What lies between a folder and the one that the user's path names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nesting {
    /// The path names this very folder, or one inside it.
    Named,
    InPlainFolders,
    /// This folder, or one on the way to it, is a partition.
    InPartition,
}

impl Nesting {
    /// The nesting of the subfolder `name`, which the path does not name.
    pub fn of_subfolder(self, name: &str) -> Self {
        if self == Self::InPartition || is_partition(name) {
            Self::InPartition
        } else {
            Self::InPlainFolders
        }
    }
}

impl NameRules {
    /// Keeps the `children` whose names match the glob `segment`. Hidden names match only a segment
    /// that looks hidden itself.
    pub(super) fn retain_matches(&self, children: &mut Vec<Child>, segment: &str) -> Result<()> {
        let glob = matcher(segment)?;
        let is_shown = |name: &str| {
            if self.keeps_underscored && name.starts_with('_') {
                !is_bookkeeping(name)
            } else {
                !is_hidden(name)
            }
        };
        children.retain(|Child { name, .. }| {
            glob.is_match(name) && (is_shown(name) || is_hidden(segment))
        });
        Ok(())
    }

    /// Keeps those `files` of one folder that are data.
    pub(super) fn retain_files(&self, files: &mut Vec<FileInfo>, nesting: Nesting) -> Result<()> {
        if self.skips_plain_folders && nesting == Nesting::InPlainFolders {
            files.clear();
        }
        if let Some(pattern) = &self.file_pattern {
            let glob = matcher(pattern)?;
            files.retain(|file| glob.is_match(file_name(&file.path)));
        }
        Ok(())
    }
}

fn matcher(segment: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(&with_any_case_of_extension(segment)).build();
    Ok(glob.map_err(Error::refused)?.compile_matcher())
}

/// `pattern` with an extension that matches in any case, so that `*.csv` does not leave out `MARCH.CSV`.
pub(super) fn with_any_case_of_extension(pattern: &str) -> String {
    let is_in_extension = |character: char| character.is_ascii_alphanumeric() || character == '.';
    let plain_end = pattern.trim_end_matches(is_in_extension).len();
    let start = pattern[plain_end..]
        .find('.')
        .map_or(pattern.len(), |dot| plain_end + dot);
    let (stem, extension) = pattern.split_at(start);
    let in_any_case = extension.chars().map(|character| {
        format!(
            "[{}{}]",
            character.to_ascii_lowercase(),
            character.to_ascii_uppercase()
        )
    });
    stem.to_owned() + &String::from_iter(in_any_case)
}
