//! What made a job fail or run slowly.

use indicatif::{DecimalBytes, HumanCount};

use super::{
    duration,
    lines::{HotKey, Outcome},
    log::{Attempt, Log, Stage},
};
use crate::text::counted;

/// A shorter time is not worth a reader's attention.
const NOTICEABLE_SECONDS: f64 = 0.2;
/// A task with fewer rows is not worth a reader's attention.
const NOTICEABLE_ROWS: u64 = 10_000;

/// Something in a log that the reader should know.
pub struct Finding {
    pub kind: Kind,
    /// The stage that it is about, or `None` for the whole log.
    pub stage: Option<u64>,
    pub text: String,
    /// An error message, a key or an operator, as the log has it.
    pub quote: Option<String>,
}

/// The kinds of finding, from the worst to the mildest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Failure,
    Retry,
    Skew,
    Spill,
    Serial,
    Warning,
}

impl Kind {
    /// The kind's label, which is also its class in `style.css`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Retry => "retry",
            Self::Skew => "skew",
            Self::Spill => "spill",
            Self::Serial => "serial",
            Self::Warning => "warning",
        }
    }
}

/// All the findings in `log`, the worst first.
pub fn find(log: &Log) -> Vec<Finding> {
    let about_log = |kind, text, quote| Finding {
        kind,
        stage: None,
        text,
        quote,
    };
    let mut findings = Vec::new();
    if log.is_cut_short {
        let text = "The log stops in the middle of a job: \
                    its process crashed, was killed, or is still running.";
        findings.push(about_log(Kind::Failure, text.to_owned(), None));
    }
    for job in &log.failed_jobs {
        // A query's actions are in fatwood's source, and not in the user's.
        let text = if log.plans.is_empty() {
            format!("A job failed: {}.", job.action)
        } else {
            "A query failed.".into()
        };
        findings.push(about_log(Kind::Failure, text, Some(job.error.clone())));
    }
    for (&id, stage) in &log.stages {
        findings.extend(find_in_stage(log, id, stage));
    }
    for warning in &log.warnings {
        findings.push(about_log(Kind::Warning, warning.clone(), None));
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}

fn find_in_stage(log: &Log, id: u64, stage: &Stage) -> Vec<Finding> {
    let about_stage = |kind, text, quote| Finding {
        kind,
        stage: Some(id),
        text,
        quote,
    };
    let mut findings = Vec::new();

    let failed: Vec<&Attempt> = log.attempts_of(stage, Outcome::Failed).collect();
    if let Some(first) = failed.first() {
        let attempts = counted(failed.len(), "attempt", "attempts");
        let partition = first.id.partition;
        let text = format!("{attempts} failed, the first at partition {partition}.");
        findings.push(about_stage(Kind::Retry, text, Some(first.error.clone())));
    }

    let straggler = skew(log, stage);
    let hot_keys = hot_keys(log, stage);
    if hot_keys.is_empty()
        && let Some(text) = &straggler
    {
        findings.push(about_stage(Kind::Skew, text.clone(), None));
    }
    for (parent, hot_key) in hot_keys {
        let share = 100.0 * hot_key.rows as f64 / hot_key.total_rows.max(1) as f64;
        let rows = HumanCount(hot_key.total_rows);
        let straggler = straggler.as_deref().unwrap_or_default();
        let text = format!(
            "{straggler} About {share:.0}% of the {rows} rows from stage {parent} have one key:"
        );
        let key = Some(hot_key.key.clone());
        findings.push(about_stage(Kind::Skew, text.trim_start().to_owned(), key));
    }

    if stage.total.spilled > 0 {
        let bytes = DecimalBytes(stage.total.spilled);
        let mut text = format!("It wrote {bytes} to disk. With more --memory it may write less.");
        let operators = stage.operators.iter();
        let mut culprit = None;
        if let Some(most) = operators.max_by_key(|operator| operator.spilled_bytes)
            && most.spilled_bytes > stage.total.spilled / 2
        {
            text += &format!(
                " One operator spilled {}:",
                DecimalBytes(most.spilled_bytes)
            );
            culprit = Some(most.name.clone());
        }
        findings.push(about_stage(Kind::Spill, text, culprit));
    }

    let is_long = stage.seconds() > (log.seconds * 0.4).max(NOTICEABLE_SECONDS);
    if stage.tasks == 1 && is_long {
        let text = format!(
            "It is one task, so one thread worked for {}. \
             A compressed file cannot be cut; several can be read at once.",
            duration(stage.seconds())
        );
        findings.push(about_stage(Kind::Serial, text, None));
    }
    findings
}

/// The hot keys in the shuffles that `stage` reads, each with the stage that wrote it.
fn hot_keys<'a>(log: &'a Log, stage: &Stage) -> Vec<(u64, &'a HotKey)> {
    let of_parent = |id: &u64| Some((*id, log.stages.get(id)?.hot_key.as_ref()?));
    stage.parents.iter().filter_map(of_parent).collect()
}

/// Describes a task that takes far longer than the median and holds the stage up, or else one that
/// has far more rows.
fn skew(log: &Log, stage: &Stage) -> Option<String> {
    let mut attempts: Vec<&Attempt> = log.attempts_of(stage, Outcome::Succeeded).collect();
    let last = attempts.len().checked_sub(1)?;
    let middle = last / 2;

    attempts.sort_by_key(|attempt| attempt.figures.rows_in);
    let median_rows = attempts[middle].figures.rows_in;
    let mean_rows = stage.total.rows_in / attempts.len() as u64;
    let largest = attempts[last];
    let usual_rows = median_rows.max(mean_rows / 2).max(NOTICEABLE_ROWS / 4);

    attempts.sort_by(|a, b| a.figures.seconds.total_cmp(&b.figures.seconds));
    let median_seconds = attempts[middle].figures.seconds;
    let slowest = attempts[last];
    let slow_seconds = (3.0 * median_seconds)
        .max(stage.seconds() / 3.0)
        .max(NOTICEABLE_SECONDS);

    let worst = if slowest.figures.seconds > slow_seconds {
        slowest
    } else if largest.figures.rows_in / 4 > usual_rows {
        largest
    } else {
        return None;
    };
    Some(format!(
        "Partition {} took {} for {} rows. The median task took {} for {}.",
        worst.id.partition,
        duration(worst.figures.seconds),
        HumanCount(worst.figures.rows_in),
        duration(median_seconds),
        HumanCount(median_rows)
    ))
}
