//! The `fatwood` binary, run as a user would run it.

mod bad_input;
mod cluster;
mod commands;
mod docs;
mod inputs;
mod outputs;
mod shell;
mod stores;
mod warehouse;
