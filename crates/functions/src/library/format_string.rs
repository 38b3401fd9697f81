//! `format_string`, by the rules of Java's `Formatter`. A specifier is
//! `%[index$][flags][width][.precision]conversion`.

use std::{borrow::Cow, iter, ops::Range, sync::LazyLock};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    datatypes::{
        DataType::{self, *},
        Float32Type, Float64Type,
    },
};
use regex::Regex;

use super::{Invocation, latest::Latest, numbers::with_commas};
use crate::{
    Result,
    semantics::{Typed, render_all},
    types::{IntervalRange, STRING, sql_name},
};

/// The largest index, width or precision that a specifier may have.
const MAX_NUMBER: usize = 1 << 20;

/// A specifier. Its groups are the index, the flags, the width, the precision and the conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%(?:([0-9]+)\$)?([-#+ 0,(<]*)([0-9]+)?(?:\.([0-9]+))?([a-zA-Z%])?")
        .expect("it is valid")
});

/// `format_string(pattern, value, ...)`, which is also named `printf`.
pub(super) fn format_string(f: Invocation) -> Result<Typed> {
    let arguments = f
        .arguments
        .iter()
        .map(|value| as_java_value(&f, value))
        .collect::<Result<Vec<_>>>()?;
    f.with_arguments(arguments).kernel(STRING, |call| {
        let arguments = call.arrays()?;
        let mut columns = Vec::new();
        for values in &arguments[1..] {
            let texts = render_all(values, values.data_type())?;
            columns.push(Column { values, texts });
        }
        let pattern_in = call.texts(0);
        let mut patterns = Latest::new();
        call.text_rows(|row, text| {
            let parsed = patterns.get(pattern_in(row)?, |text| Pattern::parse(text, columns.len()));
            Some(match parsed {
                Ok(pattern) => pattern.write(&columns, row, text),
                Err(why) => Err(why.clone()),
            })
        })
    })
}

/// An argument as Spark gives it to Java: a date, a timestamp or an interval is the number that it
/// is stored as.
fn as_java_value(f: &Invocation, value: &Typed) -> Result<Typed> {
    let value = value.clone();
    match &value.data_type {
        Date32 => f.call("unix_date", [value]),
        Timestamp(..) => f.call("unix_micros", [value]),
        other if IntervalRange::of(other).is_some() => value.count(),
        other if other.is_nested() || *other == Binary => {
            f.refuse(&format!("takes no {}; cast it to STRING", sql_name(other)))
        }
        _ => Ok(value),
    }
}

/// One argument after the pattern, with its values as a cast spells them.
struct Column<'a> {
    values: &'a ArrayRef,
    texts: StringViewArray,
}

/// A pattern that has been parsed and checked.
struct Pattern {
    text: String,
    pieces: Vec<Piece>,
}

enum Piece {
    Text(String),
    Value {
        specifier: Specifier,
        /// The position of the value among the arguments that follow the pattern.
        argument: usize,
        /// Where the specifier stands in the pattern.
        place: Range<usize>,
    },
}

impl Pattern {
    /// Parses a `pattern` that is followed by so many `arguments`.
    fn parse(pattern: &str, arguments: usize) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut copied = 0;
        // The argument that the next specifier without an index takes.
        let mut next = 0;
        // The argument that the last specifier took, which the flag `<` takes again.
        let mut previous = None;

        for captures in SPECIFIER.captures_iter(pattern) {
            let place = captures.get_match().range();
            let invalid = |why: &str| invalid(pattern, &place, why);
            let number = |group: usize| {
                let Some(digits) = captures.get(group) else {
                    return Ok(None);
                };
                match digits.as_str().parse::<usize>() {
                    Ok(number) if number <= MAX_NUMBER => Ok(Some(number)),
                    _ => Err(invalid("is too wide")),
                }
            };
            let letter = captures
                .get(5)
                .and_then(|letter| letter.as_str().chars().next());
            let letter = letter.ok_or_else(|| invalid("is not complete"))?;
            let specifier = Specifier {
                flags: captures[2].to_owned(),
                width: number(3)?,
                precision: number(4)?,
                letter,
            };
            pieces.push(Piece::Text(pattern[copied..place.start].to_owned()));
            copied = place.end;

            if letter == '%' || letter == 'n' {
                let mut text = String::new();
                specifier.push_justified(&mut text, if letter == '%' { "%" } else { "\n" });
                pieces.push(Piece::Text(text));
                continue;
            }
            if let Some(index) = number(1)? {
                previous = index.checked_sub(1);
            } else if !specifier.has('<') {
                previous = Some(next);
                next += 1;
            }
            let Some(argument) = previous.filter(|&position| position < arguments) else {
                return Err(invalid("has no value"));
            };
            specifier.check().map_err(|why| invalid(&why))?;
            pieces.push(Piece::Value {
                specifier,
                argument,
                place,
            });
        }
        pieces.push(Piece::Text(pattern[copied..].to_owned()));
        Ok(Self {
            text: pattern.to_owned(),
            pieces,
        })
    }

    /// Appends the pattern to `text`, with each specifier replaced by its argument's value in one row.
    fn write(&self, columns: &[Column], row: usize, text: &mut String) -> Result<(), String> {
        for piece in &self.pieces {
            match piece {
                Piece::Text(literal) => text.push_str(literal),
                Piece::Value {
                    specifier,
                    argument,
                    place,
                } => {
                    let mut value = specifier
                        .convert(&columns[*argument], row)
                        .map_err(|why| invalid(&self.text, place, &why))?;
                    if specifier.letter.is_ascii_uppercase() {
                        value = value.to_uppercase().into();
                    }
                    specifier.push_justified(text, &value);
                }
            }
        }
        Ok(())
    }
}

/// The message for the specifier at this `place` of `pattern`.
fn invalid(pattern: &str, place: &Range<usize>, why: &str) -> String {
    let specifier = &pattern[place.clone()];
    format!("the specifier {specifier} in the format '{pattern}' {why}")
}

/// One specifier of a pattern, but for its index.
#[derive(Clone)]
struct Specifier {
    flags: String,
    width: Option<usize>,
    precision: Option<usize>,
    /// The conversion. A capital asks for the result in upper case.
    letter: char,
}

impl Specifier {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// Fails if the conversion is unknown, or the flags or the precision do not go with it.
    fn check(&self) -> Result<(), String> {
        let conversion = self.letter.to_ascii_lowercase();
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

        Ok(())
    }

    /// The value in one row as text, before it is put in upper case or padded with spaces.
    fn convert<'a>(&self, column: &'a Column, row: usize) -> Result<Cow<'a, str>, String> {
        let conversion = self.letter.to_ascii_lowercase();
        let data_type = column.values.data_type();
        if column.texts.is_null(row) {
            return Ok(self
                .cut(if conversion == 'b' { "false" } else { "null" })
                .into());
        }
        let text = column.texts.value(row);
        let integer = if data_type.is_integer() {
            text.parse::<i64>().ok()
        } else {
            None
        };
        Ok(match (conversion, integer) {
            ('b', _) => self
                .cut(if *data_type == Boolean { text } else { "true" })
                .into(),
            ('s', _) => self.cut(text).into(),
            ('c', Some(code)) if *data_type != Int64 => {
                let character = u32::try_from(code).ok().and_then(char::from_u32);
                String::from(character.ok_or("gives no character")?).into()
            }
            ('d', Some(_)) if self.flags.is_empty() => text.into(),
            ('d', Some(value)) => {
                let digits = self.grouped(text.trim_start_matches('-'));
                self.signed(value < 0, &digits).into()
            }
            ('o' | 'x', Some(value)) => self.octal_or_hex(value, data_type).into(),
            ('e' | 'f' | 'g', _) if data_type.is_decimal() => self.fractional(text).into(),
            ('e' | 'f' | 'g', _) if data_type.is_floating() => {
                let value = match data_type {
                    Float32 => column
                        .values
                        .as_primitive::<Float32Type>()
                        .value(row)
                        .into(),
                    _ => column.values.as_primitive::<Float64Type>().value(row),
                };
                self.double(value).into()
            }
            _ => return Err(format!("takes no {}", sql_name(data_type))),
        })
    }

    /// As many characters of `text` as the precision allows.
    fn cut<'a>(&self, text: &'a str) -> &'a str {
        match self
            .precision
            .and_then(|kept| text.char_indices().nth(kept))
        {
            Some((end, _)) => &text[..end],
            None => text,
        }
    }

    /// An integer in octal or hexadecimal digits. A negative one is shown as its type's bits.
    fn octal_or_hex(&self, value: i64, data_type: &DataType) -> String {
        let width = 8 * data_type.primitive_width().unwrap_or(8);
        let bits = value as u64 & (u64::MAX >> (64 - width));
        let (prefix, digits) = if self.letter == 'o' {
            ("0", format!("{bits:o}"))
        } else {
            ("0x", format!("{bits:x}"))
        };
        self.zero_padded(if self.has('#') { prefix } else { "" }, &digits, "")
    }

    /// A double for the conversions `e`, `f` and `g`. A NaN or an infinity is never padded with
    /// zeros.
    fn double(&self, value: f64) -> String {
        if value.is_nan() {
            "NaN".into()
        } else if value.is_infinite() {
            let unpadded = Self {
                width: None,
                ..self.clone()
            };
            unpadded.signed(value < 0.0, "Infinity")
        } else {
            self.fractional(&value.to_string())
        }
    }

    /// A number for the conversions `e`, `f` and `g`, from text that has no exponent. As in Java,
    /// those digits are rounded, and not the exact value of a double.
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

    /// The digits without an exponent, rounded to so many `places`.
    fn positional(&self, mut digits: Digits, places: i64) -> String {
        digits.round(digits.whole + places);
        let whole = self.grouped(&digits.text(digits.whole.min(1) - 1..digits.whole));
        format!(
            "{whole}{}{}",
            self.point(places),
            digits.text(digits.whole..digits.whole + places)
        )
    }

    /// The digits with one before the point, so many `places` after it, and an exponent.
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

    /// The decimal point, if places follow it or the flag `#` asks for it.
    fn point(&self, places: i64) -> &'static str {
        if places > 0 || self.has('#') { "." } else { "" }
    }

    /// The digits with commas between their thousands, if the flag `,` asks for them.
    fn grouped(&self, digits: &str) -> String {
        if self.has(',') {
            with_commas(digits)
        } else {
            digits.to_owned()
        }
    }

    /// The digits with the sign that the flags ask for, and any padding of zeros.
    fn signed(&self, is_negative: bool, digits: &str) -> String {
        if is_negative && self.has('(') {
            return self.zero_padded("(", digits, ")");
        }
        let sign = if is_negative {
            "-"
        } else if self.has('+') {
            "+"
        } else if self.has(' ') {
            " "
        } else {
            ""
        };
        self.zero_padded(sign, digits, "")
    }

    /// Joins the three parts. With the flag `0`, zeros in front of the digits fill the width.
    fn zero_padded(&self, before: &str, digits: &str, after: &str) -> String {
        let width = if self.has('0') {
            self.width.unwrap_or(0)
        } else {
            0
        };
        let zeros = "0".repeat(width.saturating_sub(before.len() + digits.len() + after.len()));
        [before, &zeros, digits, after].concat()
    }

    /// Appends `value`, padded with spaces to the width, which Java counts in UTF-16 units.
    fn push_justified(&self, text: &mut String, value: &str) {
        let Some(width) = self.width else {
            return text.push_str(value);
        };
        let spaces = iter::repeat_n(' ', width.saturating_sub(value.encode_utf16().count()));
        if self.has('-') {
            text.push_str(value);
            text.extend(spaces);
        } else {
            text.extend(spaces);
            text.push_str(value);
        }
    }
}

/// A number as its digits from the first that is not zero.
struct Digits {
    digits: Vec<u8>,
    /// How many digits stand before the point. It is negative if zeros follow the point, and 1 for
    /// zero itself.
    whole: i64,
}

impl Digits {
    /// The digits of a number that has no sign and no exponent.
    fn of(number: &str) -> Self {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: Vec<u8> = whole
            .bytes()
            .chain(fraction.bytes())
            .skip_while(|digit| *digit == b'0')
            .collect();
        let whole = if digits.is_empty() {
            1
        } else {
            digits.len() as i64 - fraction.len() as i64
        };
        Self { digits, whole }
    }

    /// Keeps so many digits. Halves round up.
    fn round(&mut self, kept: i64) {
        let goes_up = self.digit(kept) >= b'5';
        self.digits.truncate(kept.max(0) as usize);
        if goes_up {
            // The carry turns the nines at the end into zeros, which are not stored.
            while self.digits.last() == Some(&b'9') {
                self.digits.pop();
            }
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => {
                    self.digits.push(b'1');
                    self.whole += 1;
                }
            }
        }
    }

    /// The ASCII digit at `position`. All those before the first and after the last are zeros.
    fn digit(&self, position: i64) -> u8 {
        usize::try_from(position)
            .ok()
            .and_then(|position| self.digits.get(position))
            .copied()
            .unwrap_or(b'0')
    }

    fn text(&self, positions: Range<i64>) -> String {
        positions
            .map(|position| char::from(self.digit(position)))
            .collect()
    }
}
