//! The aggregates that need all the values of a group: percentiles, and the mode.
//!
//! Each is a [`Statistic`], whose values can spill. Over a frame that moves, or with fractions that are
//! no constants, it is a kernel over `collect_list` instead.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, ListArray},
    datatypes::{DataType::*, Float64Type},
};
use datafusion_common::{Result as Computed, ScalarValue, exec_err};

use super::{
    Invocation,
    holistic::{Quantiles, Statistic},
    int,
    lambdas::each_item,
    order::{Order, Sorted},
    pool::{Pool, item_range, take_at},
};
use crate::{
    Result,
    semantics::{Arithmetic, Call, Kernel, Typed, compacted, list},
    types::{IntervalRange, STRING, array_of},
};

/// `percentile`, which interpolates between the two nearest values.
pub(super) fn percentile(mut f: Invocation) -> Result<Typed> {
    if f.arguments.len() > 2 && f.folded(2)?.as_integer() != Some(1) {
        return f.refuse(
            "takes no frequency but 1; repeat the rows with explode(sequence(1, frequency))",
        );
    }
    f.arguments.truncate(2);
    let Some(range) = f.interval_range(0) else {
        return quantiles(f, true);
    };
    f.arguments[0] = f.arg(0).count()?.cast(&Float64)?;
    let lengths = quantiles(f, true)?;
    let interval = |length: Typed| Ok(length.cast(&Int64)?.counted(&range.widest(), false));
    if lengths.data_type.is_nested() {
        each_item(lengths, interval)
    } else {
        interval(lengths)
    }
}

/// `percentile_cont(fraction) WITHIN GROUP (ORDER BY value)`, and `percentile_disc`, which does not
/// interpolate.
pub(super) fn percentile_within_group(mut f: Invocation) -> Result<Typed> {
    let Some((values, ascends)) = f.over.within_group.take() else {
        return f.refuse("needs WITHIN GROUP (ORDER BY value)");
    };
    if f.over.is_distinct {
        return f.refuse("takes no DISTINCT");
    }
    let has_ordered_window = f
        .over
        .window
        .as_ref()
        .is_some_and(|(_, order, _)| !order.is_empty());
    if has_ordered_window || !has_whole_groups(&f) {
        return f.refuse(
            "takes a window with no order or frame; percentile(value, fraction) takes any",
        );
    }
    let range = IntervalRange::of(&values.data_type);
    let numbers = match range {
        Some(_) => values.count()?,
        None => f.call("positive", [values])?,
    };
    // A descending order is that of the negated numbers.
    let directed = |number: Typed| {
        if ascends {
            return Ok(number);
        }
        Arithmetic::Subtract.apply(Typed::literal(0.0), number, &f.setting.zone)
    };
    let arguments = [directed(numbers.cast(&Float64)?)?, f.arg(0)];
    let interpolates = f.name == "percentile_cont";
    let quantile = directed(quantiles(
        f.clone().with_arguments(arguments),
        interpolates,
    )?)?;
    match range {
        Some(range) => Ok(quantile.cast(&Int64)?.counted(&range.widest(), false)),
        None => Ok(quantile),
    }
}

/// `percentile_approx`, which gives one of the values. It is exact, and ignores its accuracy.
pub(super) fn percentile_approx(mut f: Invocation) -> Result<Typed> {
    if matches!(f.type_of(0), Null | STRING) {
        f.arguments[0] = f.arg(0).cast(&Float64)?;
    }
    quantiles(f, false)
}

/// `mode`: the most frequent value, and the least of them if several tie.
pub(super) fn mode(mut f: Invocation) -> Result<Typed> {
    let mut prefers_greatest = false;
    match (f.over.within_group.take(), f.arguments.len()) {
        (Some((values, ascends)), 0) => {
            f.arguments.push(values);
            prefers_greatest = !ascends;
        }
        (None, 1..) => {}
        _ => return f.refuse("takes a value, or else WITHIN GROUP (ORDER BY value)"),
    }
    if has_whole_groups(&f) {
        let statistic = Statistic::Mode { prefers_greatest };
        return Ok(f.aggregate(statistic.function(), [f.arg(0)], f.type_of(0)));
    }
    let values = f.call_aggregate("collect_list", [f.arg(0)])?;
    let name = if prefers_greatest {
        "greatest_mode"
    } else {
        "mode"
    };
    Ok(Kernel::with(name, f.type_of(0), prefers_greatest, most_frequent).call([values]))
}

/// The quantile for a fraction, or an array of quantiles for an array of fractions.
fn quantiles(mut f: Invocation, interpolates: bool) -> Result<Typed> {
    let gives_array = f.type_of(1).is_nested();
    f.arguments[1] = if gives_array {
        f.arg(1).cast(&array_of(Float64))?
    } else {
        f.call("array", [f.arg(1).cast(&Float64)?])?
    };

    let result = array_of(f.type_of(0));
    let all = match constant_fractions(&f).filter(|_| has_whole_groups(&f)) {
        Some(fractions) => {
            let statistic = Statistic::Quantiles(Quantiles::new(interpolates, &fractions));
            f.aggregate(statistic.function(), [f.arg(0)], result)
        }
        None => {
            let values = f.call_aggregate("collect_list", [f.arg(0)])?;
            let run = if interpolates { interpolated } else { discrete };
            Kernel::new(&f.name, result, run).call([values, f.arg(1)])
        }
    };
    if gives_array {
        Ok(all)
    } else {
        f.call("get", [all, int(0)])
    }
}

/// Whether `f` is computed for groups, or for whole partitions of a window.
fn has_whole_groups(f: &Invocation) -> bool {
    f.over.window.as_ref().is_none_or(|(_, _, frame)| {
        frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
    })
}

/// The items of the second argument of `f`, if they are valid fractions and constants.
fn constant_fractions(f: &Invocation) -> Option<Vec<f64>> {
    let folded = f.folded(1).ok()?;
    let ScalarValue::List(lists) = folded.expr.as_literal()? else {
        return None;
    };
    let fractions = lists.iter().next()??;
    let fractions = fractions.as_primitive::<Float64Type>().iter();
    fractions.map(|item| item.filter(is_fraction)).collect()
}

fn is_fraction(number: &f64) -> bool {
    (0.0..=1.0).contains(number)
}

/// The kernel of `percentile`. It takes each group's values, in no order and without nulls, and an
/// array of fractions.
pub(super) fn interpolated(call: &Call) -> Computed<ArrayRef> {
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
}

/// The kernel of `percentile_approx`, which takes what [`interpolated`] does.
pub(super) fn discrete(call: &Call) -> Computed<ArrayRef> {
    let groups = compacted(&call.array(0)?)?;
    let order = Order::of(groups.values())?;
    let fractions = Fractions::new(call, &groups)?;
    let mut positions = Vec::new();
    let mut scratch = Sorted::default();
    for row in 0..call.rows {
        let items = item_range(&groups, row).unwrap_or_default();
        for fraction in fractions.of(row) {
            let rank = fraction.map(|fraction| discrete_rank(items.len(), fraction));
            positions.push(rank.map(|rank| order.nth(items.clone(), rank, &mut scratch)));
        }
    }
    Ok(fractions.into_lists(call, take_at(groups.values(), positions.into_iter())?))
}

/// The rank of the last value in the lowest `fraction` of `count` values.
pub(super) fn discrete_rank(count: usize, fraction: f64) -> usize {
    ((fraction * count as f64).ceil() as usize).saturating_sub(1)
}

/// The kernel of `mode`, which takes each group's values.
pub(super) fn most_frequent(prefers_greatest: &bool, call: &Call) -> Computed<ArrayRef> {
    let (pool, order) = Pool::ordered(&call.arguments, 1)?;
    let mut sorted = Sorted::default();
    pool.pick(call, |row| {
        order.most_frequent(pool.items(0, row)?, *prefers_greatest, &mut sorted)
    })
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
        if !all.iter().flatten().all(|number| is_fraction(&number)) {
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
    let interpolation = Interpolation::new(values.len(), fraction);
    let [below, above] = interpolation.ranks();
    let (_, &mut low, greater) = values.select_nth_unstable_by(below, f64::total_cmp);
    if below == above {
        return low;
    }
    let high = greater.iter().copied().min_by(f64::total_cmp);
    interpolation.between(low, high.unwrap_or(low))
}

/// A place in the order of some values, which may lie between two of them.
pub(super) struct Interpolation {
    position: f64,
}

impl Interpolation {
    /// The place that lies a `fraction` of the way through `count` values. There must be some.
    pub fn new(count: usize, fraction: f64) -> Self {
        Self {
            position: fraction * (count - 1) as f64,
        }
    }

    /// The ranks of the values on both sides of the place. They may be equal.
    pub fn ranks(&self) -> [usize; 2] {
        [self.position.floor(), self.position.ceil()].map(|rank| rank as usize)
    }

    /// The value at the place, from those at its two ranks.
    pub fn between(&self, low: f64, high: f64) -> f64 {
        let position = self.position;
        if low == high {
            return low;
        }
        let value = (position.ceil() - position) * low + (position - position.floor()) * high;
        // The sign of a NaN decides its place in an order.
        if value.is_nan() { f64::NAN } else { value }
    }
}
