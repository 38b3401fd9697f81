//! `xxhash64`, bit for bit as in Spark. Each value is hashed with the hash of those before it as
//! its seed.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{DataType::*, *},
};
use datafusion_common::Result as Computed;
use twox_hash::XxHash64;

use crate::semantics::{Call, normalised};

const FIRST_SEED: u64 = 42;
/// A decimal of up to so many digits is hashed as a `BIGINT`.
const MAX_LONG_DIGITS: u8 = 18;

/// The kernel of `xxhash64`: one hash of all the arguments in each row.
pub(super) fn xxhash64(call: &Call) -> Computed<ArrayRef> {
    let columns: Vec<ArrayRef> = call.arrays()?.iter().map(normalised).collect();
    call.rows(|row| {
        columns
            .iter()
            .fold(FIRST_SEED, |seed, values| hash(values, row, seed)) as i64
    })
}

/// The hash of the value in one row. A null leaves the `seed` as it is.
fn hash(values: &dyn Array, row: usize, seed: u64) -> u64 {
    let bytes = |bytes: &[u8]| XxHash64::oneshot(seed, bytes);
    let int = |value: i32| bytes(&value.to_le_bytes());
    let long = |value: i64| bytes(&value.to_le_bytes());
    let each_item =
        |items: &dyn Array| (0..items.len()).fold(seed, |seed, item| hash(items, item, seed));

    match values.data_type() {
        Null => seed,
        _ if values.is_null(row) => seed,
        Boolean => int(values.as_boolean().value(row).into()),
        Int8 => int(values.as_primitive::<Int8Type>().value(row).into()),
        Int16 => int(values.as_primitive::<Int16Type>().value(row).into()),
        Int32 => int(values.as_primitive::<Int32Type>().value(row)),
        Int64 => long(values.as_primitive::<Int64Type>().value(row)),
        Utf8View => bytes(values.as_string_view().value(row).as_bytes()),
        Binary => bytes(values.as_binary::<i32>().value(row)),
        Decimal128(..=MAX_LONG_DIGITS, _) => {
            long(values.as_primitive::<Decimal128Type>().value(row) as i64)
        }
        Decimal128(..) => {
            // As Java's `BigInteger.toByteArray`: the fewest bytes that hold the digits and their
            // sign.
            let digits = values.as_primitive::<Decimal128Type>().value(row);
            let sign_bits = if digits < 0 {
                digits.leading_ones()
            } else {
                digits.leading_zeros()
            };
            bytes(&digits.to_be_bytes()[(sign_bits as usize - 1) / 8..])
        }
        Timestamp(TimeUnit::Nanosecond, _) => {
            let nanos = values.as_primitive::<TimestampNanosecondType>().value(row);
            long(nanos.div_euclid(1000))
        }
        Interval(IntervalUnit::DayTime) => {
            let days = values.as_primitive::<IntervalDayTimeType>().value(row).days;
            long(i64::from(days).wrapping_mul(86_400_000_000))
        }
        List(_) => each_item(&values.as_list::<i32>().value(row)),
        Map(..) => each_item(&values.as_map().value(row)),
        Struct(_) => values
            .as_struct()
            .columns()
            .iter()
            .fold(seed, |seed, field| hash(field, row, seed)),
        // Floats, dates, timestamps and the other intervals are hashed as they are stored.
        other => {
            let data = values.to_data();
            let width = other.primitive_width().unwrap_or(0);
            bytes(&data.buffers()[0][(data.offset() + row) * width..][..width])
        }
    }
}
