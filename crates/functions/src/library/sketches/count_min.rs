//! `count_min_sketch`, byte for byte as Spark's `CountMinSketch` is stored.
//!
//! The sketch is a table of counters. Each of its rows hashes a value to one of its counters, and the
//! least of those bounds how often the value has come.

use arrow::datatypes::DataType::{Binary, Int64};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold, fixed},
        hashes::murmur3_of,
        java_random::{Bits, Congruential},
    },
    semantics::Typed,
    types::STRING,
};

const VERSION: u32 = 1;
const MAX_COUNTERS: usize = 1 << 24;
/// A prime, which is also the mask of a hash.
const MODULUS: i64 = i32::MAX as i64;

/// `count_min_sketch(value, error, confidence, seed)`.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let has_integers = f.type_of(0).is_integer();
    let values = match f.type_of(0) {
        STRING | Binary => f.arg(0),
        _ if has_integers => f.arg(0).cast(&Int64)?,
        _ => return f.refuse("takes integers, text or bytes"),
    };
    let (error, confidence) = (f.literal_double(1)?, f.literal_double(2)?);
    if !(error > 0.0 && confidence > 0.0 && confidence < 1.0) {
        return f.refuse("takes an error above 0, and a confidence between 0 and 1");
    }
    let width = ((2.0 / error).ceil() as usize).max(1);
    let depth = (-(-confidence).ln_1p() / 2_f64.ln()).ceil() as usize;
    if width.saturating_mul(depth) > MAX_COUNTERS {
        return f.refuse("would need over 16,777,216 counters; allow a larger error");
    }

    // Spark keeps the low half of a long seed.
    let mut random = Congruential::new((f.literal_integer(3)? as i32).into());
    let factors = std::iter::repeat_with(|| i64::from(random.next(31)));
    let fold = CountMin {
        has_integers,
        width,
        factors: factors
            .filter(|&factor| factor < MODULUS)
            .take(depth)
            .collect(),
    };
    Ok(f.fold(fold, [values]))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CountMin {
    has_integers: bool,
    /// The number of counters in a row.
    width: usize,
    /// What each row multiplies an integer by.
    factors: Vec<i64>,
}

struct Counters {
    total: u64,
    /// The rows, one after another.
    table: Vec<u64>,
}

impl Fold for CountMin {
    type State = Counters;

    fn start(&self) -> Counters {
        Counters {
            total: 0,
            table: Vec::new(),
        }
    }

    fn add(&self, state: &mut Counters, arguments: &[&[u8]]) -> Checked {
        state.total += 1;
        state.table.resize(self.width * self.factors.len(), 0);
        let rows = state.table.chunks_mut(self.width);
        if self.has_integers {
            let value = i64::from_le_bytes(fixed(arguments[0]));
            for (row, factor) in rows.zip(&self.factors) {
                let product = factor.wrapping_mul(value);
                let hash = product.wrapping_add(product >> 32) & MODULUS;
                row[hash as usize % self.width] += 1;
            }
        } else {
            let mut hash = murmur3_of(0, arguments[0]);
            let step = murmur3_of(hash, arguments[0]);
            for row in rows {
                row[(hash as i32).unsigned_abs() as usize % self.width] += 1;
                hash = hash.wrapping_add(step);
            }
        }
        Ok(())
    }

    /// A partial state has only the counters that are not 0, each after its position.
    fn merge(&self, state: &mut Counters, other: &[u8]) -> Checked {
        let (words, _) = other.as_chunks();
        state.total += u64::from_le_bytes(words[0]);
        state.table.resize(self.width * self.factors.len(), 0);
        for pair in words[1..].as_chunks::<2>().0 {
            let [position, count] = pair.map(u64::from_le_bytes);
            state.table[position as usize] += count;
        }
        Ok(())
    }

    fn encode(&self, state: &mut Counters) -> Checked<Vec<u8>> {
        let mut bytes = state.total.to_le_bytes().to_vec();
        for (position, &count) in state.table.iter().enumerate() {
            if count > 0 {
                bytes.extend((position as u64).to_le_bytes());
                bytes.extend(count.to_le_bytes());
            }
        }
        Ok(bytes)
    }

    fn finish(&self, state: &mut Counters) -> Checked<Vec<u8>> {
        state.table.resize(self.width * self.factors.len(), 0);
        let mut bytes = VERSION.to_be_bytes().to_vec();
        bytes.extend(state.total.to_be_bytes());
        bytes.extend((self.factors.len() as u32).to_be_bytes());
        bytes.extend((self.width as u32).to_be_bytes());
        bytes.extend(self.factors.iter().flat_map(|factor| factor.to_be_bytes()));
        bytes.extend(state.table.iter().flat_map(|count| count.to_be_bytes()));
        Ok(bytes)
    }

    fn size(state: &Counters) -> usize {
        size_of_val(&state.table[..])
    }
}
