//! The key of a `RANGE` frame with a distance, as *ordinals*: integers that ascend in the window's
//! order, whatever the key's type and direction. Nulls are the least or the greatest of them.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Decimal128Array},
    compute::kernels::numeric,
    datatypes::{DataType, Decimal128Type, Float32Type, Float64Type},
};
use datafusion_common::{Result, ScalarValue};
use fatwood_functions::semantics::normalised;

use crate::{keys::integers, plan::SortKey};

/// The ordinal of each of `keys`.
pub(super) fn of_keys(keys: &ArrayRef, order: &SortKey) -> ArrayRef {
    directed(numbers(keys), keys, order)
}

/// For each of `keys`, the ordinal of the value that lies `distance` after it in the order, or
/// before it. A null stays where it is, so its frame ends with the nulls.
pub(super) fn of_bounds(
    keys: &ArrayRef,
    order: &SortKey,
    distance: &ScalarValue,
    is_following: bool,
) -> Result<ArrayRef> {
    let goes_up = is_following != order.is_descending;
    let is_exact = keys.data_type().is_integer() || keys.data_type().is_decimal();
    let bounds = if is_exact {
        let distance = numbers(&distance.to_array()?)[0];
        let step = if goes_up { distance } else { -distance };
        let keys = numbers(keys).into_iter();
        keys.map(|key| key.saturating_add(step)).collect()
    } else {
        shifted(keys, distance, goes_up)?
    };
    Ok(directed(bounds, keys, order))
}

/// The numbers of floats, dates or timestamps, with `distance` added or subtracted.
fn shifted(keys: &ArrayRef, distance: &ScalarValue, goes_up: bool) -> Result<Vec<i128>> {
    let distance = distance.to_scalar()?;
    let shift = |keys: &ArrayRef| {
        let shifted = if goes_up {
            numeric::add(keys, &distance)
        } else {
            numeric::sub(keys, &distance)
        };
        shifted.map(|bounds| numbers(&normalised(&bounds)))
    };
    if let Ok(bounds) = shift(keys) {
        return Ok(bounds);
    }

    // Some bound lies beyond the calendar, and so beyond every key.
    let beyond = if goes_up { i128::MAX } else { i128::MIN };
    let bound = |row| shift(&keys.slice(row, 1)).map_or(beyond, |bounds| bounds[0]);
    Ok((0..keys.len()).map(bound).collect())
}

/// For each value, an integer that compares as the value does. A null has any.
fn numbers(values: &ArrayRef) -> Vec<i128> {
    match values.data_type() {
        DataType::Decimal128(..) => values.as_primitive::<Decimal128Type>().values().to_vec(),
        DataType::Float32 => {
            let floats = values.as_primitive::<Float32Type>().values();
            floats.iter().map(|&float| ordered(float.into())).collect()
        }
        DataType::Float64 => {
            let floats = values.as_primitive::<Float64Type>().values();
            floats.iter().map(|&float| ordered(float)).collect()
        }
        _ => integers(values, |values| {
            values.iter().map(|&value| value.into()).collect()
        }),
    }
}

/// The bits of a float without its sign grow with its magnitude, and those of NaN are the greatest.
fn ordered(float: f64) -> i128 {
    let magnitude = i128::from(float.abs().to_bits());
    if float < 0.0 { -magnitude } else { magnitude }
}

/// Turns a number for each of `keys` into an ordinal, by the direction of `order`.
fn directed(numbers: Vec<i128>, keys: &ArrayRef, order: &SortKey) -> ArrayRef {
    const LIMIT: i128 = i128::MAX - 1;
    let of_null = if order.nulls_first {
        i128::MIN
    } else {
        i128::MAX
    };
    let sign = if order.is_descending { -1 } else { 1 };
    let ordinals = numbers.into_iter().enumerate().map(|(row, number)| {
        if keys.is_null(row) {
            of_null
        } else {
            sign * number.clamp(-LIMIT, LIMIT)
        }
    });
    Arc::new(Decimal128Array::from_iter_values(ordinals))
}
