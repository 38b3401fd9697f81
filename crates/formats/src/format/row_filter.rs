//! A part of a query's filter as code, with which a reader can decode other columns only for the
//! rows that pass.

use std::{fmt, sync::Arc};

use arrow_array::{ArrayRef, BooleanArray};

/// A test of rows, by the values of some columns. A row's outcome depends on nothing else.
#[derive(Clone)]
pub struct RowFilter {
    columns: Vec<usize>,
    test: Arc<Test>,
}

type Test = dyn Fn(&[ArrayRef]) -> BooleanArray + Send + Sync;

impl RowFilter {
    /// A filter that runs `test` on the values of `columns`. `test` must give no nulls.
    #[doc(hidden)]
    pub fn new(
        columns: Vec<usize>,
        test: impl Fn(&[ArrayRef]) -> BooleanArray + Send + Sync + 'static,
    ) -> Self {
        Self {
            columns,
            test: Arc::new(test),
        }
    }

    /// The positions of the filter's columns in
    /// [`ReadRequest::schema`](crate::ReadRequest::schema). There is at least one.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Tests rows: the result is false for each that may be left out, and never null. `values` has
    /// an array for each of the filter's columns.
    pub fn test(&self, values: &[ArrayRef]) -> BooleanArray {
        (self.test)(values)
    }

    /// A copy of the filter, for a reader that has the columns in other positions. `None` if that
    /// lacks one.
    pub fn moved(&self, position: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let columns = self.columns.iter().copied().map(position);
        Some(Self {
            columns: columns.collect::<Option<_>>()?,
            test: self.test.clone(),
        })
    }
}

impl fmt::Debug for RowFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowFilter")
            .field("columns", &self.columns)
            .finish_non_exhaustive()
    }
}
