//! Code as data, between processes that run the same binary. All of fatwood's `unsafe` for that is
//! here.
//!
//! A function travels as its distance from a fixed function, which address randomisation does not
//! change. A value of size zero, such as a closure that captures nothing, travels as nothing but
//! its type.
//!
//! **Decode only what this very binary has encoded.** The transport sees to that: it authenticates
//! the sender, and compares the builds, before anything is decoded. An offset is never stored, and
//! is no identity.

use std::{mem, ops::Deref, ptr::NonNull, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// A function pointer that can be encoded.
#[derive(Clone, Copy)]
pub struct Function<F>(pub F);

/// A `static` has one address, which a function need not have.
static ANCHOR: fn() = || {};

fn anchor() -> *const u8 {
    // Inlined, the closure could be another copy of itself in each codegen unit.
    *std::hint::black_box(&ANCHOR) as *const u8
}

macro_rules! functions {
    ($(<$($parameter:ident),*> $pointer:ty;)*) => {$(
        impl<$($parameter),*> Serialize for Function<$pointer> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_u64((self.0 as *const u8).addr().wrapping_sub(anchor().addr()) as u64)
            }
        }

        impl<'de, $($parameter),*> Deserialize<'de> for Function<$pointer> {
            fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
                let address = anchor().wrapping_add(u64::deserialize(deserializer)? as usize);
                // SAFETY: this binary took the offset from a function of this type, and is loaded
                // in one piece.
                Ok(Self(unsafe { mem::transmute::<*const u8, $pointer>(address) }))
            }
        }
    )*};
}

functions! {
    <R> fn() -> R;
    <A, R> fn(&A) -> R;
    <A, B, R> fn(&A, &B) -> R;
    <A, R> fn(&[u8], A) -> R;
    <A, B, C, R> fn(A, B, &C) -> R;
    <A, B, C, D, E, R> fn(A, B, &C, D, &mut E) -> R;
}

/// A closure as a part of a task's state. It can be encoded only if it captures nothing but other
/// such closures.
pub struct Code<F>(Arc<F>);

impl<F> Code<F> {
    /// Any closure will do on local threads.
    pub fn new(closure: F) -> Self {
        Self(Arc::new(closure))
    }

    fn from_nothing() -> Option<Self> {
        // SAFETY: reading no bytes is valid at any aligned address, and the process that sent it
        // had such a value.
        (size_of::<F>() == 0).then(|| Self::new(unsafe { NonNull::<F>::dangling().read() }))
    }
}

impl<F> Clone for Code<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F> Deref for Code<F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.0
    }
}

const CAPTURES: &str = "its closure captures a variable, so it cannot be sent to an executor; pass that as the state of a \
                        method that ends in _with, such as map_with(state, |state, record| …), and broadcast it if it is large";

impl<F> Serialize for Code<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if size_of::<F>() == 0 {
            serializer.serialize_unit()
        } else {
            Err(ser::Error::custom(CAPTURES))
        }
    }
}

impl<'de, F> Deserialize<'de> for Code<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer)?;
        Self::from_nothing().ok_or_else(|| de::Error::custom(CAPTURES))
    }
}
