//! Which stages the page shows, and the colour that each has throughout it.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::log::{Log, Stage};

const MAX_STAGES: usize = 200;
/// How many colours `style.css` has for stages.
const COLOURS: usize = 7;

/// The stages that the page lists, by id.
pub type ShownStages<'a> = BTreeMap<u64, &'a Stage>;

/// The stages of `log` that took longest, up to [`MAX_STAGES`] of them.
pub fn longest_stages(log: &Log) -> ShownStages<'_> {
    let mut stages: Vec<_> = log.stages.iter().map(|(id, stage)| (*id, stage)).collect();
    stages.sort_by(|(_, a), (_, b)| b.seconds().total_cmp(&a.seconds()));
    stages.into_iter().take(MAX_STAGES).collect()
}

/// The class in `style.css` that gives a stage its colour.
pub fn colour(stage: u64, stages: &ShownStages) -> String {
    match stages.keys().position(|id| *id == stage) {
        Some(position) => format!("c{}", position % COLOURS),
        None => "other".into(),
    }
}

/// A stage's colour and number, as a link to its figures if the page shows those.
pub fn stage_link(stage: u64, stages: &ShownStages) -> Markup {
    html! {
        span.stage {
            span class={ "dot " (colour(stage, stages)) } {}
            @if stages.contains_key(&stage) {
                a href={ "#stage-" (stage) } { (stage) }
            } @else {
                (stage)
            }
        }
    }
}
