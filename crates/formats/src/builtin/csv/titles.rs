//! What stands above a table: comments, a title, details of an export, or another table.

use super::{
    head::{Row, usual_width},
    header::{self, Verdict},
};
use crate::cells::notation;

/// A block of more rows than this is a table of its own, and no summary.
const MAX_SUMMARY_ROWS: usize = 12;

/// How many of `rows` stand above the table.
pub(super) fn title_rows(rows: &[Row]) -> usize {
    let comments = leading_comments(rows);
    let rest = &rows[comments..];
    let titles = above_full_row(rest)
        .or_else(|| single_cells(rest))
        .unwrap_or(0);
    let table = &rest[titles..];
    comments + titles + summary_rows(table).unwrap_or(0)
}

/// How many rows at the top are comments. The last one may be a header with a `#` before it.
fn leading_comments(rows: &[Row]) -> usize {
    let count = rows.iter().take_while(|row| row.starts_with_hash).count();
    let (comments, table) = rows.split_at(count);
    let (Some(last), Some((next, body))) = (comments.last(), table.split_first()) else {
        return 0;
    };
    let width = usual_width(table);
    let is_unfit = |row: &Row| row.may_be_comment || row.cells.len() != width;
    if !comments[..count - 1].iter().all(is_unfit) {
        return 0;
    }

    let fits = [width, next.cells.len(), next.used_width()].contains(&last.cells.len());
    let is_above_header = !next.has_typed() && header::names_typed_column(next, body);
    let is_prose =
        last.may_be_comment && last.has_space_after_delimiter && !next.has_space_after_delimiter;
    let is_comment = if fits {
        // A header of that kind has no more words than the table has columns.
        let is_sentence = width == 1 && last.cells[0].iter().filter(|&&b| b == b' ').count() > 1;
        last.may_be_comment && (is_above_header || is_sentence || (is_prose && !next.has_typed()))
    } else {
        last.may_be_comment || is_above_header
    };
    count - usize::from(!is_comment)
}

/// The rows above the first one that is as full as the table, if they are set apart from it and it is
/// a header.
fn above_full_row(rows: &[Row]) -> Option<usize> {
    let width = usual_width(rows);
    let most_used = rows.iter().map(Row::used_width).max()?;
    let most_filled = rows.iter().map(Row::filled).max()?;
    let full = most_used.min(width.max(2));
    let is_full = |row: &Row| {
        row.filled() == most_filled || (row.used_width() >= full && 2 * row.filled() > most_filled)
    };
    let position = rows.iter().position(is_full).filter(|&at| at > 0)?;

    let (titles, table) = rows.split_at(position);
    let row = &table[0];
    let widest = titles.iter().map(Row::used_width).max()?;
    let is_set_apart = widest <= 1 || row.follows_blank || (widest == 2 && full > 3);
    let heads_the_rest = match table.get(1).filter(|next| next.filled() > 0) {
        Some(next) => next.cells.len() >= row.used_width() && width >= row.used_width(),
        // An export may have no records.
        None => row.follows_blank || (titles[0].cells.len() == 1 && row.filled() > 3),
    };
    // Many rows under a header are a table of their own.
    let is_beneath_table = position > MAX_SUMMARY_ROWS
        && titles[0].filled() > 1
        && header::names_typed_column(&titles[0], &titles[1..]);
    (is_set_apart && heads_the_rest && !is_beneath_table && may_be_header(table))
        .then_some(position)
}

/// The rows at the top that have one cell each, if a wider header follows them.
fn single_cells(rows: &[Row]) -> Option<usize> {
    let position = rows.iter().position(|row| row.filled() > 1)?;
    let table = &rows[position..];
    let most_filled = table.iter().map(Row::filled).max()?;
    let is_wide = usual_width(rows) > 1 && 2 * table[0].filled() > most_filled;
    // `,0` is a header of pandas, and `,oak` a record.
    let starts_as_title = !rows[0].cells[0].is_empty() || rows[0].cells.len() > 2;
    let is_header = header::judge(&table[0], &table[1..]) == Verdict::Header
        && (table[0].follows_blank
            || table[0].has_typed()
            || header::names_typed_column(&table[0], &table[1..]));
    (position > 0 && table.len() > 1 && is_wide && starts_as_title && is_header).then_some(position)
}

/// Whether the first row of `table` may be its header.
fn may_be_header(table: &[Row]) -> bool {
    !table[0].has_typed() || header::judge(&table[0], &table[1..]) == Verdict::Header
}

/// The rows of a short block above a wider table, such as the balances above a bank's statement.
fn summary_rows(rows: &[Row]) -> Option<usize> {
    let position = second_table(rows)?;
    let is_narrower = |row: &Row| row.filled() < rows[position].filled();
    (position <= MAX_SUMMARY_ROWS && rows[..position].iter().all(is_narrower)).then_some(position)
}

/// The position in `rows` of a header that starts a second table.
pub(super) fn second_table(rows: &[Row]) -> Option<usize> {
    (2..rows.len()).find(|&position| {
        let (above, below) = rows.split_at(position);
        let (row, below) = (&below[0], &below[1..]);
        if row.filled() < 2 || row.has_typed() || row.cells == above[0].cells || row.may_be_comment
        {
            return false;
        }
        let length = below.iter().take_while(|row| !row.follows_blank).count();
        let named: Vec<usize> = header::names_of_typed_columns(row, &below[..length]).collect();
        if row.follows_blank {
            return !named.is_empty();
        }

        // Without a blank line, a record may just have words in place of its numbers.
        let has_values = |&column: &usize| Row::values(above, column).any(notation::is_typed);
        let names_differ = named.iter().any(|&at| row.cells[at] != row.cells[named[0]]);
        names_differ && !named.iter().all(has_values) && above.iter().any(Row::has_typed)
    })
}

/// Whether `first` has only one cell of text above a much wider table, and so is more likely a title
/// than a header.
pub(super) fn is_lone_title(first: &Row, body: &[Row]) -> bool {
    first.filled() == 1
        && !first.has_typed()
        && first.cells.len() > 2
        && body.iter().any(|row| row.filled() > 2)
}
