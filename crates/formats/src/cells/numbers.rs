//! Reading numbers from text without changing them: what would be rounded, or lose a leading zero,
//! is declined.

use arrow_schema::DataType;

/// A number's sign, and its digits before and after the point.
struct Parts<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    /// Whatever follows, such as an exponent.
    rest: &'a [u8],
}

/// Splits a number into its parts. `None` if it has no digits, or a leading zero as `007` has.
#[inline]
fn parts(text: &[u8]) -> Option<Parts<'_>> {
    let unsigned = text.strip_prefix(b"-");
    let (whole, rest) = split_digits(unsigned.unwrap_or(text));
    let (fraction, rest) = match rest.strip_prefix(b".") {
        Some(after_point) => split_digits(after_point),
        None => (&[][..], rest),
    };
    let has_leading_zero = whole.len() > 1 && whole[0] == b'0';
    if has_leading_zero || whole.len() + fraction.len() == 0 {
        return None;
    }
    Some(Parts {
        is_negative: unsigned.is_some(),
        whole,
        fraction,
        rest,
    })
}

/// The digits at the start of `text`, and what follows them.
#[inline]
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(|byte| !byte.is_ascii_digit());
    text.split_at(end.unwrap_or(text.len()))
}

/// Parses an integer that has no plus sign and no leading zero.
#[inline]
pub(crate) fn integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'1'..=b'9', ..] | [b'0'] | [b'-', b'1'..=b'9', ..] | [b'-', b'0'] => {
            lexical_core::parse(text).ok()
        }
        _ => None,
    }
}

/// Parses a double, if printing it would give the same significant digits back.
#[inline]
pub(crate) fn double(text: &[u8]) -> Option<f64> {
    const ALWAYS_EXACT_DIGITS: usize = 15;
    const TENS: [f64; 16] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
    ];
    let Some(Parts {
        is_negative,
        whole,
        fraction,
        rest,
    }) = parts(text)
    else {
        // "Nan" is more often a name.
        let named: [&[u8]; 8] = [
            b"NaN",
            b"nan",
            b"inf",
            b"-inf",
            b"Inf",
            b"-Inf",
            b"Infinity",
            b"-Infinity",
        ];
        if !named.contains(&text) {
            return None;
        }
        return lexical_core::parse(text).ok();
    };

    if rest.is_empty() && whole.len() + fraction.len() <= ALWAYS_EXACT_DIGITS {
        let append = |number: i64, digit: &u8| number * 10 + i64::from(digit - b'0');
        let digits = fraction.iter().fold(whole.iter().fold(0, append), append);
        // Both numbers are exact, so their quotient is correctly rounded.
        let value = digits as f64 / TENS[fraction.len()];
        return Some(if is_negative { -value } else { value });
    }

    let value: f64 = lexical_core::parse(text).ok()?;
    let significant = || {
        whole
            .iter()
            .chain(fraction)
            .skip_while(|&&digit| digit == b'0')
    };
    // The number of significant digits, without the zeros at the end.
    let count = significant()
        .enumerate()
        .filter(|(_, digit)| **digit != b'0')
        .last()
        .map_or(0, |(last, _)| last + 1);
    let prints_as = |printed: &[u8]| {
        let digits = printed
            .iter()
            .take_while(|&&byte| byte != b'e')
            .filter(|byte| byte.is_ascii_digit());
        let mut digits = digits.skip_while(|&&digit| digit == b'0');
        digits.by_ref().take(count).eq(significant().take(count))
            && digits.all(|&digit| digit == b'0')
    };

    // A long whole number is an identifier, even if a double happens to hold it.
    let is_identifier =
        fraction.is_empty() && rest.is_empty() && value.abs() >= (1_u64 << 53) as f64;
    let survives = count == 0
        || (value.is_normal() && count <= ALWAYS_EXACT_DIGITS)
        // No decimal has an exponent, and Java may print a double with a last digit that is not the nearest.
        || (value.is_normal() && count <= 17 && !rest.is_empty())
        || prints_as(lexical_core::write(
            value,
            &mut [0; lexical_core::BUFFER_SIZE],
        ))
        || prints_as(format!("{value:.*e}", count - 1).as_bytes());
    (survives && !is_identifier).then_some(value)
}

/// Parses a decimal to its unscaled value, with `scale` digits after the point.
pub(crate) fn decimal(text: &[u8], scale: i8) -> Option<i128> {
    let Parts {
        is_negative,
        whole,
        fraction,
        rest,
    } = parts(text)?;
    let padding = (scale as usize).checked_sub(fraction.len())?;
    if !rest.is_empty() || whole.len() + scale as usize > 38 {
        return None;
    }
    let digits = whole
        .iter()
        .chain(fraction)
        .fold(0, |number, digit| number * 10 + i128::from(digit - b'0'));
    let signed = if is_negative { -digits } else { digits };
    Some(signed * 10_i128.pow(padding as u32))
}

/// The numeric types that hold every value seen so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberFit {
    not_integer: bool,
    not_double: bool,
    not_decimal: bool,
    whole_digits: usize,
    scale: usize,
}

impl NumberFit {
    /// Rules out the types that cannot hold `text`. False once no type is left.
    pub fn add(&mut self, text: &[u8]) -> bool {
        self.not_integer = self.not_integer || integer(text).is_none();
        self.not_double = self.not_double || double(text).is_none();
        match parts(text) {
            Some(Parts {
                whole,
                fraction,
                rest: [],
                ..
            }) => {
                self.whole_digits = self.whole_digits.max(whole.len());
                self.scale = self.scale.max(fraction.len());
                self.not_decimal |= self.whole_digits + self.scale > 38;
            }
            _ => self.not_decimal = true,
        }
        !(self.not_integer && self.not_double && self.not_decimal)
    }

    /// The types that hold the values of both `self` and `other`.
    pub fn and(self, other: Self) -> Self {
        let whole_digits = self.whole_digits.max(other.whole_digits);
        let scale = self.scale.max(other.scale);
        Self {
            not_integer: self.not_integer || other.not_integer,
            not_double: self.not_double || other.not_double,
            not_decimal: self.not_decimal || other.not_decimal || whole_digits + scale > 38,
            whole_digits,
            scale,
        }
    }

    /// The narrowest type that holds every value.
    pub fn data_type(&self) -> Option<DataType> {
        if !self.not_integer {
            Some(DataType::Int64)
        } else if !self.not_double {
            Some(DataType::Float64)
        } else if !self.not_decimal {
            Some(DataType::Decimal128(38, self.scale as i8))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let value = f64::from_bits(random.u64(..));
            let short = format!("{:.*}", random.usize(..7), random.f64() * 1e6 - 5e5);
            for text in [format!("{value:e}"), format!("{value:.16e}"), short] {
                if text != "NaN" {
                    assert_eq!(double(text.as_bytes()), text.parse().ok(), "{text}");
                }
            }
        }
    }

    #[test]
    fn what_would_change_is_declined() {
        for text in [
            "007",
            "+49301234",
            "0.12345678901234567891",
            "1e999",
            "1e-999",
            "9007199254740993",
            "1.2.3",
            "-",
        ] {
            assert_eq!(double(text.as_bytes()), None, "{text}");
        }
        assert_eq!(integer(b"9223372036854775808"), None);
        assert_eq!(integer(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(decimal(b"-1.25", 3), Some(-1250));
        assert_eq!(decimal(b"1.25", 1), None);
    }
}
