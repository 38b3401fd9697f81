//! The functions of KLL sketches. The end of each name says the type of the sketch's values.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, new_null_array},
    compute::cast,
    datatypes::{
        DataType::{self, *},
        Float64Type, Int64Type,
    },
};
use datafusion_common::{Result as Computed, exec_err};
use serde::{Deserialize, Serialize};

use super::kll_sketch::{Cumulative, Kind, Kll, MIN_WIDTH, double_of_key, key_of_double};
use crate::{
    Result,
    library::{
        Invocation,
        fold::{Checked, Fold},
        int,
    },
    semantics::{Call, Kernel, Typed, list},
    types::{STRING, array_of, items, sql_name},
};

const K: RangeInclusive<i64> = MIN_WIDTH as i64..=u16::MAX as i64;
const DEFAULT_K: u16 = 200;

fn kind_of(f: &Invocation) -> Kind {
    match f.name.rsplit('_').next() {
        Some("bigint") => Kind::Bigint,
        Some("float") => Kind::Float,
        _ => Kind::Double,
    }
}

/// Calls a kernel that is told the kind of the sketches.
fn with_kind(
    f: Invocation,
    result: DataType,
    run: fn(&Kind, &Call) -> Computed<ArrayRef>,
) -> Result<Typed> {
    Ok(Kernel::with(&f.name, result, kind_of(&f), run).call(f.arguments))
}

/// `kll_sketch_agg_*(value, k)`. It takes only the types whose values it holds exactly.
pub(super) fn of_values(f: Invocation) -> Result<Typed> {
    let kind = kind_of(&f);
    let fits = match kind {
        Kind::Bigint => f.type_of(0).is_integer(),
        Kind::Float => f.type_of(0) == Float32,
        Kind::Double => f.type_of(0).is_floating(),
    };
    if !fits && f.type_of(0) != Null {
        let [actual, wanted] = [f.type_of(0), kind.data_type()].map(|side| sql_name(&side));
        return f.refuse(&format!("takes no {actual}; cast it to {wanted}"));
    }
    let k = f.integer_within(1, K)?.unwrap_or(DEFAULT_K);
    Ok(f.fold(KllOfValues { kind, k }, [f.arg(0).cast(&kind.data_type())?]))
}

/// `kll_merge_agg_*(sketch, k)`.
pub(super) fn merge_of_group(f: Invocation) -> Result<Typed> {
    let fold = KllOfSketches {
        kind: kind_of(&f),
        k: f.integer_within(1, K)?,
    };
    Ok(f.fold(fold, [f.arg(0)]))
}

/// `kll_sketch_get_n_*(sketch)`.
pub(super) fn count(f: Invocation) -> Result<Typed> {
    with_kind(f, Int64, |&kind, call| {
        call.each(|bytes: &[u8]| Kll::decode(bytes, kind).map(|sketch| sketch.count() as i64))
    })
}

/// `kll_sketch_to_string_*(sketch)`.
pub(super) fn describe(f: Invocation) -> Result<Typed> {
    with_kind(f, STRING, |&kind, call| {
        call.each(|bytes: &[u8]| Kll::decode(bytes, kind).map(|sketch| sketch.describe(kind)))
    })
}

/// `kll_sketch_merge_*(first, second)`, which has the `k` of the first.
pub(super) fn merge(f: Invocation) -> Result<Typed> {
    with_kind(f, Binary, |&kind, call| {
        call.each(|(first, second): (&[u8], &[u8])| -> Checked<Vec<u8>> {
            let mut both = Kll::decode(first, kind)?;
            both.merge(Kll::decode(second, kind)?)?;
            Ok(both.encode(kind))
        })
    })
}

/// `kll_sketch_get_quantile_*(sketch, rank)`, for one rank or an array of them.
pub(super) fn quantile(f: Invocation) -> Result<Typed> {
    let result = kind_of(&f).data_type();
    one_or_many(f, Float64, result, |&kind, call| {
        let Some(ranks) = questions(call) else {
            return Ok(new_null_array(&call.result, call.rows));
        };
        let ranks = ranks.as_primitive::<Float64Type>().values();
        if !ranks.iter().all(|rank| (0.0..=1.0).contains(rank)) {
            return exec_err!("a rank must be from 0 to 1");
        }
        let mut keys = Vec::new();
        let lengths = each_sketch(call, kind, ranks.len(), |sketch| {
            keys.extend(ranks.iter().map(|&rank| sketch.quantile(rank)));
        })?;
        let values: ArrayRef = if kind == Kind::Bigint {
            Arc::new(Int64Array::from(keys))
        } else {
            let doubles = Float64Array::from_iter_values(keys.into_iter().map(double_of_key));
            cast(&doubles, &kind.data_type())?
        };
        Ok(Arc::new(list(&call.result, values, lengths.into_iter())))
    })
}

/// `kll_sketch_get_rank_*(sketch, value)`, for one value or an array of them.
pub(super) fn rank(f: Invocation) -> Result<Typed> {
    let asked = kind_of(&f).data_type();
    one_or_many(f, asked, Float64, |&kind, call| {
        let Some(values) = questions(call) else {
            return Ok(new_null_array(&call.result, call.rows));
        };
        let keys: Vec<i64> = if kind == Kind::Bigint {
            values.as_primitive::<Int64Type>().values().to_vec()
        } else {
            let doubles = cast(&values, &Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>().values().iter();
            if doubles.clone().any(|value| value.is_nan()) {
                return exec_err!("a NaN has no rank");
            }
            // Adding 0 turns -0.0 into 0.0, which is at least either zero.
            doubles.map(|value| key_of_double(value + 0.0)).collect()
        };
        let mut ranks = Vec::new();
        let lengths = each_sketch(call, kind, keys.len(), |sketch| {
            ranks.extend(keys.iter().map(|&key| sketch.rank(key)));
        })?;
        let ranks = Arc::new(Float64Array::from(ranks));
        Ok(Arc::new(list(&call.result, ranks, lengths.into_iter())))
    })
}

/// Lowers a function that asks a sketch about a constant of the type `asked`, or an array of them.
/// `run` always takes and gives arrays.
fn one_or_many(
    f: Invocation,
    asked: DataType,
    answer: DataType,
    run: fn(&Kind, &Call) -> Computed<ArrayRef>,
) -> Result<Typed> {
    let given = f.type_of(1);
    let is_array = items(&given).is_some();
    let item = items(&given).unwrap_or(&given);
    if !item.is_numeric() && !matches!(*item, STRING | Null) {
        return f.refuse("takes a number or an array of numbers after the sketch");
    }
    let constant = f.constant(1)?;
    if is_array {
        let arguments = [f.arg(0), constant.cast(&array_of(asked))?];
        return with_kind(f.with_arguments(arguments), array_of(answer), run);
    }
    let arguments = [f.arg(0), f.call("array", [constant.cast(&asked)?])?];
    let answers = with_kind(f.clone().with_arguments(arguments), array_of(answer), run)?;
    f.call("get", [answers, int(0)])
}

/// The items of the call's constant array, unless it is null or has a null.
fn questions(call: &Call) -> Option<ArrayRef> {
    let first = call.arguments[1].as_list::<i32>().iter().next().flatten();
    first.filter(|items| items.null_count() == 0)
}

/// Calls `answer` with each sketch that is not null. Gives the length of each row's array of answers.
fn each_sketch(
    call: &Call,
    kind: Kind,
    length: usize,
    mut answer: impl FnMut(&Cumulative),
) -> Computed<Vec<Option<usize>>> {
    let mut lengths = Vec::with_capacity(call.rows);
    for bytes in call.array(0)?.as_binary::<i32>() {
        if let Some(bytes) = bytes {
            match Kll::decode(bytes, kind).and_then(|sketch| sketch.cumulative()) {
                Ok(sketch) => answer(&sketch),
                Err(why) => return exec_err!("{why}"),
            }
        }
        lengths.push(bytes.map(|_| length));
    }
    Ok(lengths)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KllOfValues {
    kind: Kind,
    k: u16,
}

impl Fold for KllOfValues {
    type State = Kll;

    fn start(&self) -> Kll {
        Kll::new(self.k)
    }

    fn add(&self, state: &mut Kll, arguments: &[&[u8]]) -> Checked {
        if let Some(key) = self.kind.take_key(&mut { arguments[0] })? {
            state.add(key);
        }
        Ok(())
    }

    fn merge(&self, state: &mut Kll, other: &[u8]) -> Checked {
        state.merge(Kll::decode(other, self.kind)?)
    }

    fn encode(&self, state: &mut Kll) -> Checked<Vec<u8>> {
        Ok(state.encode(self.kind))
    }

    fn size(state: &Kll) -> usize {
        state.size()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KllOfSketches {
    kind: Kind,
    /// Without one, the result has the `k` of the first sketch.
    k: Option<u16>,
}

impl Fold for KllOfSketches {
    /// There is no sketch until its `k` is known. That state is encoded as no bytes.
    type State = Option<Kll>;

    fn start(&self) -> Option<Kll> {
        self.k.map(Kll::new)
    }

    fn add(&self, state: &mut Option<Kll>, arguments: &[&[u8]]) -> Checked {
        let sketch = Kll::decode(arguments[0], self.kind)?;
        match state {
            Some(all) => all.merge(sketch)?,
            None => *state = Some(sketch),
        }
        Ok(())
    }

    fn merge(&self, state: &mut Option<Kll>, other: &[u8]) -> Checked {
        if other.is_empty() {
            return Ok(());
        }
        self.add(state, &[other])
    }

    fn encode(&self, state: &mut Option<Kll>) -> Checked<Vec<u8>> {
        Ok(state
            .as_ref()
            .map_or(Vec::new(), |all| all.encode(self.kind)))
    }

    fn finish(&self, state: &mut Option<Kll>) -> Checked<Vec<u8>> {
        Ok(state
            .as_ref()
            .unwrap_or(&Kll::new(DEFAULT_K))
            .encode(self.kind))
    }

    fn size(state: &Option<Kll>) -> usize {
        state.as_ref().map_or(0, Kll::size)
    }
}
