//! Giving up a whole folder, as a table does that is dropped or replaced.

use std::{collections::HashSet, fs};

use super::{inside::litter, plan::check_known, survey::Survey};
use crate::{
    Error, Input, Result,
    journal::{JOURNAL, Journal, Lease, Proposal, Record},
    storage::{
        self, Listing, beneath, file_name, is_link, is_remote, join,
        names::{SUCCESS, is_hidden, is_part, is_unfinished},
    },
};

/// The data files of a folder, from which a job computes what is to replace it.
pub struct Baseline {
    folder: String,
    known: HashSet<String>,
}

impl Baseline {
    /// `input` is a whole folder, and has not been read yet.
    pub fn of(input: &Input) -> Result<Self> {
        let folder = input.path().to_owned();
        // What a reader has put off listing, it lists no earlier than this.
        let listed;
        let files = match input.is_listed_whole() {
            true => input.files(),
            false => {
                listed = Listing::new(&folder)?.whole(&folder)?.files;
                &listed
            }
        };
        Ok(Self {
            known: files
                .iter()
                .map(|file| beneath(&folder, &file.path).to_owned())
                .collect(),
            folder,
        })
    }

    /// Runs `replace` while no job can commit to the folder, unless one has added to it since.
    pub fn if_unchanged(&self, replace: &dyn Fn() -> Result<()>) -> Result<()> {
        Lease::take(Journal::of(&self.folder)?)?.commit(|| {
            let survey = Survey::take(&self.folder)?;
            check_known(survey.data().map(|file| survey.name(file)), &self.known)?;
            replace().map(|()| Proposal::Nothing)
        })
    }
}

/// The data files beneath `folder` that no engine has written as parts.
pub fn strangers_in(folder: &str) -> Result<Vec<String>> {
    let mut files = storage::for_path(folder)?.all_files(folder)?;
    files.retain(|path| is_stranger(folder, beneath(folder, path)));
    Ok(files)
}

fn is_stranger(folder: &str, name: &str) -> bool {
    let is_data = !name.split('/').any(is_hidden) && !is_unfinished(name);
    is_data && !is_part(file_name(name)) && !is_link(&join(folder, name))
}

/// Deletes a folder in one step as readers see it, but for any [strangers](strangers_in). Links are
/// not followed.
///
/// Says whether that is all. While any job has something in its journal, it must be removed again
/// later.
pub fn remove_folder(path: &str) -> Result<bool> {
    let folder = path.trim_end_matches('/');
    let storage = storage::for_path(path)?;
    if is_link(folder) {
        return fs::remove_file(folder)
            .map(|()| true)
            .map_err(|error| Error::from(error).in_file(folder));
    }
    if storage.entry(&format!("{folder}/"))?.is_none() {
        return Ok(true);
    }
    let journal = Journal::of(folder)?;
    let litter = litter(folder, &journal.recover()?)?;
    Lease::take(journal.clone())?.commit(|| {
        let mut record = Record::new();
        record.is_last = true;
        let files = storage.all_files(folder)?;
        let names = files.iter().map(|path| beneath(folder, path));
        let names =
            names.filter(|name| *name != SUCCESS && name.split('/').next() != Some(JOURNAL));
        let names = names.filter(|name| !is_stranger(folder, name));
        record.remove.extend(
            names
                .chain(litter.iter().map(String::as_str))
                .map(|name| (name.to_owned(), None)),
        );
        Ok(Proposal::Commit(record))
    })?;
    if !is_remote(folder) {
        remove_empty_folders(folder.as_ref());
    }
    Ok(journal.sight_jobs()?.is_empty())
}

fn remove_empty_folders(folder: &std::path::Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty_folders(&entry.path());
        }
    }
    let _ = fs::remove_dir(folder);
}
