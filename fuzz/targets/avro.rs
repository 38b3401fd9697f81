//! Avro's blocks and markers.
#![no_main]

use fatwood_fuzz::{Reader, check};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&[Reader::new("avro")], data);
});
