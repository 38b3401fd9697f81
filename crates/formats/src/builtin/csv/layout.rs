//! The separator, the header and the start of the data, found from the head of one file.

use std::sync::Arc;

use arrow_schema::{Field, Schema};

use super::{
    Csv,
    doubts::{self, Choice},
    foot,
    head::{
        HEAD_BYTES, Row, choose_dialect, heads_given, is_header, names_typed_column, title_rows,
    },
    names,
    options::CsvOptions,
    tokens::Dialect,
};
use crate::{
    Error, Result,
    cells::notation,
    lines::{self, TextFile},
    schema::unique_names,
};

#[derive(Debug)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// Empty for a file with no rows at all.
    pub names: Vec<String>,
    pub has_header: bool,
    /// Whether rows may end in a separator.
    pub has_trailing_delimiter: bool,
    pub data_start: u64,
    pub data_end: u64,
    pub totals: Choice,
    /// The header's line, if no record could be the same. Files that were joined end to end repeat
    /// it.
    header: Option<Vec<u8>>,
}

impl Layout {
    pub fn of(
        format: Csv,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Arc<Self>> {
        file.source()
            .memo(|| Self::detect(format, file, options, given))
    }

    #[inline]
    pub fn is_header_again(&self, line: &[u8]) -> bool {
        self.header.as_ref().is_some_and(|header| {
            header == line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
        })
    }

    fn detect(
        format: Csv,
        file: &TextFile,
        options: &CsvOptions,
        given: Option<&Schema>,
    ) -> Result<Self> {
        let given_quote = options.quote.map(|quote| quote.0);
        let mut given_delimiter = options.delimiter.map(|one| one.0);
        let skip = options.skip_lines;
        let totals = options.totals_row;
        let most_columns = options.max_columns;
        let mut window = file.window(file.start(), file.start() + HEAD_BYTES)?;
        window.fill()?;
        let mut lines_to_skip = skip.unwrap_or(0);
        if let [b's', b'e', b'p', b'=', delimiter, b'\n' | b'\r', ..] = window.bytes()
            && delimiter.is_ascii()
            && !b"\r\n\"".contains(delimiter)
        {
            given_delimiter = given_delimiter.or(Some(*delimiter));
            lines_to_skip = lines_to_skip.max(1);
        }
        while lines_to_skip > 0 && !window.bytes().is_empty() {
            let line = lines::first_line(window.bytes());
            lines_to_skip -= usize::from(line.is_some());
            window.consume(line.unwrap_or(window.bytes().len()));
            if window.bytes().is_empty() {
                window.fill()?;
            }
        }
        let (dialect, rows) = loop {
            let (dialect, rows) = choose_dialect(
                format,
                window.bytes(),
                given_delimiter,
                given_quote,
                most_columns,
            );
            if rows
                .iter()
                .take(3)
                .any(|row| row.cells.len() > most_columns)
            {
                return Err(Error::refused(format!(
                    "it has over {most_columns} columns; raise the option max_columns"
                )));
            }
            if rows.len() >= 3 || window.is_last() {
                break (dialect, rows);
            }
            window.fill()?;
        };

        let title_rows = if skip.is_none() { title_rows(&rows) } else { 0 };
        let Some((first, body)) = rows[title_rows..].split_first() else {
            let data_start = window.offset();
            return Ok(Self {
                dialect,
                names: Vec::new(),
                has_header: false,
                has_trailing_delimiter: false,
                data_start,
                data_end: u64::MAX,
                totals,
                header: None,
            });
        };
        file.text(
            &window.bytes()[first.start..first.end],
            window.offset() + first.start as u64,
        )?;
        let line = |row: &Row| &window.bytes()[row.start..row.end - 1];
        let is_first_again = |row: &Row| {
            line(row)
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(line(row))
                == line(first)
        };
        let body = &Vec::from_iter(body.iter().filter(|row| !is_first_again(row)).cloned());
        let mut header: Vec<_> = first
            .cells
            .iter()
            .map(|cell| String::from_utf8_lossy(cell).trim().to_owned())
            .collect();
        let given: Option<Vec<Field>> = given.map(|given| {
            given
                .fields()
                .iter()
                .map(|field| (**field).clone())
                .collect()
        });
        let chosen = options.header;
        let given_names = given.iter().flatten().map(|field| &**field.name());
        let named = names::positions(&unique_names(header.clone()), given_names.clone());
        let is_by_name = chosen != Some(false) && named.iter().any(Option::is_some);
        for (position, name) in named.into_iter().zip(given_names) {
            position.inspect(|&position| header[position] = name.to_owned());
        }
        let by_position = given.filter(|_| !is_by_name);
        let has_header = match (chosen, &by_position) {
            (Some(has_header), _) => has_header,
            (None, Some(given)) => heads_given(first, body, given)
                .map_err(|error| file.locate(error, window.offset() + first.start as u64))?,
            (None, None) => is_by_name || is_header(first, body),
        };
        let mut data_start = if has_header { first.end } else { first.start };
        if let Some((units, rest)) = body.split_first().filter(|_| has_header) {
            let has_no_value = !units.cells.iter().any(|cell| notation::is_typed(cell));
            match options.units_row {
                Choice::Skip if has_no_value => data_start = units.end,
                Choice::Fail if doubts::is_units(units, rest) => {
                    let question = doubts::question("units", ", or skip_lines if it is the header");
                    return Err(file.locate(question, window.offset() + units.start as u64));
                }
                _ => {}
            }
        }
        // An unnamed last column that is empty throughout is a trailing separator.
        let mut width = first.cells.len();
        let is_empty_from = |row: &Row, column: usize| row.used() <= column;
        if has_header
            && width > 1
            && is_empty_from(first, width - 1)
            && body.iter().all(|row| is_empty_from(row, width - 1))
        {
            width -= 1;
        }
        let has_trailing_delimiter = width < first.cells.len()
            || (!body.is_empty()
                && body
                    .iter()
                    .all(|row| row.cells.len() == width + 1 && is_empty_from(row, width)));
        let name = |name: String| if has_header { name } else { String::new() };
        let names = match by_position {
            Some(given) if given.len() == width => {
                given.iter().map(|field| field.name().clone()).collect()
            }
            Some(given) if !has_header => {
                return Err(Error::refused(format!(
                    "it has {width} columns and no header, and the schema has {}",
                    given.len()
                )));
            }
            _ => unique_names(header.into_iter().take(width).map(name)),
        };
        let data_end = match options.skip_last_lines {
            0 => u64::MAX,
            count => foot::start_of_last_lines(file, dialect.delimiter, count)?,
        };
        let header = (has_header && names_typed_column(first, body)).then(|| line(first).to_vec());
        Ok(Self {
            dialect,
            names,
            has_header,
            has_trailing_delimiter,
            data_start: window.offset() + data_start as u64,
            data_end,
            totals,
            header,
        })
    }
}
