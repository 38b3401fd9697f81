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
    /// `test` gives no nulls.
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

    /// The positions of its columns in [`ReadRequest::schema`](crate::ReadRequest::schema). There
    /// is at least one.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// False for each row that may be left out, and never null. `values` has an array for each of
    /// its columns.
    pub fn test(&self, values: &[ArrayRef]) -> BooleanArray {
        (self.test)(values)
    }

    /// The same test, for a reader that has the columns in other positions. `None` if it lacks one.
    pub fn moved(&self, position: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        Some(Self {
            columns: self
                .columns
                .iter()
                .copied()
                .map(position)
                .collect::<Option<_>>()?,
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
