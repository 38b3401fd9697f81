//! Bitmaps, which count distinct integers exactly. The integers are divided into buckets of 32,768, and
//! each bucket has a bitmap with a bit for each of them.

use arrow::datatypes::DataType::Int64;
use serde::{Deserialize, Serialize};

use super::{
    Entry,
    fold::{Checked, Fold, fixed},
};

const BYTES: usize = 4096;
const BITS: i64 = BYTES as i64 * 8;

pub(super) const ALL: &[Entry] = &[
    ("bitmap_bucket_number", "int", |f| {
        f.kernel(Int64, |call| {
            call.each(|value: i64| match value {
                1.. => 1 + (value - 1) / BITS,
                _ => value / BITS,
            })
        })
    }),
    ("bitmap_bit_position", "int", |f| {
        f.kernel(Int64, |call| {
            call.each(|value: i64| match value {
                1.. => (value - 1) % BITS,
                _ => -(value % BITS),
            })
        })
    }),
    ("bitmap_count", "bytes", |f| {
        f.kernel(Int64, |call| {
            call.each(|bitmap: &[u8]| {
                let counts = bitmap.iter().map(|byte| i64::from(byte.count_ones()));
                counts.sum::<i64>()
            })
        })
    }),
];

pub(super) const AGGREGATES: &[Entry] = &[
    ("bitmap_construct_agg", "int", |f| {
        Ok(f.fold(Bitmap::Positions, [f.arg(0)]))
    }),
    ("bitmap_or_agg", "bytes", |f| {
        Ok(f.fold(Bitmap::Union, [f.arg(0)]))
    }),
    ("bitmap_and_agg", "bytes", |f| {
        Ok(f.fold(Bitmap::Intersection, [f.arg(0)]))
    }),
];

/// Which bits an aggregate sets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Bitmap {
    /// The bit at each row's position.
    Positions,
    /// The bits that any row's bitmap has.
    Union,
    /// The bits that every row's bitmap has.
    Intersection,
}

impl Fold for Bitmap {
    /// The start of the bitmap. All its other bytes are 0.
    type State = Vec<u8>;

    fn start(&self) -> Vec<u8> {
        match self {
            Self::Intersection => vec![u8::MAX; BYTES],
            _ => Vec::new(),
        }
    }

    fn add(&self, state: &mut Vec<u8>, arguments: &[&[u8]]) -> Checked {
        if *self != Self::Positions {
            return self.merge(state, arguments[0]);
        }
        let position = i64::from_le_bytes(fixed(arguments[0]));
        if !(0..BITS).contains(&position) {
            return Err(format!(
                "a position is from 0 to 32767, not {position}; bitmap_bit_position gives one"
            ));
        }
        let byte = position as usize / 8;
        state.resize(state.len().max(byte + 1), 0);
        state[byte] |= 1 << (position % 8);
        Ok(())
    }

    fn merge(&self, state: &mut Vec<u8>, other: &[u8]) -> Checked {
        if *self == Self::Intersection {
            state.truncate(other.len());
            for (own, others) in state.iter_mut().zip(other) {
                *own &= others;
            }
        } else {
            state.resize(other.len().clamp(state.len(), BYTES), 0);
            for (own, others) in state.iter_mut().zip(other) {
                *own |= others;
            }
        }
        Ok(())
    }

    fn encode(&self, state: &mut Vec<u8>) -> Checked<Vec<u8>> {
        Ok(state.clone())
    }

    fn finish(&self, state: &mut Vec<u8>) -> Checked<Vec<u8>> {
        let mut whole = state.clone();
        whole.resize(BYTES, 0);
        Ok(whole)
    }

    fn size(state: &Vec<u8>) -> usize {
        state.capacity()
    }
}
