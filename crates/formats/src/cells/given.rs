//! Reading text as a type that the user has given. This is more lenient than inference: `007` is 7,
//! and a double is the nearest one.

use super::notation;

pub(super) fn integer<N: TryFrom<i128>>(text: &[u8]) -> Option<N> {
    N::try_from(decimal(text, 38, 0)?).ok()
}

/// Parses the nearest float. A number that overflows to infinity is declined.
pub(super) fn float<N: std::str::FromStr + Into<f64> + Copy>(text: &[u8]) -> Option<N> {
    let value: N = str::from_utf8(text).ok()?.parse().ok()?;
    let overflows = !value.into().is_finite() && text.iter().any(u8::is_ascii_digit);
    (!overflows).then_some(value)
}

/// Parses a decimal, which may have an exponent, to its unscaled value. It is never rounded.
pub(crate) fn decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let unsigned = whole.strip_prefix(['+', '-']).unwrap_or(whole);
    let is_negative = whole.starts_with('-');
    if unsigned.is_empty() && fraction.is_empty() {
        return None;
    }

    let fraction = fraction.trim_end_matches('0');
    let append = |number: i128, digit: char| {
        number
            .checked_mul(10)?
            .checked_add(digit.to_digit(10)?.into())
    };
    let digits = unsigned
        .chars()
        .chain(fraction.chars())
        .try_fold(0, append)?;

    // The number of places that the digits must move to the left to have the right scale.
    let shift = i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale) - fraction.len() as i64;
    let factor = 10_i128.checked_pow(u32::try_from(shift.unsigned_abs()).ok()?)?;
    let unscaled = if shift >= 0 {
        digits.checked_mul(factor)?
    } else if digits % factor == 0 {
        digits / factor
    } else {
        return None;
    };
    if unscaled >= 10_i128.pow(precision.into()) {
        return None;
    }
    Some(if is_negative { -unscaled } else { unscaled })
}

pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    match text {
        b"1" | b"t" | b"T" | b"y" | b"Y" => Some(true),
        b"0" | b"f" | b"F" | b"n" | b"N" => Some(false),
        _ => notation::boolean_or_yes_no(text),
    }
}

/// Parses a time of day to nanoseconds since midnight.
pub(super) fn nanoseconds(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text)
        .ok()
        .filter(|text| text.contains(':'))?;
    arrow_cast::parse::string_to_time_nanoseconds(text).ok()
}
