//! What only executor processes show: what crosses to them, where tasks go, and what follows when
//! they fail.

mod failures;
mod harness;
mod hosts;
mod placement;
mod sending;

fn main() {
    let home = format!(
        "{}/home-{}",
        env!("CARGO_TARGET_TMPDIR"),
        rustix::process::getuid().as_raw()
    );
    // SAFETY: there is no other thread yet. The master `listen://` writes into the home folder.
    unsafe { std::env::set_var("HOME", home) };
    integration_tests::run([
        failures::trials,
        hosts::trials,
        placement::trials,
        sending::trials,
    ])
}
