//! The jobs that one background action starts, which are cancelled together.

use std::{cell::RefCell, sync::Arc};

use super::Context;
use crate::{
    Error,
    driver::{Cancellation, Driver, JobRequest},
    executor::{forbids_actions, without_actions},
};

thread_local! {
    static CURRENT_GROUP: RefCell<Option<Arc<Cancellation>>> = const { RefCell::new(None) };
}

/// Jobs that are cancelled together.
#[derive(Clone)]
pub struct JobGroup {
    driver: Arc<Driver>,
    cancellation: Arc<Cancellation>,
    /// Whether a task or a listener made the group. Its actions are then refused on any thread,
    /// since a thread of their own would only hide that a task is waiting for tasks.
    is_inside_task: bool,
}

/// Puts a thread back in the group that it was in before, when it is dropped.
struct FormerGroup(Option<Arc<Cancellation>>);

impl JobGroup {
    /// A group with no jobs yet.
    pub fn new(context: &Context) -> Self {
        Self::inside(None, context)
    }

    /// A group with no jobs yet, which is cancelled with the `outer` one too.
    pub(super) fn inside(outer: Option<Arc<Cancellation>>, context: &Context) -> Self {
        Self {
            driver: context.driver().clone(),
            cancellation: Arc::new(Cancellation::inside(outer)),
            is_inside_task: forbids_actions(),
        }
    }

    /// Runs `action`. Every job that it starts on this thread belongs to the group.
    pub fn run<R>(&self, action: impl FnOnce() -> R) -> R {
        let _former = FormerGroup(CURRENT_GROUP.replace(Some(self.cancellation.clone())));
        if self.is_inside_task {
            without_actions(action)
        } else {
            action()
        }
    }

    /// Cancels the group's running jobs, and any that it starts later.
    pub fn cancel(&self) {
        self.cancellation.cancel();
        self.driver
            .fail_jobs(JobRequest::is_cancelled, &Error::Cancelled);
    }

    /// What tells whether this thread's group is cancelled, if the thread has a group.
    pub(crate) fn current() -> Option<Arc<Cancellation>> {
        CURRENT_GROUP.with_borrow(Clone::clone)
    }
}

impl Drop for FormerGroup {
    fn drop(&mut self) {
        CURRENT_GROUP.set(self.0.take());
    }
}
