//! One attempt at a task, as its operators see it and as a thread runs it.

use std::{
    any::Any,
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use fatwood_shuffle::internal::{MapOutput, MapWriter, Resources};
use parking_lot::Mutex;

use super::Driver;
use crate::{
    Error, Result,
    events::{Event, TaskFigures, TaskInfo},
    scheduler::{AttemptId, Outcome, StageId},
};

thread_local! {
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// The running attempt. Cloning it is cheap.
#[derive(Clone)]
pub struct Task(Arc<Shared>);

struct Shared {
    info: TaskInfo,
    resources: Arc<Resources>,
    is_cancelled: Arc<AtomicBool>,
    figures: Mutex<TaskFigures>,
    lost_input: Mutex<Option<Outcome>>,
}

/// A failure that a test asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The attempt does nothing.
    AtStart,
    /// The attempt does all of its work, and its output must not count.
    AtEnd,
}

/// What a stage's tasks run. The output is a map output or a job's result.
pub(super) type Work = Arc<dyn Fn(&Task) -> Result<Output> + Send + Sync>;
pub(super) type Output = Box<dyn Any + Send>;

/// An attempt that is ready to run.
pub(crate) struct Assignment {
    pub(super) id: AttemptId,
    pub(super) info: TaskInfo,
    pub(super) work: Work,
    pub(super) is_cancelled: Arc<AtomicBool>,
    pub(super) driver: Arc<Driver>,
}

impl Task {
    /// The partition of the stage's last RDD.
    pub fn partition(&self) -> usize {
        self.0.info.partition
    }

    /// The memory and disk of the process that it runs in.
    pub fn resources(&self) -> &Arc<Resources> {
        &self.0.resources
    }

    /// Fails once the attempt's output is no longer wanted.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.is_cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Updates its figures.
    pub fn record(&self, update: impl FnOnce(&mut TaskFigures)) {
        update(&mut self.0.figures.lock());
    }

    /// Collects the blocks that `write` pushes.
    pub fn write_blocks(&self, write: impl FnOnce(&mut MapWriter) -> Result<()>) -> Result<Arc<MapOutput>> {
        let mut writer = MapWriter::new(self.resources());
        write(&mut writer)?;
        let output = writer.finish()?;
        self.record(|figures| {
            figures.shuffle_records_written += output.records();
            figures.shuffle_bytes_written += output.bytes();
            figures.disk_bytes_written += output.disk_bytes();
        });
        Ok(output)
    }

    /// Notes a map output that could not be read. It is kept here so that no operator can wrap or swallow it.
    pub(crate) fn lose_input(
        &self,
        stage: StageId,
        partition: usize,
        producer: Option<AttemptId>,
        error: Error,
    ) -> Error {
        self.0.lost_input.lock().get_or_insert(Outcome::LostInput { stage, partition, producer });
        error
    }

    pub(super) fn is_running_on_this_thread() -> bool {
        IS_IN_TASK.get()
    }
}

impl Assignment {
    pub fn run(self) {
        let Self { id, info, work, is_cancelled, driver } = self;
        let (figures, lost_input) = Default::default();
        let task =
            Task(Arc::new(Shared { info, resources: driver.resources().clone(), is_cancelled, figures, lost_input }));
        let fault = driver.fault(&task.0.info);
        let check = |point| if fault == Some(point) { Err(Error::Panic("an injected fault".into())) } else { Ok(()) };
        let started = Instant::now();
        let was_in_task = IS_IN_TASK.replace(true);
        let attempt =
            || check(Fault::AtStart).and_then(|()| work(&task)).and_then(|output| check(Fault::AtEnd).map(|()| output));
        let result =
            panic::catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|payload| Err(panic_error(&*payload)));
        let outcome = match &result {
            Ok(_) => Outcome::Succeeded,
            Err(error) => {
                task.0.lost_input.lock().unwrap_or(Outcome::Failed { is_worth_retrying: error.is_worth_retrying() })
            }
        };
        driver.tell(|| Event::TaskEnded {
            task: task.0.info.clone(),
            figures: TaskFigures { duration: started.elapsed(), ..*task.0.figures.lock() },
            error: result.as_ref().err().cloned(),
        });
        IS_IN_TASK.set(was_in_task);
        // Once the job has ended, nothing of it may be left on this thread.
        let info = task.0.info.clone();
        drop((task, work));
        driver.attempt_ended(id, &info, outcome, result);
    }
}

fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Error::Panic(message.unwrap_or("no message").to_owned())
}
