//! The patterns of Java's `DecimalFormat`, such as `#,##0.00`, which `format_number` takes.

use std::{cmp::Ordering, iter::Peekable, str::Chars};

use arrow::datatypes::DataType::Float64;

use super::{Invocation, fold::Checked, latest::Latest};
use crate::{
    Result,
    semantics::{Typed, decimal},
    types::STRING,
};

/// `format_number(number, pattern)`.
pub(super) fn format_by_pattern(f: Invocation) -> Result<Typed> {
    if let Some((precision, scale)) = decimal::shape(&f.type_of(0)) {
        let arguments = [
            f.arg(0).cast(&decimal::bounded(precision, scale))?,
            f.arg(1),
        ];
        return f.with_arguments(arguments).kernel(STRING, |call| {
            let scale = decimal::scale(call.type_of(0));
            let mut patterns = Latest::new();
            call.each_text(|(digits, pattern): (i128, &str), text| -> Checked {
                let pattern = patterns.get(pattern, Pattern::new).as_ref()?;
                let number = Digits::of_decimal(digits, scale - pattern.shift);
                pattern.write(text, digits < 0, Some(number));
                Ok(())
            })
        });
    }
    let arguments = [f.arg(0).cast(&Float64)?, f.arg(1)];
    f.with_arguments(arguments).kernel(STRING, |call| {
        let mut patterns = Latest::new();
        call.each_text(|(value, pattern): (f64, &str), text| -> Checked {
            let pattern = patterns.get(pattern, Pattern::new).as_ref()?;
            let value = value * 10_f64.powi(pattern.shift);
            if value.is_nan() {
                text.push_str("NaN");
            } else {
                let number = value.is_finite().then(|| Digits::of_double(value.abs()));
                pattern.write(text, value.is_sign_negative(), number);
            }
            Ok(())
        })
    })
}

/// A number that is not negative, as `0.digits` times ten to the power of `point`.
struct Digits {
    /// The first and the last of these are not `0`, so zero has none.
    digits: Vec<u8>,
    point: i32,
    /// The double whose shortest digits these are.
    double: Option<f64>,
}

impl Digits {
    fn new(mut digits: Vec<u8>, point: i32) -> Self {
        while digits.last() == Some(&b'0') {
            digits.pop();
        }
        Self {
            point: if digits.is_empty() { 0 } else { point },
            digits,
            double: None,
        }
    }

    fn of_decimal(unscaled: i128, scale: i32) -> Self {
        let digits = unscaled.unsigned_abs().to_string();
        let point = digits.len() as i32 - scale;
        Self::new(digits.into_bytes(), point)
    }

    fn of_double(value: f64) -> Self {
        Self {
            double: Some(value),
            ..Self::of_scientific(&format!("{value:e}"))
        }
    }

    fn of_scientific(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').expect("it has an exponent");
        let exponent: i32 = exponent.parse().expect("it is an integer");
        Self::new(mantissa.replace('.', "").into_bytes(), exponent + 1)
    }

    /// The number with at most `count` digits. Halves round to even.
    fn rounded(mut self, count: i32) -> Self {
        /// No double has more digits.
        const EXACT_DIGITS: usize = 767;
        let Ok(count) = usize::try_from(count) else {
            return Self::new(Vec::new(), 0);
        };
        if count >= self.digits.len() {
            return self;
        }
        let rounds_up = match (self.digits[count..].cmp(b"5"), self.double) {
            // A double may lie on either side of what looks like a half.
            (Ordering::Equal, Some(value)) => {
                return Self::of_scientific(&format!("{value:.EXACT_DIGITS$e}"))
                    .rounded(count as i32);
            }
            (Ordering::Equal, None) => count > 0 && self.digits[count - 1] % 2 == 1,
            (other, _) => other.is_gt(),
        };
        self.digits.truncate(count);
        if rounds_up {
            while self.digits.last() == Some(&b'9') {
                self.digits.pop();
            }
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => return Self::new(vec![b'1'], self.point + 1),
            }
        }
        Self::new(self.digits, self.point)
    }

    /// The digit at `position`, where the first has 0. There are zeros on both sides.
    fn at(&self, position: i32) -> char {
        let digit = usize::try_from(position)
            .ok()
            .and_then(|position| self.digits.get(position));
        char::from(*digit.unwrap_or(&b'0'))
    }
}

/// The text on the two sides of a number.
#[derive(Clone, Default, PartialEq)]
struct Affixes {
    prefix: String,
    suffix: String,
}

/// One of the two parts of a pattern, as it is written.
#[derive(Default)]
struct Part {
    affixes: Affixes,
    /// The characters `#`, `0`, `,` and `.`.
    number: String,
    /// The number of zeros after an `E`.
    exponent_digits: usize,
    /// The power of ten that a percent or a per-mille sign multiplies the number by.
    shift: i32,
}

impl Part {
    /// Takes the characters up to a semicolon or the end. Gives `None` if they are malformed.
    fn take(rest: &mut Peekable<Chars>) -> Option<Self> {
        let mut part = Self::default();
        let mut is_quoted = false;
        while let Some(character) = rest.next() {
            let Affixes { prefix, suffix } = &mut part.affixes;
            let follows_number = !part.number.is_empty() && suffix.is_empty();
            let affix = if part.number.is_empty() {
                prefix
            } else {
                suffix
            };
            match character {
                '\'' if rest.next_if_eq(&'\'').is_some() => affix.push('\''),
                '\'' => is_quoted = !is_quoted,
                _ if is_quoted => affix.push(character),
                ';' => break,
                '#' | '0' | ',' | '.' => part.number.push(character),
                'E' if follows_number => {
                    while rest.next_if_eq(&'0').is_some() {
                        part.exponent_digits += 1;
                    }
                    if part.exponent_digits == 0 {
                        return None;
                    }
                }
                '%' | '‰' if part.shift > 0 => return None,
                '%' | '‰' => {
                    part.shift = if character == '%' { 2 } else { 3 };
                    affix.push(character);
                }
                '¤' if rest.next_if_eq(&'¤').is_some() => affix.push_str("USD"),
                '¤' => affix.push('$'),
                _ => affix.push(character),
            }
        }
        (!is_quoted).then_some(part)
    }
}

struct Pattern {
    positive: Affixes,
    negative: Affixes,
    shift: i32,
    min_whole: i32,
    /// This counts only beside an exponent.
    max_whole: i32,
    min_places: i32,
    max_places: i32,
    /// The number of digits between commas, or 0.
    group: i32,
    always_has_point: bool,
    /// The fewest digits of the exponent, or 0 if there is none.
    exponent_digits: usize,
}

impl Pattern {
    fn new(text: &str) -> Checked<Self> {
        let pattern = Self::parse(if text.is_empty() { "#,##0" } else { text });
        pattern.ok_or_else(|| {
            format!("'{text:.60}' is no pattern for format_number, such as '#,##0.00'")
        })
    }

    fn parse(text: &str) -> Option<Self> {
        /// Java writes no more places of a double.
        const MAX_DIGITS: usize = 340;
        let mut rest = text.chars().peekable();
        let part = Part::take(&mut rest)?;
        let has_negative = rest.peek().is_some();
        let mut negative = Part::take(&mut rest)?.affixes;
        if !has_negative || negative == part.affixes {
            negative = part.affixes.clone();
            negative.prefix.insert(0, '-');
        }

        let has_point = part.number.contains('.');
        let (grouped, places) = part.number.split_once('.').unwrap_or((&part.number, ""));
        let whole = grouped.replace(',', "");
        let required_whole = whole.trim_start_matches('#');
        let required_places = places.trim_end_matches('#');
        let is_zeros =
            |digits: &str| digits.len() <= MAX_DIGITS && digits.bytes().all(|digit| digit == b'0');
        if !is_zeros(required_whole) || !is_zeros(required_places) || grouped.ends_with(',') {
            return None;
        }

        let mut pattern = Self {
            positive: part.affixes,
            negative,
            shift: part.shift,
            min_whole: required_whole.len() as i32,
            max_whole: whole.len().min(MAX_DIGITS) as i32,
            min_places: required_places.len() as i32,
            max_places: places.len().min(MAX_DIGITS) as i32,
            group: grouped
                .rsplit_once(',')
                .map_or(0, |(_, last)| last.len() as i32),
            always_has_point: has_point && (whole.is_empty() || places.is_empty()),
            exponent_digits: part.exponent_digits,
        };
        // In a pattern with a point and no zero, the digit next to the point is always written.
        if has_point && !part.number.contains('0') {
            if whole.is_empty() {
                pattern.min_places = pattern.max_places.min(1);
            } else {
                pattern.min_whole = 1;
            }
        }
        Some(pattern)
    }

    /// Appends a number, where `None` is infinity.
    fn write(&self, text: &mut String, is_negative: bool, number: Option<Digits>) {
        let affixes = if is_negative {
            &self.negative
        } else {
            &self.positive
        };
        text.push_str(&affixes.prefix);
        match number {
            None => text.push('∞'),
            Some(number) if self.exponent_digits > 0 => self.write_scientific(text, number),
            Some(number) => self.write_plain(text, number),
        }
        text.push_str(&affixes.suffix);
    }

    fn write_plain(&self, text: &mut String, number: Digits) {
        let count = number.point + self.max_places;
        let number = number.rounded(count);
        let places = (number.digits.len() as i32 - number.point).max(self.min_places);
        let whole = number.point.max(self.min_whole).max(i32::from(places == 0));
        for left in (0..whole).rev() {
            text.push(number.at(number.point - 1 - left));
            if left > 0 && self.group > 0 && left % self.group == 0 {
                text.push(',');
            }
        }
        if places > 0 || self.always_has_point {
            text.push('.');
        }
        text.extend((0..places).map(|place| number.at(number.point + place)));
    }

    fn write_scientific(&self, text: &mut String, number: Digits) {
        let number = number.rounded((self.max_whole + self.max_places).max(1));
        // With optional whole digits, the exponent is a multiple of their number, as engineers write it.
        let is_engineering = self.max_whole > self.min_whole.max(1);
        let whole = match (is_engineering, number.digits.is_empty()) {
            (true, true) => 1,
            (true, false) => (number.point - 1).rem_euclid(self.max_whole) + 1,
            (false, _) => self.min_whole,
        };
        let count = (number.digits.len() as i32).max(self.min_whole + self.min_places);
        text.extend((0..whole).map(|position| number.at(position)));
        if count > whole || self.always_has_point {
            text.push('.');
        }
        text.extend((whole..count).map(|position| number.at(position)));

        let exponent = if number.digits.is_empty() {
            0
        } else {
            number.point - whole
        };
        text.push_str(if exponent < 0 { "E-" } else { "E" });
        let digits = exponent.unsigned_abs().to_string();
        text.extend((digits.len()..self.exponent_digits).map(|_| '0'));
        text.push_str(&digits);
    }
}
