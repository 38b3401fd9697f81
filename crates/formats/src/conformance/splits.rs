//! The same records, however they are cut, and wherever they are read.

use std::{iter, sync::Arc};

use super::{
    Failure, Rule,
    sample::{Record, Sample, WHOLE, read_records, records},
};
use crate::{
    Error, ErrorKind, Result, Scan, Split, format::AnyInput, input::Piece, plugin::Library,
};

/// A file up to this size is also cut at every byte.
const MOST_SPLITS: u64 = 2048;

pub(super) fn check(sample: &Sample) -> Result<(), Failure> {
    let again = sample.trial(Rule::SecondRead, WHOLE, "");
    again.compare(again.read(&Scan::default()), &sample.records)?;
    match sample
        .sampled()
        .and_then(|input| read_records(&input, WHOLE, &Scan::default()))
    {
        Err(error) if error.kind() == ErrorKind::SchemaConflict => {}
        found => sample
            .trial(Rule::Sampling, WHOLE, "")
            .compare(found, &sample.records)?,
    }
    let counts = iter::successors(Some(2), |count| Some(count + 1 + count / 8 * 3))
        .take_while(|count| *count < MOST_SPLITS / 4);
    let mut sizes: Vec<u64> = counts
        .chain([MOST_SPLITS])
        .map(|count| sample.size.div_ceil(count).max(1))
        .collect();
    sizes.dedup();
    for size in sizes {
        let found = sample
            .reopen(None)
            .and_then(|input| read_records(&input, size, &Scan::default()));
        sample
            .trial(Rule::SplitLaw, size, "")
            .compare(found, &sample.records)?;
    }
    for size in some_sizes(sample) {
        sample
            .trial(Rule::Serialisation, size, "")
            .compare(read_elsewhere(sample, size), &sample.records)?;
    }
    Ok(())
}

pub(super) fn check_loaded(sample: &Sample, loaded: &AnyInput) -> Result<(), Failure> {
    some_sizes(sample).into_iter().try_for_each(|size| {
        let found = sample
            .reopen(Some(loaded))
            .and_then(|input| read_records(&input, size, &Scan::default()));
        sample
            .trial(Rule::Loading, size, "")
            .compare(found, &sample.records)
    })
}

pub(super) fn some_sizes(sample: &Sample) -> [u64; 3] {
    [
        WHOLE,
        sample.size.div_ceil(3).max(1),
        sample.size.div_ceil(17).max(1),
    ]
}

/// The last split is read first, and each by a reader that knows only what it is sent.
fn read_elsewhere(sample: &Sample, size: u64) -> Result<Vec<Record>> {
    let input = sample.reopen(None)?;
    let mut batches = Vec::new();
    for split in input.splits(size)?.iter().rev() {
        let sent = serde_json::to_vec(&(input.reading(), split)).map_err(Error::refused)?;
        Library::take_addressed();
        let (input, split): (Arc<_>, Split) =
            serde_json::from_slice(&sent).map_err(Error::refused)?;
        batches.splice(
            ..0,
            Piece {
                input,
                split,
                notebook: None,
            }
            .read(&Scan::default())
            .collect::<Result<Vec<_>>>()?,
        );
    }
    records(&batches)
}
