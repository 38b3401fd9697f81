use std::fs;

use fastq_format::{Fastq, FastqOutput};
use fatwood_formats::{Files, Registry, Result, Scan, arrow_array::cast::AsArray, conformance};

const SAMPLE: &str = include_str!("reads.fastq");

fn qualities(content: &str, split_size: u64) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::with_suffix(".fq")?;
    fs::write(&file, content)?;
    let input = Files::new(&file).open(Registry::empty().add_input(Fastq::default()))?;
    let mut found = Vec::new();
    for batch in input
        .splits(split_size)?
        .iter()
        .flat_map(|split| input.read(split, &Scan::default()))
    {
        found.extend(
            batch?
                .column(3)
                .as_string_view()
                .iter()
                .flatten()
                .map(str::to_owned),
        );
    }
    Ok(found)
}

#[test]
fn it_conforms() -> Result<(), conformance::Failure> {
    conformance::check_with_output(&Fastq::default(), &FastqOutput, ["tests/reads.fastq"])
}

#[test]
fn qualities_that_look_like_names_are_qualities() {
    for content in [
        SAMPLE.to_owned(),
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
    ] {
        for size in 1..content.len() as u64 {
            assert_eq!(
                qualities(&content, size).unwrap(),
                ["@@@IIII", "+@+@", "", "@r", "@+III", "@"],
                "at size {size}"
            );
        }
    }
}

#[test]
fn a_damaged_read_is_reported_at_every_split_size() {
    for (from, to, place) in [
        ("@r4", "r4", "line 13"),
        ("NN\n+\n", "NN\n", "line 14"),
        ("@+III", "@+II", "line 21"),
    ] {
        for size in 1..SAMPLE.len() as u64 {
            let error = qualities(&SAMPLE.replace(from, to), size)
                .unwrap_err()
                .to_string();
            assert!(
                error.contains(place) && error.contains("plugin fastq, split"),
                "at size {size}: {error}"
            );
        }
    }
}
