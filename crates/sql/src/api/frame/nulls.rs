//! Filling and dropping nulls. A NaN counts as a null.

use super::steps::to_strings;
use crate::{
    Column, DataFrame, Result,
    plan::{Missing, Operation},
};

impl DataFrame {
    /// Replaces each null or NaN with `value`, in every column of the same kind as `value`:
    /// numbers, text or booleans.
    #[doc(alias = "fillna", alias = "fill")]
    #[track_caller]
    pub fn fill_nulls(&self, value: impl Into<Column>) -> Result<Self> {
        self.fill_nulls_in([""; 0], value)
    }

    /// Replaces each null or NaN in `columns` with `value`, which must fit their types.
    #[track_caller]
    pub fn fill_nulls_in(
        &self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        value: impl Into<Column>,
    ) -> Result<Self> {
        self.then_build("fill_nulls", |quotes, _| {
            Ok(Operation::FillNulls {
                columns: to_strings(columns),
                value: value.into().expr(quotes)?.into(),
            })
        })
    }

    /// Leaves out the rows with a null or a NaN in any column, or in all columns, as `how` says.
    #[doc(alias = "dropna")]
    #[track_caller]
    pub fn drop_nulls(&self, how: Missing) -> Result<Self> {
        self.drop_nulls_in([""; 0], how)
    }

    /// Leaves out the rows with a null or a NaN in any of `columns`, or in all of them, as `how`
    /// says.
    #[track_caller]
    pub fn drop_nulls_in(
        &self,
        columns: impl IntoIterator<Item: AsRef<str>>,
        how: Missing,
    ) -> Result<Self> {
        let columns = to_strings(columns);
        self.then("drop_nulls", Operation::DropNulls { columns, how })
    }
}
