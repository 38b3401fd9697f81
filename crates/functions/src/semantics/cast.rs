//! `CAST`, which fails on a value that does not fit, and `TRY_CAST`, which gives a null.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, Decimal128Array, Float32Array, Int64Array, ListArray, MapArray,
        new_null_array,
    },
    compute::cast,
    datatypes::{
        DataType::{self, *},
        Decimal128Type, TimeUnit, i256,
    },
};
use chrono::{NaiveDate, Timelike};
use datafusion_common::{Result as Computed, ScalarValue, exec_err};
use datafusion_expr::Expr;

use super::{
    Call, Kernel, Moment, Typed, WallClock, at_local, calendar::SECOND, calendar_intervals,
    children, decimal, intervals, parse, render::render_each, render_as, structs, variants,
};
use crate::{
    Error, IntervalField, Result,
    types::{CALENDAR_INTERVAL, IntervalRange, STRING, map_parts, sql_name, stored, variant},
};

impl Typed {
    /// `CAST`: a value that does not fit is an error.
    pub fn cast(self, to: &DataType) -> Result<Self> {
        self.cast_as("cast", to)
    }

    /// `TRY_CAST`: a value that does not fit gives a null.
    pub fn try_cast(self, to: &DataType) -> Result<Self> {
        self.cast_as("try_cast", to)
    }

    fn cast_as(self, name: &str, to: &DataType) -> Result<Self> {
        let from = &self.data_type;
        if from == to {
            return Ok(self);
        }
        if !is_allowed(from, to) {
            return Err(Error::Plan(format!(
                "a {} cannot be cast to {}",
                sql_name(from),
                sql_name(to)
            )));
        }

        let name = format!("{name}_as_{}", sql_name(to).to_lowercase());
        let kernel = Kernel::with(
            &name,
            to.clone(),
            (from.clone(), to.clone()),
            |(from, to), call| convert_declared(&call.array(0)?, from, to, call.is_try),
        );
        let folded = |value: &ScalarValue| {
            ScalarValue::try_from_array(&kernel.run(vec![value.to_array()?], 1)?, 0)
        };
        if let Some(literal) = self.expr.as_literal()
            && let Ok(value) = folded(literal)
        {
            return Ok(Self::new(Expr::Literal(value, None), to.clone()));
        }

        if never_fails(from, to) {
            // The optimiser can see through DataFusion's own cast.
            let expr = datafusion_expr::cast(self.expr, to.clone());
            return Ok(Self::new(expr, to.clone()));
        }
        Ok(kernel.call([self]))
    }
}

/// Whether SQL has a cast between two types, whatever becomes of their values.
pub(super) fn is_allowed(from: &DataType, to: &DataType) -> bool {
    if from == to || *from == Null || *to == STRING {
        return true;
    }
    if variant::is(from) {
        return variants::can_hold(to);
    }
    if variant::is(to) {
        return variants::can_be_cast(from);
    }
    match (IntervalRange::of(from), IntervalRange::of(to)) {
        (Some(from), Some(to)) => return from.with(to).is_some(),
        (Some(_), None) => return decimal::shape(to).is_some(),
        (None, Some(_)) => return decimal::shape(from).is_some() || *from == STRING,
        (None, None) => {}
    }
    if let Some((from_keys, from_values)) = map_parts(from)
        && let Some((to_keys, to_values)) = map_parts(to)
    {
        return is_allowed(from_keys, to_keys) && is_allowed(from_values, to_values);
    }

    match (from, to) {
        (&STRING, &CALENDAR_INTERVAL) => true,
        (Time64(_), _) => decimal::shape(to).is_some(),
        (&STRING, _) => {
            to.is_numeric() || matches!(to, Boolean | Binary | Date32 | Timestamp(..) | Time64(_))
        }
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_)))
            if other.is_numeric() =>
        {
            true
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (List(from), List(to)) => is_allowed(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            let mut pairs = from.iter().zip(to);
            from.len() == to.len()
                && pairs.all(|(from, to)| is_allowed(from.data_type(), to.data_type()))
        }
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// Whether this is a cast between numbers that succeeds for every value.
fn never_fails(from: &DataType, to: &DataType) -> bool {
    let Some((from_precision, from_scale)) = decimal::shape(from) else {
        return from.is_numeric() && to.is_floating();
    };
    let Some((to_precision, to_scale)) = decimal::shape(to) else {
        return to.is_floating();
    };
    if to.is_integer() {
        from.is_integer() && from.primitive_width() <= to.primitive_width()
    } else {
        from_scale <= to_scale && from_precision - from_scale <= to_precision - to_scale
    }
}

/// The kernel that casts a decimal whose digits fit 64 bits to a double. Arrow's cast gives the same
/// values, but converts 128 bits, which the processor cannot do by itself.
pub fn short_decimal_cast(from: &DataType, to: &DataType) -> Option<Kernel> {
    let (Decimal128(..=18, 0..), Float64) = (from, to) else {
        return None;
    };
    Some(Kernel::new("cast_as_double", Float64, |call| {
        let unit = decimal::POWERS[decimal::scale(call.type_of(0)) as usize] as f64;
        call.each(|digits: i128| digits as i64 as f64 / unit)
    }))
}

/// Casts an array. A value that does not fit is an error, or a null if `is_try`.
pub fn convert(values: &ArrayRef, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    convert_declared(values, values.data_type(), to, is_try)
}

/// Casts an array whose declared type is `from`. A value that does not fit is an error, or a null
/// if `is_try`.
fn convert_declared(
    values: &ArrayRef,
    from: &DataType,
    to: &DataType,
    is_try: bool,
) -> Computed<ArrayRef> {
    if from == to {
        return Ok(values.clone());
    }
    // A variant may hold a null of its own, so a null in the result is no sign of a failure.
    if variant::is(from) && !variant::is(to) {
        return variants::cast_all(values, to, is_try);
    }
    let converted = or_null(values, from, to, is_try)?;
    if is_try || converted.logical_null_count() <= values.logical_null_count() {
        return Ok(converted);
    }

    // Spark has no error for a NaN or an infinity that becomes a decimal.
    let may_be_null = |value: &String| {
        from.is_floating() && to.is_decimal() && value.ends_with(char::is_alphabetic)
    };
    let first_failure = (0..values.len())
        .filter(|&row| converted.is_null(row))
        .filter_map(|row| render_as(values, from, row))
        .find(|value| !may_be_null(value));
    if let Some(value) = first_failure {
        let shown: String = value.chars().take(60).collect();
        let kind = if *from == STRING { "" } else { "overflow: " };
        return exec_err!(
            "{kind}'{shown}' cannot be cast to {}; TRY_CAST gives a null instead",
            sql_name(to)
        );
    }
    Ok(converted)
}

/// Casts an array, with a null for each value that does not fit. Inside a nested value, one that
/// does not fit is a null only if `is_try`, and otherwise an error.
fn or_null(values: &ArrayRef, from: &DataType, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    if from == to {
        return Ok(values.clone());
    }

    let rows = values.len();
    let call_giving = |result: &DataType| Call {
        arguments: vec![values.clone()],
        rows,
        result: stored(result),
        is_try,
        first_row: 0,
    };
    let call = call_giving(to);
    // Some casts take two steps, by way of a type in the middle.
    let finish = |middle: ArrayRef| or_null(&middle, middle.data_type(), to, is_try);
    let through = |middle: &DataType| finish(or_null(values, from, middle, is_try)?);
    let zone = call.zone();
    let has_nanos = matches!(to, Timestamp(TimeUnit::Nanosecond, _));
    let to_ticks = |at: Moment| {
        if has_nanos {
            at.timestamp_nanos_opt()
        } else {
            Some(at.timestamp_micros())
        }
    };

    let from_micros = |micros: i64| micros.checked_mul(if has_nanos { 1000 } else { 1 });

    match (from, to) {
        (Null, _) => Ok(new_null_array(&call.result, rows)),

        _ if variant::is(to) && !variant::is(from) => variants::encode_all(&call),
        (_, &STRING) => render_each(&call, from),
        _ if let Some(range) = IntervalRange::of(to) => to_intervals(values, range),
        _ if let Some(range) = IntervalRange::of(from) => {
            finish(in_last_field(values, range, to.is_decimal()))
        }

        (&STRING, Boolean) => call.each(|text: &str| parse::boolean(trim(text))),
        (&STRING, Int64) => call.each(|text: &str| trim(text).parse::<i64>().ok()),
        (&STRING, Int8 | Int16 | Int32) | (Boolean, Decimal128(..)) => through(&Int64),
        (&STRING, Float64) => call.each(|text: &str| parse::double::<f64>(trim(text))),
        (&STRING, Float32) => {
            // By way of a double it would be rounded twice.
            let floats = values
                .as_string_view()
                .iter()
                .map(|text| parse::double::<f32>(trim(text?)));
            Ok(Arc::new(Float32Array::from_iter(floats)))
        }
        (Decimal128(..), Boolean) => through(&Float64),
        (&STRING, Decimal128(..)) => call.each(|text: &str| {
            decimal::parse(trim(text)).and_then(|(digits, scale)| decimal::fit(digits, scale, to))
        }),
        (&STRING, Date32) => call.each(|text: &str| parse::date(trim(text))),
        (&STRING, Time64(_)) => call.each(|text: &str| {
            parse::time_on_any_clock(trim(text)).map(|time| {
                i64::from(time.num_seconds_from_midnight()) * 1000 * SECOND
                    + i64::from(time.nanosecond())
            })
        }),
        (&STRING, &CALENDAR_INTERVAL) => call.each(calendar_intervals::parse),
        (Time64(_), _) if to.is_integer() => {
            finish(call_giving(&Int64).each(|nanos: i64| nanos / (1000 * SECOND))?)
        }
        (Time64(_), Decimal128(..)) => {
            finish(call_giving(&Decimal128(11, 6)).each(|nanos: i64| i128::from(nanos / 1000))?)
        }
        (&STRING, Timestamp(_, Some(_))) => call.each(|text: &str| {
            let (local, written_zone) = parse::timestamp(trim(text), Some(zone))?;
            to_ticks(at_local(&written_zone.unwrap_or(zone), local)?)
        }),
        (&STRING, Timestamp(_, None)) => call.each(|text: &str| {
            let (local, _) = parse::timestamp(trim(text), None)?;
            to_ticks(at_local(&zone, local)?)
        }),

        (Float32, Decimal128(..)) => through(&Float64),
        (Float64, Decimal128(..)) => call.each(|value: f64| decimal::from_double(value, to)),
        (Decimal128(_, scale), Decimal128(..)) => {
            call.each(|digits: i128| decimal::fit(digits, (*scale).into(), to))
        }
        (Date32, Timestamp(..)) => {
            call.each(|day: NaiveDate| from_micros(WallClock::midnight(day).instant_in(&zone)?))
        }
        (Timestamp(..), Date32) => call.each(WallClock::days),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => call.each(to_ticks),
        (Timestamp(TimeUnit::Nanosecond, _), Timestamp(TimeUnit::Nanosecond, _)) => {
            call.each(|at: Moment| to_ticks(at_local(&zone, at.naive_local())?))
        }
        (Timestamp(..), Timestamp(..)) => {
            call.each(|shown: WallClock| from_micros(shown.instant_in(&zone)?))
        }
        (Timestamp(..), _) if to.is_integer() => {
            finish(call_giving(&Int64).each(|at: Moment| at.timestamp())?)
        }
        (Timestamp(..), _) => {
            // Microseconds are the digits of seconds with a scale of 6.
            let seconds = call_giving(&Decimal128(19, 6));
            finish(seconds.each(|at: Moment| i128::from(at.timestamp_micros()))?)
        }
        (Float32, Int64 | Timestamp(..)) => through(&Float64),
        (Float64, Int64) => call.each(truncated),
        (Float64, Timestamp(..)) => call.each(|seconds: f64| truncated(seconds * SECOND as f64)),
        (Decimal128(_, scale), Timestamp(..)) => call.each(|digits: i128| {
            let micros = i256::from_i128(digits).checked_mul(SECOND.into())?
                / decimal::power((*scale).into())?;
            i64::try_from(micros.to_i128()?).ok()
        }),
        (Int64, Timestamp(..)) => call.each(|seconds: i64| seconds.checked_mul(SECOND)),
        (_, Timestamp(..)) => through(&Int64),

        (List(old), List(new)) if let List(field) = call.result.clone() => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            let items = convert_declared(&items, old.data_type(), new.data_type(), is_try)?;
            Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls)?))
        }
        (Struct(old), Struct(new)) => {
            let children = children(values)
                .zip(old.iter().zip(new))
                .map(|(child, (old, new))| {
                    convert_declared(&child?, old.data_type(), new.data_type(), is_try)
                });
            Ok(structs(
                &call.result,
                children.collect::<Computed<_>>()?,
                values.nulls().cloned(),
                rows,
            )?)
        }
        (Map(old, _), Map(new, _)) if let Map(field, _) = call.result.clone() => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries: ArrayRef = Arc::new(entries);
            let entries = convert_declared(&entries, old.data_type(), new.data_type(), is_try)?;
            Ok(Arc::new(MapArray::try_new(
                field,
                offsets,
                entries.as_struct().clone(),
                nulls,
                false,
            )?))
        }
        _ => Ok(cast(values, to)?),
    }
}

/// Makes intervals from text, from other intervals, or from numbers that count the last field.
fn to_intervals(values: &ArrayRef, range: IntervalRange) -> Computed<ArrayRef> {
    let counts: Vec<Option<i64>> = match decimal::shape(values.data_type()) {
        Some((precision, scale)) => {
            let count = |digits: i128| {
                let scaled = i256::from_i128(digits).checked_mul(range.last.length().into())?;
                i64::try_from(decimal::rescale(scaled, scale, 0)?.to_i128()?).ok()
            };
            let numbers = cast(values, &decimal::bounded(precision, scale))?;
            numbers
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|digits| count(digits?))
                .collect()
        }
        None if *values.data_type() == STRING => values
            .as_string_view()
            .iter()
            .map(|text| intervals::parse(trim(text?), range))
            .collect(),
        None => (0..values.len())
            .map(|row| intervals::count_at(values, row))
            .collect(),
    };
    Ok(intervals::from_counts(counts.into_iter(), range))
}

/// Intervals as numbers that count their last field. Seconds may have a fraction.
fn in_last_field(values: &ArrayRef, range: IntervalRange, with_fraction: bool) -> ArrayRef {
    let counts = (0..values.len()).map(|row| intervals::count_at(values, row));
    if with_fraction && range.last == IntervalField::Second {
        let micros = Decimal128Array::from_iter(counts.map(|micros| micros.map(i128::from)));
        return Arc::new(micros.with_data_type(Decimal128(19, 6)));
    }
    Arc::new(Int64Array::from_iter(
        counts.map(|count| Some(count? / range.last.length())),
    ))
}

/// A double without its fraction, if it fits a `BIGINT`. The double that is nearest to the greatest
/// `BIGINT` counts as that.
fn truncated(value: f64) -> Option<i64> {
    (i64::MIN as f64..=i64::MAX as f64)
        .contains(&value)
        .then_some(value as i64)
}

/// Removes spaces and the control characters below them from both ends.
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if *first > b' ' && *last > b' ' => text,
        _ => text.trim_matches(|character| character <= ' '),
    }
}
