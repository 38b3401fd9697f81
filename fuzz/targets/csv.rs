//! CSV: its layout, boundaries, tokens and cells.
#![no_main]

use fatwood_fuzz::{Reader, check};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let readers = [
        Reader::new("csv"),
        Reader::new("tsv"),
        Reader::with_option("csv", "schema", "a INT, b DATE, c STRING"),
    ];
    check(&readers, data);
});
