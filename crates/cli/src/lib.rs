//! fatwood's command line, for a program that links formats of its own.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let formats = fatwood_cli::Registry::default(); // then add_input and add_output
//!     fatwood_cli::main(formats)
//! }
//! ```

mod arguments;
mod critical_path;
mod display;
mod engine;
mod failure;
mod first_rows;
mod formats;
mod inspect;
mod interrupt;
mod job;
mod manual;
mod mark;
mod notices;
mod progress;
mod report;
mod run;
mod script;
mod serve;
mod shell;
mod sql;
mod statement_log;
mod stats;
mod stdout;
mod submit;
mod text;
mod tokens;

use std::{
    io::{self, IsTerminal},
    panic,
    process::ExitCode,
};

use arguments::{Arguments, Command, Run, Sql};
use clap::{
    Parser,
    error::{ContextKind, ErrorKind},
};
use failure::Failure;
pub use fatwood_core::formats::Registry;

/// Does all that `fatwood` does with the program's arguments, with these formats. Call it once,
/// first thing in `main`.
///
/// It takes over signals and the panic hook. On a cluster, the program is started again as each
/// executor.
pub fn main(formats: Registry) -> ExitCode {
    // A panic in a task or a decoder comes back as an error, and is printed once, as that.
    if std::env::var_os("FATWOOD_PANICS").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    fatwood_cluster::init();
    match Failure::catching(|| dispatch(formats)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(ended @ Failure::Script(_)) => ended.report(),
        Err(_) if interrupt::is_ending() => ExitCode::from(interrupt::EXIT_CODE),
        Err(_) if stdout::take_was_closed() => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

/// Parses the command line, and runs the command that it names.
fn dispatch(formats: Registry) -> failure::Result {
    let mut words = std::env::args_os().collect();
    let verbs = run::take_verbs(&mut words)?;
    let Arguments { command } =
        Arguments::try_parse_from(words).map_err(|error| usage_failure(&error, &formats))?;

    // An executor handles signals itself.
    if !matches!(command, Command::Executor(_)) {
        interrupt::listen()?;
    }

    if matches!(
        command,
        Command::Sql(_) | Command::Run(_) | Command::Submit(_) | Command::Serve(_)
    ) {
        say_if_unoptimised();
    }

    // An executor is sent the plugins that it needs.
    let plugins = match &command {
        Command::Sql(Sql { job, .. }) | Command::Run(Run { job, .. }) => Some(&job.plugins),
        Command::Schema(arguments) | Command::Splits(arguments) => Some(&arguments.plugins),
        Command::Submit(arguments) => Some(&arguments.spark.plugins),
        Command::Serve(arguments) => Some(&arguments.spark.plugins),
        Command::Formats(arguments) => Some(&arguments.plugins),
        _ => None,
    };
    if let Some(plugins) = plugins {
        formats::init(formats, &plugins.plugin)?;
    }

    match command {
        Command::Sql(arguments) => sql::run(arguments),
        Command::Run(arguments) => run::run(arguments, &verbs),
        Command::Submit(arguments) => submit::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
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

/// Tells a person at a terminal if this binary is a slow one.
fn say_if_unoptimised() {
    if env!("FATWOOD_OPT_LEVEL") == "0" && io::stderr().is_terminal() {
        eprintln!(
            "note: this build is unoptimised and slow; cargo build --release makes a fast one"
        );
    }
}

/// Explains a format's option that was written as a flag. Any other error ends the process, with
/// clap's message, unless that quotes a password.
fn usage_failure(error: &clap::Error, formats: &Registry) -> Failure {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(flag) = error.get(ContextKind::InvalidArg)
        && let Some(failure) = Failure::format_option(&flag.to_string(), formats)
    {
        return failure;
    }
    let message = error.to_string();
    if error.use_stderr() && fatwood_core::formats::internal::has_password(&message) {
        return Failure::Usage(message.trim_start_matches("error: ").to_owned());
    }
    error.exit()
}

#[cfg(test)]
mod surface;
