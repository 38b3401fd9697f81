//! Random writes from several processes, each killed, paused or failed at some step, beside a model
//! of their rows.
//!
//! It takes a sample of the steps, and every step if `FATWOOD_TEST_EVERY_STEP` is set. If
//! `FATWOOD_TEST_PEERS` names a Python and some of `duckdb`, `polars` and `spark`, those must read
//! the same rows after each completed write.

mod model;
mod place;
mod rounds;
mod worker;

use integration_tests::Trial;
use model::Subject;
use worker::FaultKind;

fn main() {
    worker::serve_if_asked();
    integration_tests::run([trials as fn() -> Vec<Trial>]);
}

fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (storage, is_on_s3) in [("disk", false), ("s3", true)] {
        for subject in [Subject::Folder, Subject::Table] {
            for fault in [
                FaultKind::Kill,
                FaultKind::Pause,
                FaultKind::FailOnce,
                FaultKind::FailFromThen,
            ] {
                let seed = trials.len() as u64;
                let name = format!("{storage}::{subject:?}::{fault:?}").to_lowercase();
                trials.push(Trial::test(name, move || {
                    rounds::run(seed, is_on_s3, subject, fault);
                    Ok(())
                }));
            }
        }
    }
    trials
}
