//! `CAST`, which fails on a value that does not fit, and `TRY_CAST`, which gives a null.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveTime, Timelike};
use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, IntervalDayTimeArray, ListArray, MapArray, new_null_array},
        compute::cast,
        datatypes::{
            DataType::{self, *},
            DurationMicrosecondType, Int64Type, IntervalDayTime, IntervalDayTimeType, TimeUnit, i256,
        },
    },
    common::{Result as Computed, ScalarValue, exec_err},
    logical_expr::{self, Expr},
};

use super::{
    Call, Kernel, Moment, Typed, at_local,
    calendar::{DAY, SECOND},
    children, decimal, parse, render, structs,
};
use crate::{
    Error, Result,
    types::canonical::{DAYS, MICROS, STRING, map_parts, sql_name},
};

impl Typed {
    pub fn cast(self, to: &DataType) -> Result<Self> {
        self.cast_as("cast", to)
    }

    pub fn try_cast(self, to: &DataType) -> Result<Self> {
        self.cast_as("try_cast", to)
    }

    fn cast_as(self, name: &str, to: &DataType) -> Result<Self> {
        let from = &self.data_type;
        if from == to {
            return Ok(self);
        } else if !is_allowed(from, to) {
            return Err(Error::Plan(format!("a {} cannot be cast to {}", sql_name(from), sql_name(to))));
        }
        let kernel = Kernel::new(&format!("{name}_as_{}", sql_name(to).to_lowercase()), to.clone(), |call| {
            convert(&call.array(0)?, &call.result, call.is_try)
        });
        let folded = |value: &ScalarValue| ScalarValue::try_from_array(&kernel.run(vec![value.to_array()?], 1)?, 0);
        Ok(match self.expr.as_literal().map(folded) {
            Some(Ok(value)) => Self::new(Expr::Literal(value, None), to.clone()),
            // The optimiser can see through DataFusion's own.
            _ if never_fails(from, to) => Self::new(logical_expr::cast(self.expr, to.clone()), to.clone()),
            _ => kernel.call([self]),
        })
    }
}

fn is_allowed(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (_, &STRING) => true,
        (&STRING, _) => to.is_numeric() || matches!(to, Boolean | Binary | Date32 | Timestamp(..) | Time64(_)),
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_))) if other.is_numeric() => {
            true
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (&DAYS | &MICROS, &DAYS | &MICROS) => true,
        (&DAYS | &MICROS, _) => to.is_integer(),
        (List(from), List(to)) => is_allowed(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| is_allowed(from.data_type(), to.data_type()))
        }
        _ if let Some((from, to)) = map_parts(from).zip(map_parts(to)) => {
            is_allowed(from.0, to.0) && is_allowed(from.1, to.1)
        }
        _ => from.is_numeric() && to.is_numeric(),
    }
}

fn never_fails(from: &DataType, to: &DataType) -> bool {
    match decimal::shape(from).zip(decimal::shape(to)) {
        Some((from, _)) if to.is_integer() && from.1 > 0 => false,
        Some(_) if to.is_integer() => from.is_integer() && from.primitive_width() <= to.primitive_width(),
        Some(((p1, s1), (p2, s2))) => s1 <= s2 && p1 - s1 <= p2 - s2,
        None => from.is_numeric() && to.is_floating(),
    }
}

pub(crate) fn convert(values: &ArrayRef, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    let converted = or_null(values, to, is_try)?;
    if !is_try
        && converted.logical_null_count() > values.logical_null_count()
        && let Some(value) = (0..values.len()).filter(|&row| converted.is_null(row)).find_map(|row| render(values, row))
    {
        let (shown, kind): (String, _) =
            (value.chars().take(60).collect(), if *values.data_type() == STRING { "" } else { "overflow: " });
        return exec_err!("{kind}'{shown}' cannot be cast to {}; TRY_CAST gives a null instead", sql_name(to));
    }
    Ok(converted)
}

/// A value that does not fit is a null. Those inside a nested value are as `is_try` says.
fn or_null(values: &ArrayRef, to: &DataType, is_try: bool) -> Computed<ArrayRef> {
    let (from, rows) = (values.data_type(), values.len());
    let giving = |result: &DataType| Call {
        arguments: vec![values.clone()],
        rows,
        result: result.clone(),
        is_try,
        first_row: 0,
    };
    let (call, through) = (giving(to), |middle: &DataType| or_null(&or_null(values, middle, is_try)?, to, is_try));
    let (zone, has_nanos) = (call.zone(), matches!(to, Timestamp(TimeUnit::Nanosecond, _)));
    let count = |at: Moment| if has_nanos { at.timestamp_nanos_opt() } else { Some(at.timestamp_micros()) };
    match (from, to) {
        _ if from == to => Ok(values.clone()),
        (Null, _) => Ok(new_null_array(to, rows)),
        (Boolean | Date32 | Decimal128(..), &STRING) => Ok(cast(values, to)?),
        (_, &STRING) if !from.is_integer() => call.rows(|row| render(values, row)),
        (&STRING, Boolean) => call.each(|text: &str| parse::boolean(trim(text))),
        (&STRING, Int64) => call.each(|text: &str| trim(text).parse::<i64>().ok()),
        (&STRING | &DAYS, Int8 | Int16 | Int32) | (Boolean, Decimal128(..)) => through(&Int64),
        (&STRING, Float64) => call.each(|text: &str| parse::double(trim(text))),
        (&STRING, Float32) | (Decimal128(..), Boolean) => through(&Float64),
        (&STRING, Decimal128(..)) => call
            .each(|text: &str| decimal::parse(trim(text)).and_then(|(digits, scale)| decimal::fit(digits, scale, to))),
        (&STRING, Date32) => call.each(|text: &str| parse::date(trim(text))),
        (&STRING, Time64(_)) => call.each(|text: &str| {
            parse::time(trim(text))
                .map(|time| i64::from(time.num_seconds_from_midnight()) * 1000 * SECOND + i64::from(time.nanosecond()))
        }),
        (&STRING, Timestamp(_, wanted)) => call.each(|text: &str| {
            let (local, own) = parse::timestamp(trim(text))?;
            count(at_local(&own.filter(|_| wanted.is_some()).unwrap_or(zone), local)?)
        }),
        // The shortest digits that give the same double are the ones that it was written with.
        (Float32, Decimal128(..)) => through(&Float64),
        (Float64, Decimal128(..)) => call.each(|value: f64| {
            decimal::parse(&format!("{value:e}")).and_then(|(digits, scale)| decimal::fit(digits, scale, to))
        }),
        (Decimal128(_, scale), Decimal128(..)) => {
            call.each(|digits: i128| decimal::fit(i256::from_i128(digits), (*scale).into(), to))
        }
        (Date32, Timestamp(..)) => call.each(|day: NaiveDate| count(at_local(&zone, day.and_time(NaiveTime::MIN))?)),
        (Timestamp(..), Date32) => call.each(|at: Moment| at.date_naive()),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => call.each(count),
        (Timestamp(..), Timestamp(..)) => call.each(|at: Moment| count(at_local(&zone, at.naive_local())?)),
        (Timestamp(..), _) if to.is_integer() => {
            or_null(&giving(&Int64).each(|at: Moment| at.timestamp())?, to, is_try)
        }
        (Timestamp(..), _) => {
            or_null(&giving(&Decimal128(19, 6)).each(|at: Moment| i128::from(at.timestamp_micros()))?, to, is_try)
        }
        (Decimal128(19, 6), Timestamp(..)) => call.each(|micros: i128| i64::try_from(micros).ok()),
        (_, Timestamp(..)) => through(&Decimal128(19, 6)),
        (&DAYS, _) => {
            let spans = values.as_primitive::<IntervalDayTimeType>();
            let micros = |span: IntervalDayTime| {
                i64::from(span.days).checked_mul(DAY)?.checked_add(i64::from(span.milliseconds) * 1000)
            };
            call.rows(|row| {
                spans
                    .is_valid(row)
                    .then(|| if *to == MICROS { micros(spans.value(row)) } else { Some(spans.value(row).days.into()) })
            })
        }
        (&MICROS, _) if to.is_integer() => {
            let seconds =
                values.as_primitive::<DurationMicrosecondType>().unary::<_, Int64Type>(|micros| micros / SECOND);
            Ok(cast(&seconds, to)?)
        }
        (&MICROS, &DAYS) => {
            let days: IntervalDayTimeArray = values
                .as_primitive::<DurationMicrosecondType>()
                .unary(|micros| IntervalDayTime::new((micros / DAY) as i32, 0));
            Ok(Arc::new(days))
        }
        (List(_), List(field)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Ok(Arc::new(ListArray::try_new(
                field.clone(),
                offsets,
                convert(&items, field.data_type(), is_try)?,
                nulls,
            )?))
        }
        (Struct(_), Struct(fields)) => {
            let children =
                children(values).zip(fields).map(|(child, field)| convert(&child?, field.data_type(), is_try));
            Ok(structs(to, children.collect::<Computed<_>>()?, values.nulls().cloned(), rows)?)
        }
        (Map(..), Map(field, _)) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries = convert(&(Arc::new(entries) as ArrayRef), field.data_type(), is_try)?;
            Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries.as_struct().clone(), nulls, false)?))
        }
        _ => Ok(cast(values, to)?),
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}
