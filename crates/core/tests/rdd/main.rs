//! The RDD library, through its public interface.

mod actions;
mod control;
mod encoding;
mod files;
mod harness;
mod lineage;
mod persistence;
mod pipelines;
mod resilience;
mod spilling;
