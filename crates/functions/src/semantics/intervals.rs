//! Intervals as text and as numbers. Each is a count of months or of microseconds, with a range of
//! fields.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, DurationMicrosecondArray, IntervalDayTimeArray,
        IntervalYearMonthArray,
    },
    datatypes::{
        DurationMicrosecondType, IntervalDayTime, IntervalDayTimeType, IntervalYearMonthType, i256,
    },
};
use datafusion_common::ScalarValue;
use datafusion_expr::lit;

use super::{
    Typed,
    calendar::{DAY, SECOND},
    decimal,
};
use crate::{
    Error,
    IntervalField::{self, *},
    Result,
    error::Translate,
    types::{DAYS, IntervalRange, MONTHS, stored},
};

/// The literal that is spelled `1 day 2 hours`, `1-6 year to month` or `2 10:30:00 day to second`.
pub fn interval(text: &str) -> Result<Typed> {
    let lower = text.to_lowercase().replace("- ", "-").replace("+ ", "+");
    let words: Vec<&str> = lower.split_whitespace().collect();
    let Some((count, range)) = count_of_words(&words) else {
        return Err(Error::Plan(format!(
            "'{text}' is not an interval, such as '1 year 2 months' or '3 days 4 hours'; \
             months and days do not mix"
        )));
    };

    let value = from_counts([Some(count)].into_iter(), range);
    if value.is_null(0) {
        return Err(Error::Plan(format!(
            "overflow: the interval '{text}' is too long"
        )));
    }
    Ok(Typed::new(
        lit(ScalarValue::try_from_array(&value, 0).planned()?),
        range.data_type(),
    ))
}

/// The months or the microseconds of one interval. `None` for a null, and for more days than
/// microseconds can count.
pub(super) fn count_at(intervals: &dyn Array, row: usize) -> Option<i64> {
    if intervals.is_null(row) {
        return None;
    }
    match *intervals.data_type() {
        MONTHS => {
            let months = intervals.as_primitive::<IntervalYearMonthType>().value(row);
            Some(months.into())
        }
        DAYS => {
            let span = intervals.as_primitive::<IntervalDayTimeType>().value(row);
            i64::from(span.days)
                .checked_mul(DAY)?
                .checked_add(i64::from(span.milliseconds) * 1000)
        }
        _ => {
            let micros = intervals.as_primitive::<DurationMicrosecondType>();
            Some(micros.value(row))
        }
    }
}

/// The intervals of so many months or microseconds, cut off after the last field. One that does not
/// fit is a null.
pub(super) fn from_counts(
    counts: impl Iterator<Item = Option<i64>>,
    range: IntervalRange,
) -> ArrayRef {
    let unit = if range.last == Second {
        1
    } else {
        range.last.length()
    };
    let counts = counts.map(|count| count.map(|count| count - count % unit));
    match stored(&range.data_type()) {
        MONTHS => Arc::new(IntervalYearMonthArray::from_iter(
            counts.map(|months| i32::try_from(months?).ok()),
        )),
        DAYS => {
            let days = counts.map(|micros| Some(IntervalDayTime::new((micros? / DAY) as i32, 0)));
            Arc::new(IntervalDayTimeArray::from_iter(days))
        }
        _ => Arc::new(DurationMicrosecondArray::from_iter(counts)),
    }
}

/// Spells a count of months or microseconds as a literal, such as `INTERVAL '1 02:30' DAY TO
/// MINUTE`.
pub(super) fn spell(count: i64, range: IntervalRange) -> String {
    let mut text = String::from(if count < 0 { "-" } else { "" });
    let mut rest = count.unsigned_abs();
    for &field in range.fields() {
        if field != range.first {
            text.push(separator_before(field));
        }
        let length = field.length().unsigned_abs();
        let width = if field <= Day { 1 } else { 2 };
        text += &format!("{:0width$}", rest / length);
        rest %= length;
    }
    if range.last == Second && rest > 0 {
        text += format!(".{rest:06}").trim_end_matches('0');
    }
    format!("INTERVAL '{text}' {range}")
}

fn separator_before(field: IntervalField) -> char {
    match field {
        Month => '-',
        Hour => ' ',
        _ => ':',
    }
}

/// The count of text that is cast to an interval: its fields alone, such as `1-6`, or a whole
/// literal.
pub(super) fn parse(text: &str, range: IntervalRange) -> Option<i64> {
    let upper = text.to_uppercase();
    let Some(literal) = upper.strip_prefix("INTERVAL") else {
        return count_of_fields(text, range);
    };
    let (sign, rest) = literal.split_once('\'')?;
    let (fields, written_range) = rest.split_once('\'')?;
    if !written_range
        .split_whitespace()
        .eq(range.to_string().split(' '))
    {
        return None;
    }
    match sign.trim() {
        "" | "+" => count_of_fields(fields, range),
        "-" => count_of_fields(fields, range)?.checked_neg(),
        _ => None,
    }
}

/// Reads a number for each field of `range`, such as `-2 10:30`.
fn count_of_fields(text: &str, range: IntervalRange) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut total = 0_i128;
    // The length of the field before, which a later one must stay below.
    let mut limit = i128::MAX;
    for &field in range.fields() {
        if field != range.first {
            rest = rest.strip_prefix(separator_before(field))?;
        }
        let is_in_number = |character: char| character.is_ascii_digit() || character == '.';
        let end = rest
            .find(|character| !is_in_number(character))
            .unwrap_or(rest.len());
        let count = amount(&rest[..end], field.length())?;
        if count >= limit {
            return None;
        }
        total = total.checked_add(count)?;
        rest = &rest[end..];
        limit = field.length().into();
    }
    if !rest.is_empty() {
        return None;
    }
    i64::try_from(if text.starts_with('-') { -total } else { total }).ok()
}

/// The months or microseconds in `number` units of this `length`. Only seconds may have a fraction,
/// which is cut off after its microseconds.
pub(super) fn amount(number: &str, length: i64) -> Option<i128> {
    let (digits, scale) = decimal::parse(number)?;
    if scale != 0 && length != SECOND {
        return None;
    }
    let scaled = digits
        .checked_mul(i256::from(length))?
        .checked_mul(decimal::power(-scale)?)?;
    scaled.checked_div(decimal::power(scale)?)?.to_i128()
}

/// The field that a unit such as `weeks` counts towards, and the unit's length.
pub(super) fn unit(word: &str) -> Option<(IntervalField, i64)> {
    match word.strip_suffix('s').unwrap_or(word) {
        "week" => Some((Day, 7 * DAY)),
        "millisecond" => Some((Second, 1000)),
        "microsecond" => Some((Second, 1)),
        name => IntervalField::named(name).map(|field| (field, field.length())),
    }
}

/// Reads numbers and their units in turn, such as `1 day -2 hours`.
fn count_of_units(words: &[&str]) -> Option<(i64, IntervalRange)> {
    let mut total = 0_i128;
    let mut range: Option<IntervalRange> = None;
    for pair in words.chunks(2) {
        let (field, length) = unit(pair.get(1)?)?;
        total = total.checked_add(amount(pair[0], length)?)?;
        let one_field = IntervalRange {
            first: field,
            last: field,
        };
        range = Some(range.unwrap_or(one_field).with(one_field)?);
    }
    Some((total.try_into().ok()?, range?))
}

/// Reads the words of a literal: fields with their range, such as `1-6 year to month`, or numbers
/// with their units.
fn count_of_words(words: &[&str]) -> Option<(i64, IntervalRange)> {
    let [fields @ .., first, "to", last] = words else {
        return count_of_units(words.strip_prefix(&["interval"]).unwrap_or(words));
    };
    let range = IntervalRange {
        first: IntervalField::named(first)?,
        last: IntervalField::named(last)?,
    };
    let is_valid = range.first < range.last && range.counts_months() == (range.last == Month);
    if !is_valid {
        return None;
    }
    Some((count_of_fields(&fields.join(" "), range)?, range))
}
