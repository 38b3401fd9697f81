//! `fatwood run`: inputs and a chain of verbs, which build one lazy plan.

mod columns;
mod inputs;
mod lists;
mod rows;
mod summaries;
mod verbs;
mod words;

use std::{
    io::{self, IsTerminal},
    time::Instant,
};

use fatwood_sql::{
    DataFrame, Session,
    functions::{col, expr},
};
pub use verbs::Verb;
pub use words::take_verbs;

use crate::{
    arguments::{Job, Run},
    display::PREVIEW,
    failure::{Failure, Result},
};

/// What the verbs build with.
type Rows = fatwood_sql::Result<DataFrame>;

pub fn run(Run { inputs, job }: Run, verbs: &[(String, Verb)]) -> Result {
    let start = Instant::now();
    let started = job.start()?;
    let outcome = started.watched(|| job.deliver(&plan(&started.session, &inputs, verbs, &job)?));
    started.sum_up(start);
    outcome
}

fn plan(
    session: &Session,
    inputs: &[String],
    verbs: &[(String, Verb)],
    job: &Job,
) -> Result<DataFrame> {
    let mut rows = inputs::open_all(session, inputs)?;
    for (position, (name, verb)) in verbs.iter().enumerate() {
        rows = apply(verb, &rows)
            .and_then(with_unique_names)
            .map_err(|error| match error {
                // A verb's words are one short line.
                fatwood_sql::Error::Syntax(_) | fatwood_sql::Error::Plan(_) => {
                    let is_syntax = matches!(error, fatwood_sql::Error::Syntax(_));
                    let advice = if is_syntax {
                        "; in an expression, a name with spaces goes in `backticks`"
                    } else {
                        ""
                    };
                    Failure::Job(format!(
                        "{name} (verb {}): {}{advice}",
                        position + 1,
                        lists::without_place(&error.to_string())
                    ))
                }
                _ => error.into(),
            })?;
    }
    let is_for_people = job.output.path.is_none()
        && io::stdout().is_terminal()
        && [PREVIEW, "table"].contains(&job.display.stdout_format()?);
    if is_for_people && matches!(verbs.last(), Some((_, Verb::Histogram(_)))) {
        rows = summaries::with_bars(&rows)?;
    }
    Ok(rows.check_options()?)
}

fn apply(verb: &Verb, rows: &DataFrame) -> Rows {
    match verb {
        Verb::Filter { condition } => rows.filter(expr(&condition.join(" "))),
        Verb::Select { columns } => columns::select(rows, columns),
        Verb::Drop { columns } => {
            rows.drop(lists::names(columns).iter().map(|name| lists::named(name)))
        }
        Verb::Rename { pairs } => columns::rename(rows, pairs),
        Verb::With { columns } => columns::with(rows, columns),
        Verb::Count => rows.select([expr("count(*) AS count")]),
        Verb::CountBy { keys } => summaries::count_by(rows, keys),
        Verb::GroupBy { keys, aggregates } => summaries::group_by(rows, keys, aggregates),
        Verb::Sort { keys, reverse } => rows::sort(rows, keys, *reverse),
        Verb::Top(top) => rows::top(rows, top),
        Verb::Head(count) => rows.limit(count.get()),
        Verb::Tail(count) => rows.tail(count.get()),
        Verb::Distinct { keys } => rows::distinct(rows, keys),
        Verb::Join(join) => inputs::join(rows, join),
        Verb::Union { inputs } => rows.followed_by(&inputs::open_all(rows.session(), inputs)?),
        Verb::Sample { size, seed } => {
            rows::sample(rows, *size, seed.unwrap_or_else(|| fastrand::u64(..)))
        }
        Verb::Explode(explode) => columns::explode(rows, explode),
        Verb::Flatten { columns, separator } => columns::flatten(rows, columns, separator),
        Verb::Pivot {
            keys,
            column,
            aggregates,
        } => summaries::pivot(rows, keys, column, aggregates),
        Verb::FillNull { value, columns } => columns::fill_null(rows, value, columns),
        Verb::Grep(grep) => rows::grep(rows, grep),
        Verb::Parse(parse) => columns::parse(rows, parse),
        Verb::Stats { columns } if columns.is_empty() => rows.stats(),
        Verb::Stats { columns } => columns::select(rows, columns)?.stats(),
        Verb::Histogram(histogram) => summaries::histogram(rows, histogram),
        Verb::Repartition { count, keys } => {
            rows.repartition_by(*count, lists::columns(keys, &rows.columns()?))
        }
        Verb::Sql { query } => inputs::query(rows, &query.join(" ")),
        Verb::Exec(exec) => rows::exec(rows, exec),
    }
}

/// A repeated name gets `_2`, as it would in the output, so that the next verb can use it.
fn with_unique_names(rows: DataFrame) -> Rows {
    rows.select_for(|_| Ok((Vec::new(), vec![col("*")])))
}

fn refuse<T>(why: impl Into<String>) -> fatwood_sql::Result<T> {
    Err(fatwood_sql::Error::Plan(why.into()))
}
