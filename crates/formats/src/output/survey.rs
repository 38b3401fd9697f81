//! What is at an output's place already.

use crate::{
    Error, FileInfo, Result,
    error::unless_denied,
    hive,
    journal::{Claim, JOURNAL, Journal, legacy::PENDING},
    storage::{
        self, Entry, STAGING, Storage, beneath, file_name, in_parallel, is_link, is_remote, join,
        names::{SUCCESS, is_hidden, is_unfinished},
        parent, table_kind,
    },
};

/// Where Spark and Hadoop leave the parts of a job that has not committed.
pub(super) const TEMPORARY: &str = "_temporary";

/// The contents of an output folder and of its partition folders. Journals are not among them.
#[derive(Default)]
pub(super) struct Survey {
    pub folder: String,
    pub has_success: bool,
    /// Data and hidden files, but for the folder's own `_SUCCESS`.
    pub files: Vec<FileInfo>,
    /// The relative paths of the links to folders, and of the folders that are no partitions. None
    /// is looked into.
    pub other_folders: Vec<String>,
    /// The partition folders that have been written as outputs of their own, and have a journal or
    /// a list of parts.
    pub inner_outputs: Vec<String>,
    /// The claims in their journals.
    pub inner_claims: Vec<Claim>,
    /// The folders in which jobs have staged something [beside](super::beside) its place.
    pub with_staging: Vec<String>,
}

impl Survey {
    pub fn take(folder: &str) -> Result<Self> {
        let storage = storage::for_path(folder)?;
        let mut survey = Self {
            folder: folder.to_owned(),
            ..Self::default()
        };
        let mut level = vec![folder.to_owned()];
        while !level.is_empty() {
            let visit = |inner: &String| visit(&*storage, folder, inner);
            let visits = in_parallel(&std::mem::take(&mut level), is_remote(folder), visit)?;
            for (found, deeper) in visits {
                survey.has_success |= found.has_success;
                survey.files.extend(found.files);
                survey.other_folders.extend(found.other_folders);
                survey.inner_outputs.extend(found.inner_outputs);
                survey.inner_claims.extend(found.inner_claims);
                survey.with_staging.extend(found.with_staging);
                level.extend(deeper);
            }
        }
        Ok(survey)
    }

    /// The path of one of its files inside the folder.
    pub fn name<'a>(&self, file: &'a FileInfo) -> &'a str {
        beneath(&self.folder, &file.path)
    }

    /// Whether a reader takes `file` for data.
    pub fn is_data(&self, file: &FileInfo) -> bool {
        !self.name(file).split('/').any(is_hidden) && !is_unfinished(file_name(&file.path))
    }

    pub fn data(&self) -> impl Iterator<Item = &FileInfo> {
        self.files.iter().filter(|file| self.is_data(file))
    }

    /// Whether it holds data, or the mark of a finished job.
    pub fn is_output(&self) -> bool {
        self.has_success || self.data().next().is_some() || !self.other_folders.is_empty()
    }
}

/// What lies directly in `folder`, and the folders in it that are to be surveyed too.
fn visit(storage: &dyn Storage, top: &str, folder: &str) -> Result<(Survey, Vec<String>)> {
    let mut found = Survey::default();
    let mut deeper = Vec::new();
    let is_top = folder == top;
    let mut children = storage.children(folder)?;
    let mut is_inner_output = !is_top
        && children
            .iter()
            .any(|(name, _)| name == JOURNAL || name == PENDING);
    if is_inner_output {
        // A commit that ends between the first listing and the look at the claims would be seen
        // only in part.
        found.inner_claims = Journal::of(folder)?.claims()?;
        children = storage.children(folder)?;
    }
    let is_temporary = beneath(top, folder)
        .split('/')
        .any(|name| name == TEMPORARY);
    for (name, listed) in children {
        let path = join(folder, &name);
        if name == JOURNAL {
            continue;
        }
        match storage.settle(&path, listed)? {
            Some(Entry::File(_)) if is_top && name == SUCCESS => found.has_success = true,
            Some(Entry::File(file)) => {
                is_inner_output |= name == SUCCESS && file.size > 0;
                found.files.push(file);
            }
            Some(Entry::Folder) if name.starts_with(STAGING) => {
                found.with_staging.push(folder.to_owned())
            }
            Some(Entry::Folder) => {
                let is_wanted = is_temporary
                    || name == TEMPORARY
                    || (hive::is_partition(&name) && !is_hidden(&name));
                if is_wanted && !is_link(&path) {
                    deeper.push(path);
                } else if !is_temporary
                    && !is_hidden(&name)
                    && !unless_denied(storage.children(&path))?.is_empty()
                {
                    found.other_folders.push(beneath(top, &path).to_owned());
                }
            }
            None => {}
        }
    }
    if is_inner_output {
        found.inner_outputs.push(folder.to_owned());
    }
    Ok((found, deeper))
}

/// Fails if `folder` is a Delta, Iceberg or Hudi table or a Spark stream's output, or lies inside
/// one. Only the table's log says what its data is.
pub(super) fn check_outside_tables(folder: &str) -> Result<()> {
    let storage = storage::for_path(folder)?;
    let mut folders = vec![folder];
    while let above = parent(folders[folders.len() - 1])
        && above.len() > 1
        && !above.ends_with(":/")
    {
        folders.push(above);
    }
    let kind = |folder: &&str| {
        let has = |name: &str| {
            Ok(storage
                .entry(&format!("{}/", join(folder, name)))?
                .is_some())
        };
        let is_sparks_sink = unless_denied(has("_spark_metadata"))?;
        unless_denied(if is_sparks_sink {
            Ok(Some("a Spark stream's"))
        } else {
            table_kind(&*storage, folder, &has)
        })
    };
    let kinds = in_parallel(&folders, is_remote(folder), kind)?;
    match folders
        .iter()
        .zip(kinds)
        .find_map(|(table, kind)| Some((table, kind?)))
    {
        Some((table, kind)) => Err(Error::refused(format!(
            "{table} is {kind} table with a log of its own, so its files will not be changed"
        ))),
        None => Ok(()),
    }
}
