//! `fatwood sql`.

use std::{fs, io::Write};

use fatwood_sql::DataFrame;

use crate::{
    arguments::Sql,
    failure::{Failure, Result},
    interrupt,
    notices::Notices,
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
    let notices = Notices::default();
    let context = builder.listener(notices.listener()).build()?;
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
    if arguments.output.path.is_some() && queries.len() > 1 {
        return Err(Failure::Usage(format!("-o takes the rows of one query, and there are {}", queries.len())));
    }
    let outcome = queries.iter().try_for_each(|query| run_query(query, arguments));
    notices.sum_up();
    stats.inspect(|stats| stats.print());
    outcome
}

fn run_query(query: &DataFrame, arguments: &Sql) -> Result {
    let (mut stdout, writer) = (stdout::open()?, |format| arguments.output.writer(query, format));
    match &arguments.output.path {
        _ if arguments.explain || query.is_explain() => stdout.write_all(query.explain()?.as_bytes())?,
        Some(path) => writer(arguments.display.format.as_deref()).save_exactly(path)?,
        None => writer(Some(arguments.display.stdout_format()?)).stream_to(&mut stdout)?,
    }
    Ok(stdout.flush()?)
}
