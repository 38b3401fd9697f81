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
/// The same in a store where a claim cannot be broken safely.
const PATIENCE_WITHOUT_CONDITIONS: Duration = Duration::from_secs(30);
/// The outcome of a claim that another job has broken.
const BROKEN: &[u8] = b"broken\n";

#[derive(Clone)]
pub(crate) struct Claim {
    journal: Journal,
    job: String,
    path: String,
    outcome_path: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Committed,
    /// It has been broken, or it is gone and its outcome with it.
    Broken,
}

enum Outcome {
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
        let [path, outcome_path] =
            ["claim", "outcome"].map(|kind| journal.path(&format!("{job}.{attempt}.{kind}")));
        Self {
            journal: journal.clone(),
            job: job.to_owned(),
            path,
            outcome_path,
        }
    }

    /// The claim that a file in `journal` stands for, if it is one.
    pub(super) fn named(journal: &Journal, name: &str) -> Option<Self> {
        let (job, attempt) = name.strip_suffix(".claim")?.split_once('.')?;
        Some(Self::new(journal, job, attempt.parse().ok()?))
    }

    pub(super) fn owns(&self, path: &str) -> bool {
        path == self.path || path == self.outcome_path
    }

    pub(super) fn make(&self) -> Result<()> {
        self.journal.storage.touch(&self.path, Vec::new())
    }

    /// Gives up a claim for which no record has been written.
    pub(super) fn withdraw(&self) -> Result<()> {
        self.delete(&self.path)
    }

    pub(super) fn stands(&self) -> Result<bool> {
        Ok(self.journal.storage.file(&self.path)?.is_some())
    }

    /// For its own job: makes `record` the outcome, and carries that out.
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
        self.release().map(|()| Decision::Committed)
    }

    /// Its record, if it has been committed and still stands.
    pub(super) fn record(&self) -> Result<Option<Record>> {
        match self.outcome()? {
            Outcome::Record(record) if self.stands()? => Ok(Some(record)),
            _ => Ok(None),
        }
    }

    /// Returns once it is gone. If its job is dead, or takes longer than `patience`, it is settled
    /// from here.
    pub(super) fn outwait(&self, patience: Duration) -> Result<()> {
        let job = Job::new(self.journal.clone(), self.job.clone());
        let start = Instant::now();
        while self.stands()? {
            let waited = start.elapsed();
            let is_dead = job.is_certainly_dead();
            if is_dead
                || (waited > patience
                    && (job.has_conditional_writes()? || self.record()?.is_some()))
            {
                return self.settle(is_dead).map(drop);
            }
            if waited > patience.max(PATIENCE_WITHOUT_CONDITIONS) {
                let why = "another job has begun to commit and has not gone on, and a store without conditional writes \
                           gives no safe way to stop it; once that job has ended, delete this file";
                return Err(Error::refused(why).in_file(&self.path));
            }
            thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(250)));
        }
        Ok(())
    }

    /// Carries out its record, or else breaks it. `is_given_up` says that its job will write no
    /// record from now on.
    pub(super) fn settle(&self, is_given_up: bool) -> Result<Decision> {
        let mut outcome = self.outcome()?;
        if matches!(outcome, Outcome::Open) {
            if Job::new(self.journal.clone(), self.job.clone()).has_conditional_writes()? {
                match self
                    .journal
                    .storage
                    .create_new(&self.outcome_path, BROKEN.into())
                {
                    // The job has ended, and has swept away the temporary file.
                    Err(_) if !self.stands()? => {}
                    created => drop(created?),
                }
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
        self.release().map(|()| decision)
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
                None => {}
            }
        }
        Ok(Outcome::Open)
    }

    /// The claim goes first, and in a request of its own.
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
