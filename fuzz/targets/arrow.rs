//! The footer and blocks of Arrow IPC.
#![no_main]

use fatwood_fuzz::{Reader, check};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&[Reader::new("arrow")], data);
});
