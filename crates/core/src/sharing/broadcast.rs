//! A large value that all tasks read.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Context, Record};

/// A read-only value, of which each process holds one copy. Cloning the handle is cheap, and the last one frees it.
///
/// Pass it as the state of a `_with` method.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Broadcast<T>(Arc<T>);

impl Context {
    /// Shares `value` with the tasks of any number of steps and jobs.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// let wanted = cx.broadcast(std::collections::HashSet::from([2, 3, 5]));
    /// assert_eq!(cx.range(0..5, 2).filter_with(wanted, |wanted, x| wanted.contains(x)).collect()?, [2, 3]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    pub fn broadcast<T: Record>(&self, value: T) -> Broadcast<T> {
        Broadcast(Arc::new(value))
    }
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
