//! The keys that one side of a join has, in a form that scans of the other side can test quickly.

use std::hash::BuildHasher;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array},
    buffer::BooleanBuffer,
    compute::{concat, filter, is_not_null},
    datatypes::{DataType, Decimal128Type},
};
use datafusion_common::Result;
use fatwood_formats::{Comparison, Predicate, Value};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::{
    batches::Batches,
    context::TaskContext,
    keys::{Bitmap, integers, is_integer},
    team::{Team, set_bits},
};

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

    pub fn empty(data_type: &DataType) -> Self {
        Self::new(&new_empty_array(data_type), &Team::alone())
    }

    /// The set of the values that are not null in the only column of `rows`, which has this type.
    pub fn build(rows: Batches, data_type: &DataType, context: &TaskContext) -> Result<Self> {
        Team::build(context, |team| {
            let mut parts = vec![new_empty_array(data_type)];
            for batch in rows {
                let part = batch?.column(0).clone();
                parts.push(if part.null_count() > 0 {
                    filter(&part, &is_not_null(&part)?)?
                } else {
                    part
                });
            }
            let keys = concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?;
            Ok(Self::new(&keys, team))
        })
    }

    /// The set of `keys`, which must have no nulls.
    fn new(keys: &ArrayRef, team: &Team) -> Self {
        let bitmap = if is_integer(keys.data_type()) {
            integers(keys, |values| Bitmap::of(values, team))
        } else {
            None
        };
        let members = match bitmap {
            Some(bitmap) => Members::Exact(bitmap),
            None => Members::Bloom(bloom_filter(keys, team)),
        };

        let is_listed = keys.len() <= LISTED_KEYS;
        let rows = if is_listed {
            (0..keys.len()).collect()
        } else {
            extremes(keys, team)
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
fn bloom_filter(keys: &ArrayRef, team: &Team) -> Vec<u64> {
    let length = (keys.len() * BLOOM_BITS_PER_KEY / 64)
        .next_power_of_two()
        .max(MIN_WORDS);
    let mut all_hashes = vec![0; keys.len()];
    team.fill(&mut all_hashes, |range, part| {
        part.copy_from_slice(&hashes(&keys.slice(range.start, range.len())));
    });
    let mut words = vec![0; length];
    set_bits(&mut words, keys.len(), team, |row| {
        place(all_hashes[row], length)
    });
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
fn extremes(keys: &ArrayRef, team: &Team) -> Vec<usize> {
    let rows = keys.len();
    if let Some(texts) = keys.as_string_view_opt() {
        extremes_by(rows, team, |&row| texts.value(row))
    } else if let Some(decimals) = keys.as_primitive_opt::<Decimal128Type>() {
        extremes_by(rows, team, |&row| decimals.value(row))
    } else {
        integers(keys, |values| extremes_by(rows, team, |&row| values[row]))
    }
}

/// Those of so many `rows` whose `key` is the least and the greatest.
fn extremes_by<K: Ord>(rows: usize, team: &Team, key: impl Fn(&usize) -> K + Sync) -> Vec<usize> {
    let of_parts = team.over_ranges(rows, |range| {
        [range.clone().min_by_key(&key), range.max_by_key(&key)]
    });
    let candidates = of_parts.into_iter().flatten().flatten();
    let both = [
        candidates.clone().min_by_key(&key),
        candidates.max_by_key(&key),
    ];
    both.into_iter().flatten().collect()
}
