//! The keys that one side of a join has, in a form that scans of the other side can test quickly.

use std::hash::BuildHasher;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray},
    buffer::BooleanBuffer,
    datatypes::{DataType, Decimal128Type},
};
use fatwood_formats::{Comparison, Predicate, Value};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::operators::{Bitmap, integers, is_integer};

/// Up to this many keys are listed to formats. Of more, they get the range.
const LISTED_KEYS: usize = 256;
/// About one in 200 other keys passes.
const BLOOM_BITS_PER_KEY: usize = 16;
/// So much fits the nearest cache, and with few keys lets next to nothing else pass.
const FEWEST_WORDS: usize = 2048;

#[derive(Serialize, Deserialize)]
pub(crate) struct KeySet {
    members: Members,
    /// All keys, or else the least and the greatest.
    outline: Vec<Value>,
    is_listed: bool,
}

#[derive(Serialize, Deserialize)]
enum Members {
    Exact(Bitmap),
    /// Each key sets four bits of one word.
    Bloom(Vec<u64>),
}

impl KeySet {
    pub fn supports(data_type: &DataType) -> bool {
        is_integer(data_type) || matches!(data_type, DataType::Utf8View | DataType::Decimal128(..))
    }

    /// `keys` has no nulls.
    pub fn new(keys: &ArrayRef) -> Self {
        let bitmap = is_integer(keys.data_type())
            .then(|| integers(keys, Bitmap::of))
            .flatten();
        let members = bitmap.map(Members::Exact).unwrap_or_else(|| {
            let mut words = vec![
                0;
                (keys.len() * BLOOM_BITS_PER_KEY / 64)
                    .next_power_of_two()
                    .max(FEWEST_WORDS)
            ];
            for hash in hashes(keys) {
                let (word, bits) = place(hash, words.len());
                words[word] |= bits;
            }
            Members::Bloom(words)
        });
        let is_listed = keys.len() <= LISTED_KEYS;
        let rows = if is_listed {
            (0..keys.len()).collect()
        } else {
            extremes(keys)
        };
        let outline = rows
            .into_iter()
            .map(|row| Value::from_array(keys, row))
            .collect::<Option<_>>();
        Self {
            members,
            is_listed: is_listed && outline.is_some(),
            outline: outline.unwrap_or_default(),
        }
    }

    /// How many keys it has, unless other values may pass as well.
    pub fn exact_count(&self) -> Option<usize> {
        if let Members::Exact(bitmap) = &self.members {
            Some(bitmap.len())
        } else {
            None
        }
    }

    /// True for each key of the set, and never null.
    pub fn test(&self, column: &ArrayRef) -> BooleanArray {
        let passes = match &self.members {
            Members::Exact(bitmap) => integers(column, |values| {
                BooleanBuffer::collect_bool(values.len(), |row| bitmap.contains(values[row]))
            }),
            Members::Bloom(words) => {
                let hashes = hashes(column);
                BooleanBuffer::collect_bool(hashes.len(), |row| {
                    let (word, bits) = place(hashes[row], words.len());
                    words[word] & bits == bits
                })
            }
        };
        BooleanArray::new(
            column
                .nulls()
                .map_or_else(|| passes.clone(), |nulls| &passes & nulls.inner()),
            None,
        )
    }

    /// One that every key passes.
    pub fn predicate(&self, column: &str) -> Option<Predicate> {
        let compare = |comparison, value: &Value| {
            Predicate::Compare(column.to_owned(), comparison, value.clone())
        };
        match &self.outline[..] {
            all if self.is_listed => Some(Predicate::In(column.to_owned(), all.to_vec())),
            [min, max] => Some(Predicate::And(vec![
                compare(Comparison::GreaterOrEqual, min),
                compare(Comparison::LessOrEqual, max),
            ])),
            _ => None,
        }
    }
}

fn hashes(column: &ArrayRef) -> Vec<u64> {
    let state = FixedState::default();
    match (
        column.as_string_view_opt(),
        column.as_primitive_opt::<Decimal128Type>(),
    ) {
        (Some(texts), _) => texts
            .bytes_iter()
            .map(|text| state.hash_one(text))
            .collect(),
        (_, Some(decimals)) => decimals
            .values()
            .iter()
            .map(|digits| state.hash_one(digits))
            .collect(),
        _ => integers(column, |values| {
            values.iter().map(|value| state.hash_one(value)).collect()
        }),
    }
}

fn place(hash: u64, words: usize) -> (usize, u64) {
    (
        (hash >> 24) as usize & (words - 1),
        (0..4).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63)),
    )
}

/// The rows of the least and of the greatest key.
fn extremes(keys: &ArrayRef) -> Vec<usize> {
    fn by<K: Ord>(rows: usize, key: impl Fn(&usize) -> K) -> Vec<usize> {
        (0..rows)
            .min_by_key(&key)
            .into_iter()
            .chain((0..rows).max_by_key(&key))
            .collect()
    }
    match (
        keys.as_string_view_opt(),
        keys.as_primitive_opt::<Decimal128Type>(),
    ) {
        (Some(texts), _) => by(keys.len(), |&row| texts.value(row)),
        (_, Some(decimals)) => by(keys.len(), |&row| decimals.value(row)),
        _ => integers(keys, |values| by(values.len(), |&row| values[row])),
    }
}
