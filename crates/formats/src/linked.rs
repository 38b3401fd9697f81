//! Code as data, between processes that run the same binary. All of fatwood's `unsafe` for that is
//! here.
//!
//! A function travels as its distance from a fixed function, which address randomisation does not
//! change. A value of size zero, such as a closure that captures nothing, travels as nothing but
//! its type. Neither is ever stored.
//!
//! Decoding arbitrary bytes as either would be unsound. So each carries a *signature*: a keyed hash
//! of its type and its offset. The [`SigningKey`] is drawn at random in each process, and only
//! `unsafe` code can read or replace it. Safe code can therefore decode only what has been encoded
//! from a real value of the same type.

use std::{
    any::TypeId,
    hash::Hash,
    mem,
    ops::Deref,
    ptr::NonNull,
    sync::{Arc, LazyLock, Mutex},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use siphasher::sip128::{Hasher128, SipHasher};

use crate::panics::lock;

/// A function pointer that can be encoded.
#[derive(Clone, Copy)]
pub struct Function<F>(pub F);

macro_rules! encodable_functions {
    ($(<$($parameter:ident),*> $pointer:ty;)*) => {$(
        impl<$($parameter: 'static),*> Serialize for Function<$pointer> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let offset = (self.0 as *const u8).addr().wrapping_sub(anchor().addr());
                Signed::new::<Self>(offset).serialize(serializer)
            }
        }

        impl<'de, $($parameter: 'static),*> Deserialize<'de> for Function<$pointer> {
            fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
                let offset = Signed::deserialize(deserializer)?.verify::<Self, De::Error>()?;
                let address = anchor().wrapping_add(offset);
                // SAFETY: the signature shows that a process of this binary took the offset from a
                // function of this type, and a binary is loaded in one piece.
                Ok(Self(unsafe { mem::transmute::<*const u8, $pointer>(address) }))
            }
        }
    )*};
}

encodable_functions! {
    <R> fn() -> R;
    <A, R> fn(&A) -> R;
    <A, B, R> fn(&A, &B) -> R;
    <A, B, R> fn(&mut A, &B) -> R;
    <A, R> fn(&[u8], A) -> R;
    <A, B, C, R> fn(A, B, &C) -> R;
    <A, B, C, D, E, R> fn(A, B, &C, D, &mut E) -> R;
}

/// The address from which the offsets of functions are measured.
fn anchor() -> *const u8 {
    // A `static` has one address, which a function need not have.
    static ANCHOR: fn() = || {};
    // Inlined, the closure could be another copy of itself in each codegen unit.
    *std::hint::black_box(&ANCHOR) as *const u8
}

/// A closure as a part of a task's state. It can be encoded only if it captures nothing but other
/// such closures.
pub struct Code<F>(Arc<F>);

const CAPTURES: &str = "its closure captures a variable, so it cannot be sent to an executor; pass \
                        that as the state of a method that ends in _with, such as map_with(state, \
                        |state, record| …), and broadcast it if it is large";

impl<F> Code<F> {
    /// Whether a value of `F` has no bytes, and owns nothing that a copy would drop again.
    const IS_STATELESS: bool = size_of::<F>() == 0 && !mem::needs_drop::<F>();

    /// Wraps a closure. Any closure will do on local threads.
    pub fn new(closure: F) -> Self {
        Self(Arc::new(closure))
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

impl<F: Sync + 'static> Serialize for Code<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !Self::IS_STATELESS {
            return Err(ser::Error::custom(CAPTURES));
        }
        Signed::new::<Self>(0).serialize(serializer)
    }
}

impl<'de, F: Sync + 'static> Deserialize<'de> for Code<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Signed::deserialize(deserializer)?.verify::<Self, D::Error>()?;
        // SAFETY: only a stateless `F` is ever signed, and reading no bytes is valid at any aligned
        // address. The signature shows that such a value has been given up to a `Code`, which lends
        // out nothing but shared references, as this copy will.
        Ok(Self::new(unsafe { NonNull::<F>::dangling().read() }))
    }
}

/// The secret with which a process signs and checks code.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SigningKey([u8; 16]);

static KEY: LazyLock<Mutex<SigningKey>> = LazyLock::new(|| {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    Mutex::new(SigningKey(bytes))
});

impl SigningKey {
    /// This process's key, which a driver hands to its executors.
    ///
    /// # Safety
    /// Whoever holds the key can make this process run any address. It may be used only to be
    /// [adopted](Self::adopt) by processes that run this very binary, and must be kept from others.
    pub unsafe fn of_this_process() -> Self {
        *lock(&KEY)
    }

    /// Signs and checks code with this key from now on.
    ///
    /// # Safety
    /// The key must come from [`of_this_process`](Self::of_this_process) in a process that runs this
    /// very binary.
    pub unsafe fn adopt(self) {
        *lock(&KEY) = self;
    }
}

/// A function or a closure as it is encoded.
#[derive(Serialize, Deserialize)]
struct Signed {
    offset: usize,
    signature: [u8; 16],
}

impl Signed {
    /// Vouches that there is a value of `T` at `offset`.
    fn new<T: 'static>(offset: usize) -> Self {
        let mut hasher = SipHasher::new_with_key(&lock(&KEY).0);
        TypeId::of::<T>().hash(&mut hasher);
        offset.hash(&mut hasher);
        Self {
            offset,
            signature: hasher.finish128().as_bytes(),
        }
    }

    /// The offset, if it has been signed for `T` with this process's key.
    fn verify<T: 'static, E: de::Error>(&self) -> Result<usize, E> {
        if self.signature != Self::new::<T>(self.offset).signature {
            return Err(E::custom("this code was not encoded by this program"));
        }
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use serde_json::{from_value, json, to_value};

    use super::*;

    type Doubling = Function<fn(&i64) -> i64>;

    fn doubling() -> serde_json::Value {
        let function: Doubling = Function(|number| 2 * number);
        to_value(function).unwrap()
    }

    #[test]
    fn a_function_comes_back_as_itself() {
        let Function(double) = from_value::<Doubling>(doubling()).unwrap();
        assert_eq!(double(&21), 42);
    }

    #[test]
    fn a_function_is_not_made_from_another_offset() {
        let mut forged = doubling();
        forged["offset"] = json!(forged["offset"].as_u64().unwrap() ^ 1);
        assert!(from_value::<Doubling>(forged).is_err());
    }

    #[test]
    fn a_function_is_not_decoded_as_another_type() {
        assert!(from_value::<Function<fn(&String) -> String>>(doubling()).is_err());
    }

    #[test]
    fn a_value_of_size_zero_is_made_only_of_the_type_that_was_encoded() {
        let unit = to_value(Code::new(())).unwrap();
        assert!(from_value::<Code<()>>(unit.clone()).is_ok());
        assert!(from_value::<Code<Infallible>>(unit).is_err());
    }

    #[test]
    fn a_value_that_would_be_dropped_twice_is_not_encoded() {
        struct Guard;

        impl Drop for Guard {
            fn drop(&mut self) {}
        }

        assert!(to_value(Code::new(Guard)).is_err());
    }
}
