//! Arrow arrays from values in PostgreSQL's binary format. A value is kept exactly, or refused.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
        Float64Builder, Int16Builder, Int32Builder, Int64Builder, IntervalMonthDayNanoBuilder,
        ListArray, NullBufferBuilder, StringViewBuilder, Time64NanosecondBuilder,
        TimestampMicrosecondBuilder,
    },
    buffer::OffsetBuffer,
    datatypes::{Field, IntervalMonthDayNano},
};
use fatwood_formats::Error;
use uuid::Uuid;

use super::{numeric, types::Scalar};

/// The days from 1970, where Arrow counts from, to 2000, where PostgreSQL does.
const EPOCH_DAYS: i32 = 10_957;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Why a value cannot be read.
#[derive(Clone, Copy)]
pub(super) enum Unreadable {
    Garbled,
    NotANumber,
    Infinite,
    OutOfRange,
    TooManyDigits { precision: u8, scale: u8 },
    OtherDimensions,
}

type Decoded<T = ()> = Result<T, Unreadable>;

/// The values of one column in one batch.
pub(super) enum Builder {
    Bool(BooleanBuilder),
    Int2(Int16Builder),
    Int4(Int32Builder),
    Int8(Int64Builder),
    Float4(Float32Builder),
    Float8(Float64Builder),
    Numeric {
        values: Decimal128Builder,
        precision: u8,
        scale: u8,
    },
    Text(StringViewBuilder),
    Uuid(StringViewBuilder),
    Bytea(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64NanosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
    Array(Box<Arrays>),
}

/// The arrays of one dimension.
pub(super) struct Arrays {
    items: Builder,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Builder {
    /// A builder with room for so many `rows`.
    pub fn new(scalar: Scalar, dimensions: usize, rows: usize) -> Self {
        if dimensions > 0 {
            return Self::Array(Box::new(Arrays {
                items: Self::new(scalar, dimensions - 1, rows),
                lengths: Vec::with_capacity(rows),
                nulls: NullBufferBuilder::new(rows),
            }));
        }
        match scalar {
            Scalar::Bool => Self::Bool(BooleanBuilder::with_capacity(rows)),
            Scalar::Int2 => Self::Int2(Int16Builder::with_capacity(rows)),
            Scalar::Int4 => Self::Int4(Int32Builder::with_capacity(rows)),
            Scalar::Int8 => Self::Int8(Int64Builder::with_capacity(rows)),
            Scalar::Float4 => Self::Float4(Float32Builder::with_capacity(rows)),
            Scalar::Float8 => Self::Float8(Float64Builder::with_capacity(rows)),
            Scalar::Numeric { precision, scale } => Self::Numeric {
                values: Decimal128Builder::with_capacity(rows).with_data_type(scalar.data_type()),
                precision,
                scale,
            },
            Scalar::Text | Scalar::PaddedText => Self::Text(StringViewBuilder::with_capacity(rows)),
            Scalar::Uuid => Self::Uuid(StringViewBuilder::with_capacity(rows)),
            Scalar::Bytea => Self::Bytea(BinaryBuilder::with_capacity(rows, 0)),
            Scalar::Date => Self::Date(Date32Builder::with_capacity(rows)),
            Scalar::Time => Self::Time(Time64NanosecondBuilder::with_capacity(rows)),
            Scalar::Timestamp | Scalar::TimestampTz => Self::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(rows).with_data_type(scalar.data_type()),
            ),
            Scalar::Interval => Self::Interval(IntervalMonthDayNanoBuilder::with_capacity(rows)),
        }
    }

    /// Takes one value from the start of `input`: its length, which is -1 for null, and its bytes.
    #[inline]
    pub fn take_value(&mut self, input: &mut &[u8]) -> Decoded {
        let Ok(length) = usize::try_from(i32::from_be_bytes(take(input)?)) else {
            self.push_null();
            return Ok(());
        };
        self.push(input.split_off(..length).ok_or(Unreadable::Garbled)?)
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Decoded {
        match self {
            Self::Bool(values) => values.append_value(whole(bytes)? != [0]),
            Self::Int2(values) => values.append_value(i16::from_be_bytes(whole(bytes)?)),
            Self::Int4(values) => values.append_value(i32::from_be_bytes(whole(bytes)?)),
            Self::Int8(values) => values.append_value(i64::from_be_bytes(whole(bytes)?)),
            Self::Float4(values) => values.append_value(f32::from_be_bytes(whole(bytes)?)),
            Self::Float8(values) => values.append_value(f64::from_be_bytes(whole(bytes)?)),
            Self::Numeric {
                values,
                precision,
                scale,
            } => values.append_value(numeric::decode(bytes, *precision, *scale)?),
            Self::Text(values) => {
                values.append_value(str::from_utf8(bytes).map_err(|_| Unreadable::Garbled)?);
            }
            Self::Uuid(values) => {
                let uuid = Uuid::from_bytes(whole(bytes)?).hyphenated();
                values.append_value(uuid.encode_lower(&mut Uuid::encode_buffer()));
            }
            Self::Bytea(values) => values.append_value(bytes),
            Self::Date(values) => values.append_value(date(bytes)?),
            Self::Time(values) => values.append_value(time(bytes)?),
            Self::Timestamp(values) => values.append_value(timestamp(bytes)?),
            Self::Interval(values) => values.append_value(interval(bytes)?),
            Self::Array(arrays) => arrays.push(bytes)?,
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match self {
            Self::Bool(values) => values.append_null(),
            Self::Int2(values) => values.append_null(),
            Self::Int4(values) => values.append_null(),
            Self::Int8(values) => values.append_null(),
            Self::Float4(values) => values.append_null(),
            Self::Float8(values) => values.append_null(),
            Self::Numeric { values, .. } => values.append_null(),
            Self::Text(values) | Self::Uuid(values) => values.append_null(),
            Self::Bytea(values) => values.append_null(),
            Self::Date(values) => values.append_null(),
            Self::Time(values) => values.append_null(),
            Self::Timestamp(values) => values.append_null(),
            Self::Interval(values) => values.append_null(),
            Self::Array(arrays) => {
                arrays.lengths.push(0);
                arrays.nulls.append_null();
            }
        }
    }

    pub fn finish(self) -> ArrayRef {
        match self {
            Self::Bool(mut values) => Arc::new(values.finish()),
            Self::Int2(mut values) => Arc::new(values.finish()),
            Self::Int4(mut values) => Arc::new(values.finish()),
            Self::Int8(mut values) => Arc::new(values.finish()),
            Self::Float4(mut values) => Arc::new(values.finish()),
            Self::Float8(mut values) => Arc::new(values.finish()),
            Self::Numeric { mut values, .. } => Arc::new(values.finish()),
            Self::Text(mut values) | Self::Uuid(mut values) => Arc::new(values.finish()),
            Self::Bytea(mut values) => Arc::new(values.finish()),
            Self::Date(mut values) => Arc::new(values.finish()),
            Self::Time(mut values) => Arc::new(values.finish()),
            Self::Timestamp(mut values) => Arc::new(values.finish()),
            Self::Interval(mut values) => Arc::new(values.finish()),
            Self::Array(mut arrays) => {
                let items = arrays.items.finish();
                let field = Field::new_list_field(items.data_type().clone(), true);
                let offsets = OffsetBuffer::from_lengths(arrays.lengths);
                let nulls = arrays.nulls.finish();
                Arc::new(ListArray::new(Arc::new(field), offsets, items, nulls))
            }
        }
    }
}

impl Arrays {
    /// Adds an array. It has its number of dimensions, flags, its items' type, a length and a lower bound
    /// for each dimension, and then the items.
    fn push(&mut self, mut bytes: &[u8]) -> Decoded {
        let dimensions = u32::from_be_bytes(take(&mut bytes)?) as usize;
        let _flags_and_type: [u8; 8] = take(&mut bytes)?;
        let bounds = bytes
            .split_off(..dimensions.saturating_mul(8))
            .ok_or(Unreadable::Garbled)?;
        // An empty array has no dimensions.
        if bounds.is_empty() {
            self.lengths.push(0);
            self.nulls.append_non_null();
            return Ok(());
        }
        self.take_items(bounds, &mut bytes)
    }

    /// Takes the items of one array from `input`. `bounds` are those of its dimension and the deeper ones.
    fn take_items(&mut self, mut bounds: &[u8], input: &mut &[u8]) -> Decoded {
        let length = u32::from_be_bytes(take(&mut bounds)?) as usize;
        let _lower_bound: [u8; 4] = take(&mut bounds)?;
        if length == 0 {
            return Err(Unreadable::Garbled);
        }
        for _ in 0..length {
            match (&mut self.items, bounds.is_empty()) {
                (Builder::Array(inner), false) => inner.take_items(bounds, input)?,
                (Builder::Array(_), true) | (_, false) => return Err(Unreadable::OtherDimensions),
                (items, true) => items.take_value(input)?,
            }
        }
        self.lengths.push(length);
        self.nulls.append_non_null();
        Ok(())
    }
}

/// Takes `N` bytes from the start of `input`.
#[inline]
pub(super) fn take<const N: usize>(input: &mut &[u8]) -> Decoded<[u8; N]> {
    let (first, rest) = input.split_first_chunk().ok_or(Unreadable::Garbled)?;
    *input = rest;
    Ok(*first)
}

#[inline]
fn whole<const N: usize>(bytes: &[u8]) -> Decoded<[u8; N]> {
    bytes.try_into().map_err(|_| Unreadable::Garbled)
}

fn date(bytes: &[u8]) -> Decoded<i32> {
    match i32::from_be_bytes(whole(bytes)?) {
        i32::MIN | i32::MAX => Err(Unreadable::Infinite),
        days => days.checked_add(EPOCH_DAYS).ok_or(Unreadable::OutOfRange),
    }
}

fn time(bytes: &[u8]) -> Decoded<i64> {
    match i64::from_be_bytes(whole(bytes)?) {
        micros @ 0..MICROS_PER_DAY => Ok(micros * 1000),
        // PostgreSQL has the time 24:00.
        _ => Err(Unreadable::OutOfRange),
    }
}

fn timestamp(bytes: &[u8]) -> Decoded<i64> {
    match i64::from_be_bytes(whole(bytes)?) {
        i64::MIN | i64::MAX => Err(Unreadable::Infinite),
        micros => micros
            .checked_add(i64::from(EPOCH_DAYS) * MICROS_PER_DAY)
            .ok_or(Unreadable::OutOfRange),
    }
}

fn interval(mut bytes: &[u8]) -> Decoded<IntervalMonthDayNano> {
    let micros = i64::from_be_bytes(take(&mut bytes)?);
    let days = i32::from_be_bytes(take(&mut bytes)?);
    let months = i32::from_be_bytes(whole(bytes)?);
    let nanos = micros.checked_mul(1000).ok_or(Unreadable::OutOfRange)?;
    Ok(IntervalMonthDayNano::new(months, days, nanos))
}

impl Unreadable {
    /// The error for such a value in the column `name`.
    pub fn in_column(self, name: &str) -> Error {
        let cast = "use the option query to leave it out, or to cast the column to text";
        let problem = match self {
            Self::Garbled => "a value that is not in the binary format of its type".to_owned(),
            Self::NotANumber => format!("NaN, which no DECIMAL holds; {cast}"),
            Self::Infinite => format!("an infinite value, which its type here cannot hold; {cast}"),
            Self::OutOfRange => format!("a value beyond the range of its type here; {cast}"),
            Self::TooManyDigits { precision, scale } => format!(
                "a value that DECIMAL({precision},{scale}) cannot hold exactly; set the option \
                 numeric to double or text, or round it in the option query"
            ),
            Self::OtherDimensions => format!(
                "an array with another number of dimensions than the column declares; {cast}"
            ),
        };
        Error::malformed(format!("the column {name} has {problem}"))
    }
}
