//! Values that are spelled as text, in a CSV file, a log or a folder's name.
//!
//! A format offers its records as [`Cells`]. [`Candidates`] infers the type and the [`Notation`] of
//! a column from them, and [`Column`] decodes them into an array. A type is *given* if the user has
//! named it, in place of having it inferred.

mod amounts;
pub(crate) mod calendar;
mod decode;
pub(crate) mod given;
mod infer;
mod inferred_type;
pub(crate) mod lanes;
pub(crate) mod notation;
pub(crate) mod numbers;
mod options;

use std::borrow::Cow;

pub(crate) use amounts::{Amount, AmountReader};
pub(crate) use decode::{Column, FileColumn, batch, batch_without, temporal_positions};
pub(crate) use infer::{Buffers, Candidates};
pub(crate) use inferred_type::{Evidence, InferredType, describe};
pub(crate) use notation::Notation;
pub(crate) use options::CellOptions;

/// A field's text, without its quotes or the spaces around it.
pub(crate) struct Cell<'a> {
    pub text: Cow<'a, [u8]>,
    /// A quoted cell without text is an empty string, and not a null.
    pub is_quoted: bool,
}

/// A block of records, each of which has a cell of text in each column.
///
/// # Safety
///
/// For every `record` below [`len`](Self::len) and every `column` below [`width`](Self::width), the
/// text that [`cell`](Self::cell) returns must be valid UTF-8. [`Column::decode`] builds arrays of
/// strings from that text without checking it. Nothing is required of [`raw`](Self::raw).
pub(crate) unsafe trait Cells {
    /// The number of records.
    fn len(&self) -> usize;

    /// The number of columns.
    fn width(&self) -> usize;

    fn cell(&self, record: usize, column: usize) -> Cell<'_>;

    /// The cell's bytes as they are stored, if those are quicker to get than [`cell`](Self::cell),
    /// or else no bytes. A decoder of numbers or dates tries to parse them first.
    fn raw(&self, record: usize, column: usize) -> &[u8] {
        let _ = (record, column);
        &[]
    }

    /// Whether the record stands for a row of nulls.
    fn is_all_empty(&self, record: usize) -> bool {
        let _ = record;
        false
    }
}

/// One column of cells, each of which is a text or a null.
pub(crate) struct Texts<'a>(pub Vec<Option<Cow<'a, str>>>);

// SAFETY: each cell is empty, or a whole `str`.
unsafe impl Cells for Texts<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn width(&self) -> usize {
        1
    }

    fn cell(&self, row: usize, _: usize) -> Cell<'_> {
        let text = self.0[row].as_deref();
        Cell {
            text: text.unwrap_or_default().as_bytes().into(),
            is_quoted: text.is_some(),
        }
    }
}
