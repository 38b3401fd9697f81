//! The jobs that one background action starts, which are cancelled together.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use super::{
    Driver,
    attempt::{forbids_actions, without_actions},
};
use crate::{Context, Error};

thread_local! {
    static CURRENT: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Jobs that are cancelled together.
#[derive(Clone)]
pub struct JobGroup {
    driver: Arc<Driver>,
    is_cancelled: Arc<AtomicBool>,
    /// A thread of its own would only hide that a task is waiting for tasks.
    is_inside_task: bool,
}

impl JobGroup {
    /// One with no jobs yet.
    pub fn new(context: &Context) -> Self {
        Self {
            driver: context.driver().clone(),
            is_cancelled: Arc::default(),
            is_inside_task: forbids_actions(),
        }
    }

    /// Every job that this thread starts from now on belongs to the group.
    pub fn run<R>(&self, action: impl FnOnce() -> R) -> R {
        CURRENT.set(Some(self.is_cancelled.clone()));
        if self.is_inside_task {
            without_actions(action)
        } else {
            action()
        }
    }

    /// Cancels its running jobs, and any that it starts later.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
        self.driver
            .fail(|request| request.is_cancelled(), &Error::Cancelled);
    }

    /// The flag of this thread's group.
    pub(super) fn current() -> Option<Arc<AtomicBool>> {
        CURRENT.with_borrow(Clone::clone)
    }
}
