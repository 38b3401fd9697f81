//! Kernels that are written for one row. A null argument gives a null.

use std::{ops::RangeInclusive, sync::Arc};

use chrono::{DateTime, NaiveDate, Utc};
use datafusion::{
    arrow::{
        array::*,
        buffer::{NullBuffer, ScalarBuffer},
        datatypes::{ArrowNativeType, DataType, Date32Type, TimeUnit},
    },
    common::{DataFusionError, Result, exec_err},
};

use super::{Call, Moment, Tz, calendar::DAY};
use crate::types::canonical::{UTC, array_of};

/// How to read a value of one column. A number is read from any type that is stored as that number.
pub(crate) trait Argument<'a>: Sized {
    fn reader(column: &'a ArrayRef) -> impl Fn(usize) -> Self + use<'a, Self>;

    /// Fails if the column has a value that this type cannot hold.
    fn check(_: &ArrayRef) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Arguments<'a>: Sized {
    fn reader(call: &'a Call) -> impl Fn(usize) -> Self + use<'a, Self>;

    fn check(call: &Call) -> Result<()>;
}

/// A value, a null or a failure.
pub(crate) trait Outcome {
    type Value: Value;

    fn get(self) -> Result<Option<Self::Value>, String>;
}

/// It makes an array of any type that is stored as it is.
pub(crate) trait Value: Sized {
    fn collect(values: Vec<Option<Self>>) -> ArrayRef;
}

impl Call {
    pub fn each<'a, A: Arguments<'a>, O: Outcome>(
        &'a self,
        mut compute: impl FnMut(A) -> O,
    ) -> Result<ArrayRef> {
        let mut nulls = None;
        for position in (0..self.arguments.len())
            .filter(|&position| self.arguments[position].logical_null_count() > 0)
        {
            nulls = NullBuffer::union(
                nulls.as_ref(),
                self.array(position)?.logical_nulls().as_ref(),
            );
        }
        A::check(self)?;
        let read = A::reader(self);
        self.rows(|row| {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                None
            } else {
                Some(compute(read(row)))
            }
        })
    }

    /// What `compute` gives for each row's position, whether or not an argument is null.
    pub fn rows<O: Outcome>(&self, mut compute: impl FnMut(usize) -> O) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.rows);
        for row in 0..self.rows {
            values.push(compute(row).get().or_else(|why| {
                if self.is_try {
                    Ok(None)
                } else {
                    Err(DataFusionError::Execution(why))
                }
            })?);
        }
        let values = O::Value::collect(values);
        if *values.data_type() == self.result {
            return Ok(values);
        }
        Ok(make_array(
            values
                .into_data()
                .into_builder()
                .data_type(self.result.clone())
                .build()?,
        ))
    }
}

fn stored<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    assert_eq!(
        column.data_type().primitive_width(),
        Some(size_of::<T>()),
        "an argument has been cast"
    );
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

macro_rules! arguments {
    ($($type:ty: |$column:ident| $open:expr, |$values:ident, $row:ident| $read:expr $(, $check:ident)?;)*) => {$(
        impl<'a> Argument<'a> for $type {
            fn reader($column: &'a ArrayRef) -> impl Fn(usize) -> Self + use<'a> {
                let $values = $open;
                move |$row| $read
            }

            $(fn check(column: &ArrayRef) -> Result<()> {
                $check(column)
            })?
        }

        impl<'a> Arguments<'a> for $type {
            fn reader(call: &'a Call) -> impl Fn(usize) -> Self + use<'a> {
                let read = <($type,)>::reader(call);
                move |row| read(row).0
            }

            fn check(call: &Call) -> Result<()> {
                <($type,)>::check(call)
            }
        }
    )*};
}

arguments! {
    i32: |column| stored::<i32>(column), |values, row| values[row];
    i64: |column| stored::<i64>(column), |values, row| values[row];
    i128: |column| stored::<i128>(column), |values, row| values[row];
    f64: |column| stored::<f64>(column), |values, row| values[row];
    bool: |column| column.as_boolean(), |values, row| values.value(row);
    &'a str: |column| column.as_string_view(), |values, row| values.value(row);
    &'a [u8]: |column| column.as_binary::<i32>(), |values, row| values.value(row);
    ArrayRef: |column| column.as_list::<i32>(), |values, row| values.value(row);
    NaiveDate: |column| stored::<i32>(column), |values, row| NaiveDate::from_epoch_days(values[row]).unwrap_or(NaiveDate::MAX), check_days;
    Moment: |column| (stored::<i64>(column), clock(column.data_type())), |values, row| values.1(values.0[row]), check_instants;
}

/// The microseconds of the calendar, less a day at each end, since `chrono` panics at a local time
/// that lies outside.
pub(super) const CALENDAR: RangeInclusive<i64> = DateTime::<Utc>::MIN_UTC.timestamp_micros() + DAY
    ..=DateTime::<Utc>::MAX_UTC.timestamp_micros() - DAY;

fn check_days(column: &ArrayRef) -> Result<()> {
    check_within(
        column,
        NaiveDate::MIN.to_epoch_days()..=NaiveDate::MAX.to_epoch_days(),
    )
}

fn check_instants(column: &ArrayRef) -> Result<()> {
    if let DataType::Timestamp(TimeUnit::Nanosecond, _) = column.data_type() {
        return Ok(());
    }
    check_within(column, CALENDAR)
}

fn check_within<T: ArrowNativeType>(column: &ArrayRef, range: RangeInclusive<T>) -> Result<()> {
    let values = stored::<T>(column);
    // The first pass is quick, but it also sees whatever lies under a null.
    if values
        .iter()
        .fold(true, |are_within, value| are_within & range.contains(value))
        || values
            .iter()
            .enumerate()
            .all(|(row, value)| range.contains(value) || column.is_null(row))
    {
        return Ok(());
    }
    exec_err!("overflow: a date or a timestamp lies beyond the years -262,143 to 262,142")
}

/// How a timestamp type's numbers read. One without a zone is read in UTC.
///
/// One beyond the [`CALENDAR`] is held at its end.
pub(crate) fn clock(timestamps: &DataType) -> impl Fn(i64) -> Moment + use<> {
    let zone = zone_of(timestamps);
    let has_nanos = matches!(timestamps, DataType::Timestamp(TimeUnit::Nanosecond, _));
    move |count| {
        let instant = match has_nanos {
            true => DateTime::from_timestamp_nanos(count),
            false => {
                DateTime::from_timestamp_micros(count.clamp(*CALENDAR.start(), *CALENDAR.end()))
                    .expect("it is in the calendar")
            }
        };
        instant.with_timezone(&zone)
    }
}

fn zone_of(timestamps: &DataType) -> Tz {
    let name = if let DataType::Timestamp(_, Some(zone)) = timestamps {
        zone
    } else {
        UTC
    };
    name.parse().expect("a zone is checked when it is set")
}

impl Call {
    /// The zone of its result.
    pub fn zone(&self) -> Tz {
        zone_of(&self.result)
    }
}

macro_rules! tuples {
    ($(($($type:ident $position:tt),*))*) => {$(
        impl<'a, $($type: Argument<'a>),*> Arguments<'a> for ($($type,)*) {
            fn reader(call: &'a Call) -> impl Fn(usize) -> Self + use<'a, $($type),*> {
                let readers = ($(($type::reader(&call.arguments[$position]), usize::from(call.arguments[$position].len() > 1)),)*);
                move |row| ($(readers.$position.0(row * readers.$position.1),)*)
            }

            fn check(call: &Call) -> Result<()> {
                $(<$type as Argument>::check(&call.arguments[$position])?;)*
                Ok(())
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4, F 5));

macro_rules! values {
    ($($type:ty: |$values:ident| $array:expr;)*) => {$(
        impl Value for $type {
            fn collect($values: Vec<Option<Self>>) -> ArrayRef {
                Arc::new($array)
            }
        }

        impl Outcome for $type {
            type Value = Self;

            fn get(self) -> Result<Option<Self>, String> {
                Ok(Some(self))
            }
        }
    )*};
}

values! {
    i32: |values| Int32Array::from(values);
    i64: |values| Int64Array::from(values);
    i128: |values| Decimal128Array::from(values);
    f64: |values| Float64Array::from(values);
    bool: |values| BooleanArray::from(values);
    String: |values| StringViewArray::from_iter(values);
    Vec<u8>: |values| BinaryArray::from_iter(values);
    NaiveDate: |values| Date32Array::from_iter(values.into_iter().map(|day| day.map(Date32Type::from_naive_date)));
    Moment: |values| Int64Array::from_iter(values.into_iter().map(|moment| moment.map(|moment| moment.timestamp_micros())));
    Vec<Option<String>>: |values| {
        let items = StringViewArray::from_iter(values.iter().flatten().flatten().map(Option::as_deref));
        super::list(&array_of(DataType::Utf8View), Arc::new(items), values.iter().map(|items| items.as_ref().map(Vec::len)))
    };
    Vec<String>: |values| {
        let items = StringViewArray::from_iter_values(values.iter().flatten().flatten());
        super::list(&array_of(DataType::Utf8View), Arc::new(items), values.iter().map(|items| items.as_ref().map(Vec::len)))
    };
}

impl<O: Outcome> Outcome for Option<O> {
    type Value = O::Value;

    fn get(self) -> Result<Option<O::Value>, String> {
        self.map_or(Ok(None), O::get)
    }
}

impl<O: Outcome, E: ToString> Outcome for Result<O, E> {
    type Value = O::Value;

    fn get(self) -> Result<Option<O::Value>, String> {
        self.map_err(|why| why.to_string())?.get()
    }
}
