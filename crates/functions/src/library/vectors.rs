//! Functions of vectors, which are arrays of floats. They compute in doubles, and round only the result.
//! A vector with a null item counts as a null.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float32Array},
    buffer::OffsetBuffer,
    datatypes::{
        DataType::{Binary, Float32, Float64},
        Float32Type, Float64Type,
    },
};
use datafusion_common::Result as Computed;
use serde::{Deserialize, Serialize};

use super::{
    Entry, Invocation,
    fold::{Checked, Fold},
    pool::item_range,
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, list},
    types::array_of,
};

pub(super) const ALL: &[Entry] = &[
    ("vector_inner_product", "vector, vector", |f| {
        to_float(f, |call| each_pair(call, |a, b| Some(inner_product(a, b))))
    }),
    ("vector_l2_distance", "vector, vector", |f| {
        to_float(f, |call| {
            each_pair(call, |a, b| {
                Some(sum_of(a, b, |x, y| (x - y) * (x - y)).sqrt())
            })
        })
    }),
    ("vector_cosine_similarity", "vector, vector", |f| {
        to_float(f, |call| {
            each_pair(call, |a, b| {
                let lengths = (inner_product(a, a) * inner_product(b, b)).sqrt();
                (lengths != 0.0).then(|| inner_product(a, b) / lengths)
            })
        })
    }),
    ("vector_norm", "vector, double?", |f| {
        to_float(f.with_defaults(1, [Typed::literal(2.0)]), |call| {
            let (vectors, degrees) = (vectors_in(call, 0), degrees_in(call));
            call.rows(|row| Some(norm(vectors(row)?, degrees(row)?)))
        })
    }),
    ("vector_normalize", "vector, double?", |f| {
        let f = f.with_defaults(1, [Typed::literal(2.0)]);
        f.kernel(array_of(Float32), normalize)
    }),
];

pub(super) const AGGREGATES: &[Entry] = &[("vector_sum vector_avg", "vector", sum_or_mean)];

/// Lowers the call to a kernel that gives doubles, and rounds those to floats.
fn to_float(f: Invocation, run: fn(&Call) -> Computed<ArrayRef>) -> Result<Typed> {
    f.kernel(Float64, run)?.cast(&Float32)
}

/// A function that gives one argument's vector in a row, unless that is null or has a null.
fn vectors_in<'a>(call: &'a Call, position: usize) -> impl Fn(usize) -> Option<&'a [f32]> {
    let lists = call.arguments[position].as_list::<i32>();
    let numbers = lists.values().as_primitive::<Float32Type>();
    let stride = usize::from(lists.len() > 1);
    move |row| {
        let items = item_range(lists, row * stride)?;
        let has_null = numbers.null_count() > 0 && items.clone().any(|item| numbers.is_null(item));
        (!has_null).then(|| &numbers.values()[items])
    }
}

/// A function that gives the degree of a norm in a row, unless that is null.
fn degrees_in(call: &Call) -> impl Fn(usize) -> Option<f64> {
    let degrees = call.arguments[1].as_primitive::<Float64Type>();
    let stride = usize::from(degrees.len() > 1);
    move |row| {
        degrees
            .is_valid(row * stride)
            .then(|| degrees.value(row * stride))
    }
}

fn each_pair(call: &Call, measure: impl Fn(&[f32], &[f32]) -> Option<f64>) -> Computed<ArrayRef> {
    let (firsts, seconds) = (vectors_in(call, 0), vectors_in(call, 1));
    call.rows(|row| {
        let (first, second) = (firsts(row)?, seconds(row)?);
        Some(check_lengths(first.len(), second.len()).map(|()| measure(first, second)))
    })
}

fn check_lengths(first: usize, second: usize) -> Checked {
    if first == second {
        return Ok(());
    }
    Err(format!(
        "vectors must have the same length, and these have {first} and {second} items"
    ))
}

/// The sum of a `term` of each pair of items. As in Spark, eight terms are added up before they join the
/// total, which also lets the processor work on several sums at once.
#[inline]
fn sum_of(first: &[f32], second: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let add_terms = |start: f64, first: &[f32], second: &[f32]| {
        let pairs = first.iter().zip(second);
        pairs.fold(start, |total, (&x, &y)| total + term(x.into(), y.into()))
    };
    let (first_blocks, first_rest) = first.as_chunks::<8>();
    let (second_blocks, second_rest) = second.as_chunks::<8>();
    let mut total = 0.0;
    for (first, second) in first_blocks.iter().zip(second_blocks) {
        total += add_terms(0.0, first, second);
    }
    add_terms(total, first_rest, second_rest)
}

fn inner_product(first: &[f32], second: &[f32]) -> f64 {
    sum_of(first, second, |x, y| x * y)
}

fn norm(vector: &[f32], degree: f64) -> Checked<f64> {
    match degree {
        1.0 => Ok(sum_of(vector, vector, |x, _| x.abs())),
        2.0 => Ok(inner_product(vector, vector).sqrt()),
        f64::INFINITY => {
            // A NaN without its sign is the greatest in this order.
            let greatest = vector.iter().map(|item| item.abs()).max_by(f32::total_cmp);
            Ok(greatest.unwrap_or(0.0).into())
        }
        _ => Err(format!(
            "the degree of a norm is 1, 2 or float('inf'), not {degree}"
        )),
    }
}

/// The kernel of `vector_normalize`. A vector of zeros gives a null.
fn normalize(call: &Call) -> Computed<ArrayRef> {
    let (vectors, degrees) = (vectors_in(call, 0), degrees_in(call));
    let mut items = Vec::new();
    let mut lengths = vec![0; call.rows];
    let nulls = call.for_each_row(|row| {
        let (Some(vector), Some(degree)) = (vectors(row), degrees(row)) else {
            return Ok(None);
        };
        let norm = norm(vector, degree)?;
        if norm == 0.0 && !vector.is_empty() {
            return Ok(None);
        }
        items.extend(vector.iter().map(|&item| (f64::from(item) / norm) as f32));
        lengths[row] = vector.len();
        Ok(Some(()))
    })?;
    let items = Arc::new(Float32Array::from(items));
    Ok(call.lists(OffsetBuffer::from_lengths(lengths), items, nulls))
}

/// `vector_sum` and `vector_avg`, which are null for no vectors.
fn sum_or_mean(f: Invocation) -> Result<Typed> {
    let as_bytes = Kernel::new("vector_bytes", Binary, |call| {
        let vectors = vectors_in(call, 0);
        call.rows(|row| {
            let bytes = vectors(row)?.iter().flat_map(|item| item.to_le_bytes());
            Some(bytes.collect::<Vec<u8>>())
        })
    });
    let totals = f.fold(VectorSum, [as_bytes.call([f.arg(0)])]);

    let is_mean = f.name == "vector_avg";
    let as_vector = Kernel::with(&f.name, array_of(Float32), is_mean, |&is_mean, call| {
        let mut items = Vec::new();
        let mut lengths = Vec::new();
        for bytes in call.array(0)?.as_binary::<i32>() {
            let Totals { count, sums } = Totals::decode(bytes.unwrap_or_default());
            let divisor = if is_mean { count } else { 1.0 };
            items.extend(sums.iter().map(|sum| (sum / divisor) as f32));
            lengths.push((count > 0.0).then_some(sums.len()));
        }
        let items = Arc::new(Float32Array::from(items));
        Ok(Arc::new(list(&call.result, items, lengths.into_iter())))
    });
    Ok(as_vector.call([totals]))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct VectorSum;

/// The number of some vectors, and their sum.
#[derive(Default)]
struct Totals {
    count: f64,
    sums: Vec<f64>,
}

impl Totals {
    fn decode(bytes: &[u8]) -> Self {
        let mut numbers = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes);
        Self {
            count: numbers.next().unwrap_or(0.0),
            sums: numbers.collect(),
        }
    }

    /// Adds the sum of `count` other vectors.
    fn add(&mut self, count: f64, items: impl ExactSizeIterator<Item = f64>) -> Checked {
        if self.count == 0.0 {
            self.sums = items.collect();
        } else if count > 0.0 {
            check_lengths(self.sums.len(), items.len())?;
            for (sum, item) in self.sums.iter_mut().zip(items) {
                *sum += item;
            }
        }
        self.count += count;
        Ok(())
    }
}

impl Fold for VectorSum {
    type State = Totals;

    fn start(&self) -> Totals {
        Totals::default()
    }

    fn add(&self, state: &mut Totals, arguments: &[&[u8]]) -> Checked {
        let (items, _) = arguments[0].as_chunks();
        state.add(
            1.0,
            items.iter().map(|&item| f32::from_le_bytes(item).into()),
        )
    }

    fn merge(&self, state: &mut Totals, other: &[u8]) -> Checked {
        let Totals { count, sums } = Totals::decode(other);
        state.add(count, sums.into_iter())
    }

    fn encode(&self, state: &mut Totals) -> Checked<Vec<u8>> {
        let numbers = [&state.count].into_iter().chain(&state.sums);
        Ok(numbers.flat_map(|number| number.to_le_bytes()).collect())
    }

    fn size(state: &Totals) -> usize {
        size_of_val(&state.sums[..])
    }
}
