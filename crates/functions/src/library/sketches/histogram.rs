//! `histogram_numeric`, the streaming histogram of Ben-Haim and Tom-Tov. Each value becomes a bin, and
//! when there are too many the two nearest are joined.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Float64Array},
    compute::cast,
    datatypes::DataType::{self, *},
};
use datafusion_common::Result as Computed;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold, fixed},
        java_random::{Bits, Congruential},
    },
    semantics::{Call, Kernel, Typed, list, retyped, structs},
    types::{STRING, array_of, items, struct_of},
};

/// Spark's seed for choosing among pairs of bins that are equally near.
const SEED: i64 = 31183;

/// `histogram_numeric(value, bins)`: an array of each bin's middle `x` and count `y`, or null for no values.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let max_bins = f.integer_within(1, 2..=i32::MAX.into())?.unwrap_or(2);
    let given = match f.type_of(0) {
        Null | STRING => f.arg(0).cast(&Float64)?,
        _ => f.arg(0).in_micros()?,
    };
    let counted_type = match f.interval_range(0) {
        Some(range) => range.widest(),
        None if matches!(given.data_type, Date32 | Timestamp(..)) => given.data_type.clone(),
        None if given.data_type.is_integer() => Int64,
        None if given.data_type.is_numeric() => Float64,
        None => return f.refuse("takes numbers, dates, timestamps or intervals"),
    };
    let as_doubles = Kernel::new("stored_number", Float64, |call| {
        let numbers = retyped(&call.array(0)?, &storage_of(call.type_of(0)))?;
        Ok(cast(&numbers, &Float64)?)
    });
    let values = as_doubles.call([given.clone().cast(&counted_type)?.normalised()]);

    let array_of_bins = |middle| array_of(struct_of([("x", middle), ("y", Float64)]));
    Kernel::new(
        "histogram_bins",
        array_of_bins(counted_type),
        bins_as_structs,
    )
    .call([f.fold(Histogram { max_bins }, [values])])
    .cast(&array_of_bins(given.data_type))
}

/// The type of the numbers that store the values of a type.
fn storage_of(data_type: &DataType) -> DataType {
    match data_type.primitive_width() {
        _ if *data_type == Float64 => Float64,
        Some(4) => Int32,
        _ => Int64,
    }
}

fn bins_as_structs(call: &Call) -> Computed<ArrayRef> {
    let mut all = Vec::new();
    let mut lengths = Vec::new();
    for bytes in call.array(0)?.as_binary::<i32>() {
        let start = all.len();
        all.extend(decode(bytes.unwrap_or_default()));
        lengths.push((all.len() > start).then_some(all.len() - start));
    }
    let Some(pair_type @ Struct(fields)) = items(&call.result) else {
        unreachable!("it gives arrays of structs")
    };
    let middle_type = fields[0].data_type();
    let middles = Float64Array::from_iter_values(all.iter().map(|bin| bin.middle));
    let middles = retyped(&cast(&middles, &storage_of(middle_type))?, middle_type)?;
    let counts = Float64Array::from_iter_values(all.iter().map(|bin| bin.count));
    let pairs = structs(pair_type, vec![middles, Arc::new(counts)], None, all.len())?;
    Ok(Arc::new(list(&call.result, pairs, lengths.into_iter())))
}

fn decode(bytes: &[u8]) -> impl Iterator<Item = Bin> {
    let (words, _) = bytes.as_chunks();
    words.as_chunks::<2>().0.iter().map(|pair| {
        let [middle, count] = pair.map(f64::from_le_bytes);
        Bin { middle, count }
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Histogram {
    max_bins: usize,
}

struct Bin {
    middle: f64,
    count: f64,
}

struct Bins {
    /// These ascend by their middles, and a NaN is the greatest.
    bins: Vec<Bin>,
    random: Congruential,
}

impl Bins {
    /// Joins the nearest bins until at most `max_bins` are left.
    fn trim(&mut self, max_bins: usize) {
        while self.bins.len() > max_bins {
            let position = self.nearest_pair();
            let right = self.bins.remove(position + 1);
            let left = &mut self.bins[position];
            let count = left.count + right.count;
            left.middle = left.middle * (left.count / count) + right.middle / count * right.count;
            left.count = count;
        }
    }

    /// The position of the first of the two nearest bins. Each pair that ties has the same chance.
    fn nearest_pair(&mut self) -> usize {
        let gap_after =
            |position: usize| self.bins[position + 1].middle - self.bins[position].middle;
        let mut nearest = 0;
        let mut ties = 1.0;
        for position in 1..self.bins.len() - 1 {
            if gap_after(position) < gap_after(nearest) {
                nearest = position;
                ties = 1.0;
            } else if gap_after(position) == gap_after(nearest) {
                ties += 1.0;
                if self.random.double() <= 1.0 / ties {
                    nearest = position;
                }
            }
        }
        nearest
    }
}

impl Fold for Histogram {
    type State = Bins;

    fn start(&self) -> Bins {
        Bins {
            bins: Vec::new(),
            random: Congruential::new(SEED),
        }
    }

    fn add(&self, state: &mut Bins, arguments: &[&[u8]]) -> Checked {
        let middle = f64::from_le_bytes(fixed(arguments[0]));
        match state
            .bins
            .binary_search_by(|bin| bin.middle.total_cmp(&middle))
        {
            Ok(position) => state.bins[position].count += 1.0,
            Err(position) => state.bins.insert(position, Bin { middle, count: 1.0 }),
        }
        state.trim(self.max_bins);
        Ok(())
    }

    fn merge(&self, state: &mut Bins, other: &[u8]) -> Checked {
        state.bins.extend(decode(other));
        state.bins.sort_by(|a, b| a.middle.total_cmp(&b.middle));
        // A value has one bin, however many partitions it has come from.
        state.bins.dedup_by(|later, earlier| {
            let is_same = later.middle.total_cmp(&earlier.middle).is_eq();
            if is_same {
                earlier.count += later.count;
            }
            is_same
        });
        state.trim(self.max_bins);
        Ok(())
    }

    fn encode(&self, state: &mut Bins) -> Checked<Vec<u8>> {
        let numbers = state.bins.iter().flat_map(|bin| [bin.middle, bin.count]);
        Ok(numbers.flat_map(f64::to_le_bytes).collect())
    }

    fn size(state: &Bins) -> usize {
        state.bins.capacity() * size_of::<Bin>()
    }
}
