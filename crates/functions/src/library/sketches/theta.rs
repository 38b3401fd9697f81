//! Theta sketches, which keep the `2^lg_k` least hashes of a set. Unlike HLL sketches, they can be
//! intersected and subtracted.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType::{Binary, Int64};
use datasketches::{
    hash::value::raw_bytes,
    theta::{
        CompactThetaSketch, ThetaANotB, ThetaIntersection, ThetaSketch, ThetaSketchBuilder,
        ThetaUnion, ThetaUnionBuilder,
    },
};
use serde::{Deserialize, Serialize};

use super::{damaged, keys::any_key};
use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold},
        int,
    },
    semantics::Typed,
};

const LG_K: RangeInclusive<i64> = 4..=26;
pub(super) const DEFAULT_LG_K: i64 = 12;

/// `theta_sketch_agg(value, lg_k)`.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let lg_k = constant_size(&f, 1)?;
    Ok(f.fold(ThetaOfValues { lg_k }, [any_key(&f)?]))
}

/// `theta_union_agg(sketch, lg_k)`.
pub(super) fn union_of_group(f: Invocation) -> Result<Typed> {
    let lg_k = constant_size(&f, 1)?;
    Ok(f.fold(ThetaOfAny { lg_k }, [f.arg(0)]))
}

/// `theta_intersection_agg(sketch)`.
pub(super) fn intersection_of_group(f: Invocation) -> Result<Typed> {
    Ok(f.fold(ThetaOfAll, [f.arg(0)]))
}

/// `theta_sketch_estimate(sketch)`.
pub(super) fn estimate(f: Invocation) -> Result<Typed> {
    f.kernel(Int64, |call| {
        call.each(|bytes: &[u8]| read(bytes).map(|sketch| sketch.estimate().round() as i64))
    })
}

/// `theta_union(first, second, lg_k)`.
pub(super) fn union(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [int(DEFAULT_LG_K)]);
    f.kernel(Binary, |call| {
        call.each(|(first, second, lg_k): (&[u8], &[u8], i64)| {
            let lg_k = checked_size(lg_k)?;
            of_two(ThetaOfAny { lg_k }, first, second)
        })
    })
}

/// `theta_intersection(first, second)`.
pub(super) fn intersection(f: Invocation) -> Result<Typed> {
    f.kernel(Binary, |call| {
        call.each(|(first, second): (&[u8], &[u8])| of_two(ThetaOfAll, first, second))
    })
}

/// `theta_difference(first, second)`.
pub(super) fn difference(f: Invocation) -> Result<Typed> {
    f.kernel(Binary, |call| {
        call.each(|(first, second): (&[u8], &[u8])| -> Checked<Vec<u8>> {
            let rest = ThetaANotB::default().compute(&read(first)?, &read(second)?, true);
            Ok(rest.map_err(misfit)?.serialize_compressed())
        })
    })
}

/// What an aggregate of sketches gives for just these two.
fn of_two(fold: impl Fold, first: &[u8], second: &[u8]) -> Checked<Vec<u8>> {
    let mut state = fold.start();
    fold.add(&mut state, &[first])?;
    fold.add(&mut state, &[second])?;
    fold.finish(&mut state)
}

/// The `lg_k` that the constant argument at `position` asks for, if there is one.
pub(super) fn constant_size(f: &Invocation, position: usize) -> Result<u8> {
    let wanted = f.integer_within(position, LG_K)?.unwrap_or(DEFAULT_LG_K);
    checked_size(wanted).or_else(|why| f.refuse(&why))
}

pub(super) fn checked_size(lg_k: i64) -> Checked<u8> {
    /// The library has no smaller table, so a sketch that asks for 16 hashes gets 32.
    const MIN_LG_K: i64 = 5;
    if !LG_K.contains(&lg_k) {
        return Err(format!("the size of a sketch is from 4 to 26, not {lg_k}"));
    }
    Ok(lg_k.max(MIN_LG_K) as u8)
}

pub(super) fn read(bytes: &[u8]) -> Checked<CompactThetaSketch> {
    CompactThetaSketch::deserialize(bytes).map_err(misfit)
}

fn misfit(cause: datasketches::error::Error) -> String {
    damaged("theta", cause)
}

fn new_union(lg_k: u8) -> ThetaUnion {
    let builder = ThetaUnionBuilder::default().lg_k(lg_k);
    builder.build().expect("the size has been checked")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ThetaOfValues {
    lg_k: u8,
}

/// The library takes values into one type, and sketches into another. Each is made when it is needed.
#[derive(Default)]
struct Parts {
    values: Option<ThetaSketch>,
    sketches: Option<ThetaUnion>,
}

impl Fold for ThetaOfValues {
    type State = Parts;

    fn start(&self) -> Parts {
        Parts::default()
    }

    fn add(&self, state: &mut Parts, arguments: &[&[u8]]) -> Checked {
        // DataSketches does not count an empty text or array.
        if !arguments[0].is_empty() {
            let values = state.values.get_or_insert_with(|| {
                let builder = ThetaSketchBuilder::default().lg_k(self.lg_k);
                builder.build().expect("the size has been checked")
            });
            values.update(raw_bytes::from_slice(arguments[0]));
        }
        Ok(())
    }

    fn merge(&self, state: &mut Parts, other: &[u8]) -> Checked {
        let all = state.sketches.get_or_insert_with(|| new_union(self.lg_k));
        all.update(&read(other)?).map_err(misfit)
    }

    fn encode(&self, state: &mut Parts) -> Checked<Vec<u8>> {
        let all = state.sketches.get_or_insert_with(|| new_union(self.lg_k));
        if let Some(values) = state.values.take() {
            all.update(&values).map_err(misfit)?;
        }
        Ok(all.serialize_compressed())
    }

    fn size(state: &Parts) -> usize {
        let of_values = state.values.as_ref().map_or(0, ThetaSketch::estimated_size);
        of_values
            + state
                .sketches
                .as_ref()
                .map_or(0, ThetaUnion::estimated_size)
    }
}

/// The sketch of the values that are in any of some sketches.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ThetaOfAny {
    lg_k: u8,
}

impl Fold for ThetaOfAny {
    type State = ThetaUnion;

    fn start(&self) -> ThetaUnion {
        new_union(self.lg_k)
    }

    fn add(&self, state: &mut ThetaUnion, arguments: &[&[u8]]) -> Checked {
        self.merge(state, arguments[0])
    }

    fn merge(&self, state: &mut ThetaUnion, other: &[u8]) -> Checked {
        state.update(&read(other)?).map_err(misfit)
    }

    fn encode(&self, state: &mut ThetaUnion) -> Checked<Vec<u8>> {
        Ok(state.serialize_compressed())
    }

    fn size(state: &ThetaUnion) -> usize {
        state.estimated_size()
    }
}

/// The sketch of the values that are in all of some sketches. The state of none is encoded as no bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ThetaOfAll;

impl Fold for ThetaOfAll {
    type State = ThetaIntersection;

    fn start(&self) -> ThetaIntersection {
        ThetaIntersection::default()
    }

    fn add(&self, state: &mut ThetaIntersection, arguments: &[&[u8]]) -> Checked {
        state.update(&read(arguments[0])?).map_err(misfit)
    }

    fn merge(&self, state: &mut ThetaIntersection, other: &[u8]) -> Checked {
        if other.is_empty() {
            return Ok(());
        }
        self.add(state, &[other])
    }

    fn encode(&self, state: &mut ThetaIntersection) -> Checked<Vec<u8>> {
        let common = state.to_sketch(true);
        Ok(common.map_or(Vec::new(), |sketch| sketch.serialize_compressed()))
    }

    fn finish(&self, state: &mut ThetaIntersection) -> Checked<Vec<u8>> {
        if state.has_result() {
            return self.encode(state);
        }
        Ok(new_union(DEFAULT_LG_K as u8).serialize_compressed())
    }

    fn size(state: &ThetaIntersection) -> usize {
        state.estimated_size()
    }
}
