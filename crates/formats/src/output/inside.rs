//! Writing into a folder through its [journal](crate::journal).

use std::{collections::HashSet, fs};

use arrow_schema::DataType;

use super::{
    Destination, EXISTS, Mode, Part, beside,
    listing::{OutputListing, check_outside_tables},
    plan::{Plan, StagedParts},
};
use crate::{
    Error, Result,
    error::unless_denied,
    folder::Folder,
    journal::{JobSnapshot, Journal, Lease, Proposal, enclosing_folders, legacy},
    paths::{beneath, is_remote, join},
    storage::{
        self,
        names::{JOURNAL, SUCCESS},
    },
};

/// A write whose parts are staged in the folder's journal. Dropping it removes them.
pub(super) struct Inside {
    folder: String,
    lease: Lease,
    /// The jobs that were there when the write began, and may be dead.
    other_jobs: Vec<JobSnapshot>,
    /// The relative paths of the data files that were there when the write began.
    pub known: HashSet<String>,
    /// What the user must be told about the files that a migration has moved aside.
    pub warnings: Vec<String>,
}

/// A path that means the same to every task, and has no link in it.
pub(super) fn real_path(path: &str) -> Result<String> {
    match fs::canonicalize(path) {
        Ok(real) if !is_remote(path) => text_of(real),
        _ => Folder::absolute(path),
    }
}

/// `path` as a string. Fails unless it is UTF-8.
pub(super) fn text_of(path: std::path::PathBuf) -> Result<String> {
    path.into_os_string()
        .into_string()
        .map_err(|path| Error::refused(format!("the path {path:?} is not UTF-8")))
}

/// Finishes or undoes the killed writes to the outputs of which `folder` is a partition. Returns
/// warnings for the user.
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

/// Whether a job has finished in `folder`, or has left data. Killed writes are finished or undone
/// first.
pub(super) fn is_taken(folder: &str) -> Result<bool> {
    Journal::of(folder)?.recover()?;
    let success = storage::for_path(folder)?.file(&join(folder, SUCCESS))?;
    Ok(success.is_some() || Folder::has_data(folder)?)
}

impl Inside {
    /// Deals with what killed jobs have left, and fails if the write cannot succeed.
    pub fn start(destination: &Destination, extension: &str) -> Result<Self> {
        let folder = real_path(&destination.path)?;
        let journal = Journal::of(&folder)?;
        let mut other_jobs = journal.recover()?;
        // A write that is refused does not migrate the folder.
        if destination.mode == Mode::Refuse && journal.has_success()? {
            return Err(Error::refused(EXISTS));
        }

        let mut warnings = legacy::migrate(&folder)?;
        let mut listing = OutputListing::of(&folder)?;
        if !listing.inner_outputs.is_empty() {
            for inner in &listing.inner_outputs {
                other_jobs.extend(Journal::of(inner)?.recover()?);
                warnings.extend(legacy::migrate(inner)?);
            }
            listing = OutputListing::of(&folder)?;
        }
        for inner in &listing.with_staging {
            beside::sweep(inner.as_ref());
        }

        if destination.mode != Mode::Refuse && listing.is_output() {
            check_outside_tables(&folder)?;
        }
        let plan = Plan {
            destination,
            extension,
            listing: &listing,
        };
        if let Err(mut error) = plan.check() {
            for warning in &warnings {
                error = error.followed_by(format!("\n{warning}"));
            }
            return Err(error);
        }

        let known = listing
            .data()
            .map(|file| listing.name(file).to_owned())
            .collect();
        Ok(Self {
            lease: Lease::take(journal)?,
            folder,
            other_jobs,
            known,
            warnings,
        })
    }

    /// The folder in which attempts write their parts.
    pub fn staging(&self) -> String {
        self.lease.job().folder()
    }

    /// Commits `parts`. `may_commit` is asked while no other job can commit.
    pub fn commit(
        mut self,
        destination: &Destination,
        extension: &str,
        parts: &[Part],
        partition_types: &[DataType],
        may_commit: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let job = self.lease.job().clone();
        let leftovers = leftovers(&self.folder, &self.other_jobs)?;
        let staging = beneath(&self.folder, &job.folder()).to_owned();
        let staged_parts = StagedParts {
            parts,
            staging: &staging,
            partition_types,
            known: &self.known,
        };

        self.lease.commit(|| {
            let listing = OutputListing::of(&self.folder)?;
            if !listing.inner_claims.is_empty() {
                return Ok(Proposal::WaitFor(listing.inner_claims));
            }
            may_commit()?;
            let staged = job.names()?;
            if !parts.iter().all(|part| staged.contains(&part.staged)) {
                return Err(Error::refused(
                    "this job's parts are gone: another job has taken it for dead, or has \
                     replaced its rows already; run it again",
                ));
            }

            let plan = Plan {
                destination,
                extension,
                listing: &listing,
            };
            let mut record = plan.record(&staged_parts)?;
            for name in &leftovers {
                record.remove.insert(name.clone(), None);
            }
            Ok(Proposal::Commit(record))
        })
    }
}

/// The relative paths of the journal files of each of `jobs` that seems dead.
///
/// Only a commit removes them. So a job that is alive after all has either committed before, or
/// finds its parts gone.
pub(super) fn leftovers(folder: &str, jobs: &[JobSnapshot]) -> Result<Vec<String>> {
    let mut leftovers = Vec::new();
    for sighting in jobs {
        if sighting.seems_dead()? {
            for path in sighting.job.files()? {
                leftovers.push(beneath(folder, &path).to_owned());
            }
        }
    }
    Ok(leftovers)
}
