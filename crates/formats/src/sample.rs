//! Which records schema inference looks at.

use crate::{Depth, Result, Source};

const FILES: usize = 8;
const BYTES_PER_FILE: usize = 256 << 10;
/// A usual ratio for text. It only affects estimates.
const COMPRESSION: u64 = 4;

/// Counts what has been seen of one file.
pub(crate) struct Tally {
    depth: Depth,
    rows: usize,
    bytes: usize,
    stopped_early: bool,
}

impl Tally {
    /// False when that is enough of this file.
    pub fn add(&mut self, rows: usize, bytes: usize) -> bool {
        self.rows += rows;
        self.bytes += bytes;
        self.stopped_early = self.depth == Depth::Sample && self.bytes >= BYTES_PER_FILE;
        !self.stopped_early
    }
}

pub(crate) struct Seen {
    pub is_everything: bool,
    #[cfg_attr(not(feature = "csv"), allow(dead_code))]
    pub skipped_files: bool,
    pub estimated_rows: u64,
}

/// Shows `look` the files that `depth` asks for: all, or a few spread from the first to the last.
pub(crate) fn take(
    files: &[Source],
    depth: Depth,
    mut look: impl FnMut(&Source, &mut Tally) -> Result<()>,
) -> Result<Seen> {
    let count = if depth == Depth::Sample { files.len().min(FILES) } else { files.len() };
    let (mut rows, mut bytes, mut is_everything) = (0, 0, count == files.len());
    for index in 0..count {
        let file = &files[index * (files.len() - 1) / (count - 1).max(1)];
        let mut tally = Tally { depth, rows: 0, bytes: 0, stopped_early: false };
        look(file, &mut tally).map_err(|error| error.in_file(&file.info().path))?;
        (rows, bytes) = (rows + tally.rows, bytes + tally.bytes);
        is_everything &= !tally.stopped_early;
    }
    let size: u64 =
        files.iter().map(|file| file.info().size * if file.is_compressed() { COMPRESSION } else { 1 }).sum();
    let estimated_rows =
        if is_everything { rows as u64 } else { (size as f64 * rows as f64 / bytes.max(1) as f64) as u64 };
    Ok(Seen { is_everything, skipped_files: count < files.len(), estimated_rows })
}
