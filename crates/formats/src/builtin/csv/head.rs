//! The first rows of a file, and the dialect in which they make a table.

use std::{cmp::Reverse, collections::BTreeMap};

use memchr::memmem;

use super::{
    Flavor,
    dialect::{Dialect, Escaping},
    options::CsvOptions,
    titles::title_rows,
    tokens::Tokens,
};
use crate::cells::notation;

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
    pub follows_blank: bool,
    /// Whether the first byte is a `#`.
    pub starts_with_hash: bool,
    /// Whether the line may be a [comment](is_comment).
    pub may_be_comment: bool,
    pub starts_with_quote: bool,
    /// Whether a space follows the first delimiter, as it does a comma in prose.
    pub has_space_after_delimiter: bool,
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

/// Whether a `line` with so many `fields` looks like a comment. `#1,oak` does not.
#[inline]
pub(super) fn is_comment(line: &[u8], fields: usize) -> bool {
    match line {
        [b'#'] | [b'#', b' ' | b'#', ..] => true,
        [b'#', ..] => fields == 1,
        _ => false,
    }
}

/// Reads `head` in the dialect under which most rows have the same number of fields, if that is
/// more than one. `declared` is the delimiter that the file itself names, if it does.
pub(super) fn choose_dialect(
    flavor: Flavor,
    head: &[u8],
    declared: Option<u8>,
    options: &CsvOptions,
) -> Head {
    let delimiter = options.delimiter.map(|chosen| chosen.0).or(declared);
    let mut delimiters = vec![delimiter.unwrap_or(flavor.delimiter())];
    if delimiter.is_none() {
        let others = [b',', b';', b'\t', b'|']
            .into_iter()
            .filter(|&other| other != flavor.delimiter());
        delimiters.extend(others.filter(|&other| memchr::memchr(other, head).is_some()));
    }

    let commas_are_decimal =
        memchr::memchr_iter(b',', head).all(|at| head.get(at + 1).is_none_or(u8::is_ascii_digit));
    // Unlike `max_by_key`, `min_by_key` takes the first of equals.
    delimiters
        .into_iter()
        .map(|delimiter| Head::with_delimiter(head, delimiter, options))
        .min_by_key(|parsed| Reverse(parsed.score(commas_are_decimal)))
        .expect("there is at least one delimiter")
}

impl Head {
    /// Parses `head` with the quoting that suits it best.
    fn with_delimiter(head: &[u8], delimiter: u8, options: &CsvOptions) -> Self {
        let parse = |dialect| Self::parse(head, dialect, options);
        let quote = options.quote.map_or(Some(b'"'), |quote| quote.0);
        let mut dialect = Dialect::plain(delimiter, quote);
        dialect.escaping = match options.escape {
            Some(chosen) => chosen,
            None if !options.verbatim && is_dump(head, dialect) => Escaping::Dump,
            None => Escaping::Quote,
        };
        let parsed = parse(dialect);
        let Some(quote) = quote else {
            return parsed;
        };

        let with_spaces = Dialect {
            skips_spaces: delimiter != b' ',
            ..dialect
        };
        if !parsed.has_stray_quotes {
            // Where a space follows each delimiter, a later field may be quoted after one.
            let mut delimiters = memchr::memchr_iter(delimiter, head)
                .take(HEAD_ROWS)
                .peekable();
            let is_spaced =
                delimiters.peek().is_some() && delimiters.all(|at| head.get(at + 1) == Some(&b' '));
            return if is_spaced {
                parse(with_spaces)
            } else {
                parsed
            };
        }

        let mut others = Vec::new();
        if memmem::find(head, &[b' ', quote]).is_some() {
            others.push(with_spaces);
        }
        let may_have_backslashes = options.escape.is_none() && dialect.escaping == Escaping::Quote;
        if may_have_backslashes && memmem::find(head, &[b'\\', quote]).is_some() {
            others.push(Dialect {
                escaping: Escaping::Backslash,
                ..dialect
            });
        }
        // Most tab-separated files know no quoting, so there a stray quote shows that all quotes
        // are text.
        if delimiter == b'\t' && options.quote.is_none() {
            others.push(Dialect {
                quote: None,
                ..dialect
            });
        }
        let mut others = others.into_iter().map(parse);
        others
            .find(|other| !other.has_stray_quotes)
            .unwrap_or(parsed)
    }

    fn parse(head: &[u8], dialect: Dialect, options: &CsvOptions) -> Self {
        let mut tokens = Tokens::default();
        tokens.scan(head, dialect);

        let mut rows = Vec::new();
        let mut follows_blank = false;
        for fields in tokens.rows() {
            let start = tokens.start(fields.start);
            let end = tokens.start(fields.end);
            if fields.clone().all(|field| tokens.is_blank(head, field)) {
                // The `\n` of a `\r\n` is an empty row, but not a blank line.
                follows_blank |= end - start > 1 || !head[..end].ends_with(b"\r\n");
                continue;
            }
            if rows.len() >= HEAD_ROWS {
                break;
            }
            let line = &head[start..end - 1];
            if line.first().copied() == options.comment_mark() {
                continue;
            }
            let may_be_comment = is_comment(line, fields.len());
            let has_space_after_delimiter =
                fields.len() > 1 && tokens.raw(head, fields.start + 1).starts_with(b" ");
            let cells = fields
                .take(options.max_columns.saturating_add(1))
                .map(|field| dialect.cell(tokens.raw(head, field)))
                .map(|cell| cell.text.trim_ascii().to_vec())
                .collect();
            rows.push(Row {
                cells,
                start,
                end,
                follows_blank,
                starts_with_hash: line.starts_with(b"#"),
                may_be_comment,
                starts_with_quote: line.first().copied() == dialect.quote,
                has_space_after_delimiter,
            });
            follows_blank = false;
        }

        let is_left_open = head.len() < HEAD_BYTES as usize && tokens.length() < head.len();
        Self {
            dialect,
            rows,
            has_stray_quotes: tokens.has_stray_quotes || is_left_open,
        }
    }

    /// How well the dialect explains the rows. `None` if it does not make a table of them.
    fn score(&self, commas_are_decimal: bool) -> Option<Score> {
        let titles = title_rows(&self.rows);
        let table = &self.rows[titles..];
        let first = table.first()?;
        let width = usual_width(table);
        let explains_the_top = titles > 0 || first.cells.len() > 1 || first.starts_with_quote;
        if width <= 1 || !explains_the_top {
            return None;
        }
        let rows = self.rows.iter().filter(|row| !row.may_be_comment);
        let regular_rows = rows.clone().filter(|row| row.cells.len() == width).count();
        Some(Score {
            regular_share: regular_rows * 1000 / rows.count().max(1),
            splits_no_numbers: !(self.dialect.delimiter == b',' && commas_are_decimal),
        })
    }
}

/// Whether `head` is a database's dump: some field is `\N`, and each other backslash starts an escape.
fn is_dump(head: &[u8], dialect: Dialect) -> bool {
    let dump = Dialect {
        escaping: Escaping::Dump,
        ..dialect
    };
    let mut has_null = false;
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', head) {
        if at < next || at + 1 == head.len() {
            continue;
        }
        next = at + 2;
        let is_null = head[at + 1] == b'N'
            && (at == 0 || dump.ends_field(head[at - 1]))
            && head.get(next).is_none_or(|&byte| dump.ends_field(byte));
        if !is_null && dump.escaped(head[at + 1]).is_none() {
            return false;
        }
        has_null |= is_null;
    }
    has_null
}

/// The commonest number of fields in `rows`, not counting comments. The greater number wins a tie.
pub(super) fn usual_width(rows: &[Row]) -> usize {
    let mut counts = BTreeMap::new();
    for row in rows {
        *counts.entry(row.cells.len()).or_insert(0) += usize::from(!row.may_be_comment);
    }
    counts
        .into_iter()
        .max_by_key(|&(_, count)| count)
        .map_or(0, |(width, _)| width)
}

/// Whether `head` is a table: most of its rows have the same fields, or it is a name above values.
pub(super) fn is_table(head: &[u8]) -> bool {
    let mut head = head.to_vec();
    if head.len() < HEAD_BYTES as usize {
        head.push(b'\n');
    }
    let rows = choose_dialect(Flavor::Commas, &head, None, &CsvOptions::default()).rows;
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
            && cell.iter().all(is_plain)
            && !notation::is_typed(cell)
    };
    let separated = body.iter().filter(|row| row.cells.len() > 1).count();
    let is_data = 2 * separated > body.len() || Row::are_typed(body, 0);
    first.cells.len() > 1
        && !first.has_space_after_delimiter
        && first.cells.iter().all(is_name)
        && is_data
}

impl Row {
    /// The cells of one column of `rows` that are not null.
    pub fn values(rows: &[Self], column: usize) -> impl Iterator<Item = &[u8]> + Clone {
        rows.iter()
            .filter_map(move |row| row.cells.get(column))
            .map(Vec::as_slice)
            .filter(|cell| !notation::is_null(cell))
    }

    /// Whether a column of `rows` has values, and each of them passes `test`.
    pub fn are_all(rows: &[Self], column: usize, test: impl Fn(&[u8]) -> bool) -> bool {
        let mut values = Self::values(rows, column).peekable();
        values.peek().is_some() && values.all(test)
    }

    /// Whether a column of `rows` has numbers, dates or booleans, and nothing else.
    pub fn are_typed(rows: &[Self], column: usize) -> bool {
        Self::are_all(rows, column, notation::is_typed)
    }

    /// Whether some cell is a number, a date or a boolean.
    pub fn has_typed(&self) -> bool {
        self.cells.iter().any(|cell| notation::is_typed(cell))
    }

    /// The number of fields that are not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of fields up to the last that is not empty.
    pub fn used_width(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }
}
