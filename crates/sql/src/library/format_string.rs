//! `format_string`, by the rules of Java's `Formatter`. A specifier is
//! `%[index$][flags][width][.precision]conversion`.

use std::sync::LazyLock;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{
        DataType::{self, *},
        Float32Type, Float64Type,
    },
};
use regex::Regex;

use super::{Invocation, numbers::with_commas};
use crate::{
    Result,
    semantics::{Typed, render},
    types::{
        IntervalRange,
        canonical::{STRING, sql_name},
    },
};

/// Of a width or a precision.
const WIDEST: usize = 1 << 20;

static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%(?:([0-9]+)\$)?([-#+ 0,(<]*)([0-9]+)?(?:\.([0-9]+))?([a-zA-Z%])?")
        .expect("it is valid")
});

pub(super) fn format_string(f: Invocation) -> Result<Typed> {
    // Spark gives Java the numbers that dates and times are stored as.
    let as_java = |value: &Typed| match value.data_type {
        Date32 => f.call("unix_date", [value.clone()]),
        Timestamp(..) => f.call("unix_micros", [value.clone()]),
        _ if IntervalRange::of(&value.data_type).is_some() => value.clone().count(),
        _ if value.data_type.is_nested() || value.data_type == Binary => f.refuse(&format!(
            "takes no {}; cast it to STRING",
            sql_name(&value.data_type)
        )),
        _ => Ok(value.clone()),
    };
    let arguments = f
        .arguments
        .iter()
        .map(as_java)
        .collect::<Result<Vec<_>>>()?;
    f.with(arguments).kernel(STRING, |call| {
        let arguments = call.arrays()?;
        let patterns = arguments[0].as_string_view();
        call.rows(|row| {
            patterns
                .is_valid(row)
                .then(|| format(patterns.value(row), &arguments[1..], row))
        })
    })
}

fn format(pattern: &str, arguments: &[ArrayRef], row: usize) -> Result<String, String> {
    let mut text = String::new();
    let mut copied = 0;
    let mut next = 0;
    let mut previous = None;
    for found in SPECIFIER.captures_iter(pattern) {
        let whole = found.get_match();
        let invalid = |why: &str| {
            format!(
                "the specifier {} in the format '{pattern}' {why}",
                whole.as_str()
            )
        };
        let number = |group: usize| {
            let parse = |digits: regex::Match| {
                digits
                    .as_str()
                    .parse()
                    .ok()
                    .filter(|number| *number <= WIDEST)
            };
            found
                .get(group)
                .map(|digits| parse(digits).ok_or_else(|| invalid("is too wide")))
                .transpose()
        };
        let letter = found
            .get(5)
            .and_then(|letter| letter.as_str().chars().next());
        let letter = letter.ok_or_else(|| invalid("is not complete"))?;
        let specifier = Specifier {
            flags: &found[2],
            width: number(3)?,
            precision: number(4)?,
            letter,
        };
        text += &pattern[copied..whole.start()];
        copied = whole.end();

        let value = match letter {
            '%' => "%".to_owned(),
            'n' => "\n".to_owned(),
            _ => {
                if let Some(index) = number(1)? {
                    previous = index.checked_sub(1);
                } else if !specifier.has('<') {
                    previous = Some(next);
                    next += 1;
                }
                let values = previous.and_then(|position| arguments.get(position));
                specifier
                    .convert(values.ok_or_else(|| invalid("has no value"))?, row)
                    .map_err(|why| invalid(&why))?
            }
        };
        text += &specifier.justified(if letter.is_ascii_uppercase() {
            value.to_uppercase()
        } else {
            value
        });
    }
    Ok(text + &pattern[copied..])
}

struct Specifier<'a> {
    flags: &'a str,
    width: Option<usize>,
    precision: Option<usize>,
    letter: char,
}

impl Specifier<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn convert(&self, values: &ArrayRef, row: usize) -> Result<String, String> {
        let conversion = self.letter.to_ascii_lowercase();
        let data_type = values.data_type();
        let allowed_flags = match self.letter {
            'b' | 'B' | 's' | 'S' | 'c' | 'C' => "-<",
            'd' | 'g' | 'G' => "-<+ 0,(",
            'o' | 'x' | 'X' => "-<#0",
            'e' | 'E' => "-<#+ 0(",
            'f' => "-<#+ 0,(",
            _ => return Err("is not supported".into()),
        };
        let needs_width = self.has('-') || self.has('0');
        if !self.flags.chars().all(|flag| allowed_flags.contains(flag))
            || (needs_width && self.width.is_none())
            || (self.precision.is_some() && "cdox".contains(conversion))
        {
            return Err("has a flag or a precision that does not fit it".into());
        }

        let cut = |text: &str| {
            text.chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect()
        };
        let Some(text) = render(values, row) else {
            return Ok(cut(if conversion == 'b' { "false" } else { "null" }));
        };
        let integer = text.parse::<i64>().ok().filter(|_| data_type.is_integer());
        match (conversion, integer) {
            ('b', _) => Ok(cut(if *data_type == Boolean { &text } else { "true" })),
            ('s', _) => Ok(cut(&text)),
            ('c', Some(code)) if *data_type != Int64 => u32::try_from(code)
                .ok()
                .and_then(char::from_u32)
                .map(String::from)
                .ok_or("gives no character".into()),
            ('d', Some(value)) => {
                Ok(self.signed(value < 0, &self.grouped(&value.unsigned_abs().to_string())))
            }
            ('o' | 'x', Some(value)) => Ok(self.in_bits(value, data_type)),
            ('e' | 'f' | 'g', _) if data_type.is_decimal() => Ok(self.fractional(&text)),
            ('e' | 'f' | 'g', _) if data_type.is_floating() => Ok(self.double(match data_type {
                Float32 => values.as_primitive::<Float32Type>().value(row).into(),
                _ => values.as_primitive::<Float64Type>().value(row),
            })),
            _ => Err(format!("takes no {}", sql_name(data_type))),
        }
    }

    /// A negative number is shown as its type's bits.
    fn in_bits(&self, value: i64, data_type: &DataType) -> String {
        let bits = value as u64 & u64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8));
        let (prefix, digits) = if self.letter == 'o' {
            ("0", format!("{bits:o}"))
        } else {
            ("0x", format!("{bits:x}"))
        };
        self.zero_padded(if self.has('#') { prefix } else { "" }, &digits, "")
    }

    fn double(&self, value: f64) -> String {
        if value.is_nan() {
            "NaN".into()
        } else if value.is_infinite() {
            Self {
                width: None,
                ..*self
            }
            .signed(value < 0.0, "Infinity")
        } else {
            self.fractional(&value.to_string())
        }
    }

    /// `number` has no exponent. As in Java, its digits are rounded, and not the exact value of a
    /// double.
    fn fractional(&self, number: &str) -> String {
        let mut digits = Digits::of(number.trim_start_matches('-'));
        let precision = self.precision.unwrap_or(6) as i64;
        let text = match self.letter {
            'f' => self.positional(digits, precision),
            'e' | 'E' => self.scientific(digits, precision),
            _ => {
                let precision = precision.max(1);
                digits.round(precision);
                if (-3..=precision).contains(&digits.whole) {
                    let places = precision - digits.whole;
                    self.positional(digits, places)
                } else {
                    self.scientific(digits, precision - 1)
                }
            }
        };
        self.signed(number.starts_with('-'), &text)
    }

    fn positional(&self, mut digits: Digits, places: i64) -> String {
        digits.round(digits.whole + places);
        let whole = self.grouped(&digits.text(digits.whole.min(1) - 1..digits.whole));
        format!(
            "{whole}{}{}",
            self.point(places),
            digits.text(digits.whole..digits.whole + places)
        )
    }

    fn scientific(&self, mut digits: Digits, places: i64) -> String {
        digits.round(1 + places);
        format!(
            "{}{}{}e{:+03}",
            digits.text(0..1),
            self.point(places),
            digits.text(1..1 + places),
            digits.whole - 1
        )
    }

    fn point(&self, places: i64) -> &'static str {
        if places > 0 || self.has('#') { "." } else { "" }
    }

    fn grouped(&self, digits: &str) -> String {
        if self.has(',') {
            with_commas(digits)
        } else {
            digits.to_owned()
        }
    }

    fn signed(&self, is_negative: bool, digits: &str) -> String {
        match is_negative {
            true if self.has('(') => self.zero_padded("(", digits, ")"),
            true => self.zero_padded("-", digits, ""),
            false if self.has('+') => self.zero_padded("+", digits, ""),
            false => self.zero_padded(if self.has(' ') { " " } else { "" }, digits, ""),
        }
    }

    fn zero_padded(&self, before: &str, digits: &str, after: &str) -> String {
        let width = if self.has('0') {
            self.width.unwrap_or(0)
        } else {
            0
        };
        let zeros = "0".repeat(width.saturating_sub(before.len() + digits.len() + after.len()));
        [before, &zeros, digits, after].concat()
    }

    /// Java counts the width in UTF-16 units.
    fn justified(&self, text: String) -> String {
        let spaces = " ".repeat(
            self.width
                .unwrap_or(0)
                .saturating_sub(text.encode_utf16().count()),
        );
        if self.has('-') {
            text + &spaces
        } else {
            spaces + &text
        }
    }
}

/// A number as its digits from the first that is not zero.
struct Digits {
    digits: Vec<u8>,
    /// How many of them stand before the point. It is negative if zeros follow the point, and 1 for
    /// zero itself.
    whole: i64,
}

impl Digits {
    fn of(number: &str) -> Self {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: Vec<u8> = whole
            .bytes()
            .chain(fraction.bytes())
            .skip_while(|digit| *digit == b'0')
            .collect();
        Self {
            whole: if digits.is_empty() {
                1
            } else {
                digits.len() as i64 - fraction.len() as i64
            },
            digits,
        }
    }

    /// Keeps so many digits. Halves round up.
    fn round(&mut self, kept: i64) {
        let goes_up = self.at(kept) >= b'5';
        self.digits.truncate(kept.max(0) as usize);
        if goes_up {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => {
                    self.digits.push(b'1');
                    self.whole += 1;
                }
            }
        }
    }

    fn at(&self, position: i64) -> u8 {
        usize::try_from(position)
            .ok()
            .and_then(|position| self.digits.get(position))
            .copied()
            .unwrap_or(b'0')
    }

    fn text(&self, positions: std::ops::Range<i64>) -> String {
        positions
            .map(|position| char::from(self.at(position)))
            .collect()
    }
}
