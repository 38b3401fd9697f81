//! Listing what is at an output's place already, and checking that it is no other system's table.

use crate::{
    Error, FileInfo, Result,
    error::unless_denied,
    journal::{Claim, Journal},
    listing::table_at,
    paths::{beneath, file_name, is_remote, join, parent},
    storage::{
        self, Child, Entry, STAGING, Storage, in_parallel, is_link,
        names::{JOURNAL, PENDING, SUCCESS, is_hidden, is_partition, is_unfinished},
    },
};

/// Where Spark and Hadoop leave the parts of a job that has not committed.
pub(super) const TEMPORARY: &str = "_temporary";

/// The contents of an output folder and of its partition folders. Journals are not among them.
#[derive(Default)]
pub(super) struct OutputListing {
    pub folder: String,
    /// Whether the folder itself has `_SUCCESS`.
    pub has_success: bool,
    /// Data and hidden files, but for the folder's own `_SUCCESS`.
    pub files: Vec<FileInfo>,
    /// The relative paths of the links to folders, and of the folders that are no partitions. None
    /// is looked into.
    pub other_folders: Vec<String>,
    /// The partition folders that have been written as outputs of their own, and have a journal or
    /// a list of parts.
    pub inner_outputs: Vec<String>,
    /// The claims in the journals of the inner outputs.
    pub inner_claims: Vec<Claim>,
    /// The folders in which jobs have staged something [beside](super::beside) its place.
    pub with_staging: Vec<String>,
}

impl OutputListing {
    /// Lists `folder` and its partition folders, a level at a time.
    pub fn of(folder: &str) -> Result<Self> {
        let storage = storage::for_path(folder)?;
        let mut listing = Self {
            folder: folder.to_owned(),
            ..Self::default()
        };
        let mut level = vec![folder.to_owned()];
        while !level.is_empty() {
            let visit = |inner: &String| visit(&*storage, folder, inner);
            let visits = in_parallel(&std::mem::take(&mut level), is_remote(folder), visit)?;
            for Visit {
                contents,
                subfolders,
            } in visits
            {
                listing.merge(contents);
                level.extend(subfolders);
            }
        }
        Ok(listing)
    }

    /// Adds the contents of one more folder.
    fn merge(&mut self, other: Self) {
        self.has_success |= other.has_success;
        self.files.extend(other.files);
        self.other_folders.extend(other.other_folders);
        self.inner_outputs.extend(other.inner_outputs);
        self.inner_claims.extend(other.inner_claims);
        self.with_staging.extend(other.with_staging);
    }

    /// The path of a listed file, relative to the folder.
    pub fn name<'a>(&self, file: &'a FileInfo) -> &'a str {
        beneath(&self.folder, &file.path)
    }

    /// Whether a reader takes `file` for data.
    pub fn is_data(&self, file: &FileInfo) -> bool {
        !self.name(file).split('/').any(is_hidden) && !is_unfinished(file_name(&file.path))
    }

    /// The files that a reader takes for data.
    pub fn data(&self) -> impl Iterator<Item = &FileInfo> {
        self.files.iter().filter(|file| self.is_data(file))
    }

    /// Whether the folder holds data, or the mark of a finished job.
    pub fn is_output(&self) -> bool {
        self.has_success || self.data().next().is_some() || !self.other_folders.is_empty()
    }
}

/// The result of listing one folder.
struct Visit {
    /// What lies directly in the folder.
    contents: OutputListing,
    /// The folders in it that are to be listed too.
    subfolders: Vec<String>,
}

/// Lists `folder`, which is the output folder `top` or lies inside it.
fn visit(storage: &dyn Storage, top: &str, folder: &str) -> Result<Visit> {
    let mut contents = OutputListing::default();
    let mut subfolders = Vec::new();
    let is_top = folder == top;
    let mut children = storage.children(folder)?;
    let mut is_inner_output = !is_top
        && children
            .iter()
            .any(|child| child.name == JOURNAL || child.name == PENDING);
    if is_inner_output {
        // A commit that ends between the first listing and the look at the claims would be seen
        // only in part.
        contents.inner_claims = Journal::of(folder)?.claims()?;
        children = storage.children(folder)?;
    }

    let is_temporary = beneath(top, folder)
        .split('/')
        .any(|name| name == TEMPORARY);
    for Child { name, entry } in children {
        let path = join(folder, &name);
        if name == JOURNAL {
            continue;
        }
        match storage.resolve_entry(&path, entry)? {
            Some(Entry::File(_)) if is_top && name == SUCCESS => contents.has_success = true,
            Some(Entry::File(file)) => {
                is_inner_output |= name == SUCCESS && file.size > 0;
                contents.files.push(file);
            }
            Some(Entry::Folder) if name.starts_with(STAGING) => {
                contents.with_staging.push(folder.to_owned())
            }
            Some(Entry::Folder) => {
                let is_wanted =
                    is_temporary || name == TEMPORARY || (is_partition(&name) && !is_hidden(&name));
                if is_wanted && !is_link(&path) {
                    subfolders.push(path);
                } else if !is_temporary
                    && !is_hidden(&name)
                    && !unless_denied(storage.children(&path))?.is_empty()
                {
                    contents.other_folders.push(beneath(top, &path).to_owned());
                }
            }
            None => {}
        }
    }
    if is_inner_output {
        contents.inner_outputs.push(folder.to_owned());
    }
    Ok(Visit {
        contents,
        subfolders,
    })
}

/// Fails if `folder` is a Delta, Iceberg or Hudi table or a Spark stream's output, or lies inside
/// one. Only the table's log says what its data is.
pub(super) fn check_outside_tables(folder: &str) -> Result<()> {
    let storage = storage::for_path(folder)?;
    let mut folders = vec![folder];
    let mut above = parent(folder);
    while above.len() > 1 && !above.ends_with(":/") {
        folders.push(above);
        above = parent(above);
    }

    let kinds = in_parallel(&folders, is_remote(folder), |folder| {
        kind_of_table(&*storage, folder)
    })?;
    for (table, kind) in folders.iter().zip(kinds) {
        if let Some(kind) = kind {
            return Err(Error::refused(format!(
                "{table} is {kind} table with a log of its own, so its files will not be changed"
            )));
        }
    }
    Ok(())
}

/// The kind of table or stream output whose top is `folder`, worded for a message. What may not be
/// looked at counts as absent.
fn kind_of_table(storage: &dyn Storage, folder: &str) -> Result<Option<&'static str>> {
    let stream_log = format!("{}/", join(folder, "_spark_metadata"));
    if unless_denied(storage.entry(&stream_log))?.is_some() {
        return Ok(Some("a Spark stream's"));
    }
    Ok(unless_denied(table_at(storage, folder))?.map(|kind| kind.wording))
}
