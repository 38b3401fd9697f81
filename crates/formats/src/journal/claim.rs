//! A job's claim to be the only one that commits, and its outcome.
//!
//! The outcome is created only if there is none. So either the job commits or another breaks its
//! claim, and never both.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{Job, Journal, Record};
use crate::{Error, Result, storage::Creation};

/// How long a job that may be alive is given to finish a commit by itself.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// How long a job is given to finish a commit in a store where its claim cannot be broken safely.
const PATIENCE_WITHOUT_CONDITIONS: Duration = Duration::from_secs(30);
/// The outcome of a claim that another job has broken.
const BROKEN: &[u8] = b"broken\n";

/// One attempt by a job to be the only one that commits. A claim *stands* while its file exists.
#[derive(Clone)]
pub(crate) struct Claim {
    journal: Journal,
    job: String,
    path: String,
    outcome_path: String,
}

/// How a claim has ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Committed,
    /// The claim has been broken, or it is gone and its outcome with it.
    Broken,
}

/// What a claim's outcome file says.
enum Outcome {
    /// There is no outcome file.
    Open,
    Record(Record),
    Broken,
}

impl PartialEq for Claim {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Claim {
    pub(super) fn new(journal: &Journal, job: &str, attempt: usize) -> Self {
        Self {
            journal: journal.clone(),
            job: job.to_owned(),
            path: journal.path(&format!("{job}.{attempt}.claim")),
            outcome_path: journal.path(&format!("{job}.{attempt}.outcome")),
        }
    }

    /// The claim that a file in `journal` stands for, if it is one.
    pub(super) fn named(journal: &Journal, name: &str) -> Option<Self> {
        let (job, attempt) = name.strip_suffix(".claim")?.split_once('.')?;
        Some(Self::new(journal, job, attempt.parse().ok()?))
    }

    /// Whether `path` is the claim's file or that of its outcome.
    pub(super) fn owns(&self, path: &str) -> bool {
        path == self.path || path == self.outcome_path
    }

    /// Writes the claim's file.
    pub(super) fn make(&self) -> Result<()> {
        self.journal.storage.touch(&self.path, Vec::new())
    }

    /// Gives up a claim for which no record has been written.
    pub(super) fn withdraw(&self) -> Result<()> {
        self.delete(&self.path)
    }

    /// Whether the claim's file exists.
    pub(super) fn stands(&self) -> Result<bool> {
        Ok(self.journal.storage.file(&self.path)?.is_some())
    }

    /// Makes `record` the outcome, and carries it out. Only the job that made the claim calls this.
    pub(super) fn commit(&self, record: &Record) -> Result<Decision> {
        let storage = &self.journal.storage;
        match storage.create_new(&self.outcome_path, record.encode())? {
            Creation::Created => {}
            Creation::AlreadyThere => return Ok(Decision::Broken),
            // No job breaks the claim of a live one there.
            Creation::Unsupported => storage.touch(&self.outcome_path, record.encode())?,
        }
        if !self.stands()? {
            return Ok(Decision::Broken);
        }
        record.carry_out(&self.journal, self)?;
        self.release()?;
        Ok(Decision::Committed)
    }

    /// The claim's record, if it has been committed and the claim still stands.
    pub(super) fn record(&self) -> Result<Option<Record>> {
        match self.outcome()? {
            Outcome::Record(record) if self.stands()? => Ok(Some(record)),
            _ => Ok(None),
        }
    }

    /// Returns once the claim is gone. If its job is dead, or takes longer than `patience`, the
    /// claim is settled from here.
    pub(super) fn wait_until_gone(&self, patience: Duration) -> Result<()> {
        let job = self.owner();
        let start = Instant::now();
        while self.stands()? {
            let waited = start.elapsed();
            let is_dead = job.is_certainly_dead();
            let may_settle = is_dead
                || (waited > patience
                    && (job.has_conditional_writes()? || self.record()?.is_some()));
            if may_settle {
                self.settle(is_dead)?;
                return Ok(());
            }
            if waited > patience.max(PATIENCE_WITHOUT_CONDITIONS) {
                let why = "another job has begun to commit and has not gone on, and a store \
                           without conditional writes gives no safe way to stop it; once that job \
                           has ended, delete this file";
                return Err(Error::refused(why).in_file(&self.path));
            }
            thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(250)));
        }
        Ok(())
    }

    /// Carries out the claim's record, or else breaks the claim. `is_given_up` says that its job
    /// will write no record any more.
    pub(super) fn settle(&self, is_given_up: bool) -> Result<Decision> {
        let mut outcome = self.outcome()?;
        if matches!(outcome, Outcome::Open) {
            if self.owner().has_conditional_writes()? {
                self.try_to_break()?;
                outcome = self.outcome()?;
            } else if !is_given_up {
                return Ok(Decision::Broken);
            }
        }

        let decision = match outcome {
            Outcome::Record(record) if self.stands()? => {
                if record.added_files(&self.journal, self)?.is_some() {
                    record.carry_out(&self.journal, self)?;
                }
                Decision::Committed
            }
            _ => Decision::Broken,
        };
        self.release()?;
        Ok(decision)
    }

    /// Makes [`BROKEN`] the outcome, unless there is one already.
    fn try_to_break(&self) -> Result<()> {
        let storage = &self.journal.storage;
        match storage.create_new(&self.outcome_path, BROKEN.into()) {
            Ok(_) => Ok(()),
            // The job has ended, and has swept away the temporary file.
            Err(_) if !self.stands()? => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The job that has made the claim.
    fn owner(&self) -> Job {
        Job::new(self.journal.clone(), self.job.clone())
    }

    fn outcome(&self) -> Result<Outcome> {
        let storage = &self.journal.storage;
        while let Some(file) = storage.file(&self.outcome_path)? {
            match storage.read(&file)? {
                Some(content) if content == BROKEN => return Ok(Outcome::Broken),
                Some(content) => {
                    return Record::decode(&content)
                        .map(Outcome::Record)
                        .map_err(|e| e.in_file(file.path));
                }
                // The file has been replaced or removed since it was seen.
                None => {}
            }
        }
        Ok(Outcome::Open)
    }

    /// Deletes the claim and its outcome. The claim goes first, and in a request of its own.
    fn release(&self) -> Result<()> {
        self.delete(&self.path)?;
        self.delete(&self.outcome_path)
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.journal
            .storage
            .delete(&self.journal.folder, vec![path.to_owned()])
    }
}
