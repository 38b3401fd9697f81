//! Avro's blocks and markers.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fatwood_fuzz::check(&[("avro", None)], data);
});
