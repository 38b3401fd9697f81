//! `to_char` and `to_number`, which write and read numbers by a format such as `$99,999.00`.
//!
//! A format has its digits in the middle. `9` stands for a digit that may be missing, and a run of digits
//! that starts with `0` must be whole. Around them may stand a dollar sign and a mark of the sign.

use std::iter::repeat_n;

use arrow::datatypes::DataType::{self, *};
use serde::{Deserialize, Serialize};

use super::{Entry, Invocation};
use crate::{
    Error, Result,
    semantics::{Kernel, Typed, decimal},
    types::STRING,
};

pub(super) const ALL: &[Entry] = &[
    ("to_char to_varchar", "any, string", to_char),
    ("to_number try_to_number", "string, string", to_number),
];

/// `to_char(value, format)`, of a number, a date, a timestamp or bytes.
fn to_char(f: Invocation) -> Result<Typed> {
    if f.type_of(0).is_temporal() {
        return f.call("date_format", f.arguments.clone());
    }
    let Some(format) = f.literal_text_or_null(1)? else {
        return Typed::null().cast(&STRING);
    };
    let exact = match f.type_of(0) {
        Binary => {
            return match &*format.to_lowercase() {
                "base64" => f.call("base64", [f.arg(0)]),
                "hex" => f.call("hex", [f.arg(0)]),
                "utf-8" => f.call("decode", f.arguments.clone()),
                _ => f.refuse("writes bytes as base64, hex or utf-8"),
            };
        }
        Float32 => Decimal128(14, 7),
        Float64 => Decimal128(30, 15),
        Null | STRING => Decimal128(38, 18),
        other => match decimal::shape(&other) {
            Some((precision, scale)) => decimal::bounded(precision, scale),
            None => return f.refuse("takes a number, a date, a timestamp or bytes"),
        },
    };
    let kernel = Kernel::with(&f.name, STRING, Format::new(&format)?, |format, call| {
        let scale = decimal::scale(call.type_of(0));
        call.each_text(|digits: i128, text| format.write(text, digits, scale as usize))
    });
    Ok(kernel.call([f.arg(0).cast(&exact)?, f.arg(1)]))
}

/// `to_number(text, format)`: a decimal with as many digits as the format has.
fn to_number(f: Invocation) -> Result<Typed> {
    let Some(format) = f.literal_text_or_null(1)? else {
        return Typed::null().cast(&Decimal128(10, 0));
    };
    let format = Format::new(&format)?;
    let kernel = Kernel::with(&f.name, format.data_type()?, format, |format, call| {
        call.each(|(text, written): (&str, &str)| {
            format.read(text).ok_or_else(|| {
                format!(
                    "'{text:.60}' is no number of the format {written}; \
                     try_to_number gives a null instead"
                )
            })
        })
    });
    Ok(kernel.call(f.arguments))
}

/// A parsed format.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Format {
    before: Vec<Symbol>,
    /// The runs of digits before the point, which commas separate.
    groups: Vec<Group>,
    /// The number of digits after the point, if there is one.
    places: Option<usize>,
    after: Vec<Symbol>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Group {
    digits: usize,
    is_padded_with_zeros: bool,
}

/// What may stand around the digits.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Symbol {
    Dollar,
    /// `S`: a plus or a minus.
    Sign,
    /// `MI`: a minus or nothing.
    Minus,
    /// `PR`: angle brackets around a negative number. The format has it at its end.
    Brackets,
}

impl Symbol {
    const SPELLINGS: [(&str, Self); 4] = [
        ("$", Self::Dollar),
        ("S", Self::Sign),
        ("MI", Self::Minus),
        ("PR", Self::Brackets),
    ];

    /// The symbols that `text` spells, if it has nothing else.
    fn all_in(mut text: &str) -> Option<Vec<Self>> {
        let mut symbols = Vec::new();
        while !text.is_empty() {
            let mut spellings = Self::SPELLINGS.into_iter();
            let (spelling, symbol) = spellings.find(|(spelling, _)| text.starts_with(spelling))?;
            symbols.push(symbol);
            text = &text[spelling.len()..];
        }
        Some(symbols)
    }
}

impl Format {
    fn new(written: &str) -> Result<Self> {
        Self::parse(written).ok_or_else(|| {
            Error::Plan(format!(
                "the number format '{written}' is invalid; it has the digits 0 or 9, with commas (or G) \
                 between them and perhaps a point (or D), and once each it may have $ before them, \
                 S or MI at either end, and PR at the end"
            ))
        })
    }

    fn parse(written: &str) -> Option<Self> {
        use Symbol::*;
        let text = written.to_uppercase().replace('G', ",").replace('D', ".");
        let is_in_number = |character: char| "09,.".contains(character);
        let start = text.find(is_in_number)?;
        let end = text.rfind(is_in_number)? + 1;
        let (whole, fraction) = match text[start..end].split_once('.') {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (&text[start..end], None),
        };

        let count = |run: &str| {
            let has_only_digits = run.bytes().all(|byte| b"09".contains(&byte));
            has_only_digits.then_some(run.len())
        };
        let mut format = Self {
            before: Symbol::all_in(&text[..start])?,
            after: Symbol::all_in(&text[end..])?,
            ..Self::default()
        };
        for run in whole.split(',').filter(|_| !whole.is_empty()) {
            format.groups.push(Group {
                digits: count(run).filter(|&digits| digits > 0)?,
                is_padded_with_zeros: run.starts_with('0'),
            });
        }
        if let Some(fraction) = fraction {
            format.places = Some(count(fraction)?);
        }

        let is_in_order = matches!(
            format.before[..],
            [] | [Dollar | Sign | Minus] | [Sign | Minus, Dollar]
        ) && matches!(format.after[..], [] | [Sign | Minus | Brackets]);
        let has_repeat = format.after.iter().any(|last| format.before.contains(last));
        let has_digits = format.whole_digits() + format.scale() > 0;
        (is_in_order && !has_repeat && has_digits).then_some(format)
    }

    fn whole_digits(&self) -> usize {
        self.groups.iter().map(|group| group.digits).sum()
    }

    fn scale(&self) -> usize {
        self.places.unwrap_or(0)
    }

    /// The type of the numbers that the format reads.
    fn data_type(&self) -> Result<DataType> {
        match self.whole_digits() + self.scale() {
            precision @ ..=38 => Ok(Decimal128(precision as u8, self.scale() as i8)),
            _ => Err(Error::Plan("a number has at most 38 digits".into())),
        }
    }

    /// The digits of the number in `text`, at the format's scale.
    fn read(&self, text: &str) -> Option<i128> {
        let compact: String = text.split_whitespace().collect();
        let mut rest = compact.as_str();
        let mut is_negative = false;
        if self.after == [Symbol::Brackets]
            && let Some(inner) = rest.strip_prefix('<')
        {
            rest = inner.strip_suffix('>')?;
            is_negative = true;
        }

        let mut skip_symbols = |symbols: &[Symbol], rest: &str| {
            let mut length = 0;
            for symbol in symbols {
                match (symbol, rest.as_bytes().get(length)) {
                    (Symbol::Dollar, Some(b'$')) | (Symbol::Sign, Some(b'+')) => {}
                    (Symbol::Sign | Symbol::Minus, Some(b'-')) => is_negative = true,
                    (Symbol::Dollar, _) => return None,
                    _ => continue,
                }
                length += 1;
            }
            Some(length)
        };
        rest = &rest[skip_symbols(&self.before, rest)?..];
        let is_in_number = |next: char| next.is_ascii_digit() || next == ',' || next == '.';
        let end = rest.find(|next| !is_in_number(next)).unwrap_or(rest.len());
        let (number, symbols) = rest.split_at(end);
        if skip_symbols(&self.after, symbols)? < symbols.len() {
            return None;
        }

        let digits = self.read_digits(number)?;
        Some(if is_negative { -digits } else { digits })
    }

    /// The digits of a number that has no sign, at the format's scale.
    fn read_digits(&self, number: &str) -> Option<i128> {
        let (whole, fraction) = match number.split_once('.') {
            Some(parts) => self.places.and(Some(parts))?,
            None => (number, ""),
        };
        let mut runs = whole.rsplit(',').filter(|_| !whole.is_empty());
        for group in self.groups.iter().rev() {
            let digits = runs.next().unwrap_or_default().len();
            if digits > group.digits || (group.is_padded_with_zeros && digits < group.digits) {
                return None;
            }
        }
        let has_digits = number.contains(|next: char| next.is_ascii_digit());
        if runs.next().is_some() || !has_digits {
            return None;
        }

        let zeros = repeat_n('0', self.scale().checked_sub(fraction.len())?);
        let whole = whole.chars().filter(|&next| next != ',');
        let mut digits = whole.chain(fraction.chars()).chain(zeros);
        digits.try_fold(0, |sum, digit| {
            Some(sum * 10 + i128::from(digit.to_digit(10)?))
        })
    }

    /// Appends the number that has these `digits` and this `scale` to an empty `text`. Nothing is
    /// rounded: if the format has too few digits, each is written as `#`.
    fn write(&self, text: &mut String, digits: i128, scale: usize) {
        let is_negative = digits < 0;
        let all = format!("{:0scale$}", digits.unsigned_abs());
        let (whole, fraction) = all.split_at(all.len() - scale);
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let fits = whole.len() <= self.whole_digits() && fraction.len() <= self.scale();
        let (whole, fraction, fill) = if fits {
            (whole, fraction, [' ', '0'])
        } else {
            ("", "", ['#', '#'])
        };

        if is_negative && self.after == [Symbol::Brackets] {
            text.push('<');
        }
        for &symbol in &self.before {
            write_symbol(text, symbol, is_negative);
        }
        let padding = repeat_n(fill[0], self.whole_digits() - whole.len());
        self.write_groups(text, padding.chain(whole.chars()));
        if let Some(places) = self.places {
            if text.ends_with(' ') {
                text.pop();
                text.push('0');
            }
            text.push('.');
            text.push_str(fraction);
            text.extend(repeat_n(fill[1], places - fraction.len()));
        }
        for &symbol in &self.after {
            write_symbol(text, symbol, is_negative);
        }
        blank_lone_point(text);
    }

    /// Appends the digits before the point, of which the missing ones are spaces.
    fn write_groups(&self, text: &mut String, mut digits: impl Iterator<Item = char>) {
        for (position, group) in self.groups.iter().enumerate() {
            if position > 0 && text.ends_with(|last: char| last.is_ascii_digit()) {
                text.push(',');
            } else if position > 0 {
                pad(text);
            }
            for digit in digits.by_ref().take(group.digits) {
                match digit {
                    ' ' if group.is_padded_with_zeros => text.push('0'),
                    ' ' => pad(text),
                    _ => text.push(digit),
                }
            }
        }
    }
}

fn write_symbol(text: &mut String, symbol: Symbol, is_negative: bool) {
    let mark = match (symbol, is_negative) {
        (Symbol::Dollar, _) => return text.push('$'),
        (Symbol::Minus, false) => return text.push(' '),
        (Symbol::Brackets, false) => {
            blank_lone_point(text);
            return text.push_str("  ");
        }
        (Symbol::Sign, false) => '+',
        (Symbol::Sign | Symbol::Minus, true) => '-',
        (Symbol::Brackets, true) => '>',
    };
    blank_lone_point(text);
    text.insert(text.trim_end().len(), mark);
}

/// Adds a space in the place of a missing digit. It goes before a sign, which stays next to the digits.
fn pad(text: &mut String) {
    text.insert(text.trim_end_matches(['+', '-', '<']).len(), ' ');
}

/// Replaces a point that no digit follows by a space.
fn blank_lone_point(text: &mut String) {
    let end = text.trim_end().len();
    if text[..end].ends_with('.') {
        text.replace_range(end - 1..end, " ");
    }
}
