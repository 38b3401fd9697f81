//! The `fatwood` binary, run as a user would run it.

mod bad_input;
mod cluster;
mod commands;
mod docs;
mod shell;
