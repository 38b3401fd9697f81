//! The graph of stages, from left to right, each with arrows from those that it reads.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use maud::{Markup, html};

use super::{
    duration,
    findings::Finding,
    log::Stage,
    shortened,
    shown::{ShownStages, colour},
};
use crate::text::{counted, printable};

const NODE_WIDTH: usize = 232;
const NODE_HEIGHT: usize = 72;
const COLUMN_GAP: usize = 56;
const ROW_GAP: usize = 16;
const MAX_NAME_CHARS: usize = 32;

/// Where a stage's node lies in the grid.
#[derive(Clone, Copy)]
struct Place {
    column: usize,
    row: usize,
}

impl Place {
    fn left(self) -> usize {
        self.column * (NODE_WIDTH + COLUMN_GAP) + 1
    }

    fn top(self) -> usize {
        self.row * (NODE_HEIGHT + ROW_GAP) + 1
    }
}

/// Draws the graph. `findings` must have the worst first.
pub fn render(stages: &ShownStages, findings: &[Finding]) -> Markup {
    let places = place_stages(stages);
    let last_left = places.values().map(|place| place.left()).max();
    let last_top = places.values().map(|place| place.top()).max();
    let width = last_left.unwrap_or(0) + NODE_WIDTH + 2;
    let height = last_top.unwrap_or(0) + NODE_HEIGHT + 2;
    html! {
        svg.graph width=(width) height=(height) role="img" aria-label="The stages" {
            @for (id, stage) in stages {
                @for parent in parents(*id, stage, stages) {
                    path.arrow d=(arrow(places[&parent], places[id])) {}
                }
            }
            @for (id, stage) in stages {
                @let place = places[id];
                a href={ "#stage-" (id) } {
                    g transform={ "translate(" (place.left()) " " (place.top()) ")" } {
                        (node(*id, stage, &colour(*id, stages), findings))
                    }
                }
            }
        }
    }
}

/// A stage's box, with its time, name and size, and the kind of its worst finding.
fn node(id: u64, stage: &Stage, colour: &str, findings: &[Finding]) -> Markup {
    let name = printable(&stage.name);
    let worst = findings.iter().find(|finding| finding.stage == Some(id));
    html! {
        title { (name) }
        rect.node width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="6" {}
        rect class=(colour) width="6" height=(NODE_HEIGHT) rx="3" {}
        text.strong x="16" y="21" { "Stage " (id) " · " (duration(stage.seconds())) }
        @if let Some(worst) = worst {
            @let kind = worst.kind.name();
            text class={ "flag " (kind) } x=(NODE_WIDTH - 10) y="21" { (kind) }
        }
        text x="16" y="41" { (shortened(&name, MAX_NAME_CHARS)) }
        text.faint x="16" y="60" {
            (counted(stage.tasks, "task", "tasks"))
            " · " (HumanCount(stage.total.rows_in)) " rows in"
        }
    }
}

/// The SVG path of an arrow. It runs level as far as the gap before `to`, and bends there.
fn arrow(from: Place, to: Place) -> String {
    let start_x = from.left() + NODE_WIDTH;
    let start_y = from.top() + NODE_HEIGHT / 2;
    let end_x = to.left();
    let end_y = to.top() + NODE_HEIGHT / 2;

    let level = format!("M{start_x} {start_y}H{}", end_x - COLUMN_GAP);
    let bend = format!(
        "C{} {start_y} {} {end_y} {} {end_y}",
        end_x - 28,
        end_x - 36,
        end_x - 8
    );
    let head = "m-6 -4l6 4l-6 4";
    format!("{level}{bend}H{end_x}{head}")
}

/// The shown stages that stage `id` reads. A stage has a higher number than those that it reads.
fn parents(id: u64, stage: &Stage, stages: &ShownStages) -> Vec<u64> {
    stage
        .parents
        .iter()
        .copied()
        .filter(|parent| *parent < id && stages.contains_key(parent))
        .collect()
}

/// Puts each stage to the right of its inputs. It continues the row of the rightmost input that
/// still ends a row, or else starts a new row.
fn place_stages(stages: &ShownStages) -> BTreeMap<u64, Place> {
    let mut places: BTreeMap<u64, Place> = BTreeMap::new();
    let mut last_in_row: Vec<u64> = Vec::new();
    for (&id, stage) in stages {
        let inputs = parents(id, stage, stages);
        let column = inputs
            .iter()
            .map(|parent| places[parent].column + 1)
            .max()
            .unwrap_or(0);
        let continued = inputs
            .iter()
            .filter(|parent| last_in_row[places[parent].row] == **parent)
            .map(|parent| places[parent])
            .max_by_key(|place| place.column);
        let row = match continued {
            Some(place) => {
                last_in_row[place.row] = id;
                place.row
            }
            None => {
                last_in_row.push(id);
                last_in_row.len() - 1
            }
        };
        places.insert(id, Place { column, row });
    }
    places
}
