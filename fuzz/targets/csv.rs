//! CSV: its layout, boundaries, tokens and cells.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fatwood_fuzz::check(
        &[
            ("csv", None),
            ("tsv", None),
            ("csv", Some(("schema", "a INT, b DATE, c STRING"))),
        ],
        data,
    );
});
