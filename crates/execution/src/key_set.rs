//! The keys that one side of a join has, in a form that scans of the other side can test quickly.

use std::hash::BuildHasher;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray},
    buffer::BooleanBuffer,
    datatypes::{DataType, Decimal128Type},
};
use fatwood_formats::{Comparison, Predicate, Value};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::keys::{Bitmap, integers, is_integer};

/// Up to this many keys are listed to formats. Of more keys, formats get only the range.
const LISTED_KEYS: usize = 256;
/// With this many bits for each key, about one in 200 other keys passes.
const BLOOM_BITS_PER_KEY: usize = 16;
/// The smallest Bloom filter. It fits the nearest cache, and with few keys lets next to nothing
/// else pass.
const MIN_WORDS: usize = 2048;

/// The keys of a runtime filter. Every key passes its test, and a few other values may.
#[derive(Serialize, Deserialize)]
pub struct KeySet {
    members: Members,
    /// All keys, or else the least and the greatest.
    outline: Vec<Value>,
    /// Whether `outline` has all keys.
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

    /// The set of `keys`, which must have no nulls.
    pub fn new(keys: &ArrayRef) -> Self {
        let bitmap = if is_integer(keys.data_type()) {
            integers(keys, Bitmap::of)
        } else {
            None
        };
        let members = match bitmap {
            Some(bitmap) => Members::Exact(bitmap),
            None => Members::Bloom(bloom_filter(keys)),
        };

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

    /// How many keys the set has, unless other values may pass as well.
    pub fn exact_count(&self) -> Option<usize> {
        if let Members::Exact(bitmap) = &self.members {
            Some(bitmap.len())
        } else {
            None
        }
    }

    /// Whether each value of `column` may be a key. The result is never null.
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
        let passes = match column.nulls() {
            Some(nulls) => &passes & nulls.inner(),
            None => passes,
        };
        BooleanArray::new(passes, None)
    }

    /// A predicate on `column` that every key passes, by which a format can prune.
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

/// The words of a Bloom filter that has `keys`.
fn bloom_filter(keys: &ArrayRef) -> Vec<u64> {
    let length = (keys.len() * BLOOM_BITS_PER_KEY / 64)
        .next_power_of_two()
        .max(MIN_WORDS);
    let mut words = vec![0; length];
    for hash in hashes(keys) {
        let (word, bits) = place(hash, words.len());
        words[word] |= bits;
    }
    words
}

fn hashes(column: &ArrayRef) -> Vec<u64> {
    let state = FixedState::default();
    if let Some(texts) = column.as_string_view_opt() {
        texts
            .bytes_iter()
            .map(|text| state.hash_one(text))
            .collect()
    } else if let Some(decimals) = column.as_primitive_opt::<Decimal128Type>() {
        decimals
            .values()
            .iter()
            .map(|digits| state.hash_one(digits))
            .collect()
    } else {
        integers(column, |values| {
            values.iter().map(|value| state.hash_one(value)).collect()
        })
    }
}

/// The word of a Bloom filter that `hash` falls in, and the bits that it sets there. The number of
/// `words` is a power of two.
fn place(hash: u64, words: usize) -> (usize, u64) {
    // The low 24 bits choose the four bits, six for each, and those above choose the word.
    let word = (hash >> 24) as usize & (words - 1);
    let bits = (0..4).fold(0, |bits, part| bits | (1 << ((hash >> (6 * part)) & 63)));
    (word, bits)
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
    if let Some(texts) = keys.as_string_view_opt() {
        by(keys.len(), |&row| texts.value(row))
    } else if let Some(decimals) = keys.as_primitive_opt::<Decimal128Type>() {
        by(keys.len(), |&row| decimals.value(row))
    } else {
        integers(keys, |values| by(values.len(), |&row| values[row]))
    }
}
