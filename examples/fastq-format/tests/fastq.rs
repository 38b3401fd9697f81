//! The FASTQ plugin finds the same reads, and the same damage, however a file is split.

use std::fs;

use fastq_format::{Fastq, FastqOutput};
use fatwood_formats::{Files, Registry, Result, Scan, arrow_array::cast::AsArray, conformance};

const SAMPLE: &str = include_str!("reads.fastq");

/// Reads `content` as a FASTQ file in splits of `split_size` bytes, and returns the quality column.
fn qualities(content: &str, split_size: u64) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::with_suffix(".fq")?;
    fs::write(&file, content)?;
    let input = Files::new(&file).open(Registry::empty().add_input(Fastq::default()))?;

    let mut qualities = Vec::new();
    for split in &input.splits(split_size)? {
        for batch in input.read(split, &Scan::default()) {
            let batch = batch?;
            let column = batch.column(3).as_string_view();
            qualities.extend(column.iter().flatten().map(str::to_owned));
        }
    }
    Ok(qualities)
}

#[test]
fn it_conforms() -> Result<(), conformance::Failure> {
    conformance::check_with_output(&Fastq::default(), &FastqOutput, ["tests/reads.fastq"])
}

#[test]
fn qualities_that_look_like_names_are_qualities() {
    let with_bom_and_crlf = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    for content in [SAMPLE, &with_bom_and_crlf] {
        for size in 1..content.len() as u64 {
            assert_eq!(
                qualities(content, size).unwrap(),
                ["@@@IIII", "+@+@", "", "@r", "@+III", "@"],
                "at size {size}"
            );
        }
    }
}

#[test]
fn a_damaged_read_is_reported_at_every_split_size() {
    for (intact, damaged, place) in [
        ("@r4", "r4", "line 13"),
        ("NN\n+\n", "NN\n", "line 14"),
        ("@+III", "@+II", "line 21"),
    ] {
        let content = SAMPLE.replace(intact, damaged);
        for size in 1..SAMPLE.len() as u64 {
            let error = qualities(&content, size).unwrap_err().to_string();
            assert!(
                error.contains(place) && error.contains("plugin fastq, split"),
                "at size {size}: {error}"
            );
        }
    }
}
