//! SQL on the whole engine, compared with stock DataFusion or with answers worked out by hand.

mod datasets;
mod files;
mod frames;
mod harness;
mod operators;
mod planning;
mod semantics;
mod spark;
mod stages;
mod tpch;

fn main() {
    integration_tests::run([
        datasets::trials,
        files::trials,
        frames::trials,
        planning::trials,
        operators::trials,
        semantics::trials,
        spark::trials,
        stages::trials,
        tpch::trials,
    ])
}
