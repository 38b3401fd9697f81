//! Attempts over time, on a row for each executor's thread. Short neighbours share a bar, which
//! keeps the page small.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use maud::{Markup, html};

use super::{
    lines::Outcome,
    log::{Attempt, Log},
    page::{Shown, colour},
    seconds,
};
use crate::display::{counted, printable};

const MOST_BARS: usize = 5000;
const AXIS: usize = 22;

struct Bar<'a> {
    first: &'a Attempt,
    end: f64,
    attempts: usize,
    is_one_stage: bool,
}

/// By outcome first, so that failures are drawn last, and then by executor and thread.
type Lanes<'a> = BTreeMap<(Outcome, u32, usize), Vec<&'a Attempt>>;

pub fn render(log: &Log, stages: &Shown) -> Markup {
    let threads = log
        .executors
        .iter()
        .flat_map(|(&id, executor)| (0..executor.threads).map(move |thread| (id, thread)));
    let rows: BTreeMap<(u32, usize), usize> = threads.zip(0..).collect();
    let height = (600 / rows.len().max(1)).clamp(12, 26);
    let whole = log.seconds.max(1e-6);
    let percent = |time: f64| format!("{:.4}%", 100.0 * time / whole);
    let top = |row: usize| AXIS + row * height;
    let bottom = AXIS + rows.len() * height;
    let label = |executor: u32, thread: usize| match &log.executors[&executor].host {
        Some(_) => format!("executor {executor} · {}", thread + 1),
        None => format!("thread {}", thread + 1),
    };
    html! {
        div.timeline {
            svg.lanes width="116" height=(bottom) {
                @for (&(executor, thread), &row) in &rows {
                    text.faint x="108" y=(top(row) + height / 2 + 3) {
                        title { (printable(log.executors[&executor].host.as_deref().unwrap_or_default())) }
                        (label(executor, thread))
                    }
                }
            }
            div.scroll { svg.bars height=(bottom) role="img" aria-label="Tasks over time" {
                @for tick in ticks(whole) {
                    line.tick x1=(percent(tick)) x2=(percent(tick)) y1="0" y2=(bottom) {}
                    text.faint x=(percent(tick)) dx="4" y="12" { @if tick > 0.0 { (seconds(tick)) } @else { "0" } }
                }
                @for bar in bars(log, whole) {
                    @let Attempt { identity, thread, span, outcome, .. } = bar.first;
                    @let class = match outcome {
                        Outcome::Succeeded if bar.is_one_stage => colour(identity.stage, stages),
                        Outcome::Succeeded => "other".to_owned(),
                        other => word(*other).to_owned(),
                    };
                    rect class=(class) x=(percent(span.0)) width=(percent((bar.end - span.0).max(whole / 2000.0)))
                        y=(top(rows[&(identity.executor, *thread)])) height=(height - 3) { title { (describe(&bar)) } }
                }
            } }
        }
    }
}

fn ticks(whole: f64) -> impl Iterator<Item = f64> {
    let power = 10_f64.powf((whole / 10.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|step| whole / step <= 10.0);
    (0..10)
        .map(move |tick| f64::from(tick) * step.unwrap_or(10.0 * power))
        .filter(move |tick| *tick < 0.95 * whole)
}

fn bars(log: &Log, whole: f64) -> Vec<Bar<'_>> {
    let mut lanes = Lanes::new();
    for attempt in &log.attempts {
        lanes
            .entry((attempt.outcome, attempt.identity.executor, attempt.thread))
            .or_default()
            .push(attempt);
    }
    // Bars are joined while they stay within this span.
    let mut grain = if log.attempts.len() > MOST_BARS {
        whole / 1e5
    } else {
        -1.0
    };
    loop {
        let bars: Vec<Bar> = lanes
            .values()
            .flat_map(|lane| joined(lane, grain))
            .collect();
        if bars.len() <= MOST_BARS || grain > whole {
            return bars;
        }
        grain *= 2.0;
    }
}

fn joined<'a>(lane: &[&'a Attempt], grain: f64) -> Vec<Bar<'a>> {
    let mut bars: Vec<Bar> = Vec::new();
    for &attempt in lane {
        match bars
            .last_mut()
            .filter(|bar| attempt.span.1 - bar.first.span.0 <= grain)
        {
            Some(bar) => {
                (bar.end, bar.attempts) = (attempt.span.1, bar.attempts + 1);
                bar.is_one_stage &= attempt.identity.stage == bar.first.identity.stage;
            }
            None => bars.push(Bar {
                first: attempt,
                end: attempt.span.1,
                attempts: 1,
                is_one_stage: true,
            }),
        }
    }
    bars
}

fn word(outcome: Outcome) -> &'static str {
    ["succeeded", "cancelled", "unfinished", "failed"][outcome as usize]
}

fn describe(
    Bar {
        first,
        end,
        attempts,
        is_one_stage,
    }: &Bar,
) -> String {
    let time = seconds(end - first.span.0);
    let outcome = word(first.outcome);
    let stage = first.identity.stage;
    match attempts {
        1 => {
            let partition = first.identity.partition;
            let rows = HumanCount(first.figures.rows_in);
            let error: String = printable(&first.error).chars().take(300).collect();
            format!(
                "Stage {stage}, partition {partition}: {time}, {rows} rows in, {outcome}\n{error}"
            )
            .trim_end()
            .to_owned()
        }
        _ if *is_one_stage => format!(
            "Stage {stage}: {} {outcome} in {time}",
            counted(*attempts, "task", "tasks")
        ),
        _ => format!(
            "Several stages: {} {outcome} in {time}",
            counted(*attempts, "task", "tasks")
        ),
    }
}
