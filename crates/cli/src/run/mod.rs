//! `fatwood run`: inputs and a chain of verbs, which build one lazy plan.

mod columns;
mod exec;
mod extremes;
mod histogram;
mod inputs;
mod lists;
mod partitions;
mod rows;
mod sketch;
mod stats;
mod summaries;
mod tail;
mod words;

use std::{
    io::{self, IsTerminal},
    ops::Range,
    time::Instant,
};

use fatwood_sql::{
    Column, DataFrame, Error, Session,
    functions::{col, expr, monotonically_increasing_id},
};
use regex::Regex;
pub use words::take_verbs;

use crate::{
    arguments::{Job, Run, verbs::Verb},
    display::PREVIEW,
    failure::{Failure, Result},
    first_rows::with_enough_input,
};

/// The rows that come out of a verb, or why it cannot be applied.
type Rows = fatwood_sql::Result<DataFrame>;

/// The working column in which a verb numbers the rows, so that it can restore their order. An
/// input that had a column of this name would be refused as ambiguous.
const ROW_NUMBER: &str = "⟨place⟩";
/// The working column for any other value that a verb needs for a while, such as a rank. An input
/// that had a column of this name would be refused as ambiguous.
const SCRATCH: &str = "⟨mark⟩";

/// One verb of the chain.
pub struct Step {
    /// The verb's main name, even if the user wrote an alias.
    name: String,
    verb: Verb,
}

pub fn run(Run { inputs, job }: Run, steps: &[Step]) -> Result {
    let start = Instant::now();
    let started = job.start()?;
    let outcome = started.with_progress(|| {
        let rows = plan(&started.session, &inputs, steps, &job)?;
        job.deliver(&rows)
    });
    started.print_summary(start);
    outcome
}

/// Opens the inputs, and applies each verb in turn.
fn plan(session: &Session, inputs: &[String], steps: &[Step], job: &Job) -> Result<DataFrame> {
    let through = |mut rows: DataFrame, verbs: Range<usize>| -> Result<DataFrame> {
        for index in verbs {
            let step = &steps[index];
            rows = apply(&step.verb, &rows)
                .and_then(with_unique_names)
                .map_err(|error| step_failure(step, index + 1, error))?;
        }
        Ok(rows)
    };
    let open = || inputs::open_all(session, inputs);
    let streaming = steps
        .iter()
        .take_while(|step| takes_rows_one_by_one(&step.verb));
    let mut rows = match streaming.count() {
        head if let Some(Step {
            verb: Verb::Head(_),
            ..
        }) = steps.get(head) =>
        {
            let first_rows = with_enough_input(session, || through(open()?, 0..head + 1))?;
            through(first_rows, head + 1..steps.len())?
        }
        _ => through(open()?, 0..steps.len())?,
    };

    let is_for_people = job.output.path.is_none()
        && io::stdout().is_terminal()
        && [PREVIEW, "table"].contains(&job.display.stdout_format()?);
    let ends_in_histogram = steps
        .last()
        .is_some_and(|step| matches!(step.verb, Verb::Histogram(_)));
    if is_for_people && ends_in_histogram {
        rows = histogram::with_bars(&rows)?;
    }
    Ok(rows.check_options()?)
}

fn takes_rows_one_by_one(verb: &Verb) -> bool {
    matches!(
        verb,
        Verb::Filter { .. }
            | Verb::Select { .. }
            | Verb::Drop { .. }
            | Verb::Rename { .. }
            | Verb::With { .. }
            | Verb::Explode(_)
            | Verb::Flatten { .. }
            | Verb::FillNull { .. }
            | Verb::Grep(_)
            | Verb::Parse(_)
            | Verb::Sql { .. }
    )
}

/// Puts a verb's name and number before an error in its words.
fn step_failure(step: &Step, number: usize, error: Error) -> Failure {
    let advice = match error {
        Error::Syntax(_) => "; in an expression, a name with spaces goes in `backticks`",
        Error::Plan(_) => "",
        _ => return error.into(),
    };
    // A verb's words are one short line, so the line and the column are left out.
    let place = Regex::new(r" at line 1, column \d+").expect("it is valid");
    let message = error.to_string();
    let message = place.replace(&message, "");
    Failure::Job(format!("{} (verb {number}): {message}{advice}", step.name))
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
        Verb::Tail(count) => tail::tail(rows, count.get()),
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
        Verb::Unpivot {
            columns,
            names_to,
            values_to,
        } => summaries::unpivot(rows, columns, names_to, values_to),
        Verb::FillNull { value, columns } => columns::fill_null(rows, value, columns),
        Verb::Grep(grep) => rows::grep(rows, grep),
        Verb::Parse(parse) => columns::parse(rows, parse),
        Verb::Stats { columns } if columns.is_empty() => stats::stats(rows),
        Verb::Stats { columns } => stats::stats(&columns::select(rows, columns)?),
        Verb::Histogram(arguments) => histogram::histogram(rows, arguments),
        Verb::Repartition { count, keys } => {
            rows.repartition_by(*count, lists::columns(keys, &rows.columns()?))
        }
        Verb::Sql { query } => inputs::query(rows, &query.join(" ")),
        Verb::Exec(exec) => exec::exec(rows, exec),
    }
}

/// Adds `_2` to a repeated name, as the output would, so that the next verb can use it.
fn with_unique_names(rows: DataFrame) -> Rows {
    rows.select_by_schema(|_| Ok(vec![col("*")]))
}

/// Adds a column `name`, whose value grows from each row to the next.
fn numbered(rows: &DataFrame, name: &str) -> Rows {
    rows.in_order()?
        .select([col("*"), monotonically_increasing_id().alias(name)])
}

/// Adds `value` to `rows`, as the column [`SCRATCH`].
fn with_scratch(rows: &DataFrame, value: Column) -> Rows {
    rows.select([col("*"), value.alias(SCRATCH)])
}

/// Fails a verb whose words make no sense.
fn refuse<T>(why: impl Into<String>) -> fatwood_sql::Result<T> {
    Err(Error::Plan(why.into()))
}
