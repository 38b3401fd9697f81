//! The values of a key's column as 64-bit words, which are equal exactly if the values are.

use std::{borrow::Cow, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, StringViewArray, make_array},
        buffer::{Buffer, NullBuffer, ScalarBuffer},
        datatypes::{ArrowNativeType, DataType, Decimal128Type},
    },
    common::Result,
};

/// Text of up to this many bytes is held in its view.
const INLINE: u32 = 12;

/// Whether its values are signed integers of at most 64 bits.
pub(crate) fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Time64(_) | Duration(_)
    )
}

/// Floats are left out, since equal ones may differ in their bits.
pub(super) fn width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Utf8View | DataType::Decimal128(..) => Some(2),
        _ => (is_integer(data_type)
            || data_type.is_unsigned_integer()
            || *data_type == DataType::Boolean)
            .then_some(1),
    }
}

/// Lends the values of a column of integers. A null has any value.
pub(crate) fn integers<R>(column: &ArrayRef, borrow: impl FnOnce(&[i64]) -> R) -> R {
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
    borrow(&match data.data_type().primitive_width() {
        Some(1) => widened::<i8>(&data),
        Some(2) => widened::<i16>(&data),
        Some(4) => widened::<i32>(&data),
        _ => Cow::Borrowed(values(&data)),
    })
}

/// `long_text` gives the one view that stands for some text.
pub(super) fn encode<'a>(
    column: &ArrayRef,
    rows: impl Iterator<Item = &'a mut [u64]>,
    long_text: &mut impl FnMut(&[u8]) -> u128,
) {
    let put = |row: &mut [u64], value: u128| {
        row[..2].copy_from_slice(&[value as u64, (value >> 64) as u64])
    };
    match column.data_type() {
        DataType::Utf8View => {
            let text = column.as_string_view();
            let mut last = (0, 0);
            for (position, (row, &view)) in rows.zip(text.views()).enumerate() {
                if view as u32 <= INLINE {
                    put(row, view);
                    continue;
                }
                if view != last.0 && text.is_valid(position) {
                    last = (view, long_text(text.value(position).as_bytes()));
                }
                put(row, last.1);
            }
        }
        DataType::Decimal128(..) => {
            rows.zip(column.as_primitive::<Decimal128Type>().values())
                .for_each(|(row, &value)| put(row, value as u128));
        }
        DataType::Boolean => rows
            .zip(column.as_boolean().values())
            .for_each(|(row, value)| row[0] = value.into()),
        _ => integers(column, |values| {
            rows.zip(values)
                .for_each(|(row, &value)| row[0] = value as u64)
        }),
    }
}

/// The views of long text point into `buffers`.
pub(super) fn decode<'a>(
    data_type: &DataType,
    rows: impl ExactSizeIterator<Item = &'a [u64]>,
    nulls: Option<NullBuffer>,
    buffers: &[Buffer],
) -> Result<ArrayRef> {
    let count = rows.len();
    let wide = |row: &[u64]| u128::from(row[0]) | u128::from(row[1]) << 64;
    let values = match (data_type, data_type.primitive_width()) {
        (DataType::Utf8View, _) => {
            let views: ScalarBuffer<u128> = rows.map(wide).collect();
            // SAFETY: each view is zero, or an inline one of a valid array, or points at a copy of
            // a valid array's text.
            return Ok(Arc::new(unsafe {
                StringViewArray::new_unchecked(views, buffers.to_vec().into(), nulls)
            }));
        }
        (DataType::Boolean, _) => {
            return Ok(Arc::new(BooleanArray::new(
                rows.map(|row| row[0] != 0).collect(),
                nulls,
            )));
        }
        (_, Some(1)) => Buffer::from_vec(rows.map(|row| row[0] as u8).collect()),
        (_, Some(2)) => Buffer::from_vec(rows.map(|row| row[0] as u16).collect()),
        (_, Some(4)) => Buffer::from_vec(rows.map(|row| row[0] as u32).collect()),
        (_, Some(8)) => Buffer::from_vec(rows.map(|row| row[0]).collect()),
        _ => Buffer::from_vec(rows.map(wide).collect()),
    };
    Ok(make_array(
        ArrayData::builder(data_type.clone())
            .len(count)
            .add_buffer(values)
            .nulls(nulls)
            .build()?,
    ))
}
