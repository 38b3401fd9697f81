//! Weather readings in columns of fixed width.

use fatwood_formats::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    lines::{TextFile, TextOptions},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Readings {
    /// Give degrees Fahrenheit
    fahrenheit: bool,
    #[serde(flatten)]
    text: TextOptions,
}

/// One line of a file. Its fields are the columns.
#[derive(Serialize, Deserialize)]
struct Reading {
    station: String,
    year: i32,
    degrees: Option<f64>,
}

impl InputFormat for Readings {
    const NAME: &str = "readings";
    const EXTENSIONS: &[&str] = &["wx"];

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        Description::of::<Reading>()
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let fahrenheit = self.fahrenheit;
        let range = request.range.clone();
        let readings = file.parse_lines(range, move |line| parse(line, fahrenheit))?;
        request.batches(readings)
    }
}

fatwood_formats::export_plugin!(inputs: [Readings::default()]);

/// The reading on a line, or `None` for a blank line or a comment.
fn parse(line: &str, fahrenheit: bool) -> Result<Option<Reading>> {
    if line.trim().is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    Ok(Some(Reading {
        station: field(line, 0, 10),
        year: parse_year(&field(line, 10, 4))?,
        degrees: parse_degrees(&field(line, 14, usize::MAX), fahrenheit)?,
    }))
}

/// Up to `width` characters of a line, from character `start`, without their padding.
fn field(line: &str, start: usize, width: usize) -> String {
    let padded: String = line.chars().skip(start).take(width).collect();
    padded.trim().to_owned()
}

fn parse_year(text: &str) -> Result<i32> {
    text.parse()
        .map_err(|_| Error::malformed(format!("'{text}' is not a year")))
}

/// Parses degrees Celsius, and converts them if `fahrenheit` is set. An empty field is a null.
fn parse_degrees(text: &str, fahrenheit: bool) -> Result<Option<f64>> {
    if text.is_empty() {
        return Ok(None);
    }
    let celsius: f64 = text
        .parse()
        .map_err(|_| Error::malformed(format!("'{text}' is not a temperature")))?;
    if fahrenheit {
        Ok(Some(celsius * 1.8 + 32.0))
    } else {
        Ok(Some(celsius))
    }
}
