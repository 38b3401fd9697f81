//! `fatwood sql`.

use std::{fs, io::Write};

use fatwood_sql::{DataFrame, Statement};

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
    let session = arguments.input.session(context, &arguments.table)?;
    let flags = [
        ("partitions", arguments.partitions.map(|count| count.to_string())),
        ("warehouse", arguments.warehouse.clone()),
    ];
    let flags = flags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    for (key, value) in arguments.set.iter().cloned().chain(flags) {
        session.set(&key, value).map_err(|error| Failure::Usage(error.to_string()))?;
    }
    let in_file = |error: fatwood_sql::Error| match (&arguments.file, &error) {
        (Some(file), fatwood_sql::Error::Syntax(_) | fatwood_sql::Error::Plan(_)) => {
            Failure::Job(format!("{}: {error}", file.display()))
        }
        _ => error.into(),
    };
    let statements = session.script(&text).map_err(in_file)?;
    let queries = statements.iter().filter(|statement| statement.has_rows()).count();
    if arguments.output.path.is_some() && queries != 1 {
        return Err(Failure::Usage(format!("-o takes the rows of one query, and there are {queries}")));
    } else if arguments.explain && !statements.iter().all(Statement::is_harmless) {
        return Err(Failure::Usage("--explain runs nothing, so it takes only queries, SET and temporary views".into()));
    }
    let outcome = statements.iter().try_for_each(|statement| {
        let rows = statement.run_with(arguments.param.iter().cloned()).map_err(in_file)?;
        if statement.has_rows() { deliver(&rows, statement.is_explain(), arguments) } else { Ok(()) }
    });
    notices.sum_up();
    stats.inspect(|stats| stats.print());
    outcome
}

fn deliver(rows: &DataFrame, is_plan: bool, arguments: &Sql) -> Result {
    let (mut stdout, writer) = (stdout::open()?, |format| arguments.output.writer(rows, format));
    match &arguments.output.path {
        _ if is_plan => rows
            .collect()?
            .iter()
            .try_for_each(|row| Ok::<_, Failure>(stdout.write_all(row.get::<String>(0)?.as_bytes())?))?,
        _ if arguments.explain => stdout.write_all(rows.explain()?.as_bytes())?,
        Some(path) => writer(arguments.display.format.as_deref()).save_exactly(path)?,
        None => writer(Some(arguments.display.stdout_format()?)).stream_to(&mut stdout)?,
    }
    Ok(stdout.flush()?)
}
