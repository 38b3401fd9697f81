//! What a client asks of its session. Everything here blocks, and knows nothing of gRPC.

mod analyze;
mod artifacts;
mod commands;
mod config;
mod execute;
mod write;

pub(crate) use analyze::analyze;
pub(crate) use artifacts::{add_artifacts, artifact_statuses};
pub(crate) use config::configure;
pub(crate) use execute::execute;
