//! Values that the program and its tasks share: broadcasts go out, and accumulators come back.

mod accumulator;
mod broadcast;

pub use accumulator::Accumulator;
pub use broadcast::Broadcast;
