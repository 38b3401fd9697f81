//! Checks that `fatwood-formats` has the built-in formats, records and the conformance kit.

use fatwood_formats::{
    Batches, Cuts, DescribeRequest, Description, InputFormat, ReadRequest, Registry, Result,
    Source, conformance,
    lines::{TextFile, TextOptions},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The length of each line.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Lengths {
    #[serde(flatten)]
    text: TextOptions,
}

/// One row of [`Lengths`].
#[derive(Serialize, Deserialize)]
struct Line {
    length: i64,
}

impl InputFormat for Lengths {
    const NAME: &str = "lengths";
    const EXTENSIONS: &[&str] = &["lines"];

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        Description::of::<Line>()
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let lines = file.parse_lines(request.range.clone(), |line| {
            let length = line.len() as i64;
            Ok(Some(Line { length }))
        })?;
        request.batches(lines)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["arrow", "avro", "csv", "json", "log", "parquet", "text"] {
        Registry::default().input(name)?;
    }
    std::fs::write("woods.lines", "oak\nbirch\nelm\n")?;
    Ok(conformance::check(&Lengths::default(), ["woods.lines"])?)
}
