//! The table of statements, with the time and the stages of each.

use indicatif::HumanCount;
use maud::{Markup, html};

use super::{
    duration,
    log::{Log, Statement},
    share, shortened,
    shown::{ShownStages, stage_link},
};
use crate::text::{printable, printable_lines};

const MAX_STATEMENTS: usize = 200;
const MAX_LINKED_STAGES: usize = 12;
/// How much of a statement shows until it is opened.
const MAX_SUMMARY_CHARS: usize = 64;

pub fn render(log: &Log, stages: &ShownStages) -> Markup {
    let mut longest: Vec<&Statement> = log.statements.iter().collect();
    longest.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    longest.truncate(MAX_STATEMENTS);
    longest.sort_by(|a, b| a.start.total_cmp(&b.start));

    let total_seconds: f64 = log.statements.iter().map(Statement::seconds).sum();
    html! {
        @if !longest.is_empty() {
            h2 { "Statements" }
            @if longest.len() < log.statements.len() {
                @let total = HumanCount(log.statements.len() as u64);
                p.faint { "These are the " (longest.len()) " longest of " (total) "." }
            }
            div.scroll {
                table {
                    thead {
                        tr {
                            th.left colspan="2" { "Statement" }
                            th.left { "Stages" }
                            th { "Time" }
                            th { "Share" }
                        }
                    }
                    tbody {
                        @for statement in longest { (row(statement, total_seconds, stages)) }
                    }
                }
            }
        }
    }
}

fn row(statement: &Statement, total_seconds: f64, stages: &ShownStages) -> Markup {
    html! {
        tr {
            td.left { (printable(&statement.name)) }
            td.left.steps { (text(&statement.text)) }
            td.left.links {
                @for stage in statement.stages.iter().take(MAX_LINKED_STAGES) {
                    (stage_link(*stage, stages)) " "
                }
                @if statement.stages.len() > MAX_LINKED_STAGES { "…" }
            }
            td { (duration(statement.seconds())) }
            td { (share(statement.seconds(), total_seconds)) }
        }
    }
}

/// A statement's text on one line, which opens if there is more.
fn text(text: &str) -> Markup {
    let words: Vec<&str> = text.split_whitespace().collect();
    let line = printable(&words.join(" "));
    let start = shortened(&line, MAX_SUMMARY_CHARS);
    html! {
        @if start == line {
            code { (line) }
        } @else {
            details {
                summary { code { (start) } }
                pre { (printable_lines(&text.replace("\r\n", "\n").replace('\t', "    "))) }
            }
        }
    }
}
