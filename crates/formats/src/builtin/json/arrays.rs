//! A table as JSON arrays: one for each row, inside an outer array or on lines of their own. The first
//! may be a header, as in CSV.

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{members, relaxed};
use crate::{Error, Result, builtin::csv::grid::Grid, lines::TextFile};

/// Whether `file` has arrays of values, and no objects, as its records.
pub(super) fn is_table(file: &TextFile) -> Result<bool> {
    /// The answer, under a type of its own by which the file remembers it.
    struct IsTable(bool);

    let detect = || {
        let mut window = file.window(file.start(), 0)?;
        window.fill()?;
        Ok(IsTable(starts_table(window.bytes())))
    };
    Ok(file.source().memo(detect)?.0)
}

/// Whether `head` starts with an array whose first item is a value, or an array that starts with one.
pub(super) fn starts_table(head: &[u8]) -> bool {
    let mut bytes = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    match [bytes.next(), bytes.next(), bytes.next()] {
        [Some(b'['), Some(b'['), Some(first)] | [Some(b'['), Some(first), _] => {
            !b"{]".contains(first)
        }
        _ => false,
    }
}

/// The rows of `file` as a [`Grid`]. The items of a lone array that are no arrays are one cell each.
pub(super) fn spell(file: &TextFile) -> Result<Bytes> {
    let text = file.read_all()?;
    let masked = relaxed::masked(text.as_bytes());
    let json = masked.as_deref().unwrap_or(text.as_bytes());
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_slice(json).into_iter::<&RawValue>() {
        let invalid = |error| Error::malformed(members::cause(&error)).at_line(error.line() as u64);
        values.push(members::same_place(
            value.map_err(invalid)?.get(),
            json,
            &text,
        ));
    }
    if let [outer] = values[..] {
        values = members::items(outer)?;
    }

    let mut grid = Grid::default();
    for (row, &value) in values.iter().enumerate() {
        let cells = if value.starts_with('[') {
            members::items(value)?
        } else {
            vec![value]
        };
        // A row of empty strings stands for one of nulls, which would otherwise be a blank line.
        let is_all_null = cells.iter().all(|cell| *cell == "null");
        for (column, cell) in cells.into_iter().enumerate() {
            match cell.as_bytes()[0] {
                b'n' if is_all_null => grid.add_text(row, column, "")?,
                b'n' => grid.add_value(row, column, b"")?,
                b'"' | b'[' | b'{' => grid.add_text(row, column, &members::text(cell)?)?,
                _ => grid.add_value(row, column, cell.as_bytes())?,
            }
        }
    }
    grid.finish()
}
