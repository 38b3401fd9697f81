//! What made a job fail or run slowly.

use indicatif::{DecimalBytes, HumanCount};

use super::{
    lines::Outcome,
    log::{Attempt, Log, Stage},
    seconds,
};
use crate::display::counted;

/// Less than this is not worth a reader's time.
const NOTICEABLE_SECONDS: f64 = 0.2;
const NOTICEABLE_ROWS: u64 = 10_000;

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Failure,
    Retry,
    Skew,
    Spill,
    Serial,
    Warning,
}

pub struct Finding {
    pub kind: Kind,
    pub stage: Option<u64>,
    pub text: String,
    /// An error, as it was given.
    pub quote: Option<String>,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["failure", "retry", "skew", "spill", "serial", "warning"][self as usize]
    }
}

pub fn find(log: &Log) -> Vec<Finding> {
    let general = |kind, text: &str, quote| Finding {
        kind,
        stage: None,
        text: text.to_owned(),
        quote,
    };
    let mut all = Vec::new();
    let cut = "The log stops in the middle of a job: its process crashed, was killed, or is still running.";
    all.extend(log.is_cut_short.then(|| general(Kind::Failure, cut, None)));
    for (action, error) in &log.failed_jobs {
        // A query's actions are in fatwood's source, and not in the user's.
        let text = if log.plans.is_empty() {
            format!("A job failed: {action}.")
        } else {
            "A query failed.".into()
        };
        all.push(general(Kind::Failure, &text, Some(error.clone())));
    }
    for (&id, stage) in &log.stages {
        let failed: Vec<&Attempt> = log.attempts_of(stage, Outcome::Failed).collect();
        let retries = failed.first().map(|first| {
            let text = format!(
                "{} failed, the first at partition {}.",
                counted(failed.len(), "attempt", "attempts"),
                first.identity.partition
            );
            Finding {
                kind: Kind::Retry,
                stage: Some(id),
                text,
                quote: Some(first.error.clone()),
            }
        });
        let spill = (stage.total.spilled > 0).then(|| {
            format!(
                "It wrote {} to disk. With more --memory it may write less.",
                DecimalBytes(stage.total.spilled)
            )
        });
        let is_serial =
            stage.tasks == 1 && stage.seconds() > (log.seconds * 0.4).max(NOTICEABLE_SECONDS);
        let serial = is_serial.then(|| {
            format!("It is one task, so one thread worked for {}. A compressed file cannot be cut; several can be read at once.", seconds(stage.seconds()))
        });
        let texts = [
            (Kind::Skew, skew(log, stage)),
            (Kind::Spill, spill),
            (Kind::Serial, serial),
        ];
        all.extend(retries);
        all.extend(texts.into_iter().filter_map(|(kind, text)| {
            Some(Finding {
                kind,
                stage: Some(id),
                text: text?,
                quote: None,
            })
        }));
    }
    all.extend(
        log.warnings
            .iter()
            .map(|warning| general(Kind::Warning, warning, None)),
    );
    all.sort_by_key(|finding| finding.kind);
    all
}

/// One task has far more rows than the median, or takes far longer and holds the stage up.
fn skew(log: &Log, stage: &Stage) -> Option<String> {
    let mut done: Vec<&Attempt> = log.attempts_of(stage, Outcome::Succeeded).collect();
    let middle = done.len().checked_sub(1)? / 2;
    let count = done.len() as u64;
    done.sort_by_key(|attempt| attempt.figures.rows_in);
    let usual_rows = done[middle].figures.rows_in;
    let largest = *done.last()?;
    done.sort_by(|a, b| a.figures.seconds.total_cmp(&b.figures.seconds));
    let usual_seconds = done[middle].figures.seconds;
    let slowest = *done.last()?;
    let is_slow = slowest.figures.seconds
        > (3.0 * usual_seconds)
            .max(stage.seconds() / 3.0)
            .max(NOTICEABLE_SECONDS);
    let is_large = largest.figures.rows_in / 4
        > usual_rows
            .max(stage.total.rows_in / count / 2)
            .max(NOTICEABLE_ROWS / 4);
    let worst = is_slow.then_some(slowest).or(is_large.then_some(largest))?;
    Some(format!(
        "Partition {} took {} for {} rows. The median task took {} for {}.",
        worst.identity.partition,
        seconds(worst.figures.seconds),
        HumanCount(worst.figures.rows_in),
        seconds(usual_seconds),
        HumanCount(usual_rows)
    ))
}
