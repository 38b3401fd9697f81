//! Tables that come as rows of cells, such as a sheet of a workbook.
//!
//! Such a table is spelled as CSV in memory, and read by the CSV reader. So its titles, its header, its
//! totals and its types are found in the same way. Text is quoted and no other cell is, and a line break
//! is escaped, so that a line's number is that of its row.

use bytes::Bytes;

use super::{Delimited, TableOptions};
use crate::{
    Batches, Depth, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
};

/// A table is refused if it takes more than this as CSV.
const MAX_BYTES: usize = 2 << 30;
/// A quick look takes in so many files.
const SAMPLED_FILES: usize = 8;

/// A table that is being spelled as CSV. Cells are added row by row, from left to right.
#[derive(Default)]
pub(crate) struct Grid {
    bytes: Vec<u8>,
    /// The row that is being written, counted from 0.
    row: usize,
    /// The number of fields that the row has so far.
    fields: usize,
    /// For each finished row, where its line ends and how many fields it has.
    lines: Vec<(usize, usize)>,
    /// The first column in which some row has a cell.
    first_column: Option<usize>,
}

impl Grid {
    /// Moves on to a cell. It must come after the last one.
    fn move_to(&mut self, row: usize, column: usize) -> Result<()> {
        if row < self.row || (row == self.row && column < self.fields) {
            return Err(Error::malformed("the cells are not in order").at_line(row as u64 + 1));
        }
        while self.row < row {
            self.end_line();
        }
        let commas = column + 1 - self.fields.max(1);
        check_size(self.bytes.len() + commas)?;
        self.bytes.resize(self.bytes.len() + commas, b',');
        self.fields = column + 1;
        self.first_column = Some(self.first_column.map_or(column, |first| first.min(column)));
        Ok(())
    }

    fn end_line(&mut self) {
        self.lines.push((self.bytes.len(), self.fields));
        self.bytes.push(b'\n');
        self.row += 1;
        self.fields = 0;
    }

    /// Adds a number, a date or a boolean, spelled as in CSV. An empty `value` is a null.
    pub fn add_value(&mut self, row: usize, column: usize, value: &[u8]) -> Result<()> {
        self.move_to(row, column)?;
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    pub fn add_text(&mut self, row: usize, column: usize, text: &str) -> Result<()> {
        self.move_to(row, column)?;
        self.bytes.push(b'"');
        for &byte in text.as_bytes() {
            match byte {
                b'"' => self.bytes.extend(b"\"\""),
                b'\\' => self.bytes.extend(b"\\\\"),
                b'\n' => self.bytes.extend(b"\\n"),
                b'\r' => self.bytes.extend(b"\\r"),
                _ => self.bytes.push(byte),
            }
        }
        self.bytes.push(b'"');
        Ok(())
    }

    /// The CSV, in which each row that is not blank has the same columns. Those before the first cell
    /// of any row are left out.
    pub fn finish(mut self) -> Result<Bytes> {
        self.end_line();
        let first_column = self.first_column.unwrap_or(0);
        let widths = self.lines.iter().map(|&(_, fields)| fields);
        let width = widths.clone().max().unwrap_or(0);
        let missing: usize = widths
            .filter(|&fields| fields > 0)
            .map(|fields| width - fields)
            .sum();
        if missing == 0 && first_column == 0 {
            return Ok(self.bytes.into());
        }

        check_size(self.bytes.len() + missing)?;
        let mut even = Vec::with_capacity(self.bytes.len() + missing);
        let mut start = 0;
        for (end, fields) in self.lines {
            if fields > 0 {
                even.extend_from_slice(&self.bytes[start + first_column..end]);
                even.resize(even.len() + width - fields, b',');
            }
            even.push(b'\n');
            start = end + 1;
        }
        Ok(even.into())
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::refused(
            "the table would take over 2 GiB in memory, counting its empty cells",
        ));
    }
    Ok(())
}

/// Describes the tables in the files of `request`. `spell` gives the [`Grid`] of one file.
pub(crate) fn describe(
    request: &DescribeRequest,
    options: &TableOptions,
    spell: impl Fn(&Source) -> Result<Bytes> + Sync,
) -> Result<Description> {
    let all_files = request.files.len();
    let mut of_grids = request.clone();
    if request.depth != Depth::Whole && all_files > SAMPLED_FILES {
        let sample = request
            .files
            .iter()
            .step_by(all_files.div_ceil(SAMPLED_FILES));
        of_grids.files = sample.cloned().collect();
        of_grids.depth = Depth::SomeFiles;
    } else if request.depth == Depth::Sample {
        // All the rows are at hand, and a second try would have to decode the files again.
        of_grids.depth = Depth::Whole;
    }
    of_grids.files = of_grids.each_file(|file| Ok(file.with_content(spell(file)?)))?;

    let mut description = Delimited::of_grid(options.clone()).describe(&of_grids)?;
    let is_of_csv = |name: &str| matches!(name, "delimiter" | "quote" | "escape");
    description.details.retain(|(name, _)| !is_of_csv(name));
    description.may_lack_columns |= of_grids.files.len() < all_files;
    description.rows = description
        .rows
        .map(|rows| rows * all_files as u64 / of_grids.files.len() as u64);
    Ok(description)
}

/// Reads the table of `file`, which is spelled as `grid`.
pub(crate) fn read(
    file: &Source,
    grid: Bytes,
    options: &TableOptions,
    request: &ReadRequest,
) -> Result<Batches> {
    Delimited::of_grid(options.clone()).read(&file.with_content(grid), request)
}
