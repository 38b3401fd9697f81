//! Giving up a whole folder, as a table does that is dropped or replaced.

use std::{collections::HashSet, fs};

use super::{inside::leftovers, listing::OutputListing, plan::check_known};
use crate::{
    Error, Input, Result,
    journal::{Journal, Lease, Proposal, Record},
    listing::Listing,
    paths::{beneath, file_name, is_remote, join},
    storage::{
        self, is_link,
        names::{JOURNAL, SUCCESS, is_hidden, is_part, is_unfinished},
    },
};

/// The data files of a folder, from which a job computes what is to replace it.
pub struct Baseline {
    folder: String,
    /// The relative paths of the data files.
    known: HashSet<String>,
}

impl Baseline {
    /// Notes the data files of `input`, which is a whole folder and has not been read yet.
    pub fn of(input: &Input) -> Result<Self> {
        let folder = input.path().to_owned();
        // What a reader has put off listing, it lists no earlier than this.
        let listed;
        let files = if input.is_listed_whole() {
            input.files()
        } else {
            listed = Listing::new(&folder)?.whole(&folder)?.files;
            &listed
        };
        let known = files
            .iter()
            .map(|file| beneath(&folder, &file.path).to_owned())
            .collect();
        Ok(Self { folder, known })
    }

    /// Runs `replace` while no job can commit to the folder, unless one has added to it since.
    pub fn if_unchanged(&self, replace: &dyn Fn() -> Result<()>) -> Result<()> {
        Lease::take(Journal::of(&self.folder)?)?.commit(|| {
            let listing = OutputListing::of(&self.folder)?;
            check_known(listing.data().map(|file| listing.name(file)), &self.known)?;
            replace()?;
            Ok(Proposal::Nothing)
        })
    }
}

/// The data files beneath `folder` that no engine has written as parts.
pub fn foreign_files_in(folder: &str) -> Result<Vec<String>> {
    let mut files = storage::for_path(folder)?.all_files(folder)?;
    files.retain(|path| is_foreign_data(folder, beneath(folder, path)));
    Ok(files)
}

/// Whether the file at the relative path `name` is data, and is neither an engine's part nor a
/// link.
fn is_foreign_data(folder: &str, name: &str) -> bool {
    let is_data = !name.split('/').any(is_hidden) && !is_unfinished(name);
    is_data && !is_part(file_name(name)) && !is_link(&join(folder, name))
}

/// Deletes a folder in one step as readers see it, but for any [strangers](foreign_files_in). Links are
/// not followed.
///
/// Returns whether the removal is complete. While any job has something in the folder's journal,
/// the folder must be removed again later.
pub fn remove_folder(path: &str) -> Result<bool> {
    let folder = path.trim_end_matches('/');
    let storage = storage::for_path(path)?;
    if is_link(folder) {
        fs::remove_file(folder).map_err(|error| Error::from(error).in_file(folder))?;
        return Ok(true);
    }
    if storage.entry(&format!("{folder}/"))?.is_none() {
        return Ok(true);
    }

    let journal = Journal::of(folder)?;
    let leftovers = leftovers(folder, &journal.recover()?)?;
    Lease::take(journal.clone())?.commit(|| {
        let mut record = Record::new();
        record.is_last = true;
        for path in storage.all_files(folder)? {
            let name = beneath(folder, &path);
            let is_in_journal = name.split('/').next() == Some(JOURNAL);
            if name != SUCCESS && !is_in_journal && !is_foreign_data(folder, name) {
                record.remove.insert(name.to_owned(), None);
            }
        }
        for name in &leftovers {
            record.remove.insert(name.clone(), None);
        }
        Ok(Proposal::Commit(record))
    })?;

    if !is_remote(folder) {
        remove_empty_folders(folder.as_ref());
    }
    Ok(journal.snapshot_jobs()?.is_empty())
}

/// Removes the local `folder` and the folders beneath it, as far as they hold no files.
fn remove_empty_folders(folder: &std::path::Path) {
    if let Ok(entries) = fs::read_dir(folder) {
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                remove_empty_folders(&entry.path());
            }
        }
    }
    let _ = fs::remove_dir(folder);
}
