//! Attempts over time, on a row for each executor's thread. Short neighbours share a bar, which
//! keeps the page small.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use maud::{Markup, html};

use super::{
    duration,
    lines::Outcome,
    log::{Attempt, Log},
    shown::{ShownStages, colour},
};
use crate::text::{counted, printable};

const MAX_BARS: usize = 5000;
const MAX_ERROR_CHARS: usize = 300;
const AXIS_HEIGHT: usize = 22;

/// One thread of one executor, which has a row to itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    executor: u32,
    thread: usize,
}

/// One attempt, or several with the same outcome that follow each other in a lane.
struct Bar<'a> {
    first: &'a Attempt,
    end: f64,
    attempts: usize,
    is_one_stage: bool,
}

pub fn render(log: &Log, stages: &ShownStages) -> Markup {
    let rows = lane_rows(log);
    let row_height = (600 / rows.len().max(1)).clamp(12, 26);
    let top = |row: usize| AXIS_HEIGHT + row * row_height;
    let bottom = top(rows.len());
    let total_seconds = log.seconds.max(1e-6);
    let percent = |time: f64| format!("{:.4}%", 100.0 * time / total_seconds);
    let min_bar_seconds = total_seconds / 2000.0;
    html! {
        div.timeline {
            svg.lanes width="116" height=(bottom) {
                @for (&lane, &row) in &rows {
                    text.faint x="108" y=(top(row) + row_height / 2 + 3) { (lane.label(log)) }
                }
            }
            div.scroll {
                svg.bars height=(bottom) role="img" aria-label="Tasks over time" {
                    @for tick in ticks(total_seconds) {
                        line.tick x1=(percent(tick)) x2=(percent(tick)) y1="0" y2=(bottom) {}
                        text.faint x=(percent(tick)) dx="4" y="12" {
                            @if tick > 0.0 { (duration(tick)) } @else { "0" }
                        }
                    }
                    @for bar in bars(log, total_seconds) {
                        rect class=(bar.class(stages))
                            x=(percent(bar.first.start))
                            width=(percent(bar.seconds().max(min_bar_seconds)))
                            y=(top(rows[&Lane::of(bar.first)]))
                            height=(row_height - 3)
                        {
                            title { (bar.tooltip()) }
                        }
                    }
                }
            }
        }
    }
}

/// The row of each lane, from the top.
fn lane_rows(log: &Log) -> BTreeMap<Lane, usize> {
    let mut rows = BTreeMap::new();
    for (&id, executor) in &log.executors {
        for thread in 0..executor.threads {
            let lane = Lane {
                executor: id,
                thread,
            };
            rows.insert(lane, rows.len());
        }
    }
    rows
}

/// Up to ten round times to mark on the axis.
fn ticks(total_seconds: f64) -> impl Iterator<Item = f64> {
    let power = 10_f64.powf((total_seconds / 10.0).log10().floor());
    let step = [power, 2.0 * power, 5.0 * power]
        .into_iter()
        .find(|step| total_seconds / step <= 10.0)
        .unwrap_or(10.0 * power);
    (0..10)
        .map(move |tick| f64::from(tick) * step)
        .filter(move |tick| *tick < 0.95 * total_seconds)
}

/// The bars in the order of drawing. Attempts are merged ever more coarsely, until there are few
/// enough bars.
fn bars(log: &Log, total_seconds: f64) -> Vec<Bar<'_>> {
    // The outcome comes first in the key, so that failures are drawn last.
    let mut groups: BTreeMap<(Outcome, Lane), Vec<&Attempt>> = BTreeMap::new();
    for attempt in &log.attempts {
        let key = (attempt.outcome, Lane::of(attempt));
        groups.entry(key).or_default().push(attempt);
    }

    // With a negative span, nothing is merged.
    let mut max_span = if log.attempts.len() > MAX_BARS {
        total_seconds / 1e5
    } else {
        -1.0
    };
    loop {
        let bars: Vec<Bar> = groups
            .values()
            .flat_map(|attempts| merge(attempts, max_span))
            .collect();
        if bars.len() <= MAX_BARS || max_span > total_seconds {
            return bars;
        }
        max_span *= 2.0;
    }
}

/// Merges neighbouring attempts into one bar, while it stays within `max_span` seconds.
fn merge<'a>(attempts: &[&'a Attempt], max_span: f64) -> Vec<Bar<'a>> {
    let mut bars: Vec<Bar> = Vec::new();
    for &attempt in attempts {
        match bars.last_mut() {
            Some(bar) if attempt.end - bar.first.start <= max_span => {
                bar.end = attempt.end;
                bar.attempts += 1;
                bar.is_one_stage &= attempt.id.stage == bar.first.id.stage;
            }
            _ => bars.push(Bar {
                first: attempt,
                end: attempt.end,
                attempts: 1,
                is_one_stage: true,
            }),
        }
    }
    bars
}

impl Lane {
    fn of(attempt: &Attempt) -> Self {
        Self {
            executor: attempt.id.executor,
            thread: attempt.thread,
        }
    }

    /// The lane's name, with its executor's host as a tooltip.
    fn label(self, log: &Log) -> Markup {
        let host = log.executors[&self.executor].host.as_deref();
        let name = match host {
            Some(_) => format!("executor {} · {}", self.executor, self.thread + 1),
            None => format!("thread {}", self.thread + 1),
        };
        html! {
            title { (printable(host.unwrap_or_default())) }
            (name)
        }
    }
}

impl Bar<'_> {
    fn seconds(&self) -> f64 {
        self.end - self.first.start
    }

    /// The class in `style.css` that gives the bar its colour.
    fn class(&self, stages: &ShownStages) -> String {
        match self.first.outcome {
            Outcome::Succeeded if self.is_one_stage => colour(self.first.id.stage, stages),
            Outcome::Succeeded => "other".to_owned(),
            outcome => outcome_name(outcome).to_owned(),
        }
    }

    fn tooltip(&self) -> String {
        let time = duration(self.seconds());
        let outcome = outcome_name(self.first.outcome);
        let stage = self.first.id.stage;
        if self.attempts == 1 {
            let partition = self.first.id.partition;
            let rows = HumanCount(self.first.figures.rows_in);
            let error = printable(&self.first.error);
            let error: String = error.chars().take(MAX_ERROR_CHARS).collect();
            let text = format!(
                "Stage {stage}, partition {partition}: {time}, {rows} rows in, {outcome}\n{error}"
            );
            return text.trim_end().to_owned();
        }

        let tasks = counted(self.attempts, "task", "tasks");
        if self.is_one_stage {
            format!("Stage {stage}: {tasks} {outcome} in {time}")
        } else {
            format!("Several stages: {tasks} {outcome} in {time}")
        }
    }
}

fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Cancelled => "cancelled",
        Outcome::Unfinished => "unfinished",
        Outcome::Failed => "failed",
    }
}
