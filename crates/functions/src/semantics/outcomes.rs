//! What a function gives for one row, and how those outcomes become an array.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array,
        Int32Array, Int64Array, IntervalMonthDayNanoArray,
    },
    buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
    datatypes::IntervalMonthDayNano,
};
use chrono::NaiveDate;

use super::{Moment, Texts};

/// What a function gives for one row: a value, a null or a failure.
pub trait Outcome {
    /// This is `()` for a function that writes its value elsewhere.
    type Value;

    /// The value, `None` for a null, or the message of a failure.
    fn get(self) -> Result<Option<Self::Value>, String>;
}

/// A Rust type whose values make an array. The array can be given any type that is stored alike.
pub trait Value: Sized {
    /// The values so far.
    type Builder;

    fn builder(rows: usize) -> Self::Builder;

    /// Adds a value, or anything in the place of a null.
    fn push(builder: &mut Self::Builder, value: Option<Self>);

    fn finish(builder: Self::Builder, nulls: Option<NullBuffer>) -> ArrayRef;
}

impl<O: Outcome> Outcome for Option<O> {
    type Value = O::Value;

    #[inline]
    fn get(self) -> Result<Option<O::Value>, String> {
        self.map_or(Ok(None), O::get)
    }
}

impl<O: Outcome, E: ToString> Outcome for Result<O, E> {
    type Value = O::Value;

    #[inline]
    fn get(self) -> Result<Option<O::Value>, String> {
        self.map_err(|why| why.to_string())?.get()
    }
}

/// Makes each type an [`Outcome`] that is always a value.
macro_rules! plain_outcomes {
    ($($type:ty),*) => {$(
        impl Outcome for $type {
            type Value = Self;

            #[inline]
            fn get(self) -> Result<Option<Self>, String> {
                Ok(Some(self))
            }
        }
    )*};
}

plain_outcomes!(
    (),
    i32,
    i64,
    i128,
    f64,
    bool,
    String,
    Vec<u8>,
    NaiveDate,
    Moment,
    IntervalMonthDayNano
);

/// Implements [`Value`] for types that are stored as numbers. An entry names the array, its numbers,
/// and the function that gives a value's number.
macro_rules! numbers {
    ($($type:ty: $array:ty, $number:ty, $convert:expr;)*) => {$(
        impl Value for $type {
            type Builder = Vec<$number>;

            fn builder(rows: usize) -> Self::Builder {
                Vec::with_capacity(rows)
            }

            #[inline]
            fn push(numbers: &mut Self::Builder, value: Option<Self>) {
                numbers.push(value.map($convert).unwrap_or_default());
            }

            fn finish(numbers: Self::Builder, nulls: Option<NullBuffer>) -> ArrayRef {
                Arc::new(<$array>::new(numbers.into(), nulls))
            }
        }
    )*};
}

numbers! {
    i32: Int32Array, i32, i32::from;
    i64: Int64Array, i64, i64::from;
    i128: Decimal128Array, i128, i128::from;
    f64: Float64Array, f64, f64::from;
    NaiveDate: Date32Array, i32, |day| day.to_epoch_days();
    Moment: Int64Array, i64, |at| at.timestamp_micros();
    IntervalMonthDayNano: IntervalMonthDayNanoArray, IntervalMonthDayNano, |span| span;
}

impl Value for bool {
    type Builder = Vec<bool>;

    fn builder(rows: usize) -> Vec<bool> {
        Vec::with_capacity(rows)
    }

    #[inline]
    fn push(flags: &mut Vec<bool>, value: Option<Self>) {
        flags.push(value.unwrap_or_default());
    }

    fn finish(flags: Vec<bool>, nulls: Option<NullBuffer>) -> ArrayRef {
        let bits = BooleanBuffer::collect_bool(flags.len(), |row| flags[row]);
        Arc::new(BooleanArray::new(bits, nulls))
    }
}

impl Value for String {
    type Builder = Texts;

    fn builder(rows: usize) -> Texts {
        Texts::with_capacity(rows)
    }

    fn push(texts: &mut Texts, value: Option<Self>) {
        texts.push(value.as_deref().unwrap_or_default());
    }

    fn finish(texts: Texts, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(texts.finish(nulls))
    }
}

/// Strings of bytes, one after another.
pub struct Joined {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl Value for Vec<u8> {
    type Builder = Joined;

    fn builder(rows: usize) -> Joined {
        Joined {
            bytes: Vec::new(),
            lengths: Vec::with_capacity(rows),
        }
    }

    fn push(joined: &mut Joined, value: Option<Self>) {
        let bytes = value.unwrap_or_default();
        joined.lengths.push(bytes.len());
        joined.bytes.extend(bytes);
    }

    fn finish(joined: Joined, nulls: Option<NullBuffer>) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(joined.lengths);
        Arc::new(BinaryArray::new(offsets, joined.bytes.into(), nulls))
    }
}
