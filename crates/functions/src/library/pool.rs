//! The items of arrays by their positions, so that a kernel can choose among values of any type.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, UInt64Array, new_null_array},
    buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
    compute::{concat, take},
    datatypes::Int64Type,
};
use datafusion_common::Result as Computed;

use super::order::Order;
use crate::semantics::{Call, Outcome, compacted};

/// The items of a call's first arguments, which are arrays, and the values of any other arguments
/// of the same type, in one Arrow array. A kernel names each item by its position in that array.
pub(super) struct Pool {
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    arguments: Vec<Argument>,
}

/// One argument of the call that a [`Pool`] is made from.
struct Argument {
    /// The argument itself, if it is one of the arrays.
    lists: Option<ListArray>,
    /// The position in the pool of the argument's first item or value.
    start: usize,
    /// This is 0 if the argument has one value for all rows, and otherwise 1.
    stride: usize,
}

impl Pool {
    /// Pools `columns`, of which the first `arrays` are arrays. Each has a value for every row, or one
    /// for all.
    pub fn new(columns: &[ArrayRef], arrays: usize) -> Computed<Self> {
        let mut parts = Vec::new();
        let mut arguments = Vec::new();
        let mut start = 0;
        for (position, column) in columns.iter().enumerate() {
            let lists = if position < arrays {
                Some(compacted(column)?)
            } else {
                None
            };
            let values = lists.as_ref().map_or(column, ListArray::values).clone();
            arguments.push(Argument {
                lists,
                start,
                stride: usize::from(column.len() > 1),
            });
            start += values.len();
            parts.push(values);
        }
        let values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Self {
            nulls: values.logical_nulls(),
            values,
            arguments,
        })
    }

    /// A pool, with the order of its items.
    pub fn ordered(columns: &[ArrayRef], arrays: usize) -> Computed<(Self, Order)> {
        let pool = Self::new(columns, arrays)?;
        let order = Order::of(&pool.values)?;
        Ok((pool, order))
    }

    /// The positions of the items of an array argument in one row, or `None` if that array is null.
    #[inline]
    pub fn items(&self, argument: usize, row: usize) -> Option<Range<usize>> {
        let Argument {
            lists,
            start,
            stride,
        } = &self.arguments[argument];
        let items = item_range(lists.as_ref()?, row * stride)?;
        Some(start + items.start..start + items.end)
    }

    /// The position of the value in one row of an argument that is not one of the arrays.
    #[inline]
    pub fn value(&self, argument: usize, row: usize) -> usize {
        let Argument { start, stride, .. } = &self.arguments[argument];
        start + row * stride
    }

    /// The position `item`, unless the item there is null.
    #[inline]
    pub fn valid(&self, item: usize) -> Option<usize> {
        self.nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(item))
            .then_some(item)
    }

    /// For each row of `call`, the item at the position that `pick` gives, or a null for `None`.
    pub fn pick(
        &self,
        call: &Call,
        pick: impl FnMut(usize) -> Option<usize>,
    ) -> Computed<ArrayRef> {
        take_at(&self.values, (0..call.rows).map(pick))
    }

    /// For each row of `call`, the list of the items whose positions `pick` appends.
    pub fn lists<O: Outcome<Value = ()>>(
        &self,
        call: &Call,
        mut pick: impl FnMut(usize, &mut Vec<usize>) -> O,
    ) -> Computed<ArrayRef> {
        let mut picked = Vec::with_capacity(self.values.len());
        let mut lengths = Vec::with_capacity(call.rows);
        let nulls = call.for_each_row(|row| {
            let start = picked.len();
            let outcome = pick(row, &mut picked).get();
            if outcome != Ok(Some(())) {
                picked.truncate(start);
            }
            lengths.push(picked.len() - start);
            outcome
        })?;
        let positions: Vec<u64> = picked.into_iter().map(|position| position as u64).collect();
        let items = take(&self.values, &UInt64Array::from(positions), None)?;
        Ok(call.lists(OffsetBuffer::from_lengths(lengths), items, nulls))
    }
}

/// The `values` at these `positions`, with a null for each `None`.
pub(super) fn take_at(
    values: &ArrayRef,
    positions: impl Iterator<Item = Option<usize>>,
) -> Computed<ArrayRef> {
    const ABSENT: u32 = u32::MAX;
    let mut positions: Vec<u32> = positions
        .map(|position| position.map_or(ABSENT, |position| position as u32))
        .collect();
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), positions.len()));
    }
    let mut nulls = None;
    if positions.contains(&ABSENT) {
        let is_present =
            BooleanBuffer::collect_bool(positions.len(), |row| positions[row] != ABSENT);
        nulls = Some(NullBuffer::new(is_present));
        for position in &mut positions {
            *position = if *position == ABSENT { 0 } else { *position };
        }
    }
    Ok(take(
        values,
        &UInt32Array::new(positions.into(), nulls),
        None,
    )?)
}

/// Where the items of one list are among the items of all the `lists`, or `None` if it is null.
#[inline]
pub(super) fn item_range(lists: &ListArray, row: usize) -> Option<Range<usize>> {
    let offsets = lists.value_offsets();
    lists
        .is_valid(row)
        .then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

/// A function that gives the value in a row of a `BIGINT` argument, unless that is null.
pub(super) fn integers(argument: &ArrayRef) -> impl Fn(usize) -> Option<i64> {
    let numbers = argument.as_primitive::<Int64Type>();
    let stride = usize::from(numbers.len() > 1);
    move |row| {
        numbers
            .is_valid(row * stride)
            .then(|| numbers.value(row * stride))
    }
}
