//! SQL on the whole engine, compared with stock DataFusion or with answers worked out by hand.

mod adapting;
mod codegen;
mod datasets;
mod delta;
mod files;
mod frames;
mod functions;
mod harness;
mod library;
mod operators;
mod planning;
mod resources;
mod semantics;
mod settings;
mod shortcuts;
mod spark;
mod stages;
mod tpch;

fn main() {
    integration_tests::run([
        adapting::trials,
        codegen::trials,
        datasets::trials,
        delta::trials,
        files::trials,
        frames::trials,
        functions::trials,
        library::trials,
        planning::trials,
        operators::trials,
        resources::trials,
        semantics::trials,
        shortcuts::trials,
        spark::trials,
        stages::trials,
        tpch::trials,
    ])
}
