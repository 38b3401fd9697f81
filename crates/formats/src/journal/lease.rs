//! A job's own folder in a journal, and how the job commits.

use std::{
    collections::BTreeSet,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    Claim, Journal, Record,
    claim::{self, Decision},
    enclosing_folders,
    liveness::{self, Liveness, Presence},
    owner_of,
};
use crate::{
    Error, FileInfo, Result, error::unless_denied, paths::join, storage::names::random_id,
};

/// The name of the lease file in a job's folder.
const ALIVE: &str = "alive";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A job elsewhere whose lease stays the same for so long is presumed dead.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// How many claims a job makes before it gives up. Each is lost only to another job that wants to
/// commit.
const MAX_CLAIMS: usize = 300;

/// What one job has in a journal.
#[derive(Clone)]
pub struct Job {
    journal: Journal,
    name: String,
}

/// Another job, and its lease as it was first seen.
pub struct JobSnapshot {
    /// The job that was seen.
    pub job: Job,
    lease: Option<FileInfo>,
    time: Instant,
}

/// This process's hold on a new job. Dropping it removes all that the job has in the journal.
pub struct Lease {
    job: Job,
    heartbeat: Option<Heartbeat>,
    /// Whether the job's files are left for a later write to deal with.
    keeps_files: bool,
    _presence: Presence,
}

/// The thread that keeps rewriting a lease file.
struct Heartbeat {
    /// Dropping this ends the thread.
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

/// What a job wants, once it holds the only claim in its folder.
pub(crate) enum Proposal {
    Commit(Record),
    /// These jobs are committing in partitions of the folder.
    WaitFor(Vec<Claim>),
    /// The job only had to keep others from committing for a moment.
    Nothing,
}

impl Job {
    pub(super) fn new(journal: Journal, name: String) -> Self {
        Self { journal, name }
    }

    /// The folder in which the job stages its parts.
    pub(crate) fn folder(&self) -> String {
        self.journal.path(&self.name)
    }

    /// The names of the files in the job's folder.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let names = self.journal.storage.child_names(&self.folder())?;
        Ok(names.into_iter().collect())
    }

    /// Makes an empty file in the job's folder.
    pub fn add_note(&self, name: &str) -> Result<()> {
        self.journal
            .storage
            .touch(&join(&self.folder(), name), Vec::new())
    }

    /// Removes a file from the job's folder.
    pub fn remove_note(&self, name: &str) -> Result<()> {
        self.journal
            .storage
            .delete(&self.journal.folder, vec![join(&self.folder(), name)])
    }

    /// Removes all that the job has in the journal, but for any claim that stands.
    pub fn remove(&self) -> Result<()> {
        self.journal
            .storage
            .delete(&self.journal.folder, self.files()?)
    }

    /// The paths of all that the job has in the journal, but for any claim that stands. The lease
    /// is last.
    pub(crate) fn files(&self) -> Result<Vec<String>> {
        let names = self.journal.names()?;
        let claims: Vec<Claim> = names
            .iter()
            .filter_map(|name| Claim::named(&self.journal, name))
            .collect();

        // Directly in the journal, beside the job's folder.
        let mut files: Vec<String> = names
            .iter()
            .filter(|name| owner_of(name) == Some(&self.name) && **name != self.name)
            .map(|name| self.journal.path(name))
            .filter(|path| !claims.iter().any(|claim| claim.owns(path)))
            .collect();

        for name in self.names()? {
            if name != ALIVE {
                files.push(join(&self.folder(), &name));
            }
        }
        files.push(self.lease_path());
        Ok(files)
    }

    pub(super) fn is_certainly_dead(&self) -> bool {
        liveness::of(&self.name) == Liveness::Dead
    }

    fn lease_path(&self) -> String {
        join(&self.folder(), ALIVE)
    }

    /// Whether the store refuses to create a file that exists.
    pub(super) fn has_conditional_writes(&self) -> Result<bool> {
        let probe = format!("{}.{}.probe", self.name, random_id(8));
        self.journal
            .storage
            .heeds_conditions(&self.journal.path(&probe))
    }
}

impl JobSnapshot {
    pub(super) fn new(job: Job) -> Result<Self> {
        Ok(Self {
            lease: job.journal.storage.file(&job.lease_path())?,
            job,
            time: Instant::now(),
        })
    }

    /// Whether the job is dead, or is presumed to be. For a job on another machine, that may take
    /// some seconds.
    pub fn seems_dead(&self) -> Result<bool> {
        match liveness::of(&self.job.name) {
            Liveness::Alive => return Ok(false),
            Liveness::Dead => return Ok(true),
            Liveness::Unknown => {}
        }
        loop {
            let lease = self.job.journal.storage.file(&self.job.lease_path())?;
            if lease.is_some() && lease != self.lease {
                return Ok(false);
            }
            if lease.is_none() || self.time.elapsed() > MAX_SILENCE {
                return Ok(true);
            }
            thread::sleep(HEARTBEAT_INTERVAL / 4);
        }
    }
}

impl Lease {
    /// Starts a new job in `journal`.
    pub fn take(journal: Journal) -> Result<Self> {
        let presence = Presence::new(&liveness::new_job_id());
        let job = Job::new(journal, presence.name.clone());
        let storage = job.journal.storage.clone();
        let path = job.lease_path();
        let mut lease = Self {
            job,
            heartbeat: None,
            keeps_files: false,
            _presence: presence,
        };
        storage.touch(&path, b"0".into())?;

        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            let mut beats = 0_u64;
            while stopped.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                beats += 1;
                // At worst another job presumes this one dead, which the commit then reports.
                let _ = storage.touch(&path, beats.to_string().into());
            }
        };
        let thread = thread::Builder::new()
            .name("fatwood-lease".into())
            .spawn(beat)?;
        lease.heartbeat = Some(Heartbeat { stop, thread });
        Ok(lease)
    }

    /// The job that this lease holds.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Whether the store refuses to create a file that exists. Some ignore that condition, and some
    /// do not take it.
    pub fn has_conditional_writes(&self) -> Result<bool> {
        self.job.has_conditional_writes()
    }

    /// Leaves the job's files to a later write, which will find it dead.
    pub fn leave(&mut self) {
        self.keeps_files = true;
    }

    /// Commits what `propose` returns. `propose` is called while no other job can commit, and again
    /// if the claim is lost.
    pub(crate) fn commit(&mut self, mut propose: impl FnMut() -> Result<Proposal>) -> Result<()> {
        let mut patience = claim::PATIENCE;
        for attempt in 0..MAX_CLAIMS {
            let claim = Claim::new(&self.job.journal, &self.job.name, attempt);
            let proposal = self.claim_and_propose(&claim, &mut propose);
            match proposal {
                Ok(Proposal::Commit(record)) => {
                    if self.decide(&claim, &record)? == Decision::Committed {
                        return Ok(());
                    }
                    // The rival that broke the claim may need as long as this job did.
                    patience *= 2;
                }
                Ok(Proposal::Nothing) => return claim.withdraw(),
                Ok(Proposal::WaitFor(rivals)) => {
                    claim.withdraw()?;
                    for rival in &rivals {
                        rival.wait_until_gone(patience)?;
                    }
                    // Two jobs that have both withdrawn must not meet again.
                    thread::sleep(Duration::from_millis(fastrand::u64(..2 << attempt.min(10))));
                }
                Err(error) => {
                    // If the claim stays, the next write breaks it.
                    let _ = claim.withdraw();
                    return Err(error);
                }
            }
        }
        Err(Error::refused(
            "other jobs keep changing the folder; run this one again",
        ))
    }

    /// Makes `claim`, and calls `propose` if no other job has a claim.
    fn claim_and_propose(
        &self,
        claim: &Claim,
        propose: impl FnOnce() -> Result<Proposal>,
    ) -> Result<Proposal> {
        claim.make()?;
        let rivals = self.rivals(claim)?;
        if rivals.is_empty() {
            propose()
        } else {
            Ok(Proposal::WaitFor(rivals))
        }
    }

    /// The other claims in this folder, and in the folders of which it is a partition.
    ///
    /// Each job makes its claim before it looks for others, so of two that overlap at least one
    /// sees the other.
    fn rivals(&self, own_claim: &Claim) -> Result<Vec<Claim>> {
        let mut claims = self.job.journal.claims()?;
        for folder in enclosing_folders(&self.job.journal.folder) {
            claims.extend(unless_denied(Journal::of(folder)?.claims())?);
        }
        claims.retain(|claim| claim != own_claim);
        Ok(claims)
    }

    /// Tries to commit `record` under `claim`, and finds out how that has ended, even after an
    /// error.
    fn decide(&mut self, claim: &Claim, record: &Record) -> Result<Decision> {
        // From here on, a record may name the staged parts.
        self.keeps_files = true;
        let attempt = claim.commit(record);
        if matches!(attempt, Ok(Decision::Committed)) {
            self.keeps_files = false;
            return attempt;
        }

        // An answer may have been lost, or another job may have broken the claim or carried out the
        // record.
        let interrupted = |error: Error| {
            Error::refused(format!(
                "the commit was interrupted, so the output has either the old rows or the new \
                 ones, and other engines may see some of both until the next write: {error}"
            ))
        };
        let settled = claim.settle(true).map_err(interrupted)?;
        self.keeps_files = false;
        if settled == Decision::Committed
            || record.has_arrived(&self.job.journal).map_err(interrupted)?
        {
            return Ok(Decision::Committed);
        }
        // Nothing has been committed, so an error of the attempt stands.
        attempt?;
        Ok(Decision::Broken)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Heartbeat { stop, thread }) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        if !self.keeps_files {
            // What stays behind is hidden, and the next write removes it.
            let _ = self.job.remove();
        }
    }
}
