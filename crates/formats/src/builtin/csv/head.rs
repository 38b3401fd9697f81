//! Guesses from the first rows of a file: its dialect, any title above it, and whether it has a
//! header.

use std::{cmp::Reverse, collections::BTreeMap};

use arrow_schema::Field;

use super::{
    Csv,
    options::MOST_COLUMNS,
    tokens::{Dialect, Tokens},
};
use crate::{
    Error, Result,
    cells::{notation, numbers},
};

pub(super) const HEAD_BYTES: u64 = 32 << 10;
const HEAD_ROWS: usize = 100;

/// A row that is not blank.
#[derive(Clone)]
pub(super) struct Row {
    pub cells: Vec<Vec<u8>>,
    pub start: usize,
    pub end: usize,
    follows_blank: bool,
}

/// Whether a first row that has none of the `given` names is a header all the same.
pub(super) fn heads_given(first: &Row, body: &[Row], given: &[Field]) -> Result<bool> {
    let is_misfit = |(cell, field): (&Vec<u8>, &Field)| {
        !field.data_type().is_string() && !notation::is_null(cell)
    };
    if first.cells.iter().any(|cell| notation::is_typed(cell)) || first.used() > given.len() {
        Ok(is_header(first, body))
    } else if first.cells.iter().zip(given).any(is_misfit) {
        Ok(true)
    } else {
        Err(Error::refused(
            "this row has none of the schema's names, and may be a header or data; set the option header=true or false",
        ))
    }
}

/// The dialect under which most rows have the same number of fields, if that is more than one.
pub(super) fn choose_dialect(
    format: Csv,
    head: &[u8],
    delimiter: Option<u8>,
    quote: Option<Option<u8>>,
    most_columns: usize,
) -> (Dialect, Vec<Row>) {
    let mut delimiters = vec![delimiter.unwrap_or(format.delimiter())];
    if delimiter.is_none() {
        let others = [b',', b';', b'\t', b'|']
            .into_iter()
            .filter(|&other| other != format.delimiter());
        delimiters.extend(others.filter(|&other| memchr::memchr(other, head).is_some()));
    }
    let commas_are_decimal =
        memchr::memchr_iter(b',', head).all(|at| head.get(at + 1).is_none_or(u8::is_ascii_digit));
    let candidates = delimiters.into_iter().map(|delimiter| {
        let mut dialect = Dialect {
            delimiter,
            quote: quote.unwrap_or(Some(b'"')),
        };
        let (mut found, has_stray_quotes) = rows(head, dialect, most_columns);
        // Most tab-separated files know no quoting, so there a stray quote shows that all quotes
        // are text.
        if delimiter == b'\t' && quote.is_none() && has_stray_quotes {
            dialect.quote = None;
            found = rows(head, dialect, most_columns).0;
        }
        (dialect, found)
    });
    let score = |(dialect, rows): &(Dialect, Vec<Row>)| {
        let width = usual_width(rows);
        let alike = rows.iter().filter(|row| row.cells.len() == width).count();
        let explains_the_top =
            title_rows(rows) > 0 || rows.first().is_some_and(|row| row.cells.len() > 1);
        let is_plausible = width > 1 && explains_the_top;
        Reverse(is_plausible.then_some((
            alike * 1000 / rows.len().max(1),
            !(dialect.delimiter == b',' && commas_are_decimal),
        )))
    };
    candidates
        .min_by_key(score)
        .expect("there is at least one delimiter")
}

/// The first rows of `head`, and whether a quote in it fails to enclose a whole field.
fn rows(head: &[u8], dialect: Dialect, most_columns: usize) -> (Vec<Row>, bool) {
    let mut tokens = Tokens::default();
    tokens.scan(head, dialect);
    let mut rows = Vec::new();
    let mut follows_blank = false;
    for fields in tokens.rows() {
        let start = tokens.start(fields.start);
        let end = tokens.start(fields.end);
        if fields
            .clone()
            .all(|field| tokens.raw(head, field).trim_ascii().is_empty())
        {
            follows_blank |= !head[..end].ends_with(b"\r\n");
        } else if rows.len() < HEAD_ROWS {
            let cells = fields
                .take(most_columns.saturating_add(1))
                .map(|field| dialect.cell(tokens.raw(head, field)).text.into_owned())
                .collect();
            rows.push(Row {
                cells,
                start,
                end,
                follows_blank: std::mem::take(&mut follows_blank),
            });
        } else {
            break;
        }
    }
    let is_left_open = head.len() < HEAD_BYTES as usize && tokens.length() < head.len();
    (rows, tokens.is_irregular || is_left_open)
}

fn usual_width(rows: &[Row]) -> usize {
    let mut counts = BTreeMap::new();
    rows.iter()
        .for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    counts
        .into_iter()
        .max_by_key(|&(_, count)| count)
        .map_or(0, |(width, _)| width)
}

/// How many rows of title or export details stand above the header.
pub(super) fn title_rows(rows: &[Row]) -> usize {
    let full = rows
        .iter()
        .map(Row::used)
        .max()
        .unwrap_or(0)
        .min(usual_width(rows).max(2));
    let Some(header) = rows.iter().position(|row| row.used() >= full) else {
        return 0;
    };
    let title = &rows[..header];
    let row = &rows[header];
    let widest = title.iter().map(Row::used).max().unwrap_or(0);
    let is_set_apart = widest <= 1 || row.follows_blank || (widest == 2 && full > 3);
    let heads_the_rest = rows
        .get(header + 1)
        .map_or(row.follows_blank, |next| next.cells.len() >= row.used());
    let is_names = row.cells.iter().all(|cell| !notation::is_typed(cell));
    if is_set_apart && heads_the_rest && is_names && usual_width(rows) >= row.used() {
        header
    } else {
        0
    }
}

/// A first row is data only if it holds a number or date, and no name stands above a column of
/// them.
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
    head.extend((head.len() < HEAD_BYTES as usize).then_some(b'\n'));
    let rows = choose_dialect(Csv::Commas, &head, None, None, MOST_COLUMNS).1;
    let (width, Some((first, body))) =
        (usual_width(&rows), rows[title_rows(&rows)..].split_first())
    else {
        return false;
    };
    let alike = body.iter().filter(|row| row.cells.len() == width).count();
    match width {
        _ if head.starts_with(b"sep=") || is_ragged_table(first, body) => true,
        1 => {
            first.cells.len() == 1
                && !notation::is_typed(&first.cells[0])
                && Row::are_typed(body, 0)
        }
        _ => {
            first.cells.len() + 1 >= width
                && first.cells.len() > 1
                && 3 * alike >= 2 * body.len() - body.len().min(1)
        }
    }
}

/// Whether `first` can only be a header, however many fields the rows beneath it have. In prose a
/// space follows a comma.
fn is_ragged_table(first: &Row, body: &[Row]) -> bool {
    const LONGEST_NAME: usize = 40;
    let is_name = |cell: &Vec<u8>| {
        let is_plain =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-. ".contains(byte);
        (1..=LONGEST_NAME).contains(&cell.len())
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
    pub fn used(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }
}
