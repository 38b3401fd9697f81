//! Runs a function of one row's values over a batch, so that a kernel can be written for one row.
//!
//! [`Call::each`] reads each row as the function's [`Arguments`], and collects its [`Outcome`]s
//! into an array. A null argument gives a null.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, ListArray, make_array},
    buffer::{NullBuffer, OffsetBuffer, ScalarBuffer},
    datatypes::{ArrowNativeType, DataType, IntervalMonthDayNano, TimeUnit},
};
use chrono::{DateTime, NaiveDate, Utc};
use datafusion_common::{DataFusionError, Result, exec_err};
use parquet_variant::Variant;

use super::{
    Call, Civil, Moment, Outcome, Texts, Tz, WallClock, calendar::DAY, outcomes::Value, variants,
};
use crate::types::UTC;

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

impl Call {
    /// The array of what `compute` gives for each row's arguments, with a null where one of them is
    /// null.
    pub fn each<'a, A: Arguments<'a>, O: Outcome<Value: Value>>(
        &'a self,
        mut compute: impl FnMut(A) -> O,
    ) -> Result<ArrayRef> {
        let arguments = self.reader()?;
        self.rows(|row| arguments(row).map(&mut compute))
    }

    /// Does what [`Self::each`] does, for a function that appends its result to an empty text.
    pub fn each_text<'a, A: Arguments<'a>, O: Outcome<Value = ()>>(
        &'a self,
        mut write: impl FnMut(A, &mut String) -> O,
    ) -> Result<ArrayRef> {
        let arguments = self.reader()?;
        self.text_rows(|row, text| Some(write(arguments(row)?, text)))
    }

    /// Does what [`Self::each`] does, for a function that gives an array of texts by pushing its
    /// items.
    pub fn each_list_of_texts<'a, A: Arguments<'a>, O: Outcome<Value = ()>>(
        &'a self,
        mut push_items: impl FnMut(A, &mut Texts) -> O,
    ) -> Result<ArrayRef> {
        let arguments = self.reader()?;
        let mut items = Texts::with_capacity(self.rows);
        let mut lengths = Vec::with_capacity(self.rows);
        let nulls = self.for_each_row(|row| {
            let start = items.len();
            let outcome = arguments(row)
                .map(|arguments| push_items(arguments, &mut items))
                .get();
            if outcome != Ok(Some(())) {
                items.truncate(start);
            }
            lengths.push(items.len() - start);
            outcome
        })?;
        Ok(self.lists(
            OffsetBuffer::from_lengths(lengths),
            Arc::new(items.finish(None)),
            nulls,
        ))
    }

    /// The array of what `compute` gives for each row's position, whether or not an argument is
    /// null.
    pub fn rows<O: Outcome<Value: Value>>(
        &self,
        mut compute: impl FnMut(usize) -> O,
    ) -> Result<ArrayRef> {
        let mut builder = O::Value::builder(self.rows);
        let nulls = self.for_each_row(|row| {
            let (value, outcome) = match compute(row).get() {
                Ok(Some(value)) => (Some(value), Ok(Some(()))),
                Ok(None) => (None, Ok(None)),
                Err(why) => (None, Err(why)),
            };
            O::Value::push(&mut builder, value);
            outcome
        })?;
        retyped(&O::Value::finish(builder, nulls), &self.result)
    }

    /// Does what [`Self::rows`] does, for a function that appends its result to an empty text.
    pub fn text_rows<O: Outcome<Value = ()>>(
        &self,
        mut write: impl FnMut(usize, &mut String) -> O,
    ) -> Result<ArrayRef> {
        let mut texts = Texts::with_capacity(self.rows);
        let nulls = self.for_each_row(|row| texts.push_with(|text| write(row, text).get()))?;
        Ok(Arc::new(texts.finish(nulls)))
    }

    /// Calls `compute` with each row's position, and tells for which rows it has given a null.
    #[inline]
    pub fn for_each_row(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<()>, String>,
    ) -> Result<Option<NullBuffer>> {
        let mut is_valid = BooleanBufferBuilder::new(self.rows);
        is_valid.append_n(self.rows, true);
        for row in 0..self.rows {
            match compute(row) {
                Ok(Some(())) => {}
                Err(why) if !self.is_try => return Err(DataFusionError::Execution(why)),
                _ => is_valid.set_bit(row, false),
            }
        }
        let nulls = NullBuffer::new(is_valid.finish());
        Ok((nulls.null_count() > 0).then_some(nulls))
    }

    /// Lists of the result's type.
    pub fn lists(
        &self,
        offsets: OffsetBuffer<i32>,
        items: ArrayRef,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        let DataType::List(field) = &self.result else {
            unreachable!("the function gives lists")
        };
        Arc::new(ListArray::new(field.clone(), offsets, items, nulls))
    }

    /// A function that gives the text of one argument in a row, unless that is null.
    pub fn texts<'a>(&'a self, position: usize) -> impl Fn(usize) -> Option<&'a str> + use<'a> {
        let texts = self.arguments[position].as_string_view();
        let stride = usize::from(texts.len() > 1);
        move |row| {
            texts
                .is_valid(row * stride)
                .then(|| texts.value(row * stride))
        }
    }

    /// The time zone of the result's type, or UTC if it has none.
    pub fn zone(&self) -> Tz {
        zone_of(&self.result)
    }

    /// A function that gives a row's arguments, unless one of them is null.
    fn reader<'a, A: Arguments<'a>>(&'a self) -> Result<impl Fn(usize) -> Option<A> + use<'a, A>> {
        let mut nulls = None;
        for (position, argument) in self.arguments.iter().enumerate() {
            if argument.logical_null_count() > 0 {
                let argument_nulls = self.array(position)?.logical_nulls();
                nulls = NullBuffer::union(nulls.as_ref(), argument_nulls.as_ref());
            }
        }
        A::check(self)?;
        let read = A::reader(self);
        Ok(move |row| {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            is_valid.then(|| read(row))
        })
    }
}

/// `values` as an array of another type that is stored alike.
pub fn retyped(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    let builder = values.to_data().into_builder().data_type(to.clone());
    Ok(make_array(builder.build()?))
}

/// The numbers that a primitive column stores, whatever its type calls them.
pub fn raw_values<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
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
    IntervalMonthDayNano:
        |column| raw_values::<IntervalMonthDayNano>(column),
        |values, row| values[row];
    bool: |column| column.as_boolean(), |values, row| values.value(row);
    &'a str: |column| column.as_string_view(), |values, row| values.value(row);
    &'a [u8]: |column| column.as_binary::<i32>(), |values, row| values.value(row);

    Variant<'a, 'a>:
        |column| column.as_struct(),
        |values, row| variants::at(values, row).unwrap_or(Variant::Null);

    Civil: |column| raw_values::<i32>(column), |values, row| Civil::of(values[row]), check_days;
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
    WallClock:
        |column| WallClock::of_each(column),
        |micros, row| WallClock(micros[row]),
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

pub(super) fn zone_of(timestamps: &DataType) -> Tz {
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
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
}
