//! A seam through which tests kill, pause or fail a process at each change that it makes to
//! storage.

use std::sync::OnceLock;

use crate::Result;

type Observer = Box<dyn Fn(&str) -> Result<()> + Send + Sync>;

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Calls `observer` with the path before and after each change that this process makes to storage.
/// An error from it is reported as if storage had given it. Only the first observer counts.
pub fn observe_steps(observer: impl Fn(&str) -> Result<()> + Send + Sync + 'static) {
    let _ = OBSERVER.set(Box::new(observer));
}

/// Makes one `change` to `path`, between two calls of any observer. An error of the change gets the
/// path.
pub(crate) fn step<T>(path: &str, change: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(observer) = OBSERVER.get() else {
        return change().map_err(|error| error.in_file(path));
    };
    observer(path)?;
    let outcome = change().map_err(|error| error.in_file(path));
    observer(path)?;
    outcome
}
