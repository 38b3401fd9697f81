//! Percentiles and the mode of more values than fit in memory.
//!
//! The mode is the longest run once the values are sorted. For percentiles, a sample tells about where each
//! wanted value lies, and only the values near those places are sorted.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, BooleanArray, ListArray, RecordBatch, UInt32Array, make_comparator,
        new_empty_array,
    },
    buffer::BooleanBuffer,
    compute::{SortOptions, concat, filter, take},
    datatypes::{DataType, Field, Schema},
};
use datafusion_common::Result;
use fatwood_functions::{
    expr::Expr,
    library::{Quantiles, Statistic},
    semantics::{Prefixes, normalised},
};
use parking_lot::Mutex;

use crate::{
    batches::{Batches, batch, compact, trimmed},
    context::TaskContext,
    operators::sort,
    plan::SortKey,
};

/// A sample has at most this many words, and at least half as many unless the values are fewer.
const MAX_SAMPLED: usize = 1 << 18;
/// How far a bracket reaches to each side of a wanted place, in standard deviations of the sample's error.
const DEVIATIONS: f64 = 5.0;

/// Gives all the values anew, as batches of one column without nulls.
type Values<'a> = &'a dyn Fn() -> Batches;

/// The `statistic` of one group's `values`, as an array of one row.
pub(super) fn of_values(
    statistic: &Statistic,
    value_type: &DataType,
    values: Values,
    context: &TaskContext,
) -> Result<ArrayRef> {
    let found = match statistic {
        Statistic::Mode { prefers_greatest } => {
            mode(sorted(values(), value_type, context)?, *prefers_greatest)?
        }
        Statistic::Quantiles(wanted) => quantiles(wanted, value_type, values, context)?,
    };
    match found {
        Some(result) => Ok(result),
        None => {
            let item = Arc::new(Field::new_list_field(value_type.clone(), true));
            statistic.of_groups(Arc::new(ListArray::new_null(item, 1)))
        }
    }
}

/// The `values` in order. Floats that are equal have the same bits.
fn sorted(values: Batches, value_type: &DataType, context: &TaskContext) -> Result<Batches> {
    let schema = Arc::new(Schema::new(vec![Field::new("", value_type.clone(), true)]));
    let comparable = values.map(|rows| {
        let rows = rows?;
        batch(
            rows.schema_ref(),
            vec![normalised(rows.column(0))],
            rows.num_rows(),
        )
    });
    let order = [SortKey::ascending(Expr::Column(0))];
    sort(&order, None, &schema, Box::new(comparable), context)
}

/// The value at `row`, without the memory of the others.
fn copy_of(values: &ArrayRef, row: usize) -> Result<ArrayRef> {
    Ok(compact(&take(
        values,
        &UInt32Array::from(vec![row as u32]),
        None,
    )?)?)
}

/// The value of the first or the last of the longest runs in `sorted`, if it has any values.
fn mode(sorted: Batches, prefers_last: bool) -> Result<Option<ArrayRef>> {
    let mut best: Option<ArrayRef> = None;
    let mut best_length = 0;
    let mut previous: Option<ArrayRef> = None;
    let mut length = 0;
    for rows in sorted {
        let values = rows?.column(0).clone();
        let continues_run = match previous.replace(values.clone()) {
            Some(before) => {
                make_comparator(&before, &values, SortOptions::default())?(before.len() - 1, 0)
                    .is_eq()
            }
            None => false,
        };
        let compare = make_comparator(&values, &values, SortOptions::default())?;
        let mut best_row = None;
        for row in 0..values.len() {
            let is_repeat = if row == 0 {
                continues_run
            } else {
                compare(row - 1, row).is_eq()
            };
            length = if is_repeat { length + 1 } else { 1 };
            if length > best_length || (prefers_last && length == best_length) {
                best_length = length;
                best_row = Some(row);
            }
        }
        if let Some(row) = best_row {
            best = Some(copy_of(&values, row)?);
        }
    }
    Ok(best)
}

/// The `wanted` quantiles of `values`, if there are any values.
fn quantiles(
    wanted: &Quantiles,
    value_type: &DataType,
    values: Values,
    context: &TaskContext,
) -> Result<Option<ArrayRef>> {
    let (count, sample) = sampled(values())?;
    if count == 0 {
        return Ok(None);
    }
    let ranks = wanted.ranks(count);
    let select = |edges| select(&ranks, edges, value_type, values(), context);
    let ranked = match select(brackets(&ranks, count, &sample))? {
        Some(ranked) => ranked,
        // The sample has misled, so one bracket takes all the values.
        None => select(vec![0])?.expect("each rank is in the bracket"),
    };
    Ok(Some(wanted.of_ranked(count, ranked)))
}

/// A word for each value, in the order of the values.
fn words_of(rows: &RecordBatch) -> Vec<u64> {
    Prefixes::of(&normalised(rows.column(0))).words
}

/// The number of the `values`, and the sorted words of a random sample of them.
fn sampled(values: Batches) -> Result<(usize, Vec<u64>)> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut sample = Vec::new();
    let mut count = 0;
    // One value in this many is taken.
    let mut spacing = 1;
    let mut next = 0;
    for rows in values {
        let words = words_of(&rows?);
        while next < count + words.len() {
            sample.push(words[next - count]);
            next += random.usize(1..2 * spacing);
        }
        count += words.len();
        if sample.len() > MAX_SAMPLED {
            sample.retain(|_| random.bool());
            spacing *= 2;
        }
    }
    sample.sort_unstable();
    Ok((count, sample))
}

/// Ranges of words that very likely hold the values at these `ranks` among `count`, as their edges in order.
/// Each range goes from an edge at an even position up to the next edge, if there is one.
fn brackets(ranks: &[usize], count: usize, sample: &[u64]) -> Vec<u64> {
    let margin = (DEVIATIONS * (sample.len() as f64).sqrt() / 2.0) as usize;
    let mut ranks = ranks.to_vec();
    ranks.sort_unstable();

    let mut edges = Vec::new();
    for rank in ranks {
        let place = (rank as f64 / count as f64 * sample.len() as f64) as usize;
        let start = place.checked_sub(margin).map_or(0, |low| sample[low]);
        if edges.pop_if(|end| *end >= start).is_none() {
            edges.push(start);
        }
        match sample
            .get(place + margin)
            .and_then(|high| high.checked_add(1))
        {
            Some(end) => edges.push(end),
            None => break,
        }
    }
    edges
}

/// The values at these `ranks`, unless one of them lies outside the brackets that have these `edges`.
fn select(
    ranks: &[usize],
    edges: Vec<u64>,
    value_type: &DataType,
    values: Batches,
    context: &TaskContext,
) -> Result<Option<ArrayRef>> {
    // How many values lie before the first bracket, in it, before the second, and so on.
    let counts = Arc::new(Mutex::new(vec![0; edges.len() + 1]));
    let counting = counts.clone();
    let in_brackets = values.map(move |rows| {
        let rows = rows?;
        let words = words_of(&rows);
        let mut counts = counting.lock();
        let is_inside = BooleanBuffer::collect_bool(words.len(), |row| {
            let segment = edges.partition_point(|&edge| edge <= words[row]);
            counts[segment] += 1;
            segment % 2 == 1
        });
        let inside = trimmed(&filter(
            rows.column(0),
            &BooleanArray::new(is_inside, None),
        )?);
        batch(rows.schema_ref(), vec![inside.clone()], inside.len())
    });
    let mut candidates = sorted(Box::new(in_brackets), value_type, context)?.peekable();
    // A sort has read all its input when it gives its first rows.
    if let Some(Err(error)) = candidates.next_if(Result::is_err) {
        return Err(error);
    }

    let place = |&rank: &usize| place_among_candidates(rank, &counts.lock());
    let Some(places) = ranks.iter().map(place).collect::<Option<Vec<usize>>>() else {
        return Ok(None);
    };
    let mut ranked = vec![new_empty_array(value_type); places.len() + 1];
    let mut start = 0;
    for rows in candidates {
        let values = rows?.column(0).clone();
        for (value, place) in ranked.iter_mut().zip(&places) {
            if (start..start + values.len()).contains(place) {
                *value = copy_of(&values, place - start)?;
            }
        }
        start += values.len();
    }
    Ok(Some(concat(&Vec::from_iter(
        ranked.iter().map(AsRef::as_ref),
    ))?))
}

/// Where the value at `rank` stands among those in brackets, unless it is in none. `counts` has the values
/// before each bracket and in it, by turns.
fn place_among_candidates(rank: usize, counts: &[usize]) -> Option<usize> {
    let mut skipped = 0;
    let mut end = 0;
    for (segment, &count) in counts.iter().enumerate() {
        let is_bracket = segment % 2 == 1;
        end += count;
        if rank < end {
            return is_bracket.then(|| rank - skipped);
        }
        if !is_bracket {
            skipped += count;
        }
    }
    None
}
