//! Runs a function of one row's values over a batch, so that a kernel can be written for one row.
//!
//! [`Call::each`] reads each row as the function's [`Arguments`], and collects its [`Outcome`]s
//! into an array. A null argument gives a null.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::*,
    buffer::{NullBuffer, ScalarBuffer},
    datatypes::{ArrowNativeType, DataType, Date32Type, TimeUnit},
};
use chrono::{DateTime, NaiveDate, Utc};
use datafusion_common::{DataFusionError, Result, exec_err};

use super::{Call, Moment, Tz, calendar::DAY};
use crate::types::{UTC, array_of};

/// A Rust type as which the values of a column can be read. A number is read from any column that
/// is stored as that number.
pub trait Argument<'a>: Sized {
    /// A function that gives the value in a row of `column`.
    fn reader(column: &'a ArrayRef) -> impl Fn(usize) -> Self + use<'a, Self>;

    /// Fails if the column has a value that this type cannot hold.
    fn check(_: &ArrayRef) -> Result<()> {
        Ok(())
    }
}

/// All the arguments of one row: an [`Argument`], or a tuple of them.
pub trait Arguments<'a>: Sized {
    /// A function that gives the arguments in a row of `call`.
    fn reader(call: &'a Call) -> impl Fn(usize) -> Self + use<'a, Self>;

    /// Fails if an argument has a value that its type here cannot hold.
    fn check(call: &Call) -> Result<()>;
}

/// What a function gives for one row: a value, a null or a failure.
pub trait Outcome {
    type Value: Value;

    /// The value, `None` for a null, or the message of a failure.
    fn get(self) -> Result<Option<Self::Value>, String>;
}

/// A Rust type whose values make an array. The array can be given any type that is stored alike.
pub trait Value: Sized {
    fn collect(values: Vec<Option<Self>>) -> ArrayRef;
}

impl Call {
    /// The array of what `compute` gives for each row's arguments, with a null where one of them is
    /// null.
    pub fn each<'a, A: Arguments<'a>, O: Outcome>(
        &'a self,
        mut compute: impl FnMut(A) -> O,
    ) -> Result<ArrayRef> {
        let mut nulls = None;
        for (position, argument) in self.arguments.iter().enumerate() {
            if argument.logical_null_count() > 0 {
                let argument_nulls = self.array(position)?.logical_nulls();
                nulls = NullBuffer::union(nulls.as_ref(), argument_nulls.as_ref());
            }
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

    /// The array of what `compute` gives for each row's position, whether or not an argument is
    /// null.
    pub fn rows<O: Outcome>(&self, mut compute: impl FnMut(usize) -> O) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.rows);
        for row in 0..self.rows {
            let value = match compute(row).get() {
                Ok(value) => value,
                Err(_) if self.is_try => None,
                Err(why) => return Err(DataFusionError::Execution(why)),
            };
            values.push(value);
        }

        let values = O::Value::collect(values);
        if *values.data_type() == self.result {
            return Ok(values);
        }
        let retyped = values
            .into_data()
            .into_builder()
            .data_type(self.result.clone());
        Ok(make_array(retyped.build()?))
    }

    /// The time zone of the result's type, or UTC if it has none.
    pub fn zone(&self) -> Tz {
        zone_of(&self.result)
    }
}

/// The numbers that a primitive column stores, whatever its type calls them.
fn raw_values<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    assert_eq!(
        column.data_type().primitive_width(),
        Some(size_of::<T>()),
        "an argument has been cast"
    );
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Implements [`Argument`] and [`Arguments`] for each type. An entry says how to open a column, how
/// to read a row of what was opened, and perhaps which function checks the column first.
macro_rules! arguments {
    ($(
        $type:ty:
            |$column:ident| $open:expr,
            |$values:ident, $row:ident| $read:expr
            $(, $check:ident)?;
    )*) => {$(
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
    i32: |column| raw_values::<i32>(column), |values, row| values[row];
    i64: |column| raw_values::<i64>(column), |values, row| values[row];
    i128: |column| raw_values::<i128>(column), |values, row| values[row];
    f64: |column| raw_values::<f64>(column), |values, row| values[row];
    bool: |column| column.as_boolean(), |values, row| values.value(row);
    &'a str: |column| column.as_string_view(), |values, row| values.value(row);
    &'a [u8]: |column| column.as_binary::<i32>(), |values, row| values.value(row);
    ArrayRef: |column| column.as_list::<i32>(), |values, row| values.value(row);
    NaiveDate:
        |column| raw_values::<i32>(column),
        |values, row| NaiveDate::from_epoch_days(values[row]).unwrap_or(NaiveDate::MAX),
        check_days;
    Moment:
        |column| (raw_values::<i64>(column), clock(column.data_type())),
        |opened, row| {
            let (counts, to_moment) = &opened;
            to_moment(counts[row])
        },
        check_instants;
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
    let values = raw_values::<T>(column);
    // The first pass is quick, but it also sees whatever lies under a null.
    let are_all_within = values
        .iter()
        .fold(true, |are_within, value| are_within & range.contains(value));
    let is_allowed = |(row, value)| range.contains(value) || column.is_null(row);
    if are_all_within || values.iter().enumerate().all(is_allowed) {
        return Ok(());
    }
    exec_err!("overflow: a date or a timestamp lies beyond the years -262,143 to 262,142")
}

/// A function that turns the numbers of a timestamp type into moments. A type without a zone is
/// read in UTC.
///
/// A number beyond the calendar is held at its end.
pub fn clock(timestamps: &DataType) -> impl Fn(i64) -> Moment + use<> {
    let zone = zone_of(timestamps);
    let has_nanos = matches!(timestamps, DataType::Timestamp(TimeUnit::Nanosecond, _));
    move |count| {
        let instant = if has_nanos {
            DateTime::from_timestamp_nanos(count)
        } else {
            let micros = count.clamp(*CALENDAR.start(), *CALENDAR.end());
            DateTime::from_timestamp_micros(micros).expect("it is in the calendar")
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

/// Implements [`Arguments`] for tuples. An entry lists a type parameter and a position for each
/// argument.
macro_rules! tuples {
    ($(($($type:ident $position:tt),*))*) => {$(
        impl<'a, $($type: Argument<'a>),*> Arguments<'a> for ($($type,)*) {
            fn reader(call: &'a Call) -> impl Fn(usize) -> Self + use<'a, $($type),*> {
                let readers = ($($type::reader(&call.arguments[$position]),)*);
                // An argument with one value for all rows has a stride of 0.
                let strides = [$(usize::from(call.arguments[$position].len() > 1)),*];
                move |row| ($(readers.$position(row * strides[$position]),)*)
            }

            fn check(call: &Call) -> Result<()> {
                $(<$type as Argument>::check(&call.arguments[$position])?;)*
                Ok(())
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// Implements [`Value`] and [`Outcome`] for each type. An entry says how to make the array.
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
    NaiveDate: |values| {
        let days = values.into_iter().map(|day| day.map(Date32Type::from_naive_date));
        Date32Array::from_iter(days)
    };
    Moment: |values| {
        let micros = values.into_iter().map(|at| at.map(|at| at.timestamp_micros()));
        Int64Array::from_iter(micros)
    };
    Vec<Option<String>>: |values| {
        let items = values.iter().flatten().flatten().map(Option::as_deref);
        lists_of_texts(&values, StringViewArray::from_iter(items))
    };
    Vec<String>: |values| {
        let items = values.iter().flatten().flatten();
        lists_of_texts(&values, StringViewArray::from_iter_values(items))
    };
}

/// Cuts `items` into lists that are as long as `lists`.
fn lists_of_texts<T>(lists: &[Option<Vec<T>>], items: StringViewArray) -> ListArray {
    let lengths = lists.iter().map(|list| list.as_ref().map(Vec::len));
    super::list(&array_of(DataType::Utf8View), Arc::new(items), lengths)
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
