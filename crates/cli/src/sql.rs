//! `fatwood sql`.

use std::{fs, io::Write};

use fatwood_sql::DataFrame;

use crate::{
    arguments::Sql,
    failure::{Failure, Result},
    interrupt,
    stats::Stats,
    stdout,
};

pub fn run(arguments: &Sql) -> Result {
    let text = match &arguments.file {
        Some(file) => fs::read_to_string(file).map_err(|cause| Failure::Job(format!("{}: {cause}", file.display())))?,
        None => arguments.query.clone().unwrap_or_default(),
    };
    let stats = arguments.stats.then(Stats::new);
    let mut builder = arguments.engine.builder(&arguments.display)?;
    if let Some(stats) = stats.clone() {
        builder = builder.listener(move |event| stats.hear(event));
    }
    let context = builder.build()?;
    let _watch = interrupt::watch(&context)?;
    let mut session = arguments.input.session(context, &arguments.table)?;
    if let Some(partitions) = arguments.partitions {
        session = session.with_partitions(partitions);
    }
    let queries = session.script(&text).map_err(|error| match (&arguments.file, &error) {
        (Some(file), fatwood_sql::Error::Syntax(_) | fatwood_sql::Error::Plan(_)) => {
            Failure::Job(format!("{}: {error}", file.display()))
        }
        _ => error.into(),
    })?;
    if arguments.output.is_some() && queries.len() > 1 {
        return Err(Failure::Usage(format!("-o takes the rows of one query, and there are {}", queries.len())));
    }
    let outcome = queries.iter().try_for_each(|query| run_query(query, arguments));
    stats.inspect(|stats| stats.print());
    outcome
}

fn run_query(query: &DataFrame, arguments: &Sql) -> Result {
    let mut stdout = stdout::open()?;
    match &arguments.output {
        _ if arguments.explain || query.is_explain() => stdout.write_all(query.explain()?.as_bytes())?,
        Some(path) => query.save(path, arguments.display.format.as_deref(), arguments.overwrite)?,
        None => query.write_to(arguments.display.stdout_format()?, &mut stdout)?,
    }
    Ok(stdout.flush()?)
}
