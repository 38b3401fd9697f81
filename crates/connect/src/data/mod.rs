//! Types, values, names and batches, as a client has them and as the engine has them.

pub(crate) mod batches;
pub(crate) mod json_types;
pub(crate) mod literals;
pub(crate) mod names;
pub(crate) mod tree;
pub(crate) mod types;

const MICROS_PER_DAY: i64 = 86_400_000_000;
