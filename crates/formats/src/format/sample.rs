//! Which records schema inference looks at.

use std::{collections::VecDeque, ops::Range};

use crate::{
    Cuts, Depth, DescribeRequest, Result, Source, codec,
    storage::{cores, on_threads},
};

const MAX_FILES: usize = 8;
const BYTES_PER_FILE: usize = 256 << 10;
/// A usual ratio of compression for text. It only affects estimates.
const COMPRESSION_RATIO: u64 = 4;
/// How much of a file one thread looks at, when every record must be seen.
const PIECE_BYTES: u64 = 4 << 20;

/// Counts what has been seen of one file.
#[derive(Debug)]
pub struct Tally {
    depth: Depth,
    rows: usize,
    bytes: usize,
    stopped_early: bool,
}

impl Tally {
    fn new(depth: Depth) -> Self {
        Self {
            depth,
            rows: 0,
            bytes: 0,
            stopped_early: false,
        }
    }

    /// Counts some records and their bytes. False when that is enough of this file.
    pub fn add(&mut self, rows: usize, bytes: usize) -> bool {
        self.rows += rows;
        self.bytes += bytes;
        self.stopped_early = self.depth != Depth::Whole && self.bytes >= BYTES_PER_FILE;
        !self.stopped_early
    }
}

/// How much a sample has covered.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Seen {
    /// Whether the sample was every record of the input.
    pub is_everything: bool,
    /// Whether some of the request's files were left out.
    pub skipped_files: bool,
    /// About how many rows all the request's files have.
    pub estimated_rows: u64,
}

/// `count` of `items`, evenly spaced from the first to the last.
pub(crate) fn spread<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    (0..count).map(move |index| &items[index * (items.len() - 1) / (count - 1).max(1)])
}

impl DescribeRequest {
    /// Shows `look` the files that the depth asks for: all, or a few spread from the first to the
    /// last.
    ///
    /// It reads each from its start, until the tally says that it has seen enough.
    pub fn sample(&self, mut look: impl FnMut(&Source, &mut Tally) -> Result<()>) -> Result<Seen> {
        let files = &self.files;
        let depth = self.depth;
        let count = if depth == Depth::Whole {
            files.len()
        } else {
            files.len().min(MAX_FILES)
        };

        // The heads of a sample are all fetched at once.
        let open = |file: &Source| {
            let head_bytes = if file.is_remote() {
                2 * BYTES_PER_FILE as u64
            } else {
                0
            };
            file.open(head_bytes, None)
        };
        let mut ahead: VecDeque<_> = spread(files, count).take(MAX_FILES).map(open).collect();
        let mut later = spread(files, count).skip(MAX_FILES);

        let mut rows = 0;
        let mut bytes = 0;
        let mut is_everything = count == files.len() && depth != Depth::SomeFiles;
        for file in spread(files, count) {
            let opened = ahead.pop_front().expect("one has been opened for each");
            if let Some(next) = later.next() {
                ahead.push_back(open(next));
            }

            let mut tally = Tally::new(depth);
            opened()
                .and_then(|file| look(&file, &mut tally))
                .map_err(|error| error.in_file(&file.info().path))?;
            rows += tally.rows;
            bytes += tally.bytes;
            is_everything &= !tally.stopped_early;
        }

        let size: u64 = files.iter().map(estimated_content_size).sum();
        let estimated_rows = if is_everything {
            rows as u64
        } else {
            (size as f64 * rows as f64 / bytes.max(1) as f64) as u64
        };
        Ok(Seen {
            is_everything,
            skipped_files: count < files.len(),
            estimated_rows,
        })
    }

    /// Shows `look` every record, in byte ranges that are read on all cores, and gives what it has
    /// found in each range of each file. `cuts` says whether a file can be read in ranges.
    ///
    /// It gives `None` unless the depth is [`Depth::Whole`], and after any error. The caller then
    /// reads the files in order, by [`sample`](Self::sample). That settles where a very long record
    /// ends, and finds the first error.
    #[doc(hidden)]
    pub fn in_ranges<T: Send>(
        &self,
        cuts: impl Fn(&Source) -> Result<Cuts> + Sync,
        look: impl Fn(&Source, Range<u64>, &mut Tally) -> Result<T> + Sync,
    ) -> Option<(Vec<Vec<T>>, Seen)> {
        if self.depth != Depth::Whole {
            return None;
        }
        // New handles, so that nothing is remembered of a try that fails.
        let files: Vec<Source> = self.files.iter().map(Source::afresh).collect();
        let mut ranges = Vec::new();
        for (position, file) in files.iter().enumerate() {
            let size = file.info().size;
            let mut start = 0;
            let may_be_cut = size > PIECE_BYTES && !file.info().is_member();
            if may_be_cut && cuts(file).ok()? == Cuts::Anywhere {
                while start + PIECE_BYTES < size {
                    ranges.push((position, start..start + PIECE_BYTES));
                    start += PIECE_BYTES;
                }
            }
            ranges.push((position, start..u64::MAX));
        }

        let found = on_threads(&ranges, cores().min(ranges.len()), |(position, range)| {
            let file = files[*position].open(0, None)()?;
            let mut tally = Tally::new(Depth::Whole);
            let finding = look(&file, range.clone(), &mut tally)?;
            Ok((finding, tally.rows))
        });

        let mut by_file: Vec<Vec<T>> = files.iter().map(|_| Vec::new()).collect();
        let mut seen = Seen {
            is_everything: true,
            skipped_files: false,
            estimated_rows: 0,
        };
        for ((position, _), (finding, rows)) in ranges.iter().zip(found.ok()?) {
            by_file[*position].push(finding);
            seen.estimated_rows += rows as u64;
        }
        Some((by_file, seen))
    }
}

/// About how many bytes a file has once it is decompressed, judged by its name.
fn estimated_content_size(file: &Source) -> u64 {
    let info = file.info();
    let (_, codec) = codec::extension_and_codec(&info.path);
    if codec.is_some() {
        info.size * COMPRESSION_RATIO
    } else {
        info.size
    }
}
