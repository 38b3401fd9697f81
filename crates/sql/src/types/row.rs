//! One row of a result.

use std::{any::type_name, fmt, sync::Arc};

use arrow::array::RecordBatch;
use fatwood_formats::internal::typed;
use fatwood_functions::{error::suggest, semantics::render_as, types::declared};
use serde::de::DeserializeOwned;

use crate::{Error, Result, Schema};

/// A handle to one row of a batch, which it keeps alive. Cloning it is cheap.
#[derive(Clone)]
pub struct Row {
    batch: Arc<RecordBatch>,
    row: usize,
}

/// A column's position, or its name in any case.
pub trait ColumnIndex: sealed::Find {}

mod sealed {
    pub trait Find {
        /// The position of the column in `row`.
        fn find(&self, row: &super::Row) -> crate::Result<usize>;
    }
}

impl Row {
    /// A handle to each row of `batch`, such as one of
    /// [`DataFrame::batches`](crate::DataFrame::batches).
    pub fn from_batch(batch: RecordBatch) -> impl Iterator<Item = Self> + Send {
        let batch = Arc::new(batch);
        (0..batch.num_rows()).map(move |row| Self {
            batch: batch.clone(),
            row,
        })
    }

    /// A column's value, as any serde type that fits it. A null fits only an `Option`.
    #[doc(alias = "getAs")]
    pub fn get<T: DeserializeOwned>(&self, column: impl ColumnIndex) -> Result<T> {
        let column = column.find(self)?;
        typed::value(self.batch.column(column), self.row).map_err(|cause| {
            let name = self.batch.schema_ref().field(column).name();
            Error::Plan(format!(
                "column {name} cannot be read as {}: {cause}",
                type_name::<T>()
            ))
        })
    }

    /// Whether a column is null.
    #[doc(alias = "isNullAt")]
    pub fn is_null(&self, column: impl ColumnIndex) -> Result<bool> {
        let column = self.batch.column(column.find(self)?);
        Ok(column.slice(self.row, 1).logical_null_count() > 0)
    }

    /// A column's value as `CAST(… AS STRING)` spells it, whatever its type. `None` for a null.
    pub fn text(&self, column: impl ColumnIndex) -> Result<Option<String>> {
        Ok(self.text_at(column.find(self)?))
    }

    fn text_at(&self, position: usize) -> Option<String> {
        let declared = declared::type_of(self.batch.schema_ref().field(position));
        render_as(self.batch.column(position), &declared, self.row)
    }

    /// The names and types of the row's columns.
    pub fn schema(&self) -> Schema {
        Schema::from_arrow(self.batch.schema_ref().fields())
    }

    /// Each value as `CAST(… AS STRING)` gives it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = String> {
        (0..self.batch.num_columns())
            .map(|position| self.text_at(position).unwrap_or_else(|| "NULL".into()))
    }
}

/// Prints a row as `[1,oak,NULL]`.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.texts().collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl ColumnIndex for usize {}
impl ColumnIndex for &str {}

impl sealed::Find for usize {
    fn find(&self, row: &Row) -> Result<usize> {
        let width = row.batch.num_columns();
        if *self < width {
            Ok(*self)
        } else {
            Err(Error::Plan(format!(
                "the row has {width} columns, and none at position {self}"
            )))
        }
    }
}

impl sealed::Find for &str {
    fn find(&self, row: &Row) -> Result<usize> {
        let fields = row.batch.schema_ref().fields();
        let names = || fields.iter().map(|field| field.name().as_str());
        let position = names()
            .position(|name| name == *self)
            .or_else(|| names().position(|name| name.to_lowercase() == self.to_lowercase()));
        position.ok_or_else(|| {
            Error::Plan(format!("unknown column '{self}'{}", suggest(self, names())))
        })
    }
}
