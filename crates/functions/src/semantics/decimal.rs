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

/// Ten to the power of each exponent that 128 bits can hold.
pub const POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; _];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Ten to the power of `exponent`, or 1 if that is negative. `None` on overflow.
#[inline]
pub fn power(exponent: i32) -> Option<i256> {
    match POWERS.get(exponent.max(0) as usize) {
        Some(&power) => Some(i256::from_i128(power)),
        None => i256::from(10).checked_pow(exponent as u32),
    }
}

/// The quotient and the remainder of two magnitudes. Dividing is several times quicker in 64 bits.
#[inline]
pub fn divide(dividend: u128, divisor: u128) -> (u128, u128) {
    if let (Ok(dividend), Ok(divisor)) = (u64::try_from(dividend), u64::try_from(divisor)) {
        return ((dividend / divisor).into(), (dividend % divisor).into());
    }
    (dividend / divisor, dividend % divisor)
}

/// What [`quotient`] gives, for numbers of 128 bits. The divisor must not be zero.
#[inline]
pub fn narrow_quotient(dividend: i128, divisor: i128) -> Option<i128> {
    let (whole, rest) = divide(dividend.unsigned_abs(), divisor.unsigned_abs());
    let rounded = whole + u128::from(rest >= divisor.unsigned_abs() - rest);
    let magnitude = i128::try_from(rounded).ok()?;
    Some(if (dividend < 0) == (divisor < 0) {
        magnitude
    } else {
        -magnitude
    })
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
#[inline]
pub fn fit(digits: impl Into<Digits>, scale: i32, to: &DataType) -> Option<i128> {
    let (precision, to_scale) = shape(to)?;
    let unit = POWERS.get(to_scale.abs_diff(scale) as usize);
    let rescaled = match (digits.into(), unit) {
        (Digits::Narrow(digits), Some(1)) => digits,
        (Digits::Narrow(digits), Some(&unit)) if to_scale > scale => digits.checked_mul(unit)?,
        (Digits::Narrow(digits), Some(&unit)) => narrow_quotient(digits, unit)?,
        (Digits::Narrow(digits), None) => {
            rescale(i256::from_i128(digits), scale, to_scale)?.to_i128()?
        }
        (Digits::Wide(digits), _) => rescale(digits, scale, to_scale)?.to_i128()?,
    };
    (rescaled.unsigned_abs() < POWERS[precision as usize] as u128).then_some(rescaled)
}

/// Digits in 128 bits where they fit, since those are much quicker to compute with.
pub enum Digits {
    Narrow(i128),
    Wide(i256),
}

impl From<i128> for Digits {
    #[inline]
    fn from(digits: i128) -> Self {
        Self::Narrow(digits)
    }
}

impl From<i256> for Digits {
    #[inline]
    fn from(digits: i256) -> Self {
        digits.to_i128().map_or(Self::Wide(digits), Self::Narrow)
    }
}

/// A double as a value of `to`, if it fits. It is rounded as its shortest decimal digits are, since
/// those are the ones that it was written with.
#[inline]
pub fn from_double(value: f64, to: &DataType) -> Option<i128> {
    let to_scale = scale(to);
    if let Some(digits) = rounded_clear_of_ties(value, to_scale) {
        return fit(i128::from(digits), to_scale, to);
    }
    let (digits, scale) = parse(zmij::Buffer::new().format(value))?;
    fit(digits, scale, to)
}

/// The digits of `value`, rounded to so many `places`. `None` unless it is so small and so far from a
/// tie that the error of multiplying cannot matter.
#[inline]
pub fn rounded_clear_of_ties(value: f64, places: i32) -> Option<i64> {
    const MAX_PLACES: usize = 15;
    let unit = *POWERS[..=MAX_PLACES].get(usize::try_from(places).ok()?)? as i64;
    let scaled = value * unit as f64;
    let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
    let is_clear = scaled.abs() < 1e11 && (scaled - nearest as f64).abs() < 0.4999;
    is_clear.then_some(nearest)
}

/// Appends a decimal to `text`, with all the places of its `scale`.
pub fn write(text: &mut String, digits: i128, scale: i32) {
    if digits < 0 {
        text.push('-');
    }
    let mut buffer = itoa::Buffer::new();
    let all = match u64::try_from(digits.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(digits.unsigned_abs()),
    };
    let places = scale as usize;
    let (whole, fraction) = all.split_at(all.len().saturating_sub(places));
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if places > 0 {
        text.push('.');
        text.extend(std::iter::repeat_n('0', places - fraction.len()));
        text.push_str(fraction);
    }
}

/// The digits and the scale of text such as `-1.50` or `2e3`.
pub fn parse(text: &str) -> Option<(i256, i32)> {
    const KEPT_DIGITS: usize = 75;
    if let Some((digits, scale)) = parse_short(text) {
        return Some((digits.into(), scale));
    }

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

/// What [`parse`] gives for a text of up to 18 digits, with no exponent. `None` for any other.
#[inline]
fn parse_short(text: &str) -> Option<(i64, i32)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if unsigned.len() > 18 || matches!(unsigned, b"" | b".") {
        return None;
    }
    let mut digits = 0;
    let mut scale = None;
    for (position, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if scale.is_none() => scale = Some(unsigned.len() - 1 - position),
            _ => return None,
        }
    }
    let signed = if text.starts_with('-') {
        -digits
    } else {
        digits
    };
    Some((signed, scale.unwrap_or(0) as i32))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn narrow_digits_are_rounded_as_wide_ones_are() {
        let mut random = Rng::with_seed(1);
        for _ in 0..20_000 {
            // Multiples of five are often ties.
            let digits = 5 * (random.i128(..) >> random.u32(4..128));
            let scale = random.i32(-3..45);
            let to = bounded(random.i32(20..=38), random.i32(0..20));
            assert_eq!(
                fit(digits, scale, &to),
                fit(Digits::Wide(i256::from_i128(digits)), scale, &to),
                "{digits}, {scale}, {to}"
            );
        }
    }

    #[test]
    fn a_double_is_rounded_as_its_shortest_digits_are() {
        let mut random = Rng::with_seed(2);
        for _ in 0..20_000 {
            let value = (5 * (random.i64(..) >> random.u32(12..64))) as f64
                / POWERS[random.usize(..12)] as f64;
            let to = bounded(38, random.i32(0..10));
            let (digits, scale) = parse(&format!("{value:e}")).unwrap();
            assert_eq!(
                from_double(value, &to),
                fit(Digits::Wide(digits), scale, &to),
                "{value}, {to}"
            );
        }
    }
}
