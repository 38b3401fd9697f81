//! Recursion that cannot overflow the stack.

use std::ops::{Deref, DerefMut};

/// Runs `work`, on a new piece of stack if this one is nearly used up.
#[inline]
pub(crate) fn with_room<R>(work: impl FnOnce() -> R) -> R {
    const MIN_FREE_BYTES: usize = 256 << 10;
    const NEW_STACK_BYTES: usize = 4 << 20;
    stacker::maybe_grow(MIN_FREE_BYTES, NEW_STACK_BYTES, work)
}

/// A value that may own a long chain of others, and is dropped [`with_room`].
pub(crate) struct Deep<T>(Option<T>);

impl<T> Deep<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Deep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the value is there until the drop")
    }
}

impl<T> DerefMut for Deep<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("the value is there until the drop")
    }
}

impl<T> Drop for Deep<T> {
    fn drop(&mut self) {
        with_room(|| self.0 = None);
    }
}
