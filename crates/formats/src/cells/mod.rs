//! Values that are spelled as text, in a CSV, a log or a folder's name: which type a column has,
//! and its array.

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

pub(crate) use decode::{Column, batch, dates, without};
pub(crate) use infer::Candidates;
pub(crate) use inferred_type::{Evidence, InferredType, describe};
pub(crate) use notation::Notation;
pub(crate) use options::CellOptions;

/// A field's text, without its quotes or the spaces around it.
pub(crate) struct Cell<'a> {
    pub text: Cow<'a, [u8]>,
    /// Quoted text is never taken for a null.
    pub is_quoted: bool,
}

/// Some records. **Each cell must be valid UTF-8.**
pub(crate) trait Cells {
    fn len(&self) -> usize;

    fn cell(&self, record: usize, column: usize) -> Cell<'_>;

    /// The cell as it is stored, if that is quicker to have. It is tried first as a number or a
    /// date.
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
