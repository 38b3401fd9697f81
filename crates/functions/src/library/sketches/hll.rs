//! HyperLogLog sketches, which estimate a number of distinct values. A sketch has `2^lg_k` registers.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType::{Binary, Int64};
use datasketches::{
    hash::value::raw_bytes,
    hll::{HllSketch, HllType, HllUnion},
};
use serde::{Deserialize, Serialize};

use super::{damaged, keys::plain_key};
use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold},
    },
    semantics::Typed,
};

const LG_K: RangeInclusive<i64> = 4..=21;
const DEFAULT_LG_K: u8 = 12;
/// Spark gives each register a byte.
const LAYOUT: HllType = HllType::Hll8;

/// `hll_sketch_agg(value, lg_k)`.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let lg_k = f.integer_within(1, LG_K)?.unwrap_or(DEFAULT_LG_K);
    Ok(f.fold(HllOfValues { lg_k }, [plain_key(&f)?]))
}

/// `hll_union_agg(sketch, allow_different_sizes)`.
pub(super) fn union_of_group(f: Invocation) -> Result<Typed> {
    let allows_any_size = f.arguments.len() > 1 && f.literal_boolean(1)?;
    Ok(f.fold(HllOfSketches { allows_any_size }, [f.arg(0)]))
}

/// `hll_sketch_estimate(sketch)`.
pub(super) fn estimate(f: Invocation) -> Result<Typed> {
    f.kernel(Int64, |call| {
        call.each(|bytes: &[u8]| read(bytes).map(|sketch| sketch.estimate().round() as i64))
    })
}

/// `hll_union(first, second, allow_different_sizes)`, which is as large as the smaller of the two.
pub(super) fn union(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [Typed::literal(false)]);
    f.kernel(Binary, |call| {
        call.each(|(first, second, allows_any_size)| -> Checked<Vec<u8>> {
            let (first, second) = (read(first)?, read(second)?);
            let sizes = (first.lg_config_k(), second.lg_config_k());
            check_sizes(sizes.0, sizes.1, allows_any_size)?;
            let mut both = new_union(sizes.0.min(sizes.1));
            both.update(&first);
            both.update(&second);
            Ok(both.serialize(LAYOUT))
        })
    })
}

fn read(bytes: &[u8]) -> Checked<HllSketch> {
    HllSketch::deserialize(bytes).map_err(|cause| damaged("HLL", cause))
}

fn new_union(lg_k: u8) -> HllUnion {
    HllUnion::new(lg_k).expect("the size has been checked")
}

fn check_sizes(first: u8, second: u8, allows_any_size: bool) -> Checked {
    if first == second || allows_any_size {
        return Ok(());
    }
    Err(format!(
        "the sketches have the different sizes {first} and {second}; \
         add the argument true to unite them at the smaller size"
    ))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct HllOfValues {
    lg_k: u8,
}

impl Fold for HllOfValues {
    type State = HllUnion;

    fn start(&self) -> HllUnion {
        new_union(self.lg_k)
    }

    fn add(&self, state: &mut HllUnion, arguments: &[&[u8]]) -> Checked {
        // DataSketches does not count an empty text.
        if !arguments[0].is_empty() {
            state.update_value(raw_bytes::from_slice(arguments[0]));
        }
        Ok(())
    }

    fn merge(&self, state: &mut HllUnion, other: &[u8]) -> Checked {
        state.update(&read(other)?);
        Ok(())
    }

    fn encode(&self, state: &mut HllUnion) -> Checked<Vec<u8>> {
        Ok(state.serialize(LAYOUT))
    }

    fn size(state: &HllUnion) -> usize {
        state.estimated_size()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct HllOfSketches {
    allows_any_size: bool,
}

impl Fold for HllOfSketches {
    /// There is no union until the first sketch gives it a size. That state is encoded as no bytes.
    type State = Option<HllUnion>;

    fn start(&self) -> Self::State {
        None
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        let sketch = read(arguments[0])?;
        let all = state.get_or_insert_with(|| new_union(sketch.lg_config_k()));
        check_sizes(all.lg_max_k(), sketch.lg_config_k(), self.allows_any_size)?;
        all.update(&sketch);
        Ok(())
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        if other.is_empty() {
            return Ok(());
        }
        self.add(state, &[other])
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        Ok(state
            .as_ref()
            .map_or(Vec::new(), |all| all.serialize(LAYOUT)))
    }

    fn finish(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        Ok(match state {
            Some(all) => all.serialize(LAYOUT),
            None => new_union(DEFAULT_LG_K).serialize(LAYOUT),
        })
    }

    fn size(state: &Self::State) -> usize {
        state.as_ref().map_or(0, HllUnion::estimated_size)
    }
}
