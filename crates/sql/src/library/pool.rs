//! The items of arrays by their positions, so that a kernel can choose among values of any type.

use std::{ops::Range, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array},
        buffer::NullBuffer,
        compute::{concat, take},
        datatypes::{DataType, Int64Type},
        row::{RowConverter, Rows, SortField},
    },
    common::{DataFusionError, Result as Computed},
};

use crate::semantics::{Call, list, normalised};

/// The items of a call's first arguments, which are arrays, and the values of any others of that
/// type, in one array.
pub(super) struct Pool {
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    /// Each argument, and where its values start.
    arguments: Vec<(ArrayRef, usize)>,
    rows: usize,
    result: DataType,
}

impl Pool {
    pub fn new(call: &Call, arrays: usize) -> Computed<Self> {
        let mut parts = Vec::<ArrayRef>::new();
        let mut arguments = Vec::new();
        let mut start = 0;
        for (position, argument) in call.arrays()?.into_iter().enumerate() {
            let own = if position < arrays {
                argument.as_list::<i32>().values().clone()
            } else {
                argument.clone()
            };
            arguments.push((argument, start));
            if parts
                .first()
                .is_none_or(|first| first.data_type() == own.data_type())
            {
                start += own.len();
                parts.push(own);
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

    /// With bytes that compare as its values do. Nulls come first.
    pub fn keyed(call: &Call, arrays: usize) -> Computed<(Self, Rows)> {
        let pool = Self::new(call, arrays)?;
        let keys = RowConverter::new(vec![SortField::new(pool.values.data_type().clone())])?
            .convert_columns(&[normalised(&pool.values)])?;
        Ok((pool, keys))
    }

    /// It gives this many lists, whatever the number of its arguments' rows.
    pub fn for_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    pub fn items(&self, argument: usize, row: usize) -> Option<Range<usize>> {
        let (lists, start) = &self.arguments[argument];
        range(lists, row).map(|items| start + items.start..start + items.end)
    }

    pub fn value(&self, argument: usize, row: usize) -> usize {
        self.arguments[argument].1 + row
    }

    pub fn valid(&self, item: usize) -> Option<usize> {
        self.nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(item))
            .then_some(item)
    }

    /// For each row, the list of the items that `pick` chooses.
    pub fn lists(
        &self,
        mut pick: impl FnMut(&Self, usize) -> Result<Option<Vec<usize>>, String>,
    ) -> Computed<ArrayRef> {
        let picked = (0..self.rows)
            .map(|row| pick(self, row))
            .collect::<Result<Vec<_>, _>>()
            .map_err(DataFusionError::Execution)?;
        let items = picked_from(
            &self.values,
            picked.iter().flatten().flatten().map(|&item| Some(item)),
        )?;
        Ok(Arc::new(list(
            &self.result,
            items,
            picked.iter().map(|items| items.as_ref().map(Vec::len)),
        )))
    }
}

/// No position gives a null.
pub(super) fn picked_from(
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

/// Where one list's items are among those of all.
pub(super) fn range(lists: &ArrayRef, row: usize) -> Option<Range<usize>> {
    let offsets = lists.as_list::<i32>().value_offsets();
    lists
        .is_valid(row)
        .then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

pub(super) fn number(numbers: &ArrayRef, row: usize) -> Option<i64> {
    numbers
        .is_valid(row)
        .then(|| numbers.as_primitive::<Int64Type>().value(row))
}
