//! One implementation of each operator. All take keys of any type, and those that hold rows spill by
//! themselves.

mod aggregate;
mod arguments;
mod chain;
mod coalesce;
mod explode;
mod group_limit;
mod join;
mod limit;
mod sort;
mod window;

pub(crate) use aggregate::aggregate;
pub(crate) use chain::Chain;
pub(crate) use coalesce::coalesced;
pub(crate) use explode::explode;
pub(crate) use group_limit::group_limit;
pub use join::table_bytes;
pub(crate) use join::{Build, HashJoin, Table};
pub(crate) use limit::limit;
pub(crate) use sort::sort;
pub(crate) use window::window;
