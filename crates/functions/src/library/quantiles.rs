//! The aggregates that need all the values of a group: percentiles, and the mode.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, ListArray},
    datatypes::{DataType::*, Float64Type},
};
use datafusion_common::{Result as Computed, exec_err};

use super::{
    Invocation,
    arrays::item_type,
    int,
    order::{Order, Sorted},
    pool::{Pool, item_range, take_at},
};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed, compacted, list},
    types::{STRING, array_of},
};

/// `percentile`, which interpolates between the two nearest values.
pub(super) fn percentile(f: Invocation) -> Result<Typed> {
    quantiles(&f, |call| {
        let groups = call.lists_in(0)?;
        let doubles = groups.values().as_primitive::<Float64Type>().values();
        let fractions = Fractions::new(call, &groups)?;
        let mut results = Vec::new();
        let mut values = Vec::new();
        for row in 0..call.rows {
            values.clear();
            values.extend_from_slice(&doubles[item_range(&groups, row).unwrap_or_default()]);
            for fraction in fractions.of(row) {
                results.push(fraction.map(|fraction| interpolate(&mut values, fraction)));
            }
        }
        Ok(fractions.into_lists(call, Arc::new(Float64Array::from(results))))
    })
}

/// `percentile_approx`, which gives one of the values. It is exact, and ignores its accuracy.
pub(super) fn percentile_approx(mut f: Invocation) -> Result<Typed> {
    if matches!(f.type_of(0), Null | STRING) {
        f.arguments[0] = f.arg(0).cast(&Float64)?;
    }
    quantiles(&f, |call| {
        let groups = compacted(&call.array(0)?)?;
        let order = Order::of(groups.values())?;
        let fractions = Fractions::new(call, &groups)?;
        let mut positions = Vec::new();
        let mut scratch = Sorted::default();
        for row in 0..call.rows {
            let items = item_range(&groups, row).unwrap_or_default();
            for fraction in fractions.of(row) {
                // The result is the last value in the lowest `fraction` of them.
                let rank = fraction.map(|fraction| (fraction * items.len() as f64).ceil() as usize);
                positions.push(
                    rank.map(|rank| order.nth(items.clone(), rank.saturating_sub(1), &mut scratch)),
                );
            }
        }
        Ok(fractions.into_lists(call, take_at(groups.values(), positions.into_iter())?))
    })
}

/// `mode`: the most frequent value, and the least of them if several tie.
pub(super) fn mode(f: Invocation) -> Result<Typed> {
    let values = f.call_aggregate("collect_list", [f.arg(0)])?;
    let kernel = Kernel::new("mode", item_type(&values), |call| {
        let (pool, order) = Pool::ordered(&call.arguments, 1)?;
        let mut sorted = Sorted::default();
        pool.pick(call, |row| {
            order.most_frequent(pool.items(0, row)?, &mut sorted)
        })
    });
    Ok(kernel.call([values]))
}

/// The quantile for a fraction, or an array of quantiles for an array of fractions. The kernel `run`
/// takes a group's values, in no order and without nulls, and an array of fractions.
fn quantiles(f: &Invocation, run: fn(&Call) -> Computed<ArrayRef>) -> Result<Typed> {
    let values = f.call_aggregate("collect_list", [f.arg(0)])?;
    let kernel = Kernel::new(&f.name, values.data_type.clone(), run);
    if f.type_of(1).is_nested() {
        return Ok(kernel.call([values, f.arg(1).cast(&array_of(Float64))?]));
    }
    let fractions = f.call("array", [f.arg(1).cast(&Float64)?])?;
    f.call("get", [kernel.call([values, fractions]), int(0)])
}

/// The fractions that each group is asked for.
struct Fractions {
    lists: ListArray,
    /// How many results each group has. `None` if it has no values, or no array of fractions.
    counts: Vec<Option<usize>>,
}

impl Fractions {
    /// Checks the second argument of `call`, whose first is `groups`.
    fn new(call: &Call, groups: &ListArray) -> Computed<Self> {
        let lists = compacted(&call.array(1)?)?;
        let all = lists.values().as_primitive::<Float64Type>();
        if !all
            .iter()
            .flatten()
            .all(|fraction| (0.0..=1.0).contains(&fraction))
        {
            return exec_err!("a percentile must be from 0 to 1");
        }
        let count = |row| {
            let has_values = !item_range(groups, row)?.is_empty();
            has_values.then_some(item_range(&lists, row)?.len())
        };
        let counts = (0..call.rows).map(count).collect();
        Ok(Self { lists, counts })
    }

    /// The fraction for each result of one group.
    fn of(&self, row: usize) -> impl Iterator<Item = Option<f64>> {
        let all = self.lists.values().as_primitive::<Float64Type>();
        let start = self.lists.value_offsets()[row] as usize;
        let items = start..start + self.counts[row].unwrap_or(0);
        items.map(|item| all.is_valid(item).then(|| all.value(item)))
    }

    /// Cuts the `results` of all groups into a list for each.
    fn into_lists(self, call: &Call, results: ArrayRef) -> ArrayRef {
        Arc::new(list(&call.result, results, self.counts.into_iter()))
    }
}

/// The value that lies a `fraction` of the way through the order of `values`, which it shuffles. There
/// must be some.
fn interpolate(values: &mut [f64], fraction: f64) -> f64 {
    let position = fraction * (values.len() - 1) as f64;
    let below = position.floor();
    let above = position.ceil();
    let (_, &mut low, greater) = values.select_nth_unstable_by(below as usize, f64::total_cmp);
    if below == above {
        return low;
    }
    let high = greater
        .iter()
        .copied()
        .min_by(f64::total_cmp)
        .unwrap_or(low);
    if low == high {
        return low;
    }
    (above - position) * low + (position - below) * high
}
