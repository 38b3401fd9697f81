//! Decoding a sheet of an `.xlsx` file as its XML goes by. One thread parses the cells, and another spells them.

use std::{
    io::{BufRead, BufReader, Cursor, Read},
    panic,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, ScopedJoinHandle},
};

use bytes::Bytes;
use calamine::{DataRef, Dimensions, Xlsx};
use memchr::memmem;

use super::{
    Merged, Workbook,
    area::Position,
    rows::{Rows, is_empty},
    sheets::{Sheet, unreadable},
};
use crate::{Error, Result, Source};

/// How many cells go from one thread to the other at once, and how many such batches may wait.
const BATCH_CELLS: usize = 8192;
const WAITING_BATCHES: usize = 16;

type Book = Xlsx<Cursor<Bytes>>;

/// What is known about a sheet only after its last cell, and makes it necessary to decode the sheet again.
#[derive(Default)]
struct Corrections {
    merged_areas: Vec<Dimensions>,
    /// Whether the values of its formulas only stand in for those that a spreadsheet will compute.
    has_placeholders: bool,
}

/// What a sheet's formulas have shown.
#[derive(Default)]
struct Formulas {
    first_uncomputed: Option<Position>,
    /// Whether each stored value is zero or empty. `None` if there is no such value.
    are_zero: Option<bool>,
}

/// Decodes the sheet `name` of `book`, whose archive has these `members`.
pub(super) fn decode(
    book: &mut Book,
    members: &[Source],
    name: &str,
    options: &Workbook,
) -> Result<Sheet> {
    // Merged areas are listed after the cells. Most large sheets have none, so another thread
    // looks for them while this one goes on as if there were none.
    let fills = options.merged == Merged::Fill;
    let (mut decoded, has_merges) = thread::scope(|scope| {
        let search = scope.spawn(|| Ok::<_, Error>(fills && mentions_merges(members)?));
        let decoded = decode_with(book, name, options, Corrections::default());
        (decoded, result_of(search))
    });

    let mut corrections = Corrections::default();
    if has_merges? {
        corrections.merged_areas = book.merge_cells_by_sheet_name(name).map_err(unreadable)?;
    }
    if let Ok((_, formulas)) = &decoded
        && formulas.are_zero == Some(true)
    {
        corrections.has_placeholders = asks_to_be_computed(members)?;
    }
    if corrections.has_placeholders || !corrections.merged_areas.is_empty() {
        decoded = decode_with(book, name, options, corrections);
    }

    let (grid, formulas) = decoded?;
    Ok(Sheet {
        name: name.to_owned(),
        grid,
        first_uncomputed: formulas.first_uncomputed,
    })
}

/// Goes through the sheet once, and gives its grid.
fn decode_with(
    book: &mut Book,
    name: &str,
    options: &Workbook,
    corrections: Corrections,
) -> Result<(Bytes, Formulas)> {
    let mut rows = Rows::new(options.range.clone(), corrections.merged_areas);
    let (sender, batches) = sync_channel(WAITING_BATCHES);
    thread::scope(|scope| {
        let speller = scope.spawn(move || {
            for (position, value) in batches.into_iter().flatten() {
                rows.add(position, value)?;
            }
            rows.finish()
        });
        let formulas = parse_cells(book, name, corrections.has_placeholders, sender);
        let grid = result_of(speller);
        let formulas = formulas?;
        Ok((grid?, formulas))
    })
}

/// Sends the cells of the sheet to the `speller`, until they end or that has failed.
fn parse_cells<'a>(
    book: &'a mut Book,
    name: &str,
    has_placeholders: bool,
    speller: SyncSender<Vec<(Position, DataRef<'a>)>>,
) -> Result<Formulas> {
    let mut cells = book.worksheet_cells_reader(name).map_err(unreadable)?;
    let mut formulas = Formulas::default();
    loop {
        let mut batch = Vec::with_capacity(BATCH_CELLS);
        while batch.len() < BATCH_CELLS
            && let Some(cell) = cells
                .next_cell_with_formula_metadata()
                .map_err(unreadable)?
        {
            if cell.formula.is_some() {
                if has_placeholders || cell.value == DataRef::Empty {
                    formulas.first_uncomputed.get_or_insert(cell.pos);
                    continue;
                }
                *formulas.are_zero.get_or_insert(true) &= is_zero_or_empty(&cell.value);
            }
            batch.push((cell.pos, cell.value));
        }
        let is_last = batch.len() < BATCH_CELLS;
        if speller.send(batch).is_err() || is_last {
            return Ok(formulas);
        }
    }
}

/// What a thread returns. If it has panicked, so does this one.
fn result_of<T>(thread: ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|why| panic::resume_unwind(why))
}

fn is_zero_or_empty(value: &DataRef) -> bool {
    match value {
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(moment) => moment.as_f64() == 0.0,
        other => is_empty(other),
    }
}

/// Whether the workbook asks a spreadsheet to compute all its formulas. XlsxWriter and its like do so, and
/// store a zero for each.
fn asks_to_be_computed(members: &[Source]) -> Result<bool> {
    let mut content = Vec::new();
    for member in members {
        if member.info().path.ends_with("/workbook.xml") {
            member.stream(0)?.read_to_end(&mut content)?;
        }
    }
    let has = |words: &[u8]| memmem::find(&content, words).is_some();
    Ok(has(br#"fullCalcOnLoad="1""#) || has(br#"fullCalcOnLoad="true""#))
}

/// Whether the XML of some sheet among `members` has the word by which merged cells are listed.
fn mentions_merges(members: &[Source]) -> Result<bool> {
    const WORD: &[u8] = b"mergeCell";
    for member in members {
        if !member.info().path.to_lowercase().contains("sheet") {
            continue;
        }
        let mut content = BufReader::with_capacity(256 << 10, member.stream(0)?);
        // The word stands three times in the shortest list, so it does not matter if one is cut in two.
        while let chunk @ [_, ..] = content.fill_buf()? {
            if memmem::find(chunk, WORD).is_some() {
                return Ok(true);
            }
            let length = chunk.len();
            content.consume(length);
        }
    }
    Ok(false)
}
