//! Lines, delimited records, logs, and the framing of LZ4.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fatwood_fuzz::check(
        &[
            ("text", None),
            ("text", Some(("record_delimiter", "ab"))),
            ("text", Some(("invalid_bytes", "replace"))),
            ("log", None),
            ("log", Some(("pattern", "(?<a>[^ ]*) (?<b>.*)"))),
        ],
        data,
    );
});
