//! A sample's bytes in other states: gone, cut short, and compressed.

use std::io::Write;

use super::{
    Failure, Rule,
    sample::{Sample, Trial, WHOLE, read_records},
};
use crate::{Error, ErrorKind, Input, Result, Scan};

const LENGTHS: usize = 48;

pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    let Some(content) = &sample.content else {
        return Ok(());
    };
    let all = Scan::default();
    let empty = sample.trial(Rule::EmptyInput, WHOLE, "emptied");
    match sample
        .variant(&[], "")
        .and_then(|input| read_records(&input, WHOLE, &all))
    {
        Err(error) => check_calm(&empty, &error)?,
        found => empty.compare(found, &[])?,
    }
    let spread = (1..LENGTHS).map(|step| content.len() * step / LENGTHS);
    for length in spread
        .chain(content.len().saturating_sub(8)..content.len())
        .filter(|length| *length > 0)
    {
        check_truncated(sample, &content[..length])?;
    }
    let compressed = sample.trial(
        Rule::CompressedInput,
        content.len().div_ceil(9) as u64,
        "with gzip",
    );
    let input = gzip(content).and_then(|bytes| sample.variant(&bytes, ".gz"));
    match input.and_then(|input| read_records(&input, compressed.split_size, &all)) {
        Err(error)
            if error.kind() == ErrorKind::Refused && error.to_string().contains("compress") =>
        {
            Ok(())
        }
        found => compressed.compare(found, &sample.records),
    }
}

fn check_truncated(sample: &Sample, content: &[u8]) -> Result<(), Failure> {
    let trial = |size| {
        sample.trial(
            Rule::TruncatedInput,
            size,
            format!("cut to {} bytes", content.len()),
        )
    };
    let input = match sample.variant(content, "") {
        Ok(input) => input,
        Err(error) => return check_calm(&trial(WHOLE), &error),
    };
    let whole = read_records(&input, WHOLE, &Scan::default());
    match &whole {
        Err(error) => check_calm(&trial(WHOLE), error)?,
        // Less data may give other types. The last record may be a part of one, which a line of
        // text cannot show.
        Ok(found)
            if input.description().schema.fields()
                == sample.input.description().schema.fields() =>
        {
            let sure = found.len().saturating_sub(1);
            trial(WHOLE).compare(
                Ok(found[..sure].to_vec()),
                &sample.records[..sure.min(sample.records.len() - 1)],
            )?;
        }
        Ok(_) => check_new_columns(sample, &input, content.len())?,
    }
    for trial in [3, 11].map(|splits| trial(content.len().div_ceil(splits) as u64)) {
        match (
            &whole,
            read_records(&input, trial.split_size, &Scan::default()),
        ) {
            (Ok(expected), found) => trial.compare(found, expected)?,
            (Err(_), Err(error)) => check_calm(&trial, &error)?,
            (Err(error), Ok(_)) => {
                return Err(trial.fail(format_args!(
                    "no split reports what a whole read does: {error}"
                )));
            }
        }
    }
    Ok(())
}

/// A sample is too small to outgrow a quick look, so the whole is read by the schema of its start.
fn check_new_columns(sample: &Sample, start: &Input, length: usize) -> Result<(), Failure> {
    let trial = sample.trial(
        Rule::Sampling,
        WHOLE,
        format!("by the schema of its first {length} bytes"),
    );
    let width = |input: &Input| input.description().schema.fields().len();
    let splits = sample
        .input
        .splits(WHOLE)
        .map_err(|error| trial.fail(error))?;
    let mut batches = splits
        .iter()
        .flat_map(|split| start.read(split, &Scan::default()));
    match width(start) < width(&sample.input) && batches.all(|batch| batch.is_ok()) {
        true => Err(trial.fail("the columns that come later are lost, with no schema conflict")),
        false => Ok(()),
    }
}

fn check_calm(trial: &Trial, error: &Error) -> Result<(), Failure> {
    if error.is_panic() {
        Err(trial.fail(error))
    } else {
        Ok(())
    }
}

fn gzip(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content)?;
    Ok(encoder.finish()?)
}
