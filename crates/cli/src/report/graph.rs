//! The stages from left to right, each with arrows from those that it reads.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use maud::{Markup, html};

use super::{
    findings::Finding,
    log::Stage,
    page::{Shown, colour},
    seconds,
};
use crate::display::{counted, printable};

const WIDTH: usize = 232;
const HEIGHT: usize = 72;
const COLUMN: usize = WIDTH + 56;
const ROW: usize = HEIGHT + 16;
const NAME_LETTERS: usize = 32;

pub fn render(stages: &Shown, findings: &[Finding]) -> Markup {
    let places = place(stages);
    let corner = |id: &u64| (places[id].0 * COLUMN + 1, places[id].1 * ROW + 1);
    let (right, bottom) = places
        .keys()
        .map(corner)
        .fold((0, 0), |(a, b), (x, y)| (x.max(a), y.max(b)));
    let arrow = |from: &u64, to: &u64| {
        let (x, y) = corner(from);
        let (end, end_y) = corner(to);
        let x = x + WIDTH;
        let y = y + HEIGHT / 2;
        let end_y = end_y + HEIGHT / 2;
        format!(
            "M{x} {y}H{}C{} {y} {} {end_y} {} {end_y}H{end}m-6 -4l6 4l-6 4",
            end - 56,
            end - 28,
            end - 36,
            end - 8
        )
    };
    html! {
        svg.graph width=(right + WIDTH + 2) height=(bottom + HEIGHT + 2) role="img" aria-label="The stages" {
            @for (id, stage) in stages {
                @for parent in parents(*id, stage, stages) { path.arrow d=(arrow(&parent, id)) {} }
            }
            @for (id, stage) in stages {
                @let ((x, y), name) = (corner(id), printable(&stage.name));
                a href={ "#stage-" (id) } { g transform={ "translate(" (x) " " (y) ")" } {
                    title { (name) }
                    rect.node width=(WIDTH) height=(HEIGHT) rx="6" {}
                    rect class=(colour(*id, stages)) width="6" height=(HEIGHT) rx="3" {}
                    text.strong x="16" y="21" { "Stage " (id) " · " (seconds(stage.seconds())) }
                    @if let Some(worst) = findings.iter().find(|finding| finding.stage == Some(*id)) {
                        text class={ "flag " (worst.kind.name()) } x=(WIDTH - 10) y="21" { (worst.kind.name()) }
                    }
                    text x="16" y="41" {
                        (name.chars().take(NAME_LETTERS).collect::<String>())
                        @if name.chars().count() > NAME_LETTERS { "…" }
                    }
                    text.faint x="16" y="60" {
                        (counted(stage.tasks, "task", "tasks")) " · " (HumanCount(stage.total.rows_in)) " rows in"
                    }
                } }
            }
        }
    }
}

/// A stage has a higher number than those that it reads.
fn parents(id: u64, stage: &Stage, stages: &Shown) -> Vec<u64> {
    stage
        .parents
        .iter()
        .copied()
        .filter(|parent| *parent < id && stages.contains_key(parent))
        .collect()
}

/// Each stage's column and row. It continues the row of its latest input, unless another stage has.
fn place(stages: &Shown) -> BTreeMap<u64, (usize, usize)> {
    let (mut places, mut row_ends) = (BTreeMap::<u64, (usize, usize)>::new(), Vec::new());
    for (&id, stage) in stages {
        let inputs = parents(id, stage, stages);
        let column = inputs
            .iter()
            .map(|parent| places[parent].0 + 1)
            .max()
            .unwrap_or(0);
        let open = inputs
            .iter()
            .filter(|parent| row_ends[places[parent].1] == **parent)
            .max_by_key(|parent| places[parent].0);
        let row = open.map_or(row_ends.len(), |parent| places[parent].1);
        row_ends.resize(row_ends.len().max(row + 1), id);
        row_ends[row] = id;
        places.insert(id, (column, row));
    }
    places
}
