//! The RDD library, through its public interface.

mod actions;
mod control;
mod encoding;
mod files;
mod harness;
mod lineage;
mod persistence;
mod pipelines;
mod resilience;
mod spilling;
mod two_inputs;

fn main() {
    integration_tests::run([
        actions::trials,
        control::trials,
        encoding::trials,
        files::trials,
        lineage::trials,
        persistence::trials,
        pipelines::trials,
        resilience::trials,
        spilling::trials,
        two_inputs::trials,
    ])
}
