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
    Error, FileInfo, Result,
    error::unless_denied,
    storage::{join, names::random_id},
};

const ALIVE: &str = "alive";
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A job elsewhere whose lease stays the same for so long is presumed dead.
const SILENCE: Duration = Duration::from_secs(10);
/// Each is lost only to another job that wants to commit.
const MOST_CLAIMS: usize = 300;

/// What one job has in a journal.
#[derive(Clone)]
pub struct Job {
    journal: Journal,
    name: String,
}

/// Another job, and its lease as it was first seen.
pub struct Sighting {
    /// The job.
    pub job: Job,
    lease: Option<FileInfo>,
    time: Instant,
}

/// This process's hold on a new job. Dropping it removes all that the job has in the journal.
pub struct Lease {
    job: Job,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
    /// Whether the job's files are left for a later write to deal with.
    is_left: bool,
    _presence: Presence,
}

/// What a job wants, once it holds the only claim in its folder.
pub(crate) enum Proposal {
    Commit(Record),
    /// These jobs are committing in partitions of the folder.
    WaitFor(Vec<Claim>),
    /// It only had to keep others from committing for a moment.
    Nothing,
}

impl Job {
    pub(super) fn new(journal: Journal, name: String) -> Self {
        Self { journal, name }
    }

    /// Where it stages its parts.
    pub(crate) fn folder(&self) -> String {
        self.journal.path(&self.name)
    }

    /// The names of the files in its folder.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .journal
            .storage
            .children(&self.folder())?
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }

    /// Makes an empty file in its folder.
    pub fn add_note(&self, name: &str) -> Result<()> {
        self.journal
            .storage
            .touch(&join(&self.folder(), name), Vec::new())
    }

    /// Removes a file from its folder.
    pub fn remove_note(&self, name: &str) -> Result<()> {
        self.journal
            .storage
            .delete(&self.journal.folder, vec![join(&self.folder(), name)])
    }

    /// Removes all that it has in the journal, but for any claim that stands.
    pub fn remove(&self) -> Result<()> {
        self.journal
            .storage
            .delete(&self.journal.folder, self.files()?)
    }

    /// The paths of all that it has in the journal, but for any claim that stands. The lease is
    /// last.
    pub(crate) fn files(&self) -> Result<Vec<String>> {
        let names = self.journal.names()?;
        let claims: Vec<Claim> = names
            .iter()
            .filter_map(|name| Claim::named(&self.journal, name))
            .collect();
        let own = names
            .iter()
            .filter(|name| owner_of(name) == Some(&self.name) && **name != self.name);
        let mut files: Vec<String> = own.map(|name| self.journal.path(name)).collect();
        files.retain(|path| !claims.iter().any(|claim| claim.owns(path)));
        files.extend(
            self.names()?
                .iter()
                .filter(|name| *name != ALIVE)
                .map(|name| join(&self.folder(), name)),
        );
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
        self.journal
            .storage
            .heeds_conditions(
                &self
                    .journal
                    .path(&format!("{}.{}.probe", self.name, random_id(8))),
            )
    }
}

impl Sighting {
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
            if lease.is_none() || self.time.elapsed() > SILENCE {
                return Ok(true);
            }
            thread::sleep(HEARTBEAT / 4);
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
            is_left: false,
            _presence: presence,
        };
        storage.touch(&path, b"0".into())?;
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            let mut beats = 0_u64;
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                beats += 1;
                // At worst another job presumes this one dead, which the commit then reports.
                let _ = storage.touch(&path, beats.to_string().into());
            }
        };
        lease.heartbeat = Some((
            stop,
            thread::Builder::new()
                .name("fatwood-lease".into())
                .spawn(beat)?,
        ));
        Ok(lease)
    }

    /// The job that it holds.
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
        self.is_left = true;
    }

    /// Commits what `propose` gives. That is called while no other job can commit, and again if the
    /// claim is lost.
    pub(crate) fn commit(&mut self, mut propose: impl FnMut() -> Result<Proposal>) -> Result<()> {
        let mut patience = claim::PATIENCE;
        for attempt in 0..MOST_CLAIMS {
            let claim = Claim::new(&self.job.journal, &self.job.name, attempt);
            let proposal = claim.make().and_then(|()| match self.rivals(&claim)? {
                rivals if rivals.is_empty() => propose(),
                rivals => Ok(Proposal::WaitFor(rivals)),
            });
            match proposal {
                Ok(Proposal::Commit(record)) => {
                    if self.decide(&claim, &record)? == Decision::Committed {
                        return Ok(());
                    }
                    // Its rival may need as long as it did itself.
                    patience *= 2;
                }
                Ok(Proposal::Nothing) => return claim.withdraw(),
                Ok(Proposal::WaitFor(rivals)) => {
                    claim.withdraw()?;
                    rivals
                        .iter()
                        .try_for_each(|rival| rival.outwait(patience))?;
                    // Two jobs that have both withdrawn must not meet again.
                    thread::sleep(Duration::from_millis(fastrand::u64(..2 << attempt.min(10))));
                }
                Err(error) => {
                    // If it stays, the next write breaks it.
                    let _ = claim.withdraw();
                    return Err(error);
                }
            }
        }
        Err(Error::refused(
            "other jobs keep changing the folder; run this one again",
        ))
    }

    /// Each job makes its claim before it looks for others, so of two that overlap at least one
    /// sees the other.
    fn rivals(&self, own: &Claim) -> Result<Vec<Claim>> {
        let mut claims = self.job.journal.claims()?;
        for folder in enclosing_folders(&self.job.journal.folder) {
            claims.extend(unless_denied(Journal::of(folder)?.claims())?);
        }
        claims.retain(|claim| claim != own);
        Ok(claims)
    }

    fn decide(&mut self, claim: &Claim, record: &Record) -> Result<Decision> {
        // From here on, a record may name the staged parts.
        self.is_left = true;
        let attempt = claim.commit(record);
        if attempt
            .as_ref()
            .is_ok_and(|decision| *decision == Decision::Committed)
        {
            self.is_left = false;
            return attempt;
        }
        // An answer may have been lost, or another job may have broken the claim or carried out the
        // record.
        let unsure = |error: Error| {
            Error::refused(format!(
                "the commit was interrupted, so the output has either the old rows or the new ones, and other \
                 engines may see some of both until the next write: {error}"
            ))
        };
        let settled = claim.settle(true).map_err(unsure)?;
        self.is_left = false;
        if settled == Decision::Committed
            || record.has_arrived(&self.job.journal).map_err(unsure)?
        {
            return Ok(Decision::Committed);
        }
        attempt.map(|_| Decision::Broken)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        if !self.is_left {
            // What stays behind is hidden, and the next write removes it.
            let _ = self.job.remove();
        }
    }
}
