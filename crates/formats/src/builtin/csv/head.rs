//! Guesses from the first rows of a file: its dialect, any title above it, and whether it has a
//! header.

use std::{cmp::Reverse, collections::BTreeMap};

use arrow_schema::{FieldRef, Fields};

use super::{
    Flavor,
    options::DEFAULT_MAX_COLUMNS,
    tokens::{Dialect, Tokens},
};
use crate::{
    Error, Result,
    cells::{notation, numbers},
};

/// How much of a file's start the guesses ask for.
pub(super) const HEAD_BYTES: u64 = 32 << 10;
/// The greatest number of rows that the guesses look at.
const HEAD_ROWS: usize = 100;

/// A row that is not blank.
#[derive(Clone)]
pub(super) struct Row {
    pub cells: Vec<Vec<u8>>,
    /// The position in the head of the row's first byte.
    pub start: usize,
    /// The position in the head after the first byte of the row's line ending.
    pub end: usize,
    follows_blank: bool,
}

/// The first rows of a file, as one dialect reads them.
pub(super) struct Head {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    /// Whether some quote fails to enclose a whole field.
    has_stray_quotes: bool,
}

/// How well a dialect explains a head. The greater is the better, and the first field decides
/// first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// The share of the rows that have the usual number of fields, in thousandths.
    regular_share: usize,
    /// False if the delimiter is a comma, and every comma may be a decimal mark.
    splits_no_numbers: bool,
}

/// Whether a first row that has none of the `given` names is a header all the same.
pub(super) fn is_header_under_schema(first: &Row, body: &[Row], given: &Fields) -> Result<bool> {
    let is_misfit = |(cell, field): (&Vec<u8>, &FieldRef)| {
        !field.data_type().is_string() && !notation::is_null(cell)
    };
    if first.cells.iter().any(|cell| notation::is_typed(cell)) || first.used_width() > given.len() {
        Ok(is_header(first, body))
    } else if first.cells.iter().zip(given).any(is_misfit) {
        Ok(true)
    } else {
        Err(Error::refused(
            "this row has none of the schema's names, and may be a header or data; \
             set the option header=true or false",
        ))
    }
}

/// Reads `head` in the dialect under which most rows have the same number of fields, if that is
/// more than one.
///
/// `delimiter` and `quote` are `None` unless the user has chosen them.
pub(super) fn choose_dialect(
    flavor: Flavor,
    head: &[u8],
    delimiter: Option<u8>,
    quote: Option<Option<u8>>,
    max_columns: usize,
) -> Head {
    let mut delimiters = vec![delimiter.unwrap_or(flavor.delimiter())];
    if delimiter.is_none() {
        let others = [b',', b';', b'\t', b'|']
            .into_iter()
            .filter(|&other| other != flavor.delimiter());
        delimiters.extend(others.filter(|&other| memchr::memchr(other, head).is_some()));
    }

    let parse_with = |delimiter| {
        let dialect = Dialect {
            delimiter,
            quote: quote.unwrap_or(Some(b'"')),
        };
        let parsed = Head::parse(head, dialect, max_columns);
        // Most tab-separated files know no quoting, so there a stray quote shows that all quotes
        // are text.
        if delimiter == b'\t' && quote.is_none() && parsed.has_stray_quotes {
            let unquoted = Dialect {
                delimiter,
                quote: None,
            };
            return Head::parse(head, unquoted, max_columns);
        }
        parsed
    };
    let commas_are_decimal =
        memchr::memchr_iter(b',', head).all(|at| head.get(at + 1).is_none_or(u8::is_ascii_digit));
    // Unlike `max_by_key`, `min_by_key` takes the first of equals.
    delimiters
        .into_iter()
        .map(parse_with)
        .min_by_key(|parsed| Reverse(parsed.score(commas_are_decimal)))
        .expect("there is at least one delimiter")
}

impl Head {
    fn parse(head: &[u8], dialect: Dialect, max_columns: usize) -> Self {
        let mut tokens = Tokens::default();
        tokens.scan(head, dialect);

        let mut rows = Vec::new();
        let mut follows_blank = false;
        for fields in tokens.rows() {
            let start = tokens.start(fields.start);
            let end = tokens.start(fields.end);
            if fields.clone().all(|field| tokens.is_blank(head, field)) {
                // The `\n` of a `\r\n` is an empty row, but not a blank line.
                follows_blank |= !head[..end].ends_with(b"\r\n");
                continue;
            }
            if rows.len() >= HEAD_ROWS {
                break;
            }
            let cells = fields
                .take(max_columns.saturating_add(1))
                .map(|field| dialect.cell(tokens.raw(head, field)).text.into_owned())
                .collect();
            rows.push(Row {
                cells,
                start,
                end,
                follows_blank,
            });
            follows_blank = false;
        }

        let is_left_open = head.len() < HEAD_BYTES as usize && tokens.length() < head.len();
        Self {
            dialect,
            rows,
            has_stray_quotes: tokens.is_irregular || is_left_open,
        }
    }

    /// How well the dialect explains the rows. `None` if it does not make a table of them.
    fn score(&self, commas_are_decimal: bool) -> Option<Score> {
        let rows = &self.rows;
        let width = usual_width(rows);
        let explains_the_top =
            title_rows(rows) > 0 || rows.first().is_some_and(|row| row.cells.len() > 1);
        if width <= 1 || !explains_the_top {
            return None;
        }
        let regular_rows = rows.iter().filter(|row| row.cells.len() == width).count();
        Some(Score {
            regular_share: regular_rows * 1000 / rows.len().max(1),
            splits_no_numbers: !(self.dialect.delimiter == b',' && commas_are_decimal),
        })
    }
}

/// The commonest number of fields in `rows`. The greater number wins a tie.
fn usual_width(rows: &[Row]) -> usize {
    let mut counts = BTreeMap::new();
    for row in rows {
        *counts.entry(row.cells.len()).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|&(_, count)| count)
        .map_or(0, |(width, _)| width)
}

/// How many rows of title or export details stand above the header.
pub(super) fn title_rows(rows: &[Row]) -> usize {
    // The header would be the first row that is as full as the table.
    let fullest = rows.iter().map(Row::used_width).max().unwrap_or(0);
    let full = fullest.min(usual_width(rows).max(2));
    let Some(header) = rows.iter().position(|row| row.used_width() >= full) else {
        return 0;
    };

    let title = &rows[..header];
    let row = &rows[header];
    let widest = title.iter().map(Row::used_width).max().unwrap_or(0);
    let is_set_apart = widest <= 1 || row.follows_blank || (widest == 2 && full > 3);
    let heads_the_rest = rows.get(header + 1).map_or(row.follows_blank, |next| {
        next.cells.len() >= row.used_width()
    });
    let is_names = row.cells.iter().all(|cell| !notation::is_typed(cell));
    if is_set_apart && heads_the_rest && is_names && usual_width(rows) >= row.used_width() {
        header
    } else {
        0
    }
}

/// Whether `first` is a header. It is data only if it holds a number or a date, those are not a run
/// of years, and no name in it stands above a column of values.
pub(super) fn is_header(first: &Row, body: &[Row]) -> bool {
    let typed: Vec<&Vec<u8>> = first
        .cells
        .iter()
        .filter(|cell| notation::is_typed(cell))
        .collect();
    let is_year =
        |cell: &&Vec<u8>| numbers::integer(cell).is_some_and(|year| (1900..2100).contains(&year));
    let is_run_of_years =
        typed.len() > 1 && typed.iter().all(is_year) && typed.is_sorted_by(|a, b| a < b);
    typed.is_empty() || is_run_of_years || names_typed_column(first, body)
}

/// Whether `first` has a name above a column in which `body` has only values.
pub(super) fn names_typed_column(first: &Row, body: &[Row]) -> bool {
    let is_name = |cell: &[u8]| !notation::is_null(cell) && !notation::is_typed(cell);
    first
        .cells
        .iter()
        .enumerate()
        .any(|(column, cell)| is_name(cell) && Row::are_typed(body, column))
}

/// Whether `head` is a table: most of its rows have the same fields, or it is a name above values.
pub(super) fn is_table(head: &[u8]) -> bool {
    let mut head = head.to_vec();
    if head.len() < HEAD_BYTES as usize {
        head.push(b'\n');
    }
    let rows = choose_dialect(Flavor::Commas, &head, None, None, DEFAULT_MAX_COLUMNS).rows;
    let Some((first, body)) = rows[title_rows(&rows)..].split_first() else {
        return false;
    };
    if head.starts_with(b"sep=") || is_ragged_table(first, body) {
        return true;
    }

    let width = usual_width(&rows);
    if width == 1 {
        return first.cells.len() == 1
            && !notation::is_typed(&first.cells[0])
            && Row::are_typed(body, 0);
    }
    let regular_rows = body.iter().filter(|row| row.cells.len() == width).count();
    let are_two_thirds_regular = 3 * regular_rows >= (2 * body.len()).saturating_sub(1);
    first.cells.len() + 1 >= width && first.cells.len() > 1 && are_two_thirds_regular
}

/// Whether `first` can only be a header, however many fields the rows beneath it have. In prose a
/// space follows a comma.
fn is_ragged_table(first: &Row, body: &[Row]) -> bool {
    const MAX_NAME_LENGTH: usize = 40;
    let is_name = |cell: &Vec<u8>| {
        let is_plain =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-. ".contains(byte);
        (1..=MAX_NAME_LENGTH).contains(&cell.len())
            && cell[0] != b' '
            && cell.iter().all(is_plain)
            && !notation::is_typed(cell)
    };
    let separated = body.iter().filter(|row| row.cells.len() > 1).count();
    let is_data = 2 * separated > body.len() || Row::are_typed(body, 0);
    first.cells.len() > 1 && first.cells.iter().all(is_name) && is_data
}

impl Row {
    /// Whether a column of `rows` has values, and nothing else.
    pub fn are_typed(rows: &[Self], column: usize) -> bool {
        let mut values = rows
            .iter()
            .filter_map(|row| row.cells.get(column))
            .filter(|cell| !notation::is_null(cell))
            .peekable();
        values.peek().is_some() && values.all(|cell| notation::is_typed(cell))
    }

    /// The number of fields up to the last that is not empty.
    pub fn used_width(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }
}
