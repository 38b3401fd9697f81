//! Making the arrays of one column from its streams.
//!
//! The streams hold nothing for a null, and those of a struct's fields nothing for a row in which the
//! struct is null. So values are decoded without gaps, and then [spread] over the rows.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray,
    StringArray, StringViewArray, StructArray, UInt32Array, types::*,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef};
use arrow_select::take::{TakeOptions, take};
use bytes::Bytes;

use super::{
    corrupt,
    messages::{Encoding, StripeFooter},
    runs::{BooleanRuns, ByteRuns, IntegerRuns, long_integers},
    stream::{Compression, Stream},
    timestamps::Timestamps,
    types::{Column, Kind},
};
use crate::{Error, Result, builtin::legacy_calendar::rebased_day};

/// The kinds of stream, by their numbers.
const PRESENT: i32 = 0;
const DATA: i32 = 1;
const LENGTH: i32 = 2;
const DICTIONARY_DATA: i32 = 3;
const SECONDARY: i32 = 5;

/// What has been fetched of one stripe.
pub(super) struct Streams {
    /// The bytes of each stream, by its column and its kind.
    pub stored: HashMap<(u32, i32), Bytes>,
    pub footer: StripeFooter,
    pub compression: Compression,
    pub has_legacy_calendar: bool,
}

impl Streams {
    /// A stream that would be empty may be missing.
    fn take(&mut self, column: &Column, kind: i32) -> Stream {
        let stored = self.stored.remove(&(column.number, kind));
        Stream::new(stored.unwrap_or_default(), self.compression)
    }

    fn encoding(&self, column: &Column) -> Result<&Encoding> {
        let encoding = self.footer.encodings.get(column.number as usize);
        encoding.ok_or_else(|| corrupt("a column has no encoding"))
    }

    fn integers(&mut self, column: &Column, kind: i32, is_signed: bool) -> Result<IntegerRuns> {
        let has_second_form = self.encoding(column)?.has_second_form();
        Ok(IntegerRuns::new(
            self.take(column, kind),
            is_signed,
            has_second_form,
        ))
    }
}

pub(super) struct ColumnReader {
    field: FieldRef,
    /// Whether each value is there. Without it, none is null.
    present: Option<BooleanRuns>,
    values: Values,
    children: Vec<ColumnReader>,
}

/// The streams of a column's own values.
enum Values {
    Booleans(BooleanRuns),
    Bytes(ByteRuns),
    Integers(IntegerRuns),
    LegacyDates(IntegerRuns),
    Floats(Stream),
    Doubles(Stream),
    Strings {
        lengths: IntegerRuns,
        data: Stream,
    },
    Dictionary {
        entries: ArrayRef,
        indices: IntegerRuns,
    },
    Timestamps(Box<Timestamps>),
    Decimals {
        digits: Stream,
        scales: IntegerRuns,
    },
    /// The lengths of lists or maps.
    Lengths(IntegerRuns),
    /// Which member of a union each row has.
    Tags(ByteRuns),
    /// A struct has only its children.
    None,
}

impl Values {
    fn new(column: &Column, streams: &mut Streams) -> Result<Self> {
        let data_type = column.field.data_type();
        Ok(match column.kind {
            Kind::Boolean => Self::Booleans(BooleanRuns::new(streams.take(column, DATA))),
            Kind::Byte => Self::Bytes(ByteRuns::new(streams.take(column, DATA))),
            Kind::Integer if *data_type == DataType::Date32 && streams.has_legacy_calendar => {
                Self::LegacyDates(streams.integers(column, DATA, true)?)
            }
            Kind::Integer => Self::Integers(streams.integers(column, DATA, true)?),
            Kind::Float => Self::Floats(streams.take(column, DATA)),
            Kind::Double => Self::Doubles(streams.take(column, DATA)),
            Kind::Bytes if !streams.encoding(column)?.has_dictionary() => Self::Strings {
                lengths: streams.integers(column, LENGTH, false)?,
                data: streams.take(column, DATA),
            },
            Kind::Bytes => {
                let size = streams.encoding(column)?.dictionary_size as usize;
                let lengths = streams.integers(column, LENGTH, false)?.read(size)?;
                let mut data = streams.take(column, DICTIONARY_DATA);
                Self::Dictionary {
                    entries: strings(data_type, &lengths, &mut data, None)?,
                    indices: streams.integers(column, DATA, false)?,
                }
            }
            Kind::Timestamp | Kind::Instant => {
                let seconds = streams.integers(column, DATA, true)?;
                let nanoseconds = streams.integers(column, SECONDARY, false)?;
                let zone = match column.kind {
                    Kind::Instant => "UTC",
                    _ => &streams.footer.zone,
                };
                let is_legacy = streams.has_legacy_calendar;
                Self::Timestamps(Box::new(Timestamps::new(
                    seconds,
                    nanoseconds,
                    zone,
                    is_legacy,
                )?))
            }
            Kind::Decimal => Self::Decimals {
                digits: streams.take(column, DATA),
                scales: streams.integers(column, SECONDARY, true)?,
            },
            Kind::List | Kind::Map => Self::Lengths(streams.integers(column, LENGTH, false)?),
            Kind::Union => Self::Tags(ByteRuns::new(streams.take(column, DATA))),
            Kind::Struct => Self::None,
        })
    }
}

impl ColumnReader {
    pub fn new(column: &Column, streams: &mut Streams) -> Result<Self> {
        let has_nulls = streams.stored.contains_key(&(column.number, PRESENT));
        let children = column
            .children
            .iter()
            .map(|child| Self::new(child, streams));
        Ok(Self {
            field: column.field.clone(),
            children: children.collect::<Result<_>>()?,
            present: has_nulls.then(|| BooleanRuns::new(streams.take(column, PRESENT))),
            values: Values::new(column, streams)?,
        })
    }

    /// Reads the next `rows`. Those that are null in the `parent` are null here too.
    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
        let nulls = self.nulls(rows, parent)?;
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let data_type = self.field.data_type();
        Ok(match &mut self.values {
            Values::Booleans(runs) => {
                let truths = spread_bits(runs.read(count)?, nulls.as_ref());
                Arc::new(BooleanArray::new(truths, nulls))
            }
            Values::Bytes(runs) => {
                let bytes = runs.read(count)?.into_iter().map(|byte| byte as i8);
                primitives::<Int8Type>(bytes.collect(), nulls, data_type)
            }
            Values::Integers(runs) => integers(runs.read(count)?, nulls, data_type),
            Values::LegacyDates(runs) => {
                let days = runs
                    .read(count)?
                    .into_iter()
                    .map(|day| rebased_day(day as i32));
                primitives::<Date32Type>(days.collect(), nulls, data_type)
            }
            Values::Floats(data) => {
                let floats = data.take(4 * count)?.as_chunks().0.iter().copied();
                primitives::<Float32Type>(
                    floats.map(f32::from_le_bytes).collect(),
                    nulls,
                    data_type,
                )
            }
            Values::Doubles(data) => {
                let doubles = data.take(8 * count)?.as_chunks().0.iter().copied();
                primitives::<Float64Type>(
                    doubles.map(f64::from_le_bytes).collect(),
                    nulls,
                    data_type,
                )
            }
            Values::Strings { lengths, data } => {
                let lengths = spread(lengths.read(count)?, nulls.as_ref());
                strings(data_type, &lengths, data, nulls)?
            }
            Values::Dictionary { entries, indices } => {
                let indices = indices.read(count)?.into_iter().map(|index| index as u32);
                let indices = spread(indices.collect(), nulls.as_ref());
                let checked = TakeOptions { check_bounds: true };
                take(
                    entries,
                    &UInt32Array::new(indices.into(), nulls),
                    Some(checked),
                )?
            }
            Values::Timestamps(timestamps) => {
                let read = timestamps.read(count, data_type);
                let values = read.map_err(|error| in_column(error, &self.field))?;
                timestamps.rebased(integers(values, nulls, data_type))?
            }
            Values::Decimals { digits, scales } => {
                let values = decimals(
                    long_integers(digits, count)?,
                    &scales.read(count)?,
                    data_type,
                );
                let values = values.map_err(|error| in_column(error, &self.field))?;
                primitives::<Decimal128Type>(values, nulls, data_type)
            }
            Values::Lengths(lengths) => {
                let offsets = offsets(&spread(lengths.read(count)?, nulls.as_ref()))?;
                self.collections(offsets, nulls)?
            }
            Values::Tags(tags) => {
                let tags = spread(tags.read(count)?, nulls.as_ref());
                let rows_with = |member: usize| {
                    let has_tag = tags.iter().map(|&tag| usize::from(tag) == member).collect();
                    NullBuffer::union(nulls.as_ref(), Some(&has_tag))
                };
                self.structs(rows, rows_with, nulls.clone())?
            }
            Values::None => self.structs(rows, |_| nulls.clone(), nulls.clone())?,
        })
    }

    fn nulls(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<Option<NullBuffer>> {
        let Some(present) = &mut self.present else {
            return Ok(parent.cloned());
        };
        let own = present.read(rows - parent.map_or(0, NullBuffer::null_count))?;
        let nulls = NullBuffer::new(spread_bits(own, parent));
        Ok(Some(nulls).filter(|nulls| nulls.null_count() > 0))
    }

    /// Reads structs. `rows_with` says in which rows the child at a position has anything stored.
    fn structs(
        &mut self,
        rows: usize,
        rows_with: impl Fn(usize) -> Option<NullBuffer>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let fields = self
            .children
            .iter()
            .map(|child| child.field.clone())
            .collect();
        let mut arrays = Vec::new();
        for (position, child) in self.children.iter_mut().enumerate() {
            arrays.push(child.read(rows, rows_with(position).as_ref())?);
        }
        Ok(Arc::new(StructArray::try_new_with_length(
            fields, arrays, nulls, rows,
        )?))
    }

    /// Reads the items of lists, or the entries of maps.
    fn collections(
        &mut self,
        offsets: OffsetBuffer<i32>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let items = offsets[offsets.len() - 1] as usize;
        let arrays = self
            .children
            .iter_mut()
            .map(|child| child.read(items, None));
        let mut arrays: Vec<ArrayRef> = arrays.collect::<Result<_>>()?;
        Ok(match self.field.data_type() {
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                let pairs = StructArray::try_new(pair.clone(), arrays, None)?;
                Arc::new(MapArray::try_new(
                    entries.clone(),
                    offsets,
                    pairs,
                    nulls,
                    false,
                )?)
            }
            DataType::List(item) => Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                arrays.remove(0),
                nulls,
            )?),
            other => unreachable!("{other} has no lengths"),
        })
    }
}

fn in_column(error: Error, column: &FieldRef) -> Error {
    Error::new(error.kind(), format!("column {}: {error}", column.name()))
}

/// Puts `values` in the rows that are not null, and zeros in the others.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else {
        return values;
    };
    let mut rows = vec![T::default(); nulls.len()];
    for (row, value) in nulls.valid_indices().zip(values) {
        rows[row] = value;
    }
    rows
}

/// Puts `bits` in the rows that are not null, and clears the others.
fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else {
        return bits;
    };
    let mut rows = BooleanBufferBuilder::new(nulls.len());
    rows.append_n(nulls.len(), false);
    for (row, bit) in nulls.valid_indices().zip(&bits) {
        rows.set_bit(row, bit);
    }
    rows.finish()
}

fn primitives<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    let values = spread(values, nulls.as_ref());
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

/// An array of any type whose values are integers.
fn integers(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    let narrow = || values.iter().map(|&value| value as i32).collect();
    match data_type {
        DataType::Int16 => {
            let values = values.iter().map(|&value| value as i16).collect();
            primitives::<Int16Type>(values, nulls, data_type)
        }
        DataType::Int32 => primitives::<Int32Type>(narrow(), nulls, data_type),
        DataType::Date32 => primitives::<Date32Type>(narrow(), nulls, data_type),
        DataType::Interval(_) => primitives::<IntervalYearMonthType>(narrow(), nulls, data_type),
        DataType::Duration(_) => primitives::<DurationMicrosecondType>(values, nulls, data_type),
        DataType::Time64(_) => primitives::<Time64NanosecondType>(values, nulls, data_type),
        DataType::Timestamp(arrow_schema::TimeUnit::Nanosecond, _) => {
            primitives::<TimestampNanosecondType>(values, nulls, data_type)
        }
        DataType::Timestamp(..) => primitives::<TimestampMicrosecondType>(values, nulls, data_type),
        _ => primitives::<Int64Type>(values, nulls, data_type),
    }
}

fn offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    let mut offsets = Vec::with_capacity(lengths.len() + 1);
    let mut end = 0_i32;
    offsets.push(end);
    for &length in lengths {
        let length = u32::try_from(length).ok();
        end = length
            .and_then(|length| end.checked_add_unsigned(length))
            .ok_or_else(|| {
                Error::refused(
                    "a column has over 2 billion bytes or items in one batch, or is corrupt",
                )
            })?;
        offsets.push(end);
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

/// Takes texts or binary values of these `lengths` from `data`.
fn strings(
    data_type: &DataType,
    lengths: &[i64],
    data: &mut Stream,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let offsets = offsets(lengths)?;
    let bytes = Buffer::from(data.take(offsets[lengths.len()] as usize)?);
    Ok(match data_type {
        DataType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
        _ => Arc::new(StringViewArray::from(&StringArray::try_new(
            offsets, bytes, nulls,
        )?)),
    })
}

/// Brings `digits`, each of which has a scale of its own, to that of `data_type`.
fn decimals(mut digits: Vec<i128>, scales: &[i64], data_type: &DataType) -> Result<Vec<i128>> {
    let &DataType::Decimal128(_, wanted) = data_type else {
        unreachable!("{data_type} is no decimal");
    };
    let rescaled = |number: i128, scale: i64| {
        let factor = 10_i128.checked_pow(scale.abs_diff(wanted.into()).try_into().ok()?)?;
        if scale < wanted.into() {
            number.checked_mul(factor)
        } else {
            (number % factor == 0).then(|| number / factor)
        }
    };
    for (number, &scale) in digits.iter_mut().zip(scales) {
        if scale != i64::from(wanted) {
            *number = rescaled(*number, scale)
                .ok_or_else(|| Error::refused("a decimal has more digits than its type"))?;
        }
    }
    Ok(digits)
}
