//! What the operators did: those that took longest in the whole log, and all of each stage.

use indicatif::{DecimalBytes, HumanCount};
use maud::{Markup, html};

use super::{
    duration,
    lines::Outcome,
    log::{Log, Stage},
    share, shortened,
    shown::{ShownStages, stage_link},
};
use crate::text::printable;

const MAX_SLOWEST: usize = 5;
/// The most operators that are listed for one stage.
const MAX_OPERATORS: usize = 200;
const MAX_NAME_CHARS: usize = 240;
/// Deeper operators are indented no further.
const MAX_INDENT: usize = 24;

/// One row of a table: an operator, or the work of a stage outside its operators.
struct Part<'a> {
    name: &'a str,
    depth: usize,
    rows: Option<u64>,
    seconds: f64,
    spilled_bytes: u64,
}

/// The parts of a stage's work, each before those that feed it.
///
/// The first is what the tasks did with the last operator's rows. An RDD's stage is only that part.
fn parts<'a>(log: &Log, stage: &'a Stage) -> Vec<Part<'a>> {
    let name = match (stage.operators.is_empty(), stage.is_result) {
        (true, _) => &stage.name,
        (false, true) => "Output: making the result",
        (false, false) => "Output: writing the shuffle",
    };
    let mut rest = Part {
        name,
        depth: 0,
        rows: stage.operators.first().map(|last| last.rows),
        seconds: 0.0,
        spilled_bytes: 0,
    };
    for attempt in log.attempts_of(stage, Outcome::Succeeded) {
        rest.seconds += attempt.figures.seconds;
        rest.spilled_bytes = rest.spilled_bytes.saturating_add(attempt.figures.spilled);
    }

    let mut parts = Vec::new();
    for operator in &stage.operators {
        rest.seconds = (rest.seconds - operator.seconds).max(0.0);
        rest.spilled_bytes = rest.spilled_bytes.saturating_sub(operator.spilled_bytes);
        parts.push(Part {
            name: &operator.name,
            depth: operator.depth.min(MAX_INDENT) + 1,
            rows: Some(operator.rows),
            seconds: operator.seconds,
            spilled_bytes: operator.spilled_bytes,
        });
    }
    parts.insert(0, rest);
    parts
}

/// The operators that kept threads busy for longest.
pub fn slowest(log: &Log, stages: &ShownStages) -> Markup {
    let mut all = Vec::new();
    for (&id, stage) in &log.stages {
        all.extend(parts(log, stage).into_iter().map(|part| (id, part)));
    }
    let total_seconds: f64 = all.iter().map(|(_, part)| part.seconds).sum();
    all.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
    all.truncate(MAX_SLOWEST);

    let has_operators = log.stages.values().any(|stage| !stage.operators.is_empty());
    html! {
        @if has_operators {
            h2 { "Where the time went" }
            div.scroll {
                table.slowest {
                    thead {
                        tr {
                            th.left { "Statement" }
                            th.left { "Stage" }
                            (headings())
                        }
                    }
                    tbody {
                        @for (id, part) in all {
                            tr {
                                td.left { (statement_name(log, &log.stages[&id])) }
                                td.left { (stage_link(id, stages)) }
                                (cells(&part, 0, total_seconds))
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The operators of each stage that has any.
pub fn by_stage(log: &Log, stages: &ShownStages) -> Markup {
    let with_operators: Vec<_> = stages
        .iter()
        .filter(|(_, stage)| !stage.operators.is_empty())
        .collect();
    html! {
        @if !with_operators.is_empty() {
            h2 { "Operators" }
            div.scroll {
                table.operators {
                    thead { tr { th.left { "Stage" } (headings()) } }
                    @for (id, stage) in with_operators {
                        (rows_of_stage(*id, &parts(log, stage), stages))
                    }
                }
            }
        }
    }
}

fn rows_of_stage(id: u64, parts: &[Part], stages: &ShownStages) -> Markup {
    let total_seconds: f64 = parts.iter().map(|part| part.seconds).sum();
    html! {
        tbody {
            @for (position, part) in parts.iter().take(MAX_OPERATORS).enumerate() {
                tr {
                    td.left { @if position == 0 { (stage_link(id, stages)) } }
                    (cells(part, part.depth, total_seconds))
                }
            }
            @if parts.len() > MAX_OPERATORS {
                tr { td {} td.left.faint { "There are " (parts.len() - MAX_OPERATORS) " more." } }
            }
        }
    }
}

/// The headings of the columns that [`cells`] fills.
fn headings() -> Markup {
    html! {
        th.left { "Operator" }
        @for heading in ["Rows", "Spilled", "Busy", "Share"] { th { (heading) } }
    }
}

fn cells(part: &Part, indent: usize, total_seconds: f64) -> Markup {
    html! {
        td.left.steps style={ "padding-left: " (8 + 14 * indent) "px" } {
            // A plan names a shuffle by the stage that wrote it.
            @if part.rows.is_some() && part.name.starts_with("stage ") { "Input: reading " }
            (shortened(&printable(part.name), MAX_NAME_CHARS))
        }
        td { @if let Some(rows) = part.rows { (HumanCount(rows)) } }
        td.faint[part.spilled_bytes == 0] { (DecimalBytes(part.spilled_bytes)) }
        td { (duration(part.seconds)) }
        td { (share(part.seconds, total_seconds)) }
    }
}

fn statement_name(log: &Log, stage: &Stage) -> String {
    match stage.statement {
        Some(index) => printable(&log.statements[index].name),
        None => String::new(),
    }
}
