//! What only executor processes show: what crosses to them, where tasks go, and what follows when they fail.

mod failures;
mod harness;
mod hosts;
mod placement;
mod sending;

fn main() {
    // SAFETY: there is no other thread yet. The master `listen://` writes into the home folder.
    unsafe { std::env::set_var("HOME", env!("CARGO_TARGET_TMPDIR")) };
    integration_tests::run([failures::trials, hosts::trials, placement::trials, sending::trials])
}
