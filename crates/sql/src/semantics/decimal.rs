//! Exact numbers: a count of digits, and how many of those follow the point.

use datafusion::arrow::datatypes::{DataType, i256};

pub(crate) const MAX_DIGITS: i32 = 38;
const FEWEST_FRACTION_DIGITS: i32 = 6;

/// The precision and scale that hold every value of an exact type.
pub(crate) fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

pub(crate) fn scale(data_type: &DataType) -> i32 {
    shape(data_type).map_or(0, |(_, scale)| scale)
}

/// A result that needs over 38 digits gives up fraction digits, down to six.
pub(crate) fn adjusted(precision: i32, scale: i32) -> DataType {
    bounded(
        precision,
        scale.min((MAX_DIGITS - (precision - scale)).max(FEWEST_FRACTION_DIGITS)),
    )
}

pub(crate) fn bounded(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(
        precision.clamp(1, MAX_DIGITS) as u8,
        scale.min(MAX_DIGITS) as i8,
    )
}

pub(crate) fn power(exponent: i32) -> Option<i256> {
    i256::from(10).checked_pow(exponent.max(0) as u32)
}

/// Halves round away from zero.
pub(crate) fn quotient(dividend: i256, divisor: i256) -> Option<i256> {
    let half = divisor.wrapping_abs() >> 1_u8;
    if dividend.is_negative() {
        dividend.checked_sub(half)
    } else {
        dividend.checked_add(half)
    }?
    .checked_div(divisor)
}

pub(crate) fn rescale(digits: i256, from: i32, to: i32) -> Option<i256> {
    match power((to - from).abs()) {
        _ if from == to || digits == i256::ZERO => Some(digits),
        power if to > from => digits.checked_mul(power?),
        power => power.map_or(Some(i256::ZERO), |power| quotient(digits, power)),
    }
}

/// `digits` with `scale` as a value of `to`, rounded, if it fits.
pub(crate) fn fit(digits: i256, scale: i32, to: &DataType) -> Option<i128> {
    let (precision, own_scale) = shape(to)?;
    rescale(digits, scale, own_scale)?
        .to_i128()
        .filter(|digits| digits.unsigned_abs() < 10_u128.pow(precision as u32))
}

/// The digits and the scale of text such as `-1.50` or `2e3`.
pub(crate) fn parse(text: &str) -> Option<(i256, i32)> {
    const KEPT_DIGITS: usize = 75;
    let (number, exponent) = text
        .split_once(['e', 'E'])
        .map_or(Some((text, 0)), |(number, exponent)| {
            Some((number, exponent.parse::<i16>().ok()?))
        })?;
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let significant = || all().skip_while(|&digit| digit == b'0');
    let digits = significant()
        .take(KEPT_DIGITS)
        .fold(i256::ZERO, |sum, digit| {
            sum * i256::from(10) + i256::from(i32::from(digit - b'0'))
        });
    let scale = i32::try_from(fraction.len()).ok()?
        - significant().skip(KEPT_DIGITS).count() as i32
        - i32::from(exponent);
    Some((
        if number.starts_with('-') {
            -digits
        } else {
            digits
        },
        scale,
    ))
}
