//! Values as a page or a dictionary stores them plainly, from which any can be picked.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, PrimitiveArray, StringViewArray, builder::make_view, make_array, types::*,
};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::{basic::Type, schema::types::ColumnDescriptor};

/// Which values to take.
#[derive(Clone)]
pub(super) enum Picks<'a> {
    /// The values at consecutive positions.
    Run(Range<usize>),
    /// The values at the listed positions, which count from the first field.
    Each(usize, &'a [u32]),
}

/// How a column's bytes become its type.
#[derive(Clone)]
pub(super) struct Layout {
    pub data_type: DataType,
    stored: Type,
    /// The bytes that each value takes, or 0 for booleans and text.
    width: usize,
}

/// Values in Parquet's plain encoding, which have been checked and not yet decoded.
pub(super) struct Plain {
    bytes: Bytes,
    /// The offset of each text, and of the one that would follow the last. A text has its length in
    /// the four bytes before it. Empty for other types.
    starts: Vec<u32>,
}

impl Picks<'_> {
    /// What `convert` makes of each picked item of `all`.
    #[inline]
    pub fn of<S, T>(&self, all: &[S], convert: impl Fn(&S) -> T) -> Vec<T> {
        match self {
            Self::Run(run) => all[run.clone()].iter().map(convert).collect(),
            Self::Each(first, rows) => {
                let all = &all[*first..];
                rows.iter()
                    .map(|&row| convert(&all[row as usize]))
                    .collect()
            }
        }
    }

    /// What `value` gives for each picked position.
    #[inline]
    fn map<T>(&self, value: impl Fn(usize) -> T) -> Vec<T> {
        match self {
            Self::Run(run) => run.clone().map(value).collect(),
            Self::Each(first, rows) => rows
                .iter()
                .map(|&row| value(first + row as usize))
                .collect(),
        }
    }
}

impl Layout {
    /// The layout of a column that is read as `data_type`. `None` if our decoder does not cover it.
    pub fn new(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let width = match (column.physical_type(), data_type) {
            (Type::BOOLEAN, Boolean) | (Type::BYTE_ARRAY, Utf8View) => 0,
            (Type::INT32, Int8 | Int16 | Int32 | UInt32 | Date32 | Decimal128(..))
            | (Type::FLOAT, Float32) => 4,
            (Type::INT64, Int64 | UInt64 | Timestamp(..) | Time64(_) | Decimal128(..))
            | (Type::DOUBLE, Float64) => 8,
            (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..))
                if (1..=16).contains(&column.type_length()) =>
            {
                column.type_length() as usize
            }
            _ => return None,
        };
        Some(Self {
            data_type: data_type.clone(),
            stored: column.physical_type(),
            width,
        })
    }

    /// Whether a stored value is as quick to read as a decoded one.
    pub fn is_native(&self) -> bool {
        matches!(
            self.stored,
            Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE
        )
    }
}

impl Plain {
    /// Checks the first `count` values in `bytes`. `None` unless there are so many valid ones.
    pub fn new(layout: &Layout, bytes: Bytes, count: usize) -> Option<Self> {
        match layout.stored {
            Type::BYTE_ARRAY => Some(Self {
                starts: starts_of_texts(&bytes, count)?,
                bytes,
            }),
            Type::BOOLEAN => None,
            _ => (count * layout.width <= bytes.len()).then(|| Self {
                bytes,
                starts: Vec::new(),
            }),
        }
    }

    /// Decodes the picked values into an array. `nulls` has a bit for each of them.
    pub fn pick(
        &self,
        layout: &Layout,
        picks: &Picks,
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        let fours = self.bytes.as_chunks::<4>().0;
        let eights = self.bytes.as_chunks::<8>().0;
        let wanted = &layout.data_type;
        let int32 = |bytes: &[u8; 4]| i32::from_le_bytes(*bytes);
        let int64 = |bytes: &[u8; 8]| i64::from_le_bytes(*bytes);

        match (layout.stored, wanted) {
            (Type::BYTE_ARRAY, _) => Some(self.texts(picks, nulls)),
            (stored, DataType::Decimal128(..)) => {
                let digits = match stored {
                    Type::INT32 => picks.of(fours, |bytes| int32(bytes).into()),
                    Type::INT64 => picks.of(eights, |bytes| int64(bytes).into()),
                    _ => picks.map(|at| {
                        signed_big_endian(&self.bytes[at * layout.width..][..layout.width])
                    }),
                };
                array_of::<Decimal128Type>(digits, nulls, wanted)
            }
            (_, DataType::Int8) => {
                array_of::<Int8Type>(picks.of(fours, |bytes| int32(bytes) as i8), nulls, wanted)
            }
            (_, DataType::Int16) => {
                array_of::<Int16Type>(picks.of(fours, |bytes| int32(bytes) as i16), nulls, wanted)
            }
            (Type::INT32 | Type::FLOAT, _) => {
                array_of::<Int32Type>(picks.of(fours, int32), nulls, wanted)
            }
            _ => array_of::<Int64Type>(picks.of(eights, int64), nulls, wanted),
        }
    }

    /// The picked texts, as views that share these bytes.
    fn texts(&self, picks: &Picks, nulls: Option<NullBuffer>) -> ArrayRef {
        let bytes = &self.bytes[..];
        let starts = &self.starts[..];
        let views = picks.map(|at| {
            let start = starts[at] as usize;
            let length = (starts[at + 1] - 4 - starts[at]) as usize;
            match bytes[start - 4..]
                .first_chunk()
                .map(|head| u128::from_le_bytes(*head))
            {
                // A text with its length before it is how a view starts. A view holds up to 12
                // bytes itself, and otherwise the first four and the text's offset.
                Some(head) if length <= 12 => head & (u128::MAX >> (96 - 8 * length)),
                Some(head) => u128::from(head as u64) | (start as u128) << 96,
                None => make_view(&bytes[start..start + length], 0, start as u32),
            }
        });

        let is_inline = views
            .iter()
            .fold(true, |is_inline, view| is_inline & (*view as u32 <= 12));
        let buffers = if is_inline {
            Vec::new()
        } else {
            vec![Buffer::from(self.bytes.clone())]
        };
        assert!(
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.len() == views.len())
        );
        // SAFETY: each view is of one of the texts that `starts_of_texts` found to be in the
        // buffer, and valid UTF-8.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) })
    }
}

/// An array of the type `wanted`, whose values have the same bits as `values`.
fn array_of<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    wanted: &DataType,
) -> Option<ArrayRef> {
    let array = PrimitiveArray::<T>::new(values.into(), nulls);
    if T::DATA_TYPE == *wanted {
        return Some(Arc::new(array));
    }
    let builder = arrow_array::Array::into_data(array).into_builder();
    builder
        .data_type(wanted.clone())
        .build()
        .ok()
        .map(make_array)
}

/// The number that 1 to 16 bytes hold in two's complement, the most significant first.
#[inline]
fn signed_big_endian(bytes: &[u8]) -> i128 {
    bytes[1..]
        .iter()
        .fold(i128::from(bytes[0] as i8), |sum, &byte| {
            sum << 8 | i128::from(byte)
        })
}

/// The offsets for [`Plain::starts`]. `None` unless `bytes` holds `count` texts of valid UTF-8.
fn starts_of_texts(bytes: &[u8], count: usize) -> Option<Vec<u32>> {
    if i32::try_from(bytes.len()).is_err() || count > bytes.len() / 4 {
        return None;
    }

    let mut starts = Vec::with_capacity(count + 1);
    let mut end = 0;
    let mut length_bits = 0;
    for _ in 0..count {
        let length = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?);
        starts.push(end as u32 + 4);
        end += 4 + length as usize;
        length_bits |= length;
    }
    let all = bytes.get(..end)?;
    starts.push(end as u32 + 4);

    let is_text = |bytes| simdutf8::basic::from_utf8(bytes).is_ok();
    // Short lengths are ASCII, so one check then does for all.
    let is_valid = if length_bits < 128 {
        is_text(all)
    } else {
        starts
            .windows(2)
            .all(|pair| is_text(&all[pair[0] as usize..pair[1] as usize - 4]))
    };
    is_valid.then_some(starts)
}
