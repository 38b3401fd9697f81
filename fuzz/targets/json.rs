//! JSON Lines and JSON arrays.
#![no_main]

use fatwood_fuzz::{Reader, check};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let readers = [
        Reader::new("jsonl"),
        Reader::with_option("json", "schema", "a MAP<STRING, INT>, b ARRAY<DATE>"),
    ];
    check(&readers, data);
});
