//! The page: its summary, findings, table of stages and plans.

use std::collections::BTreeMap;

use indicatif::{DecimalBytes, HumanCount};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    findings::{self, Finding},
    graph,
    lines::Outcome,
    log::{Figures, Log, Stage},
    seconds, timeline,
};
use crate::{
    display::{printable, printable_lines},
    stats::UNCOUNTED,
};

const MOST_STAGES: usize = 200;
const MOST_FINDINGS: usize = 50;
const MOST_PLANS: usize = 100;
const COLOURS: usize = 7;

/// The stages that the page lists.
pub type Shown<'a> = BTreeMap<u64, &'a Stage>;

pub fn render(title: &str, log: &Log) -> Markup {
    let title = printable(title);
    let findings = findings::find(log);
    let mut longest: Vec<_> = log.stages.iter().map(|(id, stage)| (*id, stage)).collect();
    longest.sort_by(|a, b| b.1.seconds().total_cmp(&a.1.seconds()));
    let stages: Shown = longest.into_iter().take(MOST_STAGES).collect();
    let (class, verdict) = match (
        log.is_cut_short,
        log.failed_jobs.is_empty(),
        log.was_cancelled,
    ) {
        (true, ..) => ("failure", "unfinished"),
        (_, false, _) => ("failure", "failed"),
        (.., true) => ("warning", "cancelled"),
        _ => ("success", "succeeded"),
    };
    let started = chrono::DateTime::from_timestamp(log.unix_time as i64, 0).unwrap_or_default();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · fatwood" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header { h1 { (title) } span class={ "badge " (class) } { (verdict) } span.faint { "fatwood · " (started) } }
                (summary(log))
                h2 { "Findings" }
                (list(&findings))
                h2 { "Stages" }
                @if stages.len() < log.stages.len() {
                    p.faint { "These are the " (stages.len()) " longest of " (HumanCount(log.stages.len() as u64)) "." }
                }
                div.scroll { (graph::render(&stages, &findings)) }
                section {
                    h2 { "Timeline" }
                    @for zoom in [1, 4, 16] {
                        input id={ "zoom-" (zoom) } type="radio" name="zoom" checked[zoom == 1];
                        label for={ "zoom-" (zoom) } { (zoom) "×" }
                    }
                    span.faint { "Each stage has its colour, and failed attempts are red. Point at a bar for its figures." }
                    (timeline::render(log, &stages))
                }
                h2 { "Figures" }
                div.scroll { (table(log, &stages)) }
                @if !log.plans.is_empty() { h2 { "Plans" } }
                @for (number, plan) in (1..).zip(&log.plans).take(MOST_PLANS) {
                    details open[log.plans.len() == 1] { summary { "Query " (number) } pre { (printable_lines(plan)) } }
                }
                @if log.plans.len() > MOST_PLANS { p.faint { "The log has " (log.plans.len() - MOST_PLANS) " more." } }
            }
        }
    }
}

/// A class of `style.css`.
pub fn colour(stage: u64, stages: &Shown) -> String {
    stages
        .keys()
        .position(|id| *id == stage)
        .map_or("other".into(), |position| {
            format!("c{}", position % COLOURS)
        })
}

fn summary(log: &Log) -> Markup {
    let mut total = Figures::default();
    log.stages.values().for_each(|stage| total.add(stage.total));
    let threads: usize = log
        .executors
        .values()
        .map(|executor| executor.threads)
        .sum();
    let count = |outcome| {
        HumanCount(
            log.attempts
                .iter()
                .filter(|attempt| attempt.outcome == outcome)
                .count() as u64,
        )
    };
    let figures = [
        ("Time", seconds(log.seconds)),
        ("Stages", HumanCount(log.stages.len() as u64).to_string()),
        ("Tasks", count(Outcome::Succeeded).to_string()),
        ("Failed attempts", count(Outcome::Failed).to_string()),
        (
            "Threads busy",
            format!("{:.1} of {threads}", total.seconds / log.seconds.max(1e-6)),
        ),
        ("Read", DecimalBytes(total.bytes_in).to_string()),
        ("Spilled", DecimalBytes(total.spilled).to_string()),
    ];
    html! { dl { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}

fn list(findings: &[Finding]) -> Markup {
    html! {
        @if findings.is_empty() { p.faint { "No failure, skew or spill." } }
        ul.findings {
            @for Finding { kind, stage, text, quote } in findings.iter().take(MOST_FINDINGS) {
                li {
                    span class={ "badge " (kind.name()) } { (kind.name()) }
                    div {
                        @if let Some(stage) = stage { a href={ "#stage-" (stage) } { "Stage " (stage) } ". " }
                        (printable(text))
                        @if let Some(quote) = quote { pre { (printable_lines(quote)) } }
                    }
                }
            }
        }
        @if findings.len() > MOST_FINDINGS { p.faint { "There are " (findings.len() - MOST_FINDINGS) " more." } }
    }
}

fn table(log: &Log, stages: &Shown) -> Markup {
    const HEADINGS: [&str; 10] = [
        "Tasks", "Failed", "Time", "Busy", "Slowest", "Rows in", "Read", "Rows out", "Written",
        "Spilled",
    ];
    let cells = |stage: &Stage| {
        let slowest = log
            .attempts_of(stage, Outcome::Succeeded)
            .map(|attempt| attempt.figures.seconds)
            .fold(0.0, f64::max);
        let [done, failed] = [Outcome::Succeeded, Outcome::Failed]
            .map(|outcome| log.attempts_of(stage, outcome).count() as u64);
        let count = |count| HumanCount(count).to_string();
        let bytes = |bytes| DecimalBytes(bytes).to_string();
        let Figures {
            seconds: busy,
            rows_in,
            rows_out,
            bytes_in,
            bytes_out,
            spilled,
        } = stage.total;
        let tasks = if done == stage.tasks as u64 {
            count(done)
        } else {
            format!("{} of {}", count(done), count(stage.tasks as u64))
        };
        let times = [stage.seconds(), busy, slowest].map(seconds);
        [tasks, count(failed)].into_iter().chain(times).chain([
            count(rows_in),
            bytes(bytes_in),
            if stage.is_result {
                UNCOUNTED.to_owned()
            } else {
                count(rows_out)
            },
            bytes(bytes_out),
            bytes(spilled),
        ])
    };
    html! {
        table {
            thead { tr { th.left { "Stage" } th.left { "Steps" } @for heading in HEADINGS { th { (heading) } } } }
            tbody {
                @for (id, stage) in stages {
                    tr id={ "stage-" (id) } {
                        td.left { span class={ "dot " (colour(*id, stages)) } {} (id) }
                        td.left.steps { (printable(&stage.name)) }
                        @for cell in cells(stage) { td.faint[cell == "0" || cell == "0 B"] { (cell) } }
                    }
                }
            }
        }
    }
}
