//! The footer and blocks of Arrow IPC.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fatwood_fuzz::check(&[("arrow", None)], data);
});
