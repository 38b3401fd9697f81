//! Ready-made ways to keep the split law in binary files. For lines of text, there is
//! [`lines`](crate::lines).
//!
//! A format that uses one can be cut [anywhere](crate::Cuts::Anywhere).

mod fixed;
mod marked;

pub use fixed::fixed_length;
pub use marked::MarkedBlocks;
