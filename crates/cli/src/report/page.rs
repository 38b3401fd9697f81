//! The page: the order of its sections, its summary, findings, table of stages and plans.

use indicatif::{DecimalBytes, HumanCount};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    duration,
    findings::{self, Finding},
    graph, legend,
    lines::Outcome,
    log::{Figures, Log, Stage},
    operators,
    shown::{ShownStages, colour, longest_stages},
    statements, timeline,
};
use crate::{
    stats::UNCOUNTED,
    text::{printable, printable_lines},
};

const MAX_FINDINGS: usize = 50;
const MAX_PLANS: usize = 100;
/// The headings of the columns that [`stage_figures`] fills.
const HEADINGS: [&str; 10] = [
    "Tasks", "Failed", "Time", "Busy", "Slowest", "Rows in", "Read", "Rows out", "Written",
    "Spilled",
];

pub fn render(title: &str, log: &Log) -> Markup {
    let title = printable(title);
    let findings = findings::find(log);
    let stages = longest_stages(log);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · fatwood" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (header(&title, log))
                (summary(log))

                h2 { "Findings" }
                (findings_list(&findings))

                (statements::render(log, &stages))
                (operators::slowest(log, &stages))

                h2 { "Stages" }
                @if stages.len() < log.stages.len() {
                    @let total = HumanCount(log.stages.len() as u64);
                    p.faint { "These are the " (stages.len()) " longest of " (total) "." }
                }
                div.scroll { (graph::render(&stages, &findings)) }

                (timeline_section(log, &stages))

                h2 { "Figures" }
                div.scroll { (stage_table(log, &stages)) }

                (operators::by_stage(log, &stages))
                (plans_section(log))
                (legend::render())
            }
        }
    }
}

/// The title, how the log ended, and when it started.
fn header(title: &str, log: &Log) -> Markup {
    let (class, verdict) = if log.is_cut_short {
        ("failure", "unfinished")
    } else if !log.failed_jobs.is_empty() {
        ("failure", "failed")
    } else if log.was_cancelled {
        ("warning", "cancelled")
    } else {
        ("success", "succeeded")
    };
    let started = chrono::DateTime::from_timestamp(log.unix_time as i64, 0).unwrap_or_default();
    html! {
        header {
            h1 { (title) }
            span class={ "badge " (class) } { (verdict) }
            span.faint { "fatwood · " (started) " · " a href="#legend" { "Legend" } }
        }
    }
}

/// The totals of the whole log.
fn summary(log: &Log) -> Markup {
    let mut total = Figures::default();
    for stage in log.stages.values() {
        total.add(stage.total);
    }
    let threads: usize = log
        .executors
        .values()
        .map(|executor| executor.threads)
        .sum();
    let busy_threads = total.seconds / log.seconds.max(1e-6);
    let attempts_that = |outcome| {
        let attempts = log
            .attempts
            .iter()
            .filter(|attempt| attempt.outcome == outcome);
        HumanCount(attempts.count() as u64).to_string()
    };
    let mut figures = vec![
        ("Time", duration(log.seconds)),
        ("Stages", HumanCount(log.stages.len() as u64).to_string()),
        ("Tasks", attempts_that(Outcome::Succeeded)),
        ("Failed attempts", attempts_that(Outcome::Failed)),
        ("Threads busy", format!("{busy_threads:.1} of {threads}")),
        ("Read", DecimalBytes(total.bytes_in).to_string()),
        ("Spilled", DecimalBytes(total.spilled).to_string()),
    ];
    let path = &log.critical_path;
    if path.cpu > 0.0 {
        figures.insert(1, ("CPU", duration(path.cpu)));
        figures.insert(2, ("Critical path", duration(path.length)));
    }
    html! {
        dl {
            @for (name, value) in figures {
                div { dt { (name) } dd { (value) } }
            }
        }
    }
}

fn findings_list(findings: &[Finding]) -> Markup {
    html! {
        @if findings.is_empty() { p.faint { "No failure, skew or spill." } }
        ul.findings {
            @for Finding { kind, stage, text, quote } in findings.iter().take(MAX_FINDINGS) {
                li {
                    span class={ "badge " (kind.name()) } { (kind.name()) }
                    div {
                        @if let Some(stage) = stage {
                            a href={ "#stage-" (stage) } { "Stage " (stage) } ". "
                        }
                        (printable(text))
                        @if let Some(quote) = quote { pre { (printable_lines(quote)) } }
                    }
                }
            }
        }
        @if findings.len() > MAX_FINDINGS {
            p.faint { "There are " (findings.len() - MAX_FINDINGS) " more." }
        }
    }
}

/// The timeline, with the buttons by which `style.css` zooms it.
fn timeline_section(log: &Log, stages: &ShownStages) -> Markup {
    html! {
        section {
            h2 { "Timeline" }
            @for zoom in [1, 4, 16] {
                input id={ "zoom-" (zoom) } type="radio" name="zoom" checked[zoom == 1];
                label for={ "zoom-" (zoom) } { (zoom) "×" }
            }
            (legend::colours())
            span.key { "Point at a bar for its figures." }
            (timeline::render(log, stages))
        }
    }
}

fn stage_table(log: &Log, stages: &ShownStages) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th.left { "Stage" }
                    th.left { "Steps" }
                    @for heading in HEADINGS { th { (heading) } }
                }
            }
            tbody {
                @for (id, stage) in stages {
                    tr id={ "stage-" (id) } {
                        td.left { span class={ "dot " (colour(*id, stages)) } {} (id) }
                        td.left.steps { (printable(&stage.name)) }
                        @for cell in stage_figures(log, stage) {
                            td.faint[cell == "0" || cell == "0 B"] { (cell) }
                        }
                    }
                }
            }
        }
    }
}

/// A stage's cell under each of the [`HEADINGS`].
fn stage_figures(log: &Log, stage: &Stage) -> [String; HEADINGS.len()] {
    let count = |count| HumanCount(count).to_string();
    let bytes = |bytes| DecimalBytes(bytes).to_string();
    let succeeded = log.attempts_of(stage, Outcome::Succeeded).count() as u64;
    let failed = log.attempts_of(stage, Outcome::Failed).count() as u64;
    let slowest = log
        .attempts_of(stage, Outcome::Succeeded)
        .map(|attempt| attempt.figures.seconds)
        .fold(0.0, f64::max);
    let tasks = if succeeded == stage.tasks as u64 {
        count(succeeded)
    } else {
        format!("{} of {}", count(succeeded), count(stage.tasks as u64))
    };
    let rows_out = if stage.is_result {
        UNCOUNTED.to_owned()
    } else {
        count(stage.total.rows_out)
    };
    [
        tasks,
        count(failed),
        duration(stage.seconds()),
        duration(stage.total.seconds),
        duration(slowest),
        count(stage.total.rows_in),
        bytes(stage.total.bytes_in),
        rows_out,
        bytes(stage.total.bytes_out),
        bytes(stage.total.spilled),
    ]
}

fn plans_section(log: &Log) -> Markup {
    let plans = &log.plans;
    html! {
        @if !plans.is_empty() { h2 { "Plans" } }
        @for plan in plans.iter().take(MAX_PLANS) {
            details open[plans.len() == 1] {
                summary { (printable(&log.statements[plan.statement].name)) }
                pre { (printable_lines(&plan.text)) }
                @if !plan.decisions.is_empty() {
                    pre {
                        "== Decisions while it ran ==\n"
                        (printable_lines(&plan.decisions.join("\n")))
                    }
                }
            }
        }
        @if plans.len() > MAX_PLANS {
            p.faint { "The log has " (plans.len() - MAX_PLANS) " more." }
        }
    }
}
