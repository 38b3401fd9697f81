//! What the page's words and colours mean.

use maud::{Markup, html};

use super::findings::Kind;

const TERMS: [(&str, &str); 11] = [
    (
        "Statement",
        "A statement of a script. For verbs or a program, it is a query with the jobs that follow it, or an action.",
    ),
    (
        "Stage",
        "The work between two shuffles. A shuffle brings the rows with the same key to the same task.",
    ),
    (
        "Task",
        "One partition of a stage, on one thread. Each run of a task is an attempt.",
    ),
    (
        "Operator",
        "A step of a query within a stage. Rows flow from the indented ones upwards, and its figures leave those out.",
    ),
    ("Time", "The time by the clock, from start to end."),
    (
        "Busy",
        "The time of all tasks added up, waiting included. With several threads it exceeds Time.",
    ),
    (
        "Share",
        "A part of the time of all statements, of all tasks, or under Operators of the stage's tasks.",
    ),
    (
        "CPU, critical path",
        "The processor time in all, and how long the work would take with a core for every task.",
    ),
    (
        "Rows in, Read",
        "The rows from files, shuffles and the cache, and the bytes from files.",
    ),
    (
        "Rows out, Written",
        "The rows for the next stage, and the size of the stage's output in memory.",
    ),
    (
        "Spilled",
        "The bytes that went to the scratch folder, for lack of memory.",
    ),
];

const FINDINGS: [(Kind, &str); 4] = [
    (
        Kind::Retry,
        "An attempt failed, so its task was run again if it could be.",
    ),
    (
        Kind::Skew,
        "One task or one key had far more than its share. Filter such a key out, or treat it apart.",
    ),
    (Kind::Spill, "The stage's work did not fit in memory."),
    (
        Kind::Serial,
        "A long stage had one task, so it used one thread.",
    ),
];

/// The colours of the timeline's bars.
pub fn colours() -> Markup {
    html! {
        span.key { span.dot.c0 {} span.dot.c1 {} span.dot.c2 {} "succeeded, by stage" }
        @for outcome in ["failed", "cancelled", "unfinished"] {
            span.key { span class={ "dot " (outcome) } {} (outcome) }
        }
    }
}

pub fn render() -> Markup {
    html! {
        h2 id="legend" { "Legend" }
        table.legend {
            tbody {
                @for (term, meaning) in TERMS {
                    tr { th.left { (term) } td.left.steps { (meaning) } }
                }
                @for (kind, meaning) in FINDINGS {
                    tr {
                        th.left { span class={ "term " (kind.name()) } { (kind.name()) } }
                        td.left.steps { (meaning) }
                    }
                }
            }
        }
    }
}
