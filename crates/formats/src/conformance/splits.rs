//! Checks that a sample gives the same records however it is cut, and wherever it is read.

use std::{iter, sync::Arc};

use super::{
    Failure, Rule,
    sample::{Record, Sample, WHOLE, read_records, records},
};
use crate::{
    Error, ErrorKind, Input, Result, Scan, Split, any_format::AnyInput, input::Piece,
    plugin::Library,
};

/// The most splits that a sample is cut into. A file up to this size is thus cut at every byte.
const MAX_SPLITS: u64 = 2048;

/// Checks the rules for listing, a second read, sampling, splits and serialisation.
pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    if sample.format_lists() {
        check_listing(sample)?;
    }

    let again = sample.trial(Rule::SecondRead, WHOLE, "");
    again.compare(again.read(&Scan::default()), &sample.records)?;

    let found = sample
        .sampled()
        .and_then(|input| read_records(&input, WHOLE, &Scan::default()));
    let is_conflict = matches!(&found, Err(error) if error.kind() == ErrorKind::SchemaConflict);
    if !is_conflict {
        let trial = sample.trial(Rule::Sampling, WHOLE, "");
        trial.compare(found, &sample.records)?;
    }

    for size in many_sizes(sample) {
        let found = sample
            .reopen(None)
            .and_then(|input| read_records(&input, size, &Scan::default()));
        let trial = sample.trial(Rule::SplitLaw, size, "");
        trial.compare(found, &sample.records)?;
    }

    for size in some_sizes(sample) {
        let trial = sample.trial(Rule::Serialisation, size, "");
        trial.compare(read_elsewhere(sample, size), &sample.records)?;
    }
    Ok(())
}

fn check_listing(sample: &Sample) -> Result<(), Failure> {
    let trial = sample.trial(Rule::Listing, WHOLE, "");
    let paths = |input: &Input| Vec::from_iter(input.files().iter().map(|file| file.path.clone()));
    let first = paths(&sample.input);
    // An order that comes from a hash table may be the same once by chance.
    for _ in 0..8 {
        let again = paths(&sample.reopen(None).map_err(|error| trial.fail(error))?);
        if again != first {
            return Err(trial.fail(format_args!("it listed {first:?}, and then {again:?}")));
        }
    }
    Ok(())
}

/// Checks that the format gives the sample's records when it is `loaded` as a plugin.
pub(super) fn check_loaded(sample: &Sample, loaded: &AnyInput) -> Result<(), Failure> {
    for size in some_sizes(sample) {
        let found = sample
            .reopen(Some(loaded))
            .and_then(|input| read_records(&input, size, &Scan::default()));
        let trial = sample.trial(Rule::Loading, size, "");
        trial.compare(found, &sample.records)?;
    }
    Ok(())
}

/// Split sizes that cut the sample into ever more splits, from two to [`MAX_SPLITS`].
fn many_sizes(sample: &Sample) -> Vec<u64> {
    let counts = iter::successors(Some(2), |count| Some(count + 1 + count / 8 * 3))
        .take_while(|count| *count < MAX_SPLITS / 4)
        .chain([MAX_SPLITS]);
    let mut sizes: Vec<u64> = counts
        .map(|count| sample.size.div_ceil(count).max(1))
        .collect();
    sizes.dedup();
    sizes
}

/// Split sizes for the whole sample, a third of it and a seventeenth.
pub(super) fn some_sizes(sample: &Sample) -> [u64; 3] {
    [
        WHOLE,
        sample.size.div_ceil(3).max(1),
        sample.size.div_ceil(17).max(1),
    ]
}

/// Reads the sample as other processes would: the last split first, and each by a reader that knows
/// only what it is sent.
fn read_elsewhere(sample: &Sample, size: u64) -> Result<Vec<Record>> {
    let input = sample.reopen(None)?;
    let mut batches = Vec::new();
    for split in input.splits(size)?.iter().rev() {
        let sent = serde_json::to_vec(&(input.reading(), split)).map_err(Error::refused)?;
        // Encoding notes the plugins that the receiver needs, and this process has them.
        Library::take_referenced();
        let (input, split): (Arc<_>, Split) =
            serde_json::from_slice(&sent).map_err(Error::refused)?;

        let piece = Piece {
            input,
            split,
            notebook: None,
        };
        let split_batches: Vec<_> = piece.read(&Scan::default()).collect::<Result<_>>()?;
        batches.splice(..0, split_batches);
    }
    records(&batches)
}
