//! Schemas as users write them: what is read can be written and read again.
#![no_main]

use fatwood_formats::schema::{describe, parse};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(fields) = parse(text) {
        assert_eq!(parse(&describe(&fields)).unwrap(), fields);
    }
});
