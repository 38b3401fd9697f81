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

#[derive(Serialize, Deserialize)]
struct Reading {
    station: String,
    year: i32,
    degrees: Option<f64>,
}

fn parse(line: &str, fahrenheit: bool) -> Result<Option<Reading>> {
    if line.trim().is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let field = |start, width| {
        line.chars()
            .skip(start)
            .take(width)
            .collect::<String>()
            .trim()
            .to_owned()
    };
    let year = field(10, 4);
    let degrees = field(14, usize::MAX);
    let year = year
        .parse()
        .map_err(|_| Error::malformed(format!("'{year}' is not a year")))?;
    let celsius = (!degrees.is_empty())
        .then(|| degrees.parse::<f64>())
        .transpose();
    let celsius =
        celsius.map_err(|_| Error::malformed(format!("'{degrees}' is not a temperature")))?;
    let degrees = celsius.map(|celsius| {
        if fahrenheit {
            celsius * 1.8 + 32.0
        } else {
            celsius
        }
    });
    Ok(Some(Reading {
        station: field(0, 10),
        year,
        degrees,
    }))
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
        request
            .batches(file.parse_lines(request.range.clone(), move |line| parse(line, fahrenheit))?)
    }
}

fatwood_formats::export_plugin!(inputs: [Readings::default()]);
