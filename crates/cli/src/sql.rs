//! `fatwood sql`.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
    time::Instant,
};

use fatwood_sql::{DataFrame, Statement};

use crate::{
    arguments::{Job, Sql},
    display::printable_lines,
    failure::{Failure, Result},
    shell, stdout,
};

pub fn run(arguments: Sql) -> Result {
    let Sql {
        query,
        file,
        define,
        job,
    } = arguments;
    let text = match (query, &file) {
        (Some(query), _) if Path::new(&query).is_file() && query.contains('.') => {
            return Err(Failure::Usage(format!(
                "{query} is a file; run its statements with -f, or see its rows with `fatwood run`"
            )));
        }
        (Some(query), _) => query,
        (_, Some(file)) => fs::read_to_string(file)
            .map_err(|cause| Failure::Job(format!("{}: {cause}", file.display())))?,
        _ if io::stdin().is_terminal() => return shell::run(job, &define),
        _ => io::read_to_string(io::stdin())
            .map_err(|cause| Failure::Job(format!("standard input: {cause}")))?,
    };
    let start = Instant::now();
    let started = job.start()?;
    started.define(&define)?;
    let in_file = |error: fatwood_sql::Error| match (&file, &error) {
        (Some(file), fatwood_sql::Error::Syntax(_) | fatwood_sql::Error::Plan(_)) => {
            Failure::Job(format!("{}: {error}", file.display()))
        }
        _ => error.into(),
    };
    let statements = started.session.script(&text).map_err(in_file)?;
    let queries = statements
        .iter()
        .filter(|statement| statement.has_rows())
        .count();
    if job.output.path.is_some() && queries != 1 {
        return Err(Failure::Usage(format!(
            "-o takes the rows of one query, and there are {queries}"
        )));
    } else if job.explain && !statements.iter().all(Statement::is_harmless) {
        return Err(Failure::Usage(
            "--explain runs nothing, so it takes only queries, SET and temporary views".into(),
        ));
    }
    let run = |statement: &Statement| {
        let delivered = answer(statement, &statement.run().map_err(in_file)?, &job);
        // A reader that wants no more rows has not asked for the rest of the script to be skipped.
        if stdout::take_was_closed() {
            Ok(())
        } else {
            delivered
        }
    };
    let outcome = statements
        .iter()
        .try_for_each(|statement| started.watched(|| run(statement)));
    started.sum_up(start);
    outcome
}

/// Delivers the rows of a statement that has any.
pub fn answer(statement: &Statement, rows: &DataFrame, job: &Job) -> Result {
    if !statement.is_explain() {
        return if statement.has_rows() {
            job.deliver(rows)
        } else {
            Ok(())
        };
    }
    let mut stdout = stdout::open()?;
    stdout.write_all(printable_lines(&rows.collect()?[0].get::<String>(0)?).as_bytes())?;
    Ok(stdout.flush()?)
}
