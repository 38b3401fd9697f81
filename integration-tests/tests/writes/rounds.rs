//! One round is a write with a fault, another job's write, and a check of what every reader has
//! seen.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use crate::{
    model::{Kind, PARTITIONS, State, Subject, Write},
    place::Place,
    worker::{Fault, FaultKind, Reply, Request, Worker},
};

/// Without `FATWOOD_TEST_EVERY_STEP`, so many steps lie between two that get a fault.
const STRIDE: usize = 23;
/// A query whose files are removed under it says one of these.
const OVERTAKEN: [&str; 3] = [
    "is gone",
    "changed while it was being read",
    "overwritten while it was being listed",
];
/// A query for a table or a folder that is not there says one of these.
const ABSENT: [&str; 3] = [
    "unknown table",
    "no such file or folder",
    "holds no data files",
];

/// What one round hands on to the next.
struct Rounds {
    random: fastrand::Rng,
    subject: Subject,
    place: Place,
    /// The worker that suffers the faults.
    victim: Worker,
    /// A worker that suffers no fault.
    other: Worker,
    /// The rows that the subject must hold.
    state: State,
    next_id: i64,
}

/// What a reader saw of a write while it was paused. Both hold if the write changes nothing.
struct Progress {
    may_be_uncommitted: bool,
    may_be_committed: bool,
}

/// Ends the reading when it is dropped, also by a panic.
struct Stop<'a>(&'a AtomicBool);

/// Runs rounds for each kind of write, with a fault of `kind` at later and later steps.
pub fn run(seed: u64, is_on_s3: bool, subject: Subject, kind: FaultKind) {
    let place = Place::new(is_on_s3);
    let victim = place.worker();
    let other = place.worker();
    let mut reader = place.worker();
    let random = fastrand::Rng::with_seed(seed);
    let mut rounds = Rounds {
        random,
        subject,
        place,
        victim,
        other,
        state: None,
        next_id: 0,
    };
    // The moment after one change is the moment before the next, unless just one request's answer
    // is lost.
    let finest = if kind == FaultKind::FailOnce { 1 } else { 2 };
    let stride = if std::env::var_os("FATWOOD_TEST_EVERY_STEP").is_some() {
        finest
    } else {
        STRIDE
    };
    let mut faults = 0;
    for &write_kind in subject.kinds() {
        let mut step = if stride == finest {
            0
        } else {
            rounds.random.usize(..stride)
        };
        while rounds.round(write_kind, Fault { kind, step }, &mut reader) {
            step += stride;
            faults += 1;
        }
    }
    assert!(faults > 0);
}

impl Rounds {
    /// Runs one round, and says whether the write had as many steps as the fault needs.
    fn round(&mut self, kind: Kind, fault: Fault, reader: &mut Worker) -> bool {
        if self.subject == Subject::Folder && self.state.is_some() && self.random.u8(..5) == 0 {
            self.place.clear();
            self.state = None;
        } else if self.state.is_none()
            && self.subject == Subject::Table
            && (kind != Kind::Replace || self.random.bool())
        {
            self.complete_a_write();
        }

        let write = self.random_write(kind);
        let stop = AtomicBool::new(false);
        let subject = self.subject;
        let mut states = vec![self.state.clone()];
        let (has_met_fault, seen) = thread::scope(|scope| {
            let reading = scope.spawn(|| {
                let mut seen = Vec::new();
                while !stop.load(Relaxed) {
                    seen.push(read(reader, subject));
                    // Most of a long round is a wait for a paused job, during which nothing
                    // changes.
                    thread::sleep(Duration::from_millis(2 * seen.len() as u64));
                }
                seen
            });
            let stop = Stop(&stop);
            let has_met_fault = self.suffer(&write, fault, &mut states);
            drop(stop);
            (has_met_fault, reading.join().unwrap())
        });

        let only_grows = states.windows(2).all(|pair| match (&pair[0], &pair[1]) {
            (Some(old), Some(new)) => !old.is_empty() && old.iter().all(|row| new.contains(row)),
            _ => false,
        });
        for found in seen {
            // Only a write that removes files may make a query fail.
            let is_right = match &found {
                Ok(Some(rows)) => states.iter().flatten().any(|state| state == rows),
                Ok(None) | Err(_) => !only_grows || kind != Kind::Append,
            };
            assert!(
                is_right,
                "{write:?} with {fault:?}: a reader saw {found:?}, and the states were {states:?}"
            );
        }
        self.complete_a_write();
        has_met_fault
    }

    /// Has the victim do `write` with `fault`, and says whether it met the fault. Adds each state
    /// that follows to `states`.
    fn suffer(&mut self, write: &Write, fault: Fault, states: &mut Vec<State>) -> bool {
        let before = self.state.clone();
        let after = write.apply(&self.state).unwrap();
        let reply = self.victim.ask(&Request::Write(write.clone(), Some(fault)));
        self.state = read(&mut self.other, self.subject).unwrap();
        states.push(self.state.clone());
        let may_be_undone = !matches!(reply, Reply::Written { error: None, .. });
        let is_right = self.state == after || (may_be_undone && self.state == before);
        assert!(
            is_right,
            "{write:?} with {fault:?} made {:?} of {before:?}: {reply:?}",
            self.state
        );
        match reply {
            Reply::Written {
                has_met_fault,
                error,
            } => {
                assert!(has_met_fault || error.is_none(), "{write:?}: {error:?}");
                return has_met_fault;
            }
            Reply::Dead if fault.kind == FaultKind::Kill => self.victim = self.place.worker(),
            Reply::Paused => {
                let progress = Progress {
                    may_be_uncommitted: self.state == before,
                    may_be_committed: self.state == after,
                };
                self.overtake(write, fault, progress, states);
            }
            other => panic!("{other:?}"),
        }
        true
    }

    /// Lets two writes pass a paused one, and then wakes that.
    fn overtake(
        &mut self,
        write: &Write,
        fault: Fault,
        progress: Progress,
        states: &mut Vec<State>,
    ) {
        for _ in 0..2 {
            self.write_from_other();
            states.push(self.state.clone());
        }
        let before = self.state.clone();
        let Reply::Written { error, .. } = self.victim.ask(&Request::Resume) else {
            panic!("it has not woken")
        };
        self.state = read(&mut self.other, self.subject).unwrap();
        states.push(self.state.clone());
        let commits_now = error.is_none()
            && progress.may_be_uncommitted
            && write.apply(&before).as_ref() == Some(&self.state);
        // A drop finds nothing to do if another job has dropped the table.
        let is_needless = write.kind == Kind::Drop && before.is_none();
        let changes_nothing =
            self.state == before && (error.is_some() || progress.may_be_committed || is_needless);
        assert!(
            commits_now || changes_nothing,
            "{write:?} with {fault:?} made {:?} of {before:?}: {error:?}",
            self.state
        );
    }

    /// Does a write without a fault, and checks that nothing but its data is left in the output.
    fn complete_a_write(&mut self) {
        self.write_from_other();
        self.place.check_settled(self.subject, &self.state);
    }

    /// Has the other worker do a random write, and checks the rows against the model.
    fn write_from_other(&mut self) {
        let kind = *self.random.choice(self.subject.kinds()).unwrap();
        let has_no_table = self.subject == Subject::Table && self.state.is_none();
        let write = self.random_write(if has_no_table { Kind::Replace } else { kind });
        let reply = self.other.ask(&Request::Write(write.clone(), None));
        assert!(
            matches!(reply, Reply::Written { error: None, .. }),
            "{write:?}: {reply:?}"
        );
        let expected = write.apply(&self.state).unwrap();
        assert_eq!(
            read(&mut self.other, self.subject),
            Ok(expected.clone()),
            "{write:?} after {:?}",
            self.state
        );
        self.state = expected;
    }

    fn random_write(&mut self, kind: Kind) -> Write {
        let is_empty = matches!(kind, Kind::Truncate | Kind::Drop) || self.random.u8(..8) == 0;
        let mut rows = Vec::new();
        let row_count = if is_empty { 0 } else { 4 };
        for _ in 0..row_count {
            let partition = if kind == Kind::OverwriteOne {
                1
            } else {
                self.random.i64(0..PARTITIONS)
            };
            rows.push((self.next_id, partition));
            self.next_id += 1;
        }
        Write {
            subject: self.subject,
            kind,
            rows,
        }
    }
}

/// The state that `worker` reads. Gives an error only for a query that a write has overtaken.
fn read(worker: &mut Worker, subject: Subject) -> Result<State, String> {
    let Reply::Read(found) = worker.ask(&Request::Read(subject)) else {
        panic!("the reader has died")
    };
    match found {
        Ok(rows) => Ok(Some(rows)),
        Err(message) if ABSENT.iter().any(|words| message.contains(words)) => Ok(None),
        Err(message) if OVERTAKEN.iter().any(|words| message.contains(words)) => Err(message),
        Err(message) => panic!("{message}"),
    }
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
