//! The values of a key's column as 64-bit words, which are equal exactly if the values are.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{
        Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray,
        make_array,
    },
    buffer::{Buffer, NullBuffer, ScalarBuffer},
    datatypes::{ArrowNativeType, DataType, Decimal128Type},
};
use datafusion_common::Result;

/// Whether the values of a type are signed integers of at most 64 bits.
pub fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Time64(_) | Duration(_)
    )
}

/// How many words a value of this type takes, or `None` if it must be packed first. Floats must have
/// been normalised.
pub(super) fn width(data_type: &DataType) -> Option<usize> {
    use DataType::*;
    match data_type {
        Utf8View | BinaryView | Decimal128(..) => Some(2),
        Boolean | Float32 | Float64 => Some(1),
        other if is_integer(other) || other.is_unsigned_integer() => Some(1),
        _ => None,
    }
}

/// Calls `borrow` with the values of a column of integers, widened to 64 bits. A null has any
/// value.
pub fn integers<R>(column: &ArrayRef, borrow: impl FnOnce(&[i64]) -> R) -> R {
    fn values<T: ArrowNativeType>(data: &ArrayData) -> &[T] {
        &data.buffer(0)[..data.len()]
    }

    fn widened<T: ArrowNativeType + Into<i64>>(data: &ArrayData) -> Cow<'_, [i64]> {
        values::<T>(data)
            .iter()
            .map(|&value| value.into())
            .collect()
    }

    let data = column.to_data();
    let integers = match data.data_type().primitive_width() {
        Some(1) => widened::<i8>(&data),
        Some(2) => widened::<i16>(&data),
        Some(4) => widened::<i32>(&data),
        _ => Cow::Borrowed(values(&data)),
    };
    borrow(&integers)
}

/// Writes each value of `column` to the start of its row. `interned` gives the views of a column of texts, with
/// one view for equal texts even if they are too long to be inline.
pub(super) fn encode<'a>(
    column: &ArrayRef,
    rows: impl Iterator<Item = &'a mut [u64]>,
    interned: impl FnOnce(&BinaryViewArray) -> Vec<u128>,
) {
    match column.data_type() {
        DataType::Utf8View => {
            let bytes = column.as_string_view().clone().to_binary_view();
            encode_views(&bytes, rows, interned);
        }
        DataType::BinaryView => encode_views(column.as_binary_view(), rows, interned),
        DataType::Decimal128(..) => {
            let values = column.as_primitive::<Decimal128Type>().values();
            for (row, &value) in rows.zip(values) {
                write_wide(row, value as u128);
            }
        }
        DataType::Boolean => {
            for (row, value) in rows.zip(column.as_boolean().values()) {
                row[0] = value.into();
            }
        }
        _ => integers(column, |values| {
            for (row, &value) in rows.zip(values) {
                row[0] = value as u64;
            }
        }),
    }
}

/// Writes each view of `text` to the start of its row, where equal texts get equal views.
fn encode_views<'a>(
    text: &BinaryViewArray,
    rows: impl Iterator<Item = &'a mut [u64]>,
    interned: impl FnOnce(&BinaryViewArray) -> Vec<u128>,
) {
    let views = if text.data_buffers().is_empty() {
        Cow::Borrowed(&text.views()[..])
    } else {
        Cow::Owned(interned(text))
    };
    for (row, &view) in rows.zip(views.iter()) {
        write_wide(row, view);
    }
}

/// The column whose values are at the start of each row. The views of long text point into
/// `buffers`.
pub(super) fn decode<'a>(
    data_type: &DataType,
    rows: impl ExactSizeIterator<Item = &'a [u64]>,
    nulls: Option<NullBuffer>,
    buffers: &[Buffer],
) -> Result<ArrayRef> {
    let count = rows.len();
    let values = match (data_type, data_type.primitive_width()) {
        (DataType::Utf8View, _) => {
            let views: ScalarBuffer<u128> = rows.map(read_wide).collect();
            let buffers = buffers.to_vec().into();
            // SAFETY: each view is zero, or an inline one of a valid array, or points at a copy of
            // a valid array's text.
            let text = unsafe { StringViewArray::new_unchecked(views, buffers, nulls) };
            return Ok(Arc::new(text));
        }
        (DataType::BinaryView, _) => {
            let views = rows.map(read_wide).collect();
            let bytes = BinaryViewArray::try_new(views, buffers.to_vec(), nulls)?;
            return Ok(Arc::new(bytes));
        }
        (DataType::Boolean, _) => {
            let values = rows.map(|row| row[0] != 0).collect();
            return Ok(Arc::new(BooleanArray::new(values, nulls)));
        }
        (_, Some(1)) => Buffer::from_vec(rows.map(|row| row[0] as u8).collect()),
        (_, Some(2)) => Buffer::from_vec(rows.map(|row| row[0] as u16).collect()),
        (_, Some(4)) => Buffer::from_vec(rows.map(|row| row[0] as u32).collect()),
        (_, Some(8)) => Buffer::from_vec(rows.map(|row| row[0]).collect()),
        _ => Buffer::from_vec(rows.map(read_wide).collect()),
    };
    let data = ArrayData::builder(data_type.clone())
        .len(count)
        .add_buffer(values)
        .nulls(nulls)
        .build()?;
    Ok(make_array(data))
}

/// Writes `value` to the first two words of `row`.
#[inline]
fn write_wide(row: &mut [u64], value: u128) {
    row[..2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
}

/// Reads the value in the first two words of `row`.
#[inline]
pub(super) fn read_wide(row: &[u64]) -> u128 {
    u128::from(row[0]) | u128::from(row[1]) << 64
}
