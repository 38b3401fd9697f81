//! A `sum` that fails on overflow.
//!
//! Integers and decimals are added in 128 bits and checked when the result is made, so an
//! intermediate total that leaves the range and comes back is no error, and the outcome does not
//! depend on how rows fall into tasks.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, ListArray, PrimitiveArray},
    buffer::{NullBuffer, OffsetBuffer},
    compute::{CastOptions, cast_with_options},
    datatypes::{
        ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Int64Type, UInt64Type,
    },
};
use datafusion_common::{DataFusionError, Result, ScalarValue, exec_datafusion_err, not_impl_err};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::{AggregateOrderSensitivity, format_state_name},
};
use datafusion_functions_aggregate::sum::Sum;

use super::{Kernel, counting_rows};

/// The type of partial totals, whatever the scale of their digits.
pub const TOTAL: DataType = DataType::Decimal128(38, 0);

/// The aggregate function `sum`.
pub fn checked_sum() -> Arc<AggregateUDF> {
    let unchecked = Sum::new();
    Arc::new(CheckedSum { unchecked }.into())
}

/// A `sum` that checks integers and decimals, and leaves floats and intervals to DataFusion's.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum {
    unchecked: Sum,
}

fn is_checked(result: &DataType) -> bool {
    matches!(
        result,
        DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)
    )
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "sum"
    }

    fn signature(&self) -> &Signature {
        self.unchecked.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.unchecked.return_type(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !is_checked(call.return_type()) {
            return self.unchecked.state_fields(call);
        }
        let state = if call.is_distinct {
            DataType::new_list(TOTAL, true)
        } else {
            TOTAL
        };
        Ok(vec![Arc::new(Field::new(
            format_state_name(call.name, "sum"),
            state,
            true,
        ))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !is_checked(call.return_type()) {
            return self.unchecked.accumulator(call);
        }
        Ok(Box::new(Total {
            result: call.return_type().clone(),
            total: 0,
            count: 0,
            distinct: call.is_distinct.then(HashSet::new),
        }))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !is_checked(call.return_type()) {
            return self.unchecked.create_sliding_accumulator(call);
        }
        if call.is_distinct {
            return not_impl_err!("sum(DISTINCT) over a moving window");
        }
        self.accumulator(call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        if !is_checked(call.return_type()) {
            return self.unchecked.create_groups_accumulator(call);
        }
        Ok(Box::new(Totals {
            result: call.return_type().clone(),
            totals: Vec::new(),
        }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// Calls `visit` with the position and the digits of each value that is not null and passes
/// `filter`.
#[inline]
fn for_each_value(
    values: &ArrayRef,
    filter: Option<&BooleanArray>,
    visit: impl FnMut(usize, i128),
) {
    #[inline]
    fn typed<T: ArrowPrimitiveType<Native: Into<i128>>>(
        values: &PrimitiveArray<T>,
        valid: Option<NullBuffer>,
        mut visit: impl FnMut(usize, i128),
    ) {
        match valid.filter(|valid| valid.null_count() > 0) {
            None => {
                for (row, &value) in values.values().iter().enumerate() {
                    visit(row, value.into());
                }
            }
            Some(valid) => {
                for row in valid.valid_indices() {
                    visit(row, values.value(row).into());
                }
            }
        }
    }

    let valid = counting_rows(values.logical_nulls(), filter);
    match values.data_type() {
        DataType::Int64 => typed(values.as_primitive::<Int64Type>(), valid, visit),
        DataType::UInt64 => typed(values.as_primitive::<UInt64Type>(), valid, visit),
        _ => typed(values.as_primitive::<Decimal128Type>(), valid, visit),
    }
}

/// The error for a sum that does not fit its `result` type.
pub fn overflow(result: &DataType) -> DataFusionError {
    exec_datafusion_err!(
        "overflow: a sum does not fit {}; cast its values to DOUBLE",
        fatwood_formats::schema::sql_name(result)
    )
}

/// Converts finished totals to the `result` type, or fails if one does not fit.
pub fn to_result(totals: Decimal128Array, result: &DataType) -> Result<ArrayRef> {
    let converted = match result {
        DataType::Decimal128(precision, _) => totals
            .validate_decimal_precision(*precision)
            .map(|()| Arc::new(totals.with_data_type(result.clone())) as ArrayRef),
        _ => cast_with_options(
            &totals.with_data_type(TOTAL),
            result,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        ),
    };
    converted.map_err(|_| overflow(result))
}

/// The kernel that gives the `BIGINT` sum of some integers plus a constant. It takes their own sum as a
/// decimal, their count and the constant, and ignores any other arguments that are not null.
pub fn shifted() -> Kernel {
    Kernel::new("shifted_sum", DataType::Int64, |call| {
        call.each(|(total, count, constant): (i128, i64, i64)| {
            let sum = total + i128::from(count) * i128::from(constant);
            i64::try_from(sum).map_err(|_| overflow(&DataType::Int64).message().into_owned())
        })
    })
}

/// The sum of each group.
struct Totals {
    result: DataType,
    totals: Vec<i128>,
}

/// The total of a group that has had no value. It has 39 digits, so it is no valid sum.
const NO_VALUE: i128 = i128::MIN;

impl Totals {
    /// Removes the totals of the groups to `emit`, with a null for a group that has had no value.
    fn take(&mut self, emit: EmitTo) -> Decimal128Array {
        let totals = emit.take_needed(&mut self.totals);
        let nulls = totals
            .contains(&NO_VALUE)
            .then(|| totals.iter().map(|&total| total != NO_VALUE).collect());
        Decimal128Array::new(totals.into(), nulls).with_data_type(TOTAL)
    }
}

/// Adds small values to a few totals that all have a value. Where that does not apply, it changes
/// nothing and returns false.
///
/// Neighbouring rows go to different copies (lanes) of a total, so that none waits for the one
/// before it.
fn add_in_lanes(values: &ArrayRef, groups: &[usize], totals: &mut [i128]) -> bool {
    const LANES: usize = 4;
    const MAX_GROUPS: usize = 128;
    /// A value is small if it fits this many bits and a sign. The other bits of a lane are room for
    /// the sum.
    const VALUE_BITS: u32 = 47;

    /// The sum of each lane of each group, or `None` if a value is not small.
    #[inline]
    fn lane_sums<T: Copy + Into<i128>>(
        values: &[T],
        groups: &[usize],
    ) -> Option<[[i64; LANES]; MAX_GROUPS]> {
        let mut sums = [[0_i64; LANES]; MAX_GROUPS];
        let mut bits = 0;
        for (row, (&value, &group)) in values.iter().zip(groups).enumerate() {
            let value: i128 = value.into();
            let sum = &mut sums[group % MAX_GROUPS][row % LANES];
            bits |= value.wrapping_add(1 << VALUE_BITS);
            *sum = sum.wrapping_add(value as i64);
        }
        (bits >> (VALUE_BITS + 1) == 0).then_some(sums)
    }

    let has_room = |total: &i128| total.unsigned_abs() < 1 << 126;
    let suitable_row_counts = MAX_GROUPS * LANES..1 << (63 - VALUE_BITS);
    if totals.len() > MAX_GROUPS
        || !suitable_row_counts.contains(&groups.len())
        || !totals.iter().all(has_room)
    {
        return false;
    }

    let sums = match values.data_type() {
        DataType::Int64 => lane_sums(values.as_primitive::<Int64Type>().values(), groups),
        DataType::Decimal128(..) => {
            lane_sums(values.as_primitive::<Decimal128Type>().values(), groups)
        }
        _ => None,
    };
    let Some(sums) = sums else {
        return false;
    };
    for (total, lanes) in totals.iter_mut().zip(&sums) {
        *total += i128::from(lanes.iter().sum::<i64>());
    }
    true
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.totals.resize(count, NO_VALUE);
        let totals = &mut self.totals[..];
        if filter.is_none()
            && values[0].null_count() == 0
            && add_in_lanes(&values[0], groups, totals)
        {
            return Ok(());
        }

        let mut has_overflowed = false;
        for_each_value(&values[0], filter, |row, value| {
            let total = &mut totals[groups[row]];
            let so_far = if *total == NO_VALUE { 0 } else { *total };
            let (sum, overflowed) = so_far.overflowing_add(value);
            has_overflowed |= overflowed | (sum == NO_VALUE);
            *total = sum;
        });
        if has_overflowed {
            Err(overflow(&self.result))
        } else {
            Ok(())
        }
    }

    fn merge_batch(&mut self, totals: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(totals, groups, None, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut totals = vec![0; values[0].len()];
        for_each_value(&values[0], None, |row, value| totals[row] = value);
        Ok(vec![Arc::new(
            Decimal128Array::new(
                totals.into(),
                counting_rows(values[0].logical_nulls(), filter),
            )
            .with_data_type(TOTAL),
        )])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.take(emit))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        to_result(self.take(emit), &self.result)
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<i128>()
    }

    fn shrink_to_fit(&mut self) {
        self.totals.shrink_to_fit();
    }
}

/// The sum of all rows, of a window, or of one group's distinct values.
#[derive(Debug)]
struct Total {
    result: DataType,
    total: i128,
    /// How many values the total holds. With none, the sum is null.
    count: i64,
    /// The values seen so far, for `sum(DISTINCT …)`.
    distinct: Option<HashSet<i128>>,
}

/// The sum of `values`, if none is null and each fits 64 bits, so that it needs no checks.
fn narrow_sum(values: &ArrayRef) -> Option<i128> {
    if values.null_count() > 0 {
        return None;
    }
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        return Some(
            integers
                .values()
                .iter()
                .map(|&value| i128::from(value))
                .sum(),
        );
    }
    let mut sum = 0;
    let mut are_narrow = true;
    for &digits in values.as_primitive_opt::<Decimal128Type>()?.values() {
        let narrow = i128::from(digits as i64);
        are_narrow &= narrow == digits;
        sum += narrow;
    }
    are_narrow.then_some(sum)
}

impl Total {
    /// Adds `values` to the total if `sign` is 1, and takes them out of it if `sign` is -1.
    fn add(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        if self.distinct.is_none()
            && let Some(sum) = narrow_sum(values)
        {
            let total = self.total.checked_add(i128::from(sign) * sum);
            self.total = total.ok_or_else(|| overflow(&self.result))?;
            self.count += sign * values.len() as i64;
            return Ok(());
        }

        let mut total = Some(self.total);
        for_each_value(values, None, |_, value| {
            if let Some(seen) = &mut self.distinct
                && !seen.insert(value)
            {
                return;
            }
            total = total.and_then(|total| {
                if sign > 0 {
                    total.checked_add(value)
                } else {
                    total.checked_sub(value)
                }
            });
            self.count += sign;
        });
        self.total = total.ok_or_else(|| overflow(&self.result))?;
        Ok(())
    }

    /// The total, as an array of one value.
    fn total(&self) -> Decimal128Array {
        Decimal128Array::from(vec![(self.count > 0).then_some(self.total)]).with_data_type(TOTAL)
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        self.distinct.is_none()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let Some(lists) = states[0].as_list_opt::<i32>() else {
            return self.add(&states[0], 1);
        };
        for distinct_values in lists.iter().flatten() {
            self.add(&distinct_values, 1)?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(seen) = &self.distinct else {
            return Ok(vec![ScalarValue::try_from_array(&self.total(), 0)?]);
        };
        let values =
            Arc::new(Decimal128Array::from_iter_values(seen.iter().copied()).with_data_type(TOTAL));
        let list = ListArray::new(
            Arc::new(Field::new_list_field(TOTAL, true)),
            OffsetBuffer::from_lengths([seen.len()]),
            values,
            None,
        );
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&to_result(self.total(), &self.result)?, 0)
    }

    fn size(&self) -> usize {
        let capacity = self.distinct.as_ref().map_or(0, HashSet::capacity);
        size_of::<Self>() + capacity * size_of::<i128>()
    }
}
