//! Going on after a panic in a format or a decoder.

use std::{
    any::Any,
    cell::Cell,
    panic,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// What a caught panic said, if that was text.
pub fn panic_message(payload: &(dyn Any + Send)) -> Option<&str> {
    payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref::<&str>().copied())
}

thread_local! {
    /// Whether this thread is inside [`caught`].
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// What `code` returns, or what its panic said.
pub(crate) fn caught<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(code));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        panic_message(&*payload)
            .unwrap_or("no reason given")
            .to_owned()
    })
}

/// Whether a panic on this thread would become an error.
pub(crate) fn is_catching() -> bool {
    IS_CATCHING.get()
}

/// Locks a mutex, even a poisoned one: the thread that met the panic has reported it as an error.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
