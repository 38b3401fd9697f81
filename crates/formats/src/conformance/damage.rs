//! Checks of a sample's bytes in other states: gone, cut short, and compressed.

use std::io::Write;

use super::{
    Failure, Rule,
    sample::{Sample, Trial, WHOLE, read_records},
};
use crate::{Error, ErrorKind, Input, Result, Scan};

/// A sample is cut short at each boundary between this many equal parts, and at its last bytes.
const LENGTHS: usize = 48;

/// Checks the rules for empty, truncated and compressed files. A source has no bytes, and passes.
pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    let Some(content) = &sample.content else {
        return Ok(());
    };
    check_empty(sample)?;

    let spread = (1..LENGTHS).map(|step| content.len() * step / LENGTHS);
    let near_the_end = content.len().saturating_sub(8)..content.len();
    for length in spread.chain(near_the_end).filter(|length| *length > 0) {
        check_truncated(sample, &content[..length])?;
    }

    // An archive is compressed already, and its directory must be within reach.
    if sample.format_lists() {
        return Ok(());
    }
    check_compressed(sample, content)
}

fn check_empty(sample: &Sample) -> Result<(), Failure> {
    let trial = sample.trial(Rule::EmptyInput, WHOLE, "emptied");
    let input = sample.variant(&[], "");
    match input.and_then(|input| read_records(&input, WHOLE, &Scan::default())) {
        Err(error) => check_no_panic(&trial, &error),
        found => trial.compare(found, &[]),
    }
}

fn check_compressed(sample: &Sample, content: &[u8]) -> Result<(), Failure> {
    let size = content.len().div_ceil(9) as u64;
    let trial = sample.trial(Rule::CompressedInput, size, "with gzip");
    let input = gzip(content).and_then(|bytes| sample.variant(&bytes, ".gz"));
    match input.and_then(|input| read_records(&input, size, &Scan::default())) {
        Err(error)
            if error.kind() == ErrorKind::Refused && error.to_string().contains("compress") =>
        {
            Ok(())
        }
        found => trial.compare(found, &sample.records),
    }
}

/// Reads `content`, which is the start of the sample, whole and then in splits.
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
        Err(error) => return check_no_panic(&trial(WHOLE), &error),
    };

    let has_same_columns =
        input.description().schema.fields() == sample.input.description().schema.fields();
    let whole = read_records(&input, WHOLE, &Scan::default());
    match &whole {
        Err(error) => check_no_panic(&trial(WHOLE), error)?,
        // Less data may give other types. The last record may be a part of one, which a line of
        // text cannot show.
        Ok(found) if has_same_columns => {
            let complete = found.len().saturating_sub(1);
            trial(WHOLE).compare(
                Ok(found[..complete].to_vec()),
                &sample.records[..complete.min(sample.records.len() - 1)],
            )?;
        }
        Ok(_) => check_new_columns(sample, &input, content.len())?,
    }

    for splits in [3, 11] {
        let trial = trial(content.len().div_ceil(splits) as u64);
        let in_splits = read_records(&input, trial.split_size, &Scan::default());
        match (&whole, in_splits) {
            (Ok(expected), found) => trial.compare(found, expected)?,
            (Err(_), Err(error)) => check_no_panic(&trial, &error)?,
            (Err(error), Ok(_)) => {
                return Err(trial.fail(format_args!(
                    "no split reports what a whole read does: {error}"
                )));
            }
        }
    }
    Ok(())
}

/// Checks that columns which the sample's `start` lacks are not lost silently. A sample is too
/// small to outgrow a quick look, so the whole is read by the schema of its start.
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
    if width(start) < width(&sample.input) && batches.all(|batch| batch.is_ok()) {
        return Err(trial.fail("the columns that come later are lost, with no schema conflict"));
    }
    Ok(())
}

fn check_no_panic(trial: &Trial, error: &Error) -> Result<(), Failure> {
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
