//! The `fatwood` command.

mod arguments;
mod display;
mod engine;
mod failure;
mod inspect;
mod interrupt;
mod notices;
mod sql;
mod stats;
mod stdout;

use std::{panic, process::ExitCode};

use arguments::{Arguments, Command};
use clap::Parser;
use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A panic in a task or a decoder comes back as an error, and is printed once, as that.
    if std::env::var_os("FATWOOD_PANICS").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    fatwood_cluster::init();
    let Arguments { command } = Arguments::parse();
    let run = || match command {
        Command::Sql(arguments) => sql::run(&arguments),
        Command::Schema(arguments) => inspect::schema(&arguments),
        Command::Splits(arguments) => inspect::splits(&arguments),
        Command::Formats(arguments) => inspect::formats(&arguments),
        Command::Executor(arguments) => arguments.serve(),
    };
    match panic::catch_unwind(run).unwrap_or_else(|payload| Err(Failure::from_panic(&*payload))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if interrupt::has_happened() => ExitCode::from(interrupt::EXIT_CODE),
        Err(_) if stdout::was_closed() => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
