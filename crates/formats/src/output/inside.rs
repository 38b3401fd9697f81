//! Writing into a folder through its [journal](crate::journal).

use std::{collections::HashSet, fs};

use arrow_schema::DataType;

use super::{
    Destination, EXISTS, Mode, Part, beside,
    plan::{Plan, Ready},
    survey::{Survey, check_outside_tables},
};
use crate::{
    Error, Result,
    error::unless_denied,
    journal::{JOURNAL, Journal, Lease, Proposal, Sighting, enclosing_folders, legacy},
    storage::{self, Folder, beneath, is_remote, join, names::SUCCESS},
};

/// A write whose parts are staged in the folder's journal. Dropping it removes them.
pub(super) struct Inside {
    folder: String,
    lease: Lease,
    /// The jobs that were there when it began, and may be dead.
    others: Vec<Sighting>,
    /// The relative paths of the data files that were there when it began.
    pub known: HashSet<String>,
    pub warnings: Vec<String>,
}

/// A path that means the same to every task, and has no link in it.
pub(super) fn real_path(path: &str) -> Result<String> {
    match fs::canonicalize(path) {
        Ok(real) if !is_remote(path) => text_of(real),
        _ => Folder::absolute(path),
    }
}

pub(super) fn text_of(path: std::path::PathBuf) -> Result<String> {
    path.into_os_string()
        .into_string()
        .map_err(|path| Error::refused(format!("the path {path:?} is not UTF-8")))
}

/// Finishes or undoes the killed writes to the outputs of which `folder` is a partition. Gives what
/// to warn of.
pub(super) fn recover_enclosing(folder: &str) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for enclosing in enclosing_folders(folder) {
        unless_denied(Journal::of(enclosing)?.recover())?;
        warnings.extend(unless_denied(legacy::migrate(enclosing))?);
    }
    Ok(warnings)
}

/// Whether the local `folder` is a partition of an output, with whose commits its own must not
/// overlap.
pub(super) fn is_enclosed(folder: &str) -> bool {
    let is_output = |above: &str| {
        [SUCCESS, JOURNAL]
            .iter()
            .any(|name| fs::exists(join(above, name)).unwrap_or(false))
    };
    enclosing_folders(folder).into_iter().any(is_output)
}

/// Whether a job has finished there, or has left data.
pub(super) fn is_taken(folder: &str) -> Result<bool> {
    Journal::of(folder)?.recover()?;
    Ok(storage::for_path(folder)?
        .file(&join(folder, SUCCESS))?
        .is_some()
        || Folder::has_data(folder)?)
}

impl Inside {
    /// Deals with what killed jobs have left, and fails if the write cannot succeed.
    pub fn start(destination: &Destination, extension: &str) -> Result<Self> {
        let folder = real_path(&destination.path)?;
        let journal = Journal::of(&folder)?;
        let mut others = journal.recover()?;
        // A write that is refused does not migrate the folder.
        if destination.mode == Mode::Refuse && journal.has_success()? {
            return Err(Error::refused(EXISTS));
        }
        let mut warnings = legacy::migrate(&folder)?;
        let mut survey = Survey::take(&folder)?;
        if !survey.inner_outputs.is_empty() {
            for inner in &survey.inner_outputs {
                others.extend(Journal::of(inner)?.recover()?);
                warnings.extend(legacy::migrate(inner)?);
            }
            survey = Survey::take(&folder)?;
        }
        survey
            .with_staging
            .iter()
            .for_each(|inner| beside::sweep(inner.as_ref()));
        if destination.mode != Mode::Refuse && survey.is_output() {
            check_outside_tables(&folder)?;
        }
        let with_warnings = |error: Error| {
            warnings
                .iter()
                .fold(error, |all, more| all.followed_by(format!("\n{more}")))
        };
        Plan {
            destination,
            extension,
            survey: &survey,
        }
        .check()
        .map_err(with_warnings)?;
        let known = survey
            .data()
            .map(|file| survey.name(file).to_owned())
            .collect();
        Ok(Self {
            lease: Lease::take(journal)?,
            folder,
            others,
            known,
            warnings,
        })
    }

    /// Where attempts write.
    pub fn staging(&self) -> String {
        self.lease.job().folder()
    }

    /// `may_commit` is asked while no other job can commit.
    pub fn commit(
        mut self,
        destination: &Destination,
        extension: &str,
        (parts, partition_types): (&[Part], &[DataType]),
        may_commit: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let job = self.lease.job().clone();
        let litter = litter(&self.folder, &self.others)?;
        let staging = beneath(&self.folder, &job.folder()).to_owned();
        let ready = Ready {
            parts,
            staging: &staging,
            partition_types,
            known: &self.known,
        };
        self.lease.commit(|| {
            let survey = Survey::take(&self.folder)?;
            if !survey.inner_claims.is_empty() {
                return Ok(Proposal::WaitFor(survey.inner_claims));
            }
            may_commit()?;
            let staged = job.names()?;
            if !parts.iter().all(|part| staged.contains(&part.staged)) {
                return Err(Error::refused(
                    "this job's parts are gone: another job has taken it for dead, or has replaced its rows already; \
                     run it again",
                ));
            }
            let mut record = Plan { destination, extension, survey: &survey }.record(&ready)?;
            record.remove.extend(litter.iter().map(|name| (name.clone(), None)));
            Ok(Proposal::Commit(record))
        })
    }
}

/// The relative paths of what those of `jobs` have left that seem dead.
///
/// Only a commit removes them. So a job that is alive after all has either committed before, or
/// finds its parts gone.
pub(super) fn litter(folder: &str, jobs: &[Sighting]) -> Result<Vec<String>> {
    let mut litter = Vec::new();
    for sighting in jobs {
        if sighting.seems_dead()? {
            litter.extend(
                sighting
                    .job
                    .files()?
                    .iter()
                    .map(|path| beneath(folder, path).to_owned()),
            );
        }
    }
    Ok(litter)
}
