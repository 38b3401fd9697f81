//! The separator, the header and the start of the data, found from the head of one file.

use std::sync::Arc;

use arrow_schema::Schema;

use super::{
    Flavor,
    doubts::{self, Choice},
    foot,
    head::{
        HEAD_BYTES, Head, Row, choose_dialect, is_header, is_header_under_schema,
        names_typed_column, title_rows,
    },
    names,
    options::CsvOptions,
    tokens::Dialect,
};
use crate::{
    Error, Result,
    cells::notation,
    lines::{self, TextFile, Window},
    schema::unique_names,
};

/// How one file is laid out: its dialect, its columns and where its records lie.
#[derive(Debug)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// The columns' names. Empty for a file with no rows at all.
    pub names: Vec<String>,
    pub has_header: bool,
    /// Whether rows may end in a separator.
    pub has_trailing_delimiter: bool,
    /// The offset of the first record, after any title, header and row of units.
    pub data_start: u64,
    /// The offset of the last lines that are left out, or else `u64::MAX`.
    pub data_end: u64,
    /// What to do about a last row of totals.
    pub totals: Choice,
    /// The header's line, if no record could be the same. Files that were joined end to end repeat
    /// it.
    header: Option<Vec<u8>>,
}

impl Layout {
    /// The layout of `file`, which is remembered for its other splits. `given` is the user's
    /// schema, if there is one.
    pub fn of(
        flavor: Flavor,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Arc<Self>> {
        file.source()
            .memo(|| Self::detect(flavor, file, options, given))
    }

    /// Whether `line` repeats the header.
    #[inline]
    pub fn is_header_again(&self, line: &[u8]) -> bool {
        self.header
            .as_ref()
            .is_some_and(|header| header == without_byte_order_mark(line))
    }

    fn detect(
        flavor: Flavor,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Self> {
        let mut window = file.window(file.start(), file.start() + HEAD_BYTES)?;
        let Head { dialect, rows, .. } = read_head(flavor, &mut window, options)?;
        let offset_of = |position: usize| window.offset() + position as u64;
        let line = |row: &Row| &window.bytes()[row.start..row.end - 1];

        let title_rows = if options.skip_lines.is_none() {
            title_rows(&rows)
        } else {
            0
        };
        let Some((first, body)) = rows[title_rows..].split_first() else {
            return Ok(Self {
                dialect,
                names: Vec::new(),
                has_header: false,
                has_trailing_delimiter: false,
                data_start: window.offset(),
                data_end: u64::MAX,
                totals: options.totals_row,
                header: None,
            });
        };
        // The first row must be valid text, since it may name the columns.
        file.text(
            &window.bytes()[first.start..first.end],
            offset_of(first.start),
        )?;
        let body: Vec<Row> = body
            .iter()
            .filter(|row| without_byte_order_mark(line(row)) != line(first))
            .cloned()
            .collect();

        // A given schema is matched by name if the first row has any of its names, and otherwise by
        // position.
        let mut header: Vec<String> = first
            .cells
            .iter()
            .map(|cell| String::from_utf8_lossy(cell).trim().to_owned())
            .collect();
        let has_given_name = match given {
            Some(given) => adopt_given_names(&mut header, given),
            None => false,
        };
        let is_by_name = has_given_name && options.header != Some(false);
        let by_position = if is_by_name { None } else { given };
        let has_header = match (options.header, by_position) {
            (Some(has_header), _) => has_header,
            (None, Some(given)) => is_header_under_schema(first, &body, given.fields())
                .map_err(|error| file.locate(error, offset_of(first.start)))?,
            (None, None) => is_by_name || is_header(first, &body),
        };

        let mut data_start = if has_header { first.end } else { first.start };
        if has_header && let Some((units, rest)) = body.split_first() {
            let has_no_value = !units.cells.iter().any(|cell| notation::is_typed(cell));
            match options.units_row {
                Choice::Skip if has_no_value => data_start = units.end,
                Choice::Fail if doubts::is_units(units, rest) => {
                    let question = doubts::question("units", ", or skip_lines if it is the header");
                    return Err(file.locate(question, offset_of(units.start)));
                }
                _ => {}
            }
        }

        let width = table_width(first, &body, has_header);
        let ends_in_delimiter =
            |row: &Row| row.cells.len() == width + 1 && row.used_width() <= width;
        let has_trailing_delimiter =
            width < first.cells.len() || (!body.is_empty() && body.iter().all(ends_in_delimiter));
        header.truncate(width);
        let names = column_names(header, has_header, by_position)?;

        let data_end = match options.skip_last_lines {
            0 => u64::MAX,
            count => foot::start_of_last_lines(file, dialect.delimiter, count)?,
        };
        let differs_from_records = has_header && names_typed_column(first, &body);
        Ok(Self {
            dialect,
            names,
            has_header,
            has_trailing_delimiter,
            data_start: offset_of(data_start),
            data_end,
            totals: options.totals_row,
            header: differs_from_records.then(|| line(first).to_vec()),
        })
    }
}

/// Moves `window` past the lines that are skipped, and parses at least three rows from there, if
/// the file has as many.
fn read_head(flavor: Flavor, window: &mut Window, options: &CsvOptions) -> Result<Head> {
    window.fill()?;
    let quote = options.quote.map(|quote| quote.0);
    let mut delimiter = options.delimiter.map(|delimiter| delimiter.0);
    let mut lines_to_skip = options.skip_lines.unwrap_or(0);

    // A first line such as `sep=;` declares the delimiter.
    if let [b's', b'e', b'p', b'=', declared, b'\n' | b'\r', ..] = window.bytes()
        && declared.is_ascii()
        && !b"\r\n\"".contains(declared)
    {
        delimiter = delimiter.or(Some(*declared));
        lines_to_skip = lines_to_skip.max(1);
    }
    skip_lines(window, lines_to_skip)?;

    let max_columns = options.max_columns;
    loop {
        let head = choose_dialect(flavor, window.bytes(), delimiter, quote, max_columns);
        let is_too_wide = |row: &Row| row.cells.len() > max_columns;
        if head.rows.iter().take(3).any(is_too_wide) {
            return Err(Error::refused(format!(
                "it has over {max_columns} columns; raise the option max_columns"
            )));
        }
        if head.rows.len() >= 3 || window.is_last() {
            return Ok(head);
        }
        window.fill()?;
    }
}

fn skip_lines(window: &mut Window, mut count: usize) -> Result<()> {
    while count > 0 && !window.bytes().is_empty() {
        match lines::first_line(window.bytes()) {
            Some(length) => {
                window.consume(length);
                count -= 1;
            }
            None => window.consume(window.bytes().len()),
        }
        if window.bytes().is_empty() {
            window.fill()?;
        }
    }
    Ok(())
}

/// Respells each name in `header` that matches a column of the `given` schema as the schema spells
/// it. Returns whether any matched.
fn adopt_given_names(header: &mut [String], given: &Schema) -> bool {
    let given_names = given.fields().iter().map(|field| &**field.name());
    let positions = names::positions(&unique_names(header.iter().cloned()), given_names.clone());
    for (position, name) in positions.iter().zip(given_names) {
        if let Some(position) = *position {
            header[position] = name.to_owned();
        }
    }
    positions.iter().any(Option::is_some)
}

/// The number of columns. An unnamed last column that is empty throughout is a trailing separator,
/// and does not count.
fn table_width(first: &Row, body: &[Row], has_header: bool) -> usize {
    let width = first.cells.len();
    let lacks_last = |row: &Row| row.used_width() < width;
    if has_header && width > 1 && lacks_last(first) && body.iter().all(lacks_last) {
        width - 1
    } else {
        width
    }
}

/// Names the columns, of which `first_row` has one cell each. `by_position` is a schema of the
/// user's that is not matched by name.
fn column_names(
    first_row: Vec<String>,
    has_header: bool,
    by_position: Option<&Schema>,
) -> Result<Vec<String>> {
    let width = first_row.len();
    match by_position.map(Schema::fields) {
        Some(given) if given.len() == width => {
            Ok(given.iter().map(|field| field.name().clone()).collect())
        }
        Some(given) if !has_header => Err(Error::refused(format!(
            "it has {width} columns and no header, and the schema has {}",
            given.len()
        ))),
        _ if has_header => Ok(unique_names(first_row)),
        _ => Ok(unique_names(vec![String::new(); width])),
    }
}

#[inline]
fn without_byte_order_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
