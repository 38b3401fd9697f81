//! A scalar function in an expression. A [`Kernel`] of ours travels with its state, and one of
//! DataFusion's functions by its name.

use std::sync::Arc;

use datafusion_common::{Result as Computed, not_impl_datafusion_err};
use datafusion_expr::{ScalarUDF, Volatility};
use datafusion_functions::{core, math, string, unicode};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::semantics::{Kernel, ONE_NAN};

/// The functions of DataFusion's that the library calls.
const NATIVE: &[fn() -> Arc<ScalarUDF>] = &[
    core::coalesce,
    core::greatest,
    core::least,
    math::abs,
    string::btrim,
    string::contains,
    string::ends_with,
    string::lower,
    string::ltrim,
    string::rtrim,
    string::starts_with,
    string::upper,
    unicode::character_length,
    unicode::reverse,
];

/// The functions that fail on no value.
const INFALLIBLE: &[&str] = &[
    ONE_NAN,
    "btrim",
    "character_length",
    "concat",
    "concat_ws",
    "contains",
    "ends_with",
    "lower",
    "ltrim",
    "month",
    "normalised",
    "rtrim",
    "starts_with",
    "substr",
    "substring",
    "substring_index",
    "upper",
    "year",
];

/// Parts of the names of the functions whose result can be far larger than their arguments.
const EXPANDING: &[&str] = &["lpad", "repeat", "rpad", "sequence"];

/// A scalar function that can be serialized. A kernel is encoded only for an executor, so on threads
/// it may capture anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function(Arc<ScalarUDF>);

/// The encoded form of a [`Function`].
#[derive(Serialize, Deserialize)]
enum Sent {
    Kernel(Kernel),
    Native(String),
}

impl Function {
    /// Fails if an executor could not find `function`, so that threads take no other functions than
    /// a cluster does.
    pub(super) fn new(function: &Arc<ScalarUDF>) -> Computed<Self> {
        let function = Self(function.clone());
        if function.as_kernel().is_none() {
            native(function.name())?;
        }
        Ok(function)
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub fn as_kernel(&self) -> Option<&Kernel> {
        self.0.inner().downcast_ref()
    }

    pub(super) fn is_volatile(&self) -> bool {
        self.0.signature().volatility == Volatility::Volatile
    }

    /// The name of the field that the function takes from a struct, if that is what it does.
    pub fn picked_field(&self) -> Option<&str> {
        let (position, name) = self.name().strip_prefix("field_")?.split_once('_')?;
        let is_registered = self.as_kernel()?.is_registered();
        (position.parse::<usize>().is_ok() && !is_registered).then_some(name)
    }

    pub(super) fn takes_any_value(&self) -> bool {
        self.picked_field().is_some() || INFALLIBLE.contains(&self.name())
    }

    pub(super) fn may_expand(&self) -> bool {
        // A lambda has its body in its name.
        EXPANDING.iter().any(|name| self.name().contains(name))
    }

    /// The function for one attempt at `partition`.
    pub(super) fn for_partition(&self, partition: usize) -> Arc<ScalarUDF> {
        match self.as_kernel() {
            Some(kernel) => Arc::new(kernel.for_partition(partition).into()),
            None => self.0.clone(),
        }
    }
}

impl From<Kernel> for Function {
    fn from(kernel: Kernel) -> Self {
        Self(Arc::new(kernel.into()))
    }
}

fn native(name: &str) -> Computed<Arc<ScalarUDF>> {
    NATIVE
        .iter()
        .map(|function| function())
        .find(|function| function.name() == name)
        .ok_or_else(|| not_impl_datafusion_err!("the function {name}"))
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = match self.as_kernel() {
            Some(kernel) => Sent::Kernel(kernel.for_partition(0)),
            None => Sent::Native(self.name().to_owned()),
        };
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Sent::deserialize(deserializer)? {
            Sent::Kernel(kernel) => Ok(kernel.into()),
            Sent::Native(name) => native(&name).map(Self).map_err(de::Error::custom),
        }
    }
}
