//! The `fatwood` binary, run as a user would run it.

mod bad_input;
mod cluster;
mod commands;
mod databases;
mod delta;
mod docs;
mod folders;
mod functions;
mod inputs;
mod interrupts;
mod messages;
mod nightly;
mod outputs;
mod partitions;
mod passwords;
mod plugins;
mod report;
mod scripts;
mod shell;
mod shorthands;
mod stores;
mod terminal;
mod variants;
mod verbs;
mod warehouse;
