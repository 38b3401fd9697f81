//! The types of decimals, and their rounding and parsing.
//!
//! A decimal's *digits* are its value without the point, as one integer. Its *scale* says how many
//! of them follow the point, and its *precision* how many there may be in all.

use arrow::datatypes::{DataType, i256};

pub const MAX_DIGITS: i32 = 38;
const MIN_ADJUSTED_SCALE: i32 = 6;

/// The precision and scale that hold every value of an exact type.
pub fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

/// The scale of a decimal type, and 0 for any other type.
pub fn scale(data_type: &DataType) -> i32 {
    shape(data_type).map_or(0, |(_, scale)| scale)
}

/// The type of a result of arithmetic. One that needs over 38 digits gives up fraction digits, down
/// to six.
pub fn adjusted(precision: i32, scale: i32) -> DataType {
    let whole_digits = precision - scale;
    let max_scale = (MAX_DIGITS - whole_digits).max(MIN_ADJUSTED_SCALE);
    bounded(precision, scale.min(max_scale))
}

/// The decimal type of this precision and scale, each cut to at most 38.
pub fn bounded(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(
        precision.clamp(1, MAX_DIGITS) as u8,
        scale.min(MAX_DIGITS) as i8,
    )
}

/// Ten to the power of `exponent`, or 1 if that is negative. `None` on overflow.
pub fn power(exponent: i32) -> Option<i256> {
    i256::from(10).checked_pow(exponent.max(0) as u32)
}

/// Divides and rounds. Halves round away from zero.
pub fn quotient(dividend: i256, divisor: i256) -> Option<i256> {
    let half = divisor.wrapping_abs() >> 1_u8;
    let biased = if dividend.is_negative() {
        dividend.checked_sub(half)?
    } else {
        dividend.checked_add(half)?
    };
    biased.checked_div(divisor)
}

/// Converts `digits` from one scale to another, rounding if that is smaller. `None` on overflow.
pub fn rescale(digits: i256, from: i32, to: i32) -> Option<i256> {
    if from == to || digits == i256::ZERO {
        return Some(digits);
    }
    if to > from {
        return digits.checked_mul(power(to - from)?);
    }
    match power(from - to) {
        Some(divisor) => quotient(digits, divisor),
        None => Some(i256::ZERO),
    }
}

/// `digits` with `scale` as a value of `to`, rounded, if it fits.
pub fn fit(digits: i256, scale: i32, to: &DataType) -> Option<i128> {
    let (precision, to_scale) = shape(to)?;
    rescale(digits, scale, to_scale)?
        .to_i128()
        .filter(|digits| digits.unsigned_abs() < 10_u128.pow(precision as u32))
}

/// The digits and the scale of text such as `-1.50` or `2e3`.
pub fn parse(text: &str) -> Option<(i256, i32)> {
    const KEPT_DIGITS: usize = 75;

    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let written = || whole.bytes().chain(fraction.bytes());
    if written().next().is_none() || !written().all(|digit| digit.is_ascii_digit()) {
        return None;
    }

    let significant = || written().skip_while(|&digit| digit == b'0');
    let mut digits = i256::ZERO;
    for digit in significant().take(KEPT_DIGITS) {
        digits = digits * i256::from(10) + i256::from(i32::from(digit - b'0'));
    }
    if number.starts_with('-') {
        digits = -digits;
    }

    let dropped_digits = significant().skip(KEPT_DIGITS).count() as i32;
    let scale = i32::try_from(fraction.len()).ok()? - dropped_digits - i32::from(exponent);
    Some((digits, scale))
}
