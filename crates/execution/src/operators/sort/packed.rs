//! Sorts rows by packing as much of their keys as fits into one integer for each row.
//!
//! A key takes only as many bits as the range of its values needs, so most orders fit whole. Rows that
//! the integers leave tied are sorted by their whole keys.

use std::ops::{BitOr, Range, Shl, Shr};

use arrow::{
    array::{Array, ArrayRef, AsArray, UInt32Array},
    compute::SortOptions,
};
use datafusion_common::Result;
use fatwood_functions::semantics::Prefixes;

use crate::{
    batches::BATCH_ROWS,
    keys::{KeyTable, Keys, Scratch},
};

/// Long texts are replaced by their ranks only if each comes in so many rows, on average.
const MIN_ROWS_PER_TEXT: usize = 4;

/// Rows in the order of their packed keys.
pub(super) struct Presorted {
    pub positions: Vec<u32>,
    /// The runs of `positions` that may still be out of order. Each ascends.
    pub ties: Vec<Range<usize>>,
}

/// One key of each row, as a number that ascends in the order of the sort.
struct Codes {
    codes: Vec<u64>,
    /// How many bits the greatest code has.
    bits: u32,
    /// Whether rows with equal codes have equal keys.
    are_exact: bool,
}

/// An integer that holds a row's codes, and below them its position.
trait Word:
    Copy + Ord + From<u64> + BitOr<Output = Self> + Shl<u32, Output = Self> + Shr<u32, Output = Self>
{
    fn low_bits(self) -> u32;
}

impl Word for u64 {
    fn low_bits(self) -> u32 {
        self as u32
    }
}

impl Word for u128 {
    fn low_bits(self) -> u32 {
        self as u32
    }
}

/// Sorts the rows of `keys`, of which there is at least one. Rows that tie keep their order.
pub(super) fn presort(keys: &[ArrayRef], options: &[SortOptions]) -> Result<Presorted> {
    let rows = keys[0].len();
    let position_bits = bits_of(rows as u64);
    let mut packed: Vec<Codes> = Vec::new();
    let mut bits = position_bits;
    let mut is_exact = true;
    for (key, &options) in keys.iter().zip(options) {
        if !is_exact || bits == u128::BITS {
            is_exact = false;
            break;
        }
        let codes = Codes::of(key, options)?.cut_to(u128::BITS - bits);
        bits += codes.bits;
        is_exact = codes.are_exact;
        packed.push(codes);
    }
    Ok(if bits <= u64::BITS {
        sort_as::<u64>(packed, position_bits, is_exact)
    } else {
        sort_as::<u128>(packed, position_bits, is_exact)
    })
}

fn sort_as<W: Word>(packed: Vec<Codes>, position_bits: u32, is_exact: bool) -> Presorted {
    let rows = packed[0].codes.len() as u64;
    let mut words: Vec<W> = (0..rows).map(W::from).collect();
    let mut shift = position_bits;
    for Codes { codes, bits, .. } in packed.into_iter().rev().filter(|codes| codes.bits > 0) {
        for (word, code) in words.iter_mut().zip(codes) {
            *word = *word | W::from(code) << shift;
        }
        shift += bits;
    }
    words.sort_unstable();

    let mut ties = Vec::new();
    if !is_exact {
        let mut start = 0;
        for run in words.chunk_by(|&a, &b| a >> position_bits == b >> position_bits) {
            if run.len() > 1 {
                ties.push(start..start + run.len());
            }
            start += run.len();
        }
    }
    let mask = !(u64::MAX << position_bits) as u32;
    Presorted {
        positions: words
            .into_iter()
            .map(|word| word.low_bits() & mask)
            .collect(),
        ties,
    }
}

impl Codes {
    fn of(key: &ArrayRef, options: SortOptions) -> Result<Self> {
        let Prefixes {
            words: mut codes,
            mut are_exact,
        } = prefixes(key)?;
        if options.descending {
            for code in &mut codes {
                *code = !*code;
            }
        }

        // A null may have any value, which must not widen the range.
        let nulls = key.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let null_rows: Vec<usize> = nulls
            .iter()
            .flat_map(|nulls| Vec::from_iter((!nulls.inner()).set_indices()))
            .collect();
        if let Some(nulls) = &nulls {
            let valid_code = nulls.valid_indices().next().map_or(0, |row| codes[row]);
            for &row in &null_rows {
                codes[row] = valid_code;
            }
        }
        let min = codes.iter().copied().min().unwrap_or(0);
        let mut max = codes.iter().copied().max().unwrap_or(0) - min;

        // The nulls need a code of their own. If all codes are taken, they share the one at their end.
        let mut offset = 0;
        if nulls.is_some() {
            are_exact &= max < u64::MAX;
            offset = u64::from(options.nulls_first && max < u64::MAX);
            max = max.saturating_add(1);
        }
        for code in &mut codes {
            *code = *code - min + offset;
        }
        for row in null_rows {
            codes[row] = if options.nulls_first { 0 } else { max };
        }
        Ok(Self {
            codes,
            bits: bits_of(max),
            are_exact,
        })
    }

    /// Drops the low bits of each code, if it has more than `room`, which is at least 1.
    fn cut_to(mut self, room: u32) -> Self {
        if self.bits > room {
            for code in &mut self.codes {
                *code >>= self.bits - room;
            }
            self.bits = room;
            self.are_exact = false;
        }
        self
    }
}

fn prefixes(key: &ArrayRef) -> Result<Prefixes> {
    let prefixes = Prefixes::of(key);
    if !prefixes.are_exact
        && key.as_string_view_opt().is_some()
        && let Some(words) = ranks(key)?
    {
        return Ok(Prefixes {
            words,
            are_exact: true,
        });
    }
    Ok(prefixes)
}

/// For each of `texts`, how many different ones are less. `None` if too few of them repeat.
fn ranks(texts: &ArrayRef) -> Result<Option<Vec<u64>>> {
    let mut table = KeyTable::new(&[texts.data_type().clone()], 0)?;
    let mut scratch = Scratch::default();
    let mut batch_ids = Vec::new();
    let mut ids = Vec::with_capacity(texts.len());
    for start in (0..texts.len()).step_by(BATCH_ROWS) {
        let rows = BATCH_ROWS.min(texts.len() - start);
        let keys = Keys {
            columns: &[texts.slice(start, rows)],
            rows,
        };
        table.insert(keys, &mut scratch, &mut batch_ids)?;
        if table.len() * MIN_ROWS_PER_TEXT > texts.len() {
            return Ok(None);
        }
        ids.extend(batch_ids.iter().map(|&id| id as u64));
    }

    let distinct = table.take()?.remove(0);
    let order: UInt32Array = arrow::compute::sort_to_indices(&distinct, None, None)?;
    let mut rank_of = vec![0; order.len()];
    for (rank, &id) in order.values().iter().enumerate() {
        rank_of[id as usize] = rank as u64;
    }
    for id in &mut ids {
        *id = rank_of[*id as usize];
    }
    Ok(Some(ids))
}

fn bits_of(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        Decimal128Array, Float64Array, Int64Array, StringViewArray, make_comparator,
    };
    use fastrand::Rng;

    use super::*;

    /// A column with some nulls, of a type and a range that `random` chooses.
    fn random_key(random: &mut Rng, rows: usize) -> ArrayRef {
        let choices = random.usize(1..=6);
        let kind = random.u8(..4);
        let picks = (0..rows).map(|_| (random.u8(..8) > 0).then(|| random.usize(..choices)));
        match kind {
            0 => {
                Arc::new(Int64Array::from_iter(picks.map(|pick| {
                    Some([0, 1, -5, 1 << 40, i64::MAX, i64::MIN][pick?])
                })))
            }
            1 => Arc::new(Float64Array::from_iter(picks.map(|pick| {
                Some([0.0, -1.5, 2e300, f64::NAN, -0.0, f64::NEG_INFINITY][pick?])
            }))),
            2 => Arc::new(Decimal128Array::from_iter(picks.map(|pick| {
                Some([3, -3, 1 << 70, 1 << 71, -1 << 70, -1 << 71][pick?])
            }))),
            _ => {
                let texts = [
                    "",
                    "a",
                    "a\0",
                    "a long text, 2",
                    "a long text, 1",
                    "a long t",
                ];
                Arc::new(StringViewArray::from_iter(
                    picks.map(|pick| Some(texts[pick?])),
                ))
            }
        }
    }

    #[test]
    fn rows_are_in_order_but_within_the_ties() {
        for seed in 0..300 {
            let mut random = Rng::with_seed(seed);
            let rows = random.usize(1..80);
            let keys =
                Vec::from_iter((0..random.usize(1..5)).map(|_| random_key(&mut random, rows)));
            let options = Vec::from_iter(
                keys.iter()
                    .map(|_| SortOptions::new(random.bool(), random.bool())),
            );
            let comparators = keys
                .iter()
                .zip(&options)
                .map(|(key, &options)| make_comparator(key, key, options).unwrap());
            let comparators = Vec::from_iter(comparators);
            let sort = |positions: &mut [u32]| {
                positions.sort_by(|&a, &b| {
                    let mut orders = comparators
                        .iter()
                        .map(|compare| compare(a as usize, b as usize));
                    orders
                        .find(|order| order.is_ne())
                        .unwrap_or(std::cmp::Ordering::Equal)
                });
            };

            let Presorted {
                mut positions,
                ties,
            } = presort(&keys, &options).unwrap();
            for tie in ties {
                sort(&mut positions[tie]);
            }
            let mut expected = Vec::from_iter(0..rows as u32);
            sort(&mut expected);
            assert_eq!(positions, expected, "seed {seed}");
        }
    }
}
