//! The items of arrays by their positions, so that a kernel can choose among values of any type.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array},
    buffer::NullBuffer,
    compute::{concat, take},
    datatypes::{DataType, Int64Type},
    row::{RowConverter, Rows, SortField},
};
use datafusion_common::{DataFusionError, Result as Computed};

use crate::semantics::{Call, list, normalised};

/// The items of a call's first arguments, which are arrays, and the values of any other arguments
/// of the same type, in one Arrow array. A kernel names each item by its position in that array.
pub(super) struct Pool {
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    arguments: Vec<Argument>,
    /// How many lists [`Pool::lists`] makes.
    rows: usize,
    /// The type of the lists that [`Pool::lists`] makes.
    result: DataType,
}

/// One argument of the call that a [`Pool`] is made from.
struct Argument {
    column: ArrayRef,
    /// The position in the pool of the argument's first item or value.
    start: usize,
}

impl Pool {
    /// Pools the arguments of `call`, of which the first `arrays` are arrays.
    pub fn new(call: &Call, arrays: usize) -> Computed<Self> {
        let mut parts = Vec::<ArrayRef>::new();
        let mut arguments = Vec::new();
        let mut start = 0;
        for (position, argument) in call.arrays()?.into_iter().enumerate() {
            let values = if position < arrays {
                argument.as_list::<i32>().values().clone()
            } else {
                argument.clone()
            };
            arguments.push(Argument {
                column: argument,
                start,
            });
            if parts
                .first()
                .is_none_or(|first| first.data_type() == values.data_type())
            {
                start += values.len();
                parts.push(values);
            }
        }

        let values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Self {
            nulls: values.logical_nulls(),
            values,
            arguments,
            rows: call.rows,
            result: call.result.clone(),
        })
    }

    /// A pool, and a key for each of its items: bytes that compare as the items do. Nulls come
    /// first.
    pub fn keyed(call: &Call, arrays: usize) -> Computed<(Self, Rows)> {
        let pool = Self::new(call, arrays)?;
        let keys = RowConverter::new(vec![SortField::new(pool.values.data_type().clone())])?
            .convert_columns(&[normalised(&pool.values)])?;
        Ok((pool, keys))
    }

    /// Has [`Pool::lists`] make this many lists, whatever the number of the arguments' rows.
    pub fn for_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// The positions of the items of an array argument in one row, or `None` if that array is null.
    pub fn items(&self, argument: usize, row: usize) -> Option<Range<usize>> {
        let Argument { column, start } = &self.arguments[argument];
        item_range(column, row).map(|items| start + items.start..start + items.end)
    }

    /// The position of the value in one row of an argument that is not one of the arrays.
    pub fn value(&self, argument: usize, row: usize) -> usize {
        self.arguments[argument].start + row
    }

    /// The position `item`, unless the item there is null.
    pub fn valid(&self, item: usize) -> Option<usize> {
        self.nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(item))
            .then_some(item)
    }

    /// For each row, the list of the items that `pick` chooses, or a null if it gives `None`.
    pub fn lists(
        &self,
        mut pick: impl FnMut(&Self, usize) -> Result<Option<Vec<usize>>, String>,
    ) -> Computed<ArrayRef> {
        let picked = (0..self.rows)
            .map(|row| pick(self, row))
            .collect::<Result<Vec<_>, _>>()
            .map_err(DataFusionError::Execution)?;
        let positions = picked.iter().flatten().flatten().map(|&item| Some(item));
        let items = take_at(&self.values, positions)?;
        let lengths = picked.iter().map(|items| items.as_ref().map(Vec::len));
        Ok(Arc::new(list(&self.result, items, lengths)))
    }
}

/// The `values` at these `positions`, with a null for each `None`.
pub(super) fn take_at(
    values: &ArrayRef,
    positions: impl Iterator<Item = Option<usize>>,
) -> Computed<ArrayRef> {
    let positions: UInt32Array = positions
        .map(|position| position.map(|position| position as u32))
        .collect();
    Ok(if values.is_empty() {
        new_null_array(values.data_type(), positions.len())
    } else {
        take(values, &positions, None)?
    })
}

/// Where the items of one list are among the items of all the `lists`, or `None` if it is null.
pub(super) fn item_range(lists: &ArrayRef, row: usize) -> Option<Range<usize>> {
    let offsets = lists.as_list::<i32>().value_offsets();
    lists
        .is_valid(row)
        .then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

/// The value in one row of a `BIGINT` column, unless it is null.
pub(super) fn integer_at(numbers: &ArrayRef, row: usize) -> Option<i64> {
    numbers
        .is_valid(row)
        .then(|| numbers.as_primitive::<Int64Type>().value(row))
}
