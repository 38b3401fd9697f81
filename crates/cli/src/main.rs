//! The `fatwood` command.

mod arguments;
mod display;
mod engine;
mod failure;
mod inspect;
mod interrupt;
mod job;
mod manual;
mod notices;
mod progress;
mod report;
mod run;
mod shell;
mod sql;
mod stats;
mod stdout;
mod tokens;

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
    match Failure::catching(dispatch) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if interrupt::is_ending() => ExitCode::from(interrupt::EXIT_CODE),
        Err(_) if stdout::was_closed() => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn dispatch() -> failure::Result {
    let mut words = std::env::args_os().collect();
    let verbs = run::take_verbs(&mut words)?;
    let Arguments { command } = Arguments::parse_from(words);
    // An executor handles signals itself.
    if !matches!(command, Command::Executor(_)) {
        interrupt::listen()?;
    }
    match command {
        Command::Sql(arguments) => sql::run(arguments),
        Command::Run(arguments) => run::run(arguments, &verbs),
        Command::Schema(arguments) => inspect::schema(&arguments),
        Command::Splits(arguments) => inspect::splits(&arguments),
        Command::Formats(arguments) => inspect::formats(&arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Executor(arguments) => arguments.serve(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man_page(),
        Command::Help { topics } => manual::help(&topics),
    }
}
