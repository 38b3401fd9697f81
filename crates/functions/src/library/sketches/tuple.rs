//! Tuple sketches, which are theta sketches with a number beside each hash. That is the key's *summary*,
//! and a *mode* says how two summaries of one key are combined.

use std::{fmt::Debug, marker::PhantomData};

use arrow::datatypes::DataType::{self, Binary, Float64, Int32, Int64};
use datasketches::{
    codec::{SketchBytes, SketchSlice},
    error::{Error as SketchError, ErrorKind},
    hash::value::raw_bytes,
    tuple::{
        CompactTupleSketch, SummaryCombinePolicy, SummaryPolicy, SummaryUpdatePolicy, TupleANotB,
        TupleIntersection, TupleSketch, TupleSketchBuilder, TupleSummaryValue, TupleUnion,
        TupleUnionBuilder,
    },
};
use serde::{Deserialize, Serialize};

use super::{
    damaged,
    keys::any_key,
    theta::{self, DEFAULT_LG_K, checked_size, constant_size},
};
use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold, fixed},
        int,
    },
    semantics::{Kernel, Typed},
};

/// How summaries are combined. A mode's number is the byte that follows each stored summary.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Mode {
    Sum,
    Min,
    Max,
    AlwaysOne,
}

impl Mode {
    const ALL: [Self; 4] = [Self::Sum, Self::Min, Self::Max, Self::AlwaysOne];

    fn named(name: &str) -> Checked<Self> {
        let is_named = |mode: &Self| format!("{mode:?}").eq_ignore_ascii_case(name);
        let found = Self::ALL.into_iter().find(is_named);
        found.ok_or_else(|| format!("the modes are sum, min, max and alwaysone, not '{name:.60}'"))
    }

    /// The mode that the constant argument at `position` names, if there is one.
    fn of(f: &Invocation, position: usize) -> Result<Self> {
        if position >= f.arguments.len() {
            return Ok(Self::Sum);
        }
        Self::named(&f.literal_text(position)?).or_else(|why| f.refuse(&format!("fails: {why}")))
    }
}

/// The type of a sketch's summaries.
pub(in crate::library) trait Number:
    Copy + Debug + PartialOrd + From<i8> + TupleSummaryValue + Send + Sync + 'static
{
    const TYPE: DataType;
    const LEAST: Self;
    const GREATEST: Self;

    fn from_argument(bytes: &[u8]) -> Self;

    /// The sum, unless it does not fit.
    fn plus(self, other: Self) -> Option<Self>;
}

impl Number for f64 {
    const TYPE: DataType = Float64;
    const LEAST: Self = Self::NEG_INFINITY;
    const GREATEST: Self = Self::INFINITY;

    fn from_argument(bytes: &[u8]) -> Self {
        Self::from_le_bytes(fixed(bytes))
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other)
    }
}

impl Number for i32 {
    const TYPE: DataType = Int32;
    const LEAST: Self = Self::MIN;
    const GREATEST: Self = Self::MAX;

    fn from_argument(bytes: &[u8]) -> Self {
        Self::from_le_bytes(fixed(bytes))
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }
}

#[derive(Clone, Copy)]
struct Summary<N> {
    /// This is `None` once a sum has overflowed. Such a summary is never written.
    value: Option<N>,
    mode: Mode,
}

impl<N: Number> TupleSummaryValue for Summary<N> {
    fn serialize_size(&self) -> usize {
        size_of::<N>() + 1
    }

    fn serialize_value(&self, bytes: &mut SketchBytes) {
        self.value.unwrap_or(N::GREATEST).serialize_value(bytes);
        bytes.write_u8(self.mode as u8);
    }

    fn deserialize_value(cursor: &mut SketchSlice) -> Result<Self, SketchError> {
        let value = Some(N::deserialize_value(cursor)?);
        let number = cursor.read_u8().ok();
        match number.and_then(|number| Mode::ALL.get(usize::from(number))) {
            Some(&mode) => Ok(Self { value, mode }),
            None => Err(SketchError::new(
                ErrorKind::InvalidData,
                "a summary has no mode",
            )),
        }
    }
}

/// A [`Mode`] for summaries of the type `N`, as the library asks for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
struct Policy<N>(Mode, PhantomData<N>);

impl<N: Number> Policy<N> {
    fn new(mode: Mode) -> Self {
        Self(mode, PhantomData)
    }

    fn new_union(self, lg_k: u8) -> TupleUnion<Self> {
        let builder = TupleUnionBuilder::new(self).lg_k(lg_k);
        builder.build().expect("the size has been checked")
    }
}

impl<N: Number> SummaryPolicy for Policy<N> {
    type Summary = Summary<N>;

    /// The summary that changes no other.
    fn create(&self) -> Summary<N> {
        let value = match self.0 {
            Mode::Sum => N::from(0),
            Mode::Min => N::GREATEST,
            Mode::Max => N::LEAST,
            Mode::AlwaysOne => N::from(1),
        };
        Summary {
            value: Some(value),
            mode: self.0,
        }
    }
}

impl<N: Number> SummaryUpdatePolicy<N> for Policy<N> {
    fn update(&self, summary: &mut Summary<N>, new: N) {
        summary.mode = self.0;
        summary.value = summary.value.and_then(|old| match self.0 {
            Mode::Sum => old.plus(new),
            Mode::Min if new < old => Some(new),
            Mode::Max if new > old => Some(new),
            Mode::Min | Mode::Max => Some(old),
            Mode::AlwaysOne => Some(N::from(1)),
        });
    }
}

impl<N: Number> SummaryCombinePolicy for Policy<N> {
    fn combine(&self, summary: &mut Summary<N>, other: &Summary<N>) {
        match other.value {
            Some(value) => self.update(summary, value),
            None => summary.value = None,
        }
    }
}

type Sketch<N> = CompactTupleSketch<Summary<N>>;

fn misfit(cause: SketchError) -> String {
    damaged("tuple", cause)
}

fn read<N: Number>(bytes: &[u8]) -> Checked<Sketch<N>> {
    let sketch = Sketch::<N>::deserialize(bytes).map_err(misfit)?;
    // Nothing but its length tells the type of a sketch's summaries.
    let header_bytes = usize::from(bytes[0]) * 8;
    let entry_bytes = size_of::<u64>() + size_of::<N>() + 1;
    if bytes.len() > header_bytes + sketch.num_retained() * entry_bytes {
        return Err(damaged("tuple", "its summaries have another type"));
    }
    Ok(sketch)
}

fn write<N: Number>(sketch: &Sketch<N>) -> Checked<Vec<u8>> {
    if sketch.iter().any(|entry| entry.summary().value.is_none()) {
        return Err(
            "overflow: the sum for one key does not fit an INT; use a sketch of doubles".into(),
        );
    }
    Ok(sketch.serialize())
}

/// Reads the second operand of a function. In a theta sketch, each key gets the summary that changes no other.
fn read_second<N: Number>(bytes: &[u8], is_theta: bool, mode: Mode) -> Checked<Sketch<N>> {
    /// Three words of header, version 3, the family of tuple sketches, a compact one, and an unused byte.
    const START: [u8; 5] = [3, 3, 9, 1, 0];
    const IS_READ_ONLY_AND_COMPACT: u8 = 0b1010;
    const IS_EMPTY: u8 = 0b100;
    if !is_theta {
        return read(bytes);
    }

    // The library makes a tuple sketch of given hashes only from its bytes.
    let keys = theta::read(bytes)?;
    let mut spelled = SketchBytes::with_capacity(bytes.len());
    spelled.write(&START);
    spelled.write_u8(IS_READ_ONLY_AND_COMPACT | (IS_EMPTY * u8::from(keys.is_empty())));
    spelled.write_u16_le(keys.seed_hash());
    spelled.write_u64_le(keys.num_retained() as u64);
    spelled.write_u64_le(keys.theta64());
    let summary = Policy::<N>::new(mode).create();
    for key in keys.iter() {
        spelled.write_u64_le(key.hash());
        summary.serialize_value(&mut spelled);
    }
    read(&spelled.into_bytes())
}

/// Whether the function's second operand is a theta sketch.
fn takes_theta(f: &Invocation) -> bool {
    f.name.contains("_theta_")
}

/// `tuple_sketch_agg_*(key, summary, lg_k, mode)`.
pub(super) fn of_values<N: Number>(f: Invocation) -> Result<Typed> {
    let fold = TupleOfValues(TupleOfAny::<N>::of(&f, 2)?);
    Ok(f.fold(fold, [any_key(&f)?, f.arg(1).cast(&N::TYPE)?]))
}

/// `tuple_union_agg_*(sketch, lg_k, mode)`.
pub(super) fn union_of_group<N: Number>(f: Invocation) -> Result<Typed> {
    Ok(f.fold(TupleOfAny::<N>::of(&f, 1)?, [f.arg(0)]))
}

/// `tuple_intersection_agg_*(sketch, mode)`.
pub(super) fn intersection_of_group<N: Number>(f: Invocation) -> Result<Typed> {
    let policy = Policy::<N>::new(Mode::of(&f, 1)?);
    Ok(f.fold(TupleOfAll(policy), [f.arg(0)]))
}

/// `tuple_sketch_estimate_*`, the number of keys, and `tuple_sketch_theta_*`, the share of them that is kept.
pub(super) fn estimate_or_theta<N: Number>(f: Invocation) -> Result<Typed> {
    if f.name.contains("estimate") {
        f.kernel(Float64, |call| {
            call.each(|bytes: &[u8]| read::<N>(bytes).map(|sketch| sketch.estimate()))
        })
    } else {
        f.kernel(Float64, |call| {
            call.each(|bytes: &[u8]| read::<N>(bytes).map(|sketch| sketch.theta()))
        })
    }
}

/// The summaries that a sketch has kept.
fn summaries<N: Number>(sketch: &Sketch<N>) -> impl Iterator<Item = N> {
    sketch.iter().filter_map(|entry| entry.summary().value)
}

/// `tuple_sketch_summary_double(sketch, mode)`: all the kept summaries combined, or 0 if there are none.
pub(super) fn summary_of_doubles(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::text("sum")]);
    f.kernel(Float64, |call| {
        call.each(|(bytes, mode): (&[u8], &str)| -> Checked<f64> {
            let sketch = read::<f64>(bytes)?;
            let values = summaries(&sketch);
            let combined = match Mode::named(mode)? {
                Mode::AlwaysOne => Some(values.count() as f64),
                _ if summaries(&sketch).any(f64::is_nan) => Some(f64::NAN),
                Mode::Sum => values.reduce(|total, value| total + value),
                Mode::Min => values.reduce(f64::min),
                Mode::Max => values.reduce(f64::max),
            };
            Ok(combined.unwrap_or(0.0))
        })
    })
}

/// `tuple_sketch_summary_integer(sketch, mode)`: all the kept summaries combined, or 0 if there are none.
pub(super) fn summary_of_integers(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(1, [Typed::text("sum")]);
    f.kernel(Int64, |call| {
        call.each(|(bytes, mode): (&[u8], &str)| -> Checked<i64> {
            let sketch = read::<i32>(bytes)?;
            let values = summaries(&sketch).map(i64::from);
            Ok(match Mode::named(mode)? {
                Mode::Sum => values.sum(),
                Mode::Min => values.min().unwrap_or(0),
                Mode::Max => values.max().unwrap_or(0),
                Mode::AlwaysOne => values.count() as i64,
            })
        })
    })
}

/// `tuple_union_*(first, second, lg_k, mode)`.
pub(super) fn union<N: Number>(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [int(DEFAULT_LG_K), Typed::text("sum")]);
    let kernel = Kernel::with(&f.name, Binary, takes_theta(&f), |&is_theta, call| {
        call.each(|(first, second, lg_k, mode): (&[u8], &[u8], i64, &str)| {
            let mode = Mode::named(mode)?;
            let mut both = Policy::<N>::new(mode).new_union(checked_size(lg_k)?);
            for sketch in [read::<N>(first)?, read_second(second, is_theta, mode)?] {
                both.update(&sketch).map_err(misfit)?;
            }
            write(&both.to_sketch(true))
        })
    });
    Ok(kernel.call(f.arguments))
}

/// `tuple_intersection_*(first, second, mode)`.
pub(super) fn intersection<N: Number>(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [Typed::text("sum")]);
    let kernel = Kernel::with(&f.name, Binary, takes_theta(&f), |&is_theta, call| {
        call.each(|(first, second, mode): (&[u8], &[u8], &str)| {
            let mode = Mode::named(mode)?;
            let fold = TupleOfAll(Policy::<N>::new(mode));
            let mut common = fold.start();
            for sketch in [read::<N>(first)?, read_second(second, is_theta, mode)?] {
                common.update(&sketch).map_err(misfit)?;
            }
            fold.finish(&mut common)
        })
    });
    Ok(kernel.call(f.arguments))
}

/// `tuple_difference_*(first, second)`.
pub(super) fn difference<N: Number>(f: Invocation) -> Result<Typed> {
    let kernel = Kernel::with(&f.name, Binary, takes_theta(&f), |&is_theta, call| {
        call.each(|(first, second): (&[u8], &[u8])| {
            let first = read::<N>(first)?;
            let second = read_second::<N>(second, is_theta, Mode::Sum)?;
            let rest = TupleANotB::default().compute(&first, &second, true);
            write(&rest.map_err(misfit)?)
        })
    });
    Ok(kernel.call(f.arguments))
}

/// The sketch of the keys that are in any of some sketches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
struct TupleOfAny<N> {
    lg_k: u8,
    policy: Policy<N>,
}

impl<N: Number> TupleOfAny<N> {
    /// Takes the size and the mode from the arguments at `position` and after it.
    fn of(f: &Invocation, position: usize) -> Result<Self> {
        Ok(Self {
            lg_k: constant_size(f, position)?,
            policy: Policy::new(Mode::of(f, position + 1)?),
        })
    }
}

impl<N: Number> Fold for TupleOfAny<N> {
    type State = TupleUnion<Policy<N>>;

    fn start(&self) -> Self::State {
        self.policy.new_union(self.lg_k)
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        self.merge(state, arguments[0])
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        state.update(&read::<N>(other)?).map_err(misfit)
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        write(&state.to_sketch(true))
    }

    fn size(state: &Self::State) -> usize {
        state.estimated_size()
    }
}

/// The sketch of keys with their summaries. It holds the aggregate that merges such sketches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
struct TupleOfValues<N>(TupleOfAny<N>);

/// The library takes values into one type, and sketches into another. Each is made when it is needed.
struct Parts<N: Number> {
    values: Option<TupleSketch<Policy<N>>>,
    sketches: Option<TupleUnion<Policy<N>>>,
}

impl<N: Number> Fold for TupleOfValues<N> {
    type State = Parts<N>;

    fn start(&self) -> Parts<N> {
        Parts {
            values: None,
            sketches: None,
        }
    }

    fn add(&self, state: &mut Parts<N>, arguments: &[&[u8]]) -> Checked {
        // DataSketches does not count an empty text or array.
        if !arguments[0].is_empty() {
            let values = state.values.get_or_insert_with(|| {
                let builder = TupleSketchBuilder::new(self.0.policy).lg_k(self.0.lg_k);
                builder.build().expect("the size has been checked")
            });
            let key = raw_bytes::from_slice(arguments[0]);
            values.update(key, N::from_argument(arguments[1]));
        }
        Ok(())
    }

    fn merge(&self, state: &mut Parts<N>, other: &[u8]) -> Checked {
        let all = state.sketches.get_or_insert_with(|| self.0.start());
        self.0.merge(all, other)
    }

    fn encode(&self, state: &mut Parts<N>) -> Checked<Vec<u8>> {
        let all = state.sketches.get_or_insert_with(|| self.0.start());
        if let Some(values) = state.values.take() {
            all.update(&values).map_err(misfit)?;
        }
        self.0.encode(all)
    }

    fn size(state: &Parts<N>) -> usize {
        let of_values = state.values.as_ref().map_or(0, TupleSketch::estimated_size);
        of_values
            + state
                .sketches
                .as_ref()
                .map_or(0, TupleUnion::estimated_size)
    }
}

/// The sketch of the keys that are in all of some sketches. The state of none is encoded as no bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
struct TupleOfAll<N>(Policy<N>);

impl<N: Number> Fold for TupleOfAll<N> {
    type State = TupleIntersection<Policy<N>>;

    fn start(&self) -> Self::State {
        TupleIntersection::new(self.0)
    }

    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked {
        state.update(&read::<N>(arguments[0])?).map_err(misfit)
    }

    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked {
        if other.is_empty() {
            return Ok(());
        }
        self.add(state, &[other])
    }

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        state.to_sketch(true).as_ref().map_or(Ok(Vec::new()), write)
    }

    fn finish(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        if state.has_result() {
            return self.encode(state);
        }
        write(&self.0.new_union(DEFAULT_LG_K as u8).to_sketch(true))
    }

    fn size(state: &Self::State) -> usize {
        state.estimated_size()
    }
}
