//! `fatwood sql`: runs the statements of an argument, a file or standard input, or starts the
//! shell.

use std::{
    fs,
    io::{self, IsTerminal},
    path::Path,
    time::Instant,
};

use fatwood_sql::Statement;

use crate::{
    arguments::{Job, Sql},
    failure::{Failure, Result},
    first_rows::with_enough_input,
    job::Started,
    script::Script,
    shell,
    statement_log::logged,
    stdout,
};

pub fn run(arguments: Sql) -> Result {
    let Sql {
        query,
        file,
        define,
        job,
    } = arguments;
    let file = file.as_deref();
    let text = if let Some(query) = query {
        if Path::new(&query).is_file() && query.contains('.') {
            return Err(Failure::Usage(format!(
                "{query} is a file; run its statements with -f, or see its rows with `fatwood run`"
            )));
        }
        query
    } else if let Some(file) = file {
        fs::read_to_string(file)
            .map_err(|cause| Failure::Job(format!("{}: {cause}", file.display())))?
    } else if io::stdin().is_terminal() {
        return shell::run(job, &define);
    } else {
        io::read_to_string(io::stdin())
            .map_err(|cause| Failure::Job(format!("standard input: {cause}")))?
    };

    let start = Instant::now();
    let started = job.start()?;
    started.define(&define)?;
    let script = Script {
        text: &text,
        file,
        has_spark_habits: job.spark,
    };
    let statements = started
        .session
        .script(&text)
        .map_err(|error| script.unparsed(&error))?;
    check_flags(&job, &statements)?;

    let outcome = run_statements(&started, &job, &statements, script);
    started.print_summary(start);
    outcome
}

/// Refuses a script that `-o` or `--explain` cannot be applied to.
fn check_flags(job: &Job, statements: &[Statement]) -> Result {
    let queries = statements
        .iter()
        .filter(|statement| statement.has_rows())
        .count();
    if job.output.path.is_some() && queries != 1 {
        return Err(Failure::Usage(format!(
            "-o takes the rows of one query, and there are {queries}"
        )));
    }
    if job.explain && !statements.iter().all(Statement::is_harmless) {
        return Err(Failure::Usage(
            "--explain runs nothing, so it takes only queries, SET and temporary views".into(),
        ));
    }
    Ok(())
}

/// Runs each statement and delivers its rows, up to the first failure.
fn run_statements(
    started: &Started,
    job: &Job,
    statements: &[Statement],
    script: Script,
) -> Result {
    for (index, statement) in statements.iter().enumerate() {
        let work = || {
            let run = || statement.run().map_err(|error| script.failure(error));
            // A later statement could want more of a pipe.
            let rows = if statements.len() == 1 && statement.is_query() {
                with_enough_input(&started.session, run)?
            } else {
                run()?
            };
            let delivered = job.deliver_result(statement, &rows);
            // A reader that wants no more rows has not asked for the rest of the script to be
            // skipped.
            if stdout::take_was_closed() {
                Ok(())
            } else {
                delivered
            }
        };
        let outcome =
            started.with_progress(|| logged(&started.session, statement, index, script.file, work));
        outcome.map_err(|failure| script.traced(failure, statements, index))?;
    }
    Ok(())
}
