//! The start of a key as one integer, which settles most comparisons.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type, IntervalUnit},
};

use super::{children, rows::raw_values};

/// Flipping this bit makes signed integers compare as unsigned ones do.
const SIGN: u64 = 1 << 63;

/// A word for each value of a column. If one value's word is less than another's, so is the value.
/// That holds between columns of one type too.
pub struct Prefixes {
    /// A null has any word.
    pub words: Vec<u64>,
    /// Whether equal words in this column stand for equal values.
    pub are_exact: bool,
}

impl Prefixes {
    /// Floats are ordered by their bits, so they may need to be [normalised](super::normalised) first.
    pub fn of(values: &ArrayRef) -> Self {
        use DataType::*;
        match values.data_type() {
            Int8 => Self::of_integers::<i8>(values),
            Int16 => Self::of_integers::<i16>(values),
            Int32 | Date32 | Interval(IntervalUnit::YearMonth) => Self::of_integers::<i32>(values),
            Int64 | Timestamp(..) | Time64(_) | Duration(_) => Self::of_integers::<i64>(values),
            UInt64 => Self::exact(raw_values::<u64>(values).iter().copied()),
            Boolean => Self::exact(values.as_boolean().values().iter().map(u64::from)),
            Float32 => {
                let floats = values.as_primitive::<Float32Type>().values();
                Self::exact(floats.iter().map(|&float| of_double(float.into())))
            }
            Float64 => {
                let floats = values.as_primitive::<Float64Type>().values();
                Self::exact(floats.iter().map(|&float| of_double(float)))
            }
            Decimal128(..) => Self::of_decimals(values),
            Utf8View => Self::of_texts(values),
            Struct(_) if let Some(Ok(first_field)) = children(values).next() => {
                Self::of_first_field(&first_field)
            }
            _ => Self {
                words: vec![0; values.len()],
                are_exact: false,
            },
        }
    }

    fn exact(words: impl Iterator<Item = u64>) -> Self {
        Self {
            words: words.collect(),
            are_exact: true,
        }
    }

    fn of_integers<T: ArrowNativeType + Into<i64>>(values: &ArrayRef) -> Self {
        let integers = raw_values::<T>(values);
        Self::exact(integers.iter().map(|&integer| integer.into() as u64 ^ SIGN))
    }

    /// Digits that need over 64 bits get the least or the greatest word.
    fn of_decimals(values: &ArrayRef) -> Self {
        let digits = raw_values::<i128>(values);
        let word = |&digits: &i128| digits.clamp(i64::MIN.into(), i64::MAX.into()) as u64 ^ SIGN;
        Self {
            words: digits.iter().map(word).collect(),
            are_exact: digits.iter().all(|&digits| i64::try_from(digits).is_ok()),
        }
    }

    /// A word has a text's first seven bytes, and then its length, or 8 if it is longer.
    fn of_texts(values: &ArrayRef) -> Self {
        let texts = values.as_string_view();
        let word = |(row, &view): (usize, &u128)| {
            let length = view as u32;
            let start = if length <= 12 {
                ((view >> 32) as u64).swap_bytes()
            } else {
                key_prefix(texts.value(row).as_bytes())
            };
            start & !0xff | u64::from(length.min(8))
        };
        Self {
            words: texts.views().iter().enumerate().map(word).collect(),
            are_exact: texts.lengths().all(|length| length < 8),
        }
    }

    /// Structs are ordered by their first field, in which a null is the least value.
    fn of_first_field(field: &ArrayRef) -> Self {
        let mut words = Self::of(field).words;
        if let Some(nulls) = field.logical_nulls() {
            for row in (!nulls.inner()).set_indices() {
                words[row] = 0;
            }
        }
        Self {
            words,
            are_exact: false,
        }
    }
}

#[inline]
fn of_double(float: f64) -> u64 {
    let bits = float.to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// The first eight bytes of a key that compares as bytes, with zeros for any that are missing.
#[inline]
pub fn key_prefix(key: &[u8]) -> u64 {
    if let Some(eight) = key.first_chunk() {
        return u64::from_be_bytes(*eight);
    }
    let shifts = (0..64).step_by(8).rev();
    key.iter().zip(shifts).fold(0, |prefix, (&byte, shift)| {
        prefix | u64::from(byte) << shift
    })
}
