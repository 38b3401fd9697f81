//! SQL on the whole engine, compared with stock DataFusion or with answers worked out by hand.

mod files;
mod harness;
mod operators;
mod semantics;
mod stages;
mod tpch;

fn main() {
    integration_tests::run([files::trials, operators::trials, semantics::trials, stages::trials, tpch::trials])
}
