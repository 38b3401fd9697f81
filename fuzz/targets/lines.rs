//! Lines, delimited records, logs, and the framing of LZ4.
#![no_main]

use fatwood_fuzz::{Reader, check};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let readers = [
        Reader::new("text"),
        Reader::with_option("text", "record_delimiter", "ab"),
        Reader::with_option("text", "invalid_bytes", "replace"),
        Reader::new("log"),
        Reader::with_option("log", "pattern", "(?<a>[^ ]*) (?<b>.*)"),
    ];
    check(&readers, data);
});
