//! JSON Lines and JSON arrays.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fatwood_fuzz::check(
        &[
            ("jsonl", None),
            (
                "json",
                Some(("schema", "a MAP<STRING, INT>, b ARRAY<DATE>")),
            ),
        ],
        data,
    );
});
