//! How jobs change one folder in a single step, on a disk or in a store, and leave no bookkeeping
//! behind.
//!
//! While a write is unfinished, the folder has a *journal*, `_fatwood/`. It holds, for a job named
//! `JOB`:
//!
//! | File | Meaning |
//! |---|---|
//! | `JOB/alive` | The job's [lease](lease), which it keeps rewriting |
//! | `JOB/*.staged` | Its finished parts, under names that no engine reads |
//! | `JOB.N.claim` | Its `N`th [claim](claim) to be the only job that commits |
//! | `JOB.N.outcome` | A [record](record) of the files to add and to remove, or the word that the claim is broken |
//!
//! Creating the record is the commit. Readers [apply](watch) it to what they list, and any writer
//! that finds it carries it out. Carrying it out ends with a new, empty `_SUCCESS`, by which a
//! reader notices a commit that passed during a listing.
//!
//! A job may be paused at any point and wake much later, so nothing that it is about to do may do
//! harm then:
//!
//! - No name in a journal is used twice, so a late delete meets nothing.
//! - A part reaches its place only by a move, so a late move finds its source gone.
//! - An outcome counts only while its claim exists, and a claim is deleted before its outcome. So a
//!   late record is void.
//! - Time only decides *when* to break a claim or to sweep a job's parts. The job then tries again,
//!   or fails clearly.

mod claim;
mod lease;
pub(crate) mod legacy;
mod liveness;
mod record;
mod watch;

use std::{collections::BTreeSet, sync::Arc};

pub(crate) use claim::Claim;
pub(crate) use lease::Proposal;
pub use lease::{Job, JobSnapshot, Lease};
pub(crate) use record::Record;
pub(crate) use watch::Watch;

use crate::{
    Result,
    paths::{file_name, join, parent},
    storage::{
        self, STAGING, Storage,
        names::{JOURNAL, SUCCESS, is_partition},
    },
};

/// The journal of one folder. It need not exist.
#[derive(Clone)]
pub struct Journal {
    storage: Arc<dyn Storage>,
    folder: String,
}

impl Journal {
    /// The journal of `folder`. This does not touch storage.
    pub fn of(folder: &str) -> Result<Self> {
        Ok(Self {
            storage: storage::for_path(folder)?,
            folder: folder.to_owned(),
        })
    }

    /// Takes a [`JobSnapshot`] of each job that has anything in the journal.
    pub fn snapshot_jobs(&self) -> Result<Vec<JobSnapshot>> {
        self.jobs()?.into_iter().map(JobSnapshot::new).collect()
    }

    /// Whether the folder has `_SUCCESS`, the mark of a finished job.
    pub(crate) fn has_success(&self) -> Result<bool> {
        Ok(self.storage.file(&join(&self.folder, SUCCESS))?.is_some())
    }

    /// The claims that stand at this moment.
    pub(crate) fn claims(&self) -> Result<Vec<Claim>> {
        let names = self.names()?;
        Ok(names
            .iter()
            .filter_map(|name| Claim::named(self, name))
            .collect())
    }

    /// Finishes or undoes each commit that is under way, and removes the jobs that are certainly
    /// dead. Returns a sighting of each other job.
    pub(crate) fn recover(&self) -> Result<Vec<JobSnapshot>> {
        let (dead, others): (Vec<Job>, Vec<Job>) =
            self.jobs()?.into_iter().partition(Job::is_certainly_dead);
        if dead.is_empty() && others.is_empty() {
            return Ok(Vec::new());
        }
        // The claims are listed second, so that they include the last one of each dead job.
        for claim in self.claims()? {
            claim.wait_until_gone(claim::PATIENCE)?;
        }
        for job in &dead {
            job.remove()?;
        }
        others.into_iter().map(JobSnapshot::new).collect()
    }

    /// The jobs that have anything in the journal.
    fn jobs(&self) -> Result<Vec<Job>> {
        let names = self.names()?;
        let owners: BTreeSet<&str> = names.iter().filter_map(|name| owner_of(name)).collect();
        Ok(owners
            .into_iter()
            .map(|name| Job::new(self.clone(), name.to_owned()))
            .collect())
    }

    /// The names directly inside the journal.
    fn names(&self) -> Result<Vec<String>> {
        self.storage.child_names(&join(&self.folder, JOURNAL))
    }

    /// The path of `name` inside the journal.
    fn path(&self, name: &str) -> String {
        join(&join(&self.folder, JOURNAL), name)
    }
}

/// The job to which something directly inside a journal belongs. That may be a temporary file for
/// an outcome.
fn owner_of(name: &str) -> Option<&str> {
    let name = name.strip_prefix(STAGING).unwrap_or(name);
    let owner = name.split('.').next()?;
    liveness::is_job_name(owner).then_some(owner)
}

/// If `folder` is a partition such as `out/year=2024`, the folders above it of which it may be a
/// part, nearest first.
pub(crate) fn enclosing_folders(folder: &str) -> Vec<&str> {
    let mut enclosing = Vec::new();
    let mut folder = folder.trim_end_matches('/');
    while is_partition(file_name(folder)) {
        folder = parent(folder);
        enclosing.push(folder);
    }
    enclosing
}
