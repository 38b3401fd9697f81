//! The jobs that one background action starts, which are cancelled together.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use super::Context;
use crate::{
    Error,
    driver::{Driver, JobRequest},
    executor::{forbids_actions, without_actions},
};

thread_local! {
    static CURRENT_GROUP: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Jobs that are cancelled together.
#[derive(Clone)]
pub struct JobGroup {
    driver: Arc<Driver>,
    is_cancelled: Arc<AtomicBool>,
    /// Whether a task or a listener made the group. Its actions are then refused on any thread,
    /// since a thread of their own would only hide that a task is waiting for tasks.
    is_inside_task: bool,
}

impl JobGroup {
    /// A group with no jobs yet.
    pub fn new(context: &Context) -> Self {
        Self {
            driver: context.driver().clone(),
            is_cancelled: Arc::default(),
            is_inside_task: forbids_actions(),
        }
    }

    /// Runs `action`. Every job that this thread starts from now on belongs to the group.
    pub fn run<R>(&self, action: impl FnOnce() -> R) -> R {
        CURRENT_GROUP.set(Some(self.is_cancelled.clone()));
        if self.is_inside_task {
            without_actions(action)
        } else {
            action()
        }
    }

    /// Cancels the group's running jobs, and any that it starts later.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
        self.driver
            .fail_jobs(JobRequest::is_cancelled, &Error::Cancelled);
    }

    /// The flag that is set when this thread's group is cancelled, if the thread has a group.
    pub(crate) fn current() -> Option<Arc<AtomicBool>> {
        CURRENT_GROUP.with_borrow(Clone::clone)
    }
}
