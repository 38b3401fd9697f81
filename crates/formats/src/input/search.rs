//! Finding the file and the line of a row, once a query has failed on it. Readers keep no account of
//! where their rows come from, so the input is read again.

use std::time::Instant;

use arrow_array::RecordBatch;

use super::{FileRange, Input, Piece, Scan, Split};
use crate::{
    Batches, Cuts, Result,
    lines::{TextFile, TextOptions},
    notes::Notebook,
    paths,
};

impl Input {
    /// The place of a row, such as `a.csv, line 7`. `find` gives the position of the wanted row in a
    /// batch that has it. `scan` must leave no rows out.
    ///
    /// The split at `likeliest` is searched first, and then the others in order. It gives `None` at
    /// the `deadline`.
    #[doc(hidden)]
    pub fn place_of_row(
        &self,
        splits: &[Split],
        likeliest: usize,
        scan: &Scan,
        deadline: Instant,
        find: &dyn Fn(&RecordBatch) -> Option<usize>,
    ) -> Result<Option<String>> {
        let others = (0..splits.len()).filter(|&number| number != likeliest);
        let in_order = [likeliest].into_iter().chain(others);
        let ranges = in_order
            .filter_map(|number| splits.get(number))
            .flat_map(|split| &split.ranges);
        for range in ranges {
            let mut rows_before = 0;
            for batch in self.read_range(range, scan) {
                let batch = batch?;
                if let Some(row) = find(&batch) {
                    return self.place_in(splits, range, rows_before + row).map(Some);
                }
                if Instant::now() > deadline {
                    return Ok(None);
                }
                rows_before += batch.num_rows();
            }
        }
        Ok(None)
    }

    /// The place of the row at this position in `range`, which belongs to one of `splits`.
    fn place_in(&self, splits: &[Split], range: &FileRange, row: usize) -> Result<String> {
        let path = paths::shown(&range.file.path);
        let is_text = self.0.reading.format().about().has_option("invalid_bytes");
        if is_text && matches!(self.cuts(&range.file)?, Cuts::Anywhere) {
            let source = self.0.reading.source(&range.file);
            let text = TextFile::open(&source, &TextOptions::default())?;
            let lines = text.lines_of([self.offset_of(range, row)?])?;
            return Ok(format!("{path}, line {}", lines[0]));
        }

        let mut rows_before = row;
        for other in splits.iter().flat_map(|split| &split.ranges) {
            if other.file == range.file && other.start < range.start {
                rows_before += self.count_rows(other, usize::MAX)?;
            }
        }
        Ok(format!("{path}, row {}", rows_before + 1))
    }

    /// The offset at which the row at this position in `range` starts. A record belongs to the range
    /// that holds its first byte, so the range is halved until only that byte is left.
    fn offset_of(&self, range: &FileRange, mut row: usize) -> Result<u64> {
        let mut range = range.clone();
        while range.end - range.start > 1 {
            let mut first_half = range.clone();
            first_half.end = range.start.midpoint(range.end);
            let rows = self.count_rows(&first_half, row + 1)?;
            if rows > row {
                range = first_half;
            } else {
                range.start = first_half.end;
                row -= rows;
            }
        }
        Ok(range.start)
    }

    /// The number of rows in `range`. It stops counting once there are `enough`.
    fn count_rows(&self, range: &FileRange, enough: usize) -> Result<usize> {
        let no_columns = Scan {
            columns: Some(Vec::new()),
            ..Scan::default()
        };
        let mut rows = 0;
        for batch in self.read_range(range, &no_columns) {
            rows += batch?.num_rows();
            if rows >= enough {
                break;
            }
        }
        Ok(rows)
    }

    /// Reads `range`, and skips the records that a task would.
    fn read_range(&self, range: &FileRange, scan: &Scan) -> Batches {
        let split = Split {
            ranges: vec![range.clone()],
            hosts: Vec::new(),
        };
        let piece = Piece {
            input: self.0.reading.clone(),
            split,
            notebook: Some(Notebook::default()),
        };
        piece.read(scan)
    }
}
