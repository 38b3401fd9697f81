//! *Amounts*: numbers as people and spreadsheets write them, with a unit, a plus, a typographic
//! minus, an accountant's brackets, or spaces between thousands.
//!
//! Some of those also occur in telephone numbers and codes. So a column holds amounts only if its
//! [`Signs`] as a whole say so.

use arrow_schema::Field;

use super::Notation;
use crate::schema::Unit;

/// A key in the metadata of a column of numbers in which inference has seen amounts.
pub(super) const HAS_AMOUNTS: &str = "cells.amounts";

/// No amount is longer than this.
const MAX_BYTES: usize = 80;
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];
/// What may stand between thousands, besides a point or a comma.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A number with more to it than digits, points, commas and a leading hyphen.
pub(crate) struct Amount<'a> {
    /// The digits, with whatever stands between them.
    digits: &'a str,
    sign: Sign,
    unit: Option<Unit>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Plus,
    Minus,
    /// A minus after the number, as some banks write it.
    TrailingMinus,
    Brackets,
}

impl<'a> Amount<'a> {
    /// `None` for text that is no number, and for a number that needs no reading as an amount.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let is_bare = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b',');
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if text.len() > MAX_BYTES || unsigned.iter().all(is_bare) {
            return None;
        }

        // The sign may stand outside the unit or inside it.
        let (mut sign, mut digits) = split_sign(str::from_utf8(text).ok()?.trim());
        let mut unit = None;
        if let Some((found, rest)) = Unit::split(digits) {
            unit = Some(found);
            digits = rest;
            if sign == Sign::None {
                (sign, digits) = split_sign(rest);
            }
        }
        // A spreadsheet's accounting format shows zero as `$ -`.
        let is_dash = matches!(sign, Sign::Minus | Sign::TrailingMinus) && digits.is_empty();
        if is_dash && unit.is_some_and(|unit| unit.symbol() != "%") {
            (sign, digits) = (Sign::None, "0");
        }
        is_grouped_rightly(digits).then_some(Self { digits, sign, unit })
    }

    /// Writes the number to `buffer` with only a hyphen, digits, points and commas.
    pub fn bare<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        if !matches!(self.sign, Sign::None | Sign::Plus) {
            buffer.push(b'-');
        }
        for group in self.digits.split(GROUP_MARKS) {
            buffer.extend_from_slice(group.as_bytes());
        }
        buffer
    }
}

fn split_sign(text: &str) -> (Sign, &str) {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let (sign, rest) = if let Some(rest) = in_brackets() {
        (Sign::Brackets, rest)
    } else if let Some(rest) = text.strip_prefix('+') {
        (Sign::Plus, rest)
    } else if let Some(rest) = text.strip_suffix('-') {
        (Sign::TrailingMinus, rest)
    } else if let Some(rest) = text.strip_prefix(MINUS_SIGNS) {
        (Sign::Minus, rest)
    } else {
        (Sign::None, text)
    };
    (sign, rest.trim())
}

/// Whether `digits` is a number in which any spaces or apostrophes stand between thousands.
fn is_grouped_rightly(digits: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if !digits.contains(GROUP_MARKS) {
        return digits.split(['.', ',']).all(is_digits)
            && digits.contains(|digit: char| digit.is_ascii_digit());
    }
    let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
    let mut groups = whole.split(GROUP_MARKS);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && is_digits(first)
        && groups.all(|group| group.len() == 3 && is_digits(group))
        && is_digits(fraction)
}

/// Zero is the same in every unit, and is often written without one.
fn is_zero(number: &[u8]) -> bool {
    number.iter().all(|byte| matches!(byte, b'0' | b'.' | b','))
}

/// What the numbers of a column have been written with.
#[derive(Clone, Copy, Default)]
pub(super) struct Signs {
    /// The unit of the first amount that has one.
    unit: Option<Unit>,
    /// The least number of digits after the point, among the amounts with a unit.
    decimals: Option<usize>,
    has_other_unit: bool,
    /// Whether some number but zero lacks a unit.
    lacks_unit: bool,
    has_amount: bool,
    /// Whether some number has a point or a comma.
    pub has_mark: bool,
    has_unsigned: bool,
    has_minus: bool,
    has_plus: bool,
    has_trailing_minus: bool,
    has_brackets: bool,
    has_spaces: bool,
    /// Whether some value, like `12E3`, may be a code or a number with an exponent.
    has_code: bool,
    /// Whether some number has an exponent that no code would have.
    has_exponent: bool,
    /// A bit for each length that a number has had.
    lengths: u64,
}

impl Signs {
    /// Notes one number. `bare` is its text, or what is left of it if it is an `amount`.
    pub fn add(&mut self, bare: &[u8], amount: Option<&Amount>) {
        let last_mark = memchr::memrchr2(b'.', b',', bare);
        self.has_mark |= last_mark.is_some();
        self.lengths |= 1 << bare.len().min(63);

        let unit = amount.and_then(|amount| amount.unit);
        if let Some(unit) = unit {
            self.has_other_unit |= self.unit.get_or_insert(unit).symbol() != unit.symbol();
            // Three digits after a mark may be thousands.
            let decimals = match last_mark.map(|mark| bare.len() - mark - 1) {
                None | Some(3) => 0,
                Some(decimals) => decimals,
            };
            if !is_zero(bare) {
                self.decimals = Some(self.decimals.map_or(decimals, |least| least.min(decimals)));
            }
        } else {
            self.lacks_unit = self.lacks_unit || !is_zero(bare);
        }

        let Some(amount) = amount else {
            self.add_bare(bare);
            return;
        };
        self.has_amount = true;
        self.has_spaces |= amount.digits.contains(char::is_whitespace);
        match amount.sign {
            Sign::None => self.has_unsigned = true,
            Sign::Plus => self.has_plus = true,
            Sign::Minus => self.has_minus = true,
            Sign::TrailingMinus => self.has_trailing_minus = true,
            Sign::Brackets => self.has_brackets = true,
        }
    }

    fn add_bare(&mut self, number: &[u8]) {
        if number.starts_with(b"-") {
            self.has_minus = true;
        } else {
            self.has_unsigned = true;
        }
        if let Some(at) = memchr::memchr2(b'e', b'E', number) {
            // Programs write `1e5` and `1E+05`, but never `12E3` or `1E5`.
            let is_signed = matches!(number.get(at + 1), Some(b'+' | b'-'));
            if is_signed || (at == 1 && number[at] == b'e') {
                self.has_exponent = true;
            } else {
                self.has_code = true;
            }
        }
    }

    /// The signs of a column that has the numbers of both `self` and `other`.
    pub fn and(self, other: Self) -> Self {
        let units = self.unit.zip(other.unit);
        let units_differ = units.is_some_and(|(a, b)| a.symbol() != b.symbol());
        Self {
            unit: self.unit.or(other.unit),
            decimals: self.decimals.into_iter().chain(other.decimals).min(),
            has_other_unit: self.has_other_unit || other.has_other_unit || units_differ,
            lacks_unit: self.lacks_unit || other.lacks_unit,
            has_amount: self.has_amount || other.has_amount,
            has_mark: self.has_mark || other.has_mark,
            has_unsigned: self.has_unsigned || other.has_unsigned,
            has_minus: self.has_minus || other.has_minus,
            has_plus: self.has_plus || other.has_plus,
            has_trailing_minus: self.has_trailing_minus || other.has_trailing_minus,
            has_brackets: self.has_brackets || other.has_brackets,
            has_spaces: self.has_spaces || other.has_spaces,
            has_code: self.has_code || other.has_code,
            has_exponent: self.has_exponent || other.has_exponent,
            lengths: self.lengths | other.lengths,
        }
    }

    /// Forgets all but the unit, for a column that the user has said holds numbers.
    pub fn of_given(self) -> Self {
        Self {
            unit: self.unit,
            decimals: self.decimals,
            has_mark: true,
            ..Self::default()
        }
    }

    /// Whether the numbers are not all in one unit.
    pub fn is_mixed(&self) -> bool {
        self.has_other_unit || (self.unit.is_some() && self.lacks_unit)
    }

    /// Whether the values are numbers, and not telephone numbers or codes.
    pub fn are_numbers(&self) -> bool {
        if self.is_mixed() {
            return false;
        }
        if self.has_mark {
            return true;
        }
        if let Some(unit) = self.unit {
            // `CAD 101` may be a course.
            let is_word = unit.symbol().chars().all(char::is_alphabetic);
            return !(is_word && unit.is_before());
        }

        const BELOW_A_THOUSAND: u64 = 0b1110;
        let sizes_vary = self.lengths & BELOW_A_THOUSAND != 0 || self.lengths.count_ones() >= 3;
        let has_negative = self.has_minus || self.has_brackets;
        let is_doubtful = self.has_trailing_minus
            || (self.has_code && !self.has_exponent)
            || (self.has_plus && !has_negative)
            || (self.has_brackets && !(self.has_unsigned || self.has_plus))
            || (self.has_spaces && !(has_negative || sizes_vary));
        !is_doubtful
    }

    pub fn has_amount(&self) -> bool {
        self.has_amount
    }

    pub fn unit(&self) -> Option<Unit> {
        Some(self.unit?.with_decimals(self.decimals.unwrap_or(0)))
    }
}

/// Reads the numbers of one column, some of which may be amounts.
pub(crate) struct AmountReader {
    notation: Notation,
    unit: Option<&'static str>,
    /// Whether a number may lack the column's unit, as it may if the type is the user's.
    is_lenient: bool,
    bare: Vec<u8>,
    plain: Vec<u8>,
}

impl AmountReader {
    pub fn new(unit: Option<Unit>, notation: Notation, is_lenient: bool) -> Self {
        Self {
            notation,
            unit: unit.map(Unit::symbol),
            is_lenient,
            bare: Vec::new(),
            plain: Vec::new(),
        }
    }

    /// Whether inference has seen amounts in `column`.
    pub fn is_needed(column: &Field) -> bool {
        column.metadata().contains_key(HAS_AMOUNTS)
    }

    /// Respells `text` in the plain notation. `None` if it has another unit than the column.
    pub fn plain<'a>(&'a mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (bare, unit) = match Amount::parse(text) {
            Some(amount) => (amount.bare(&mut self.bare), amount.unit.map(Unit::symbol)),
            None => (text, None),
        };
        let may_lack_unit = self.is_lenient || is_zero(bare);
        if unit != self.unit && !(unit.is_none() && may_lack_unit) {
            return None;
        }
        self.notation.plain_number(bare, &mut self.plain)
    }
}
