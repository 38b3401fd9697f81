//! `hash` and `xxhash64`, bit for bit as in Spark. Each value is hashed with the hash of those before
//! it as its seed.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{DataType::*, *},
};
use datafusion_common::Result as Computed;
use smallvec::SmallVec;
use twox_hash::XxHash64;

use crate::semantics::{Call, normalised};

const FIRST_SEED: u64 = 42;
/// A decimal of up to so many digits is hashed as a `BIGINT`.
const MAX_LONG_DIGITS: u8 = 18;

/// A way to hash bytes.
trait Algorithm {
    fn hash(seed: u64, bytes: &[u8]) -> u64;
}

impl Algorithm for XxHash64 {
    fn hash(seed: u64, bytes: &[u8]) -> u64 {
        Self::oneshot(seed, bytes)
    }
}

/// MurmurHash3 of 32 bits, but for one thing: Spark mixes in each byte after the last whole word as a
/// signed word of its own.
struct Murmur3;

impl Algorithm for Murmur3 {
    #[inline]
    fn hash(seed: u64, bytes: &[u8]) -> u64 {
        let mix = |state: u32, word: u32| {
            let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15);
            let state = (state ^ word.wrapping_mul(0x1b87_3593)).rotate_left(13);
            state.wrapping_mul(5).wrapping_add(0xe654_6b64)
        };
        let (words, tail) = bytes.as_chunks();
        let words = words.iter().copied().map(u32::from_le_bytes);
        let tail = tail.iter().map(|&byte| byte as i8 as u32);

        let mut state = words.chain(tail).fold(seed as u32, mix) ^ bytes.len() as u32;
        state = (state ^ (state >> 16)).wrapping_mul(0x85eb_ca6b);
        state = (state ^ (state >> 13)).wrapping_mul(0xc2b2_ae35);
        (state ^ (state >> 16)).into()
    }
}

/// Refuses a hash of variants, since equal values can be encoded in several ways.
pub(super) fn without_variants(f: super::Invocation) -> crate::Result<super::Invocation> {
    let mut types = f.arguments.iter().map(|argument| &argument.data_type);
    if types.any(crate::types::variant::is_in) {
        return f.refuse("takes no VARIANT; cast it");
    }
    Ok(f)
}

/// Spark's MurmurHash3 of some bytes.
pub(super) fn murmur3_of(seed: u32, bytes: &[u8]) -> u32 {
    Murmur3::hash(seed.into(), bytes) as u32
}

/// The fewest bytes that hold an integer and its sign, as Java's `BigInteger.toByteArray` gives them.
pub(super) fn shortest_bytes(integer: i128) -> SmallVec<[u8; 16]> {
    let sign_bits = if integer < 0 {
        integer.leading_ones()
    } else {
        integer.leading_zeros()
    };
    SmallVec::from_slice(&integer.to_be_bytes()[(sign_bits as usize - 1) / 8..])
}

/// The kernel of `hash`.
pub(super) fn murmur3(call: &Call) -> Computed<ArrayRef> {
    let hashes = of_rows::<Murmur3>(call)?;
    call.rows(|row| hashes[row] as i32)
}

/// The kernel of `xxhash64`.
pub(super) fn xxhash64(call: &Call) -> Computed<ArrayRef> {
    let hashes = of_rows::<XxHash64>(call)?;
    call.rows(|row| hashes[row] as i64)
}

/// One hash of all the arguments in each row.
fn of_rows<A: Algorithm>(call: &Call) -> Computed<Vec<u64>> {
    let mut hashes = vec![FIRST_SEED; call.rows];
    for values in call.arrays()?.iter().map(normalised) {
        for (row, seed) in hashes.iter_mut().enumerate() {
            *seed = hash::<A>(&values, row, *seed);
        }
    }
    Ok(hashes)
}

/// The hash of the value in one row. A null leaves the `seed` as it is.
fn hash<A: Algorithm>(values: &dyn Array, row: usize, seed: u64) -> u64 {
    let bytes = |bytes: &[u8]| A::hash(seed, bytes);
    let int = |value: i32| bytes(&value.to_le_bytes());
    let long = |value: i64| bytes(&value.to_le_bytes());
    let each_item =
        |items: &dyn Array| (0..items.len()).fold(seed, |seed, item| hash::<A>(items, item, seed));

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
        Decimal128(..) => bytes(&shortest_bytes(
            values.as_primitive::<Decimal128Type>().value(row),
        )),
        Timestamp(TimeUnit::Nanosecond, _) => {
            let nanos = values.as_primitive::<TimestampNanosecondType>().value(row);
            long(nanos.div_euclid(1000))
        }
        Interval(IntervalUnit::DayTime) => {
            let days = values.as_primitive::<IntervalDayTimeType>().value(row).days;
            long(i64::from(days).wrapping_mul(86_400_000_000))
        }
        Interval(IntervalUnit::MonthDayNano) => {
            let span = values.as_primitive::<IntervalMonthDayNanoType>().value(row);
            let with_days = A::hash(long(span.nanoseconds / 1000), &span.days.to_le_bytes());
            A::hash(with_days, &span.months.to_le_bytes())
        }
        List(_) => each_item(&values.as_list::<i32>().value(row)),
        Map(..) => each_item(&values.as_map().value(row)),
        Struct(_) => values
            .as_struct()
            .columns()
            .iter()
            .fold(seed, |seed, field| hash::<A>(field, row, seed)),
        // Floats, dates, timestamps and the other intervals are hashed as they are stored.
        other => {
            let data = values.to_data();
            let width = other.primitive_width().unwrap_or(0);
            bytes(&data.buffers()[0][(data.offset() + row) * width..][..width])
        }
    }
}
