//! Date patterns as Spark takes them from Java, such as `yyyy-MM-dd HH:mm`.

use std::{
    fmt::{self, Write},
    ops::RangeInclusive,
};

use chrono::{
    Datelike, NaiveDate, NaiveDateTime, Offset, Timelike,
    format::{Parsed, StrftimeItems, parse_and_remainder},
};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    semantics::{Moment, Tz, at_local, push_padded},
    types::UTC,
};

const FIELD_LETTERS: &str = "GyMLdDFEaHhkKmsSQqXxZzVO";
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// How deep optional sections may be nested.
const MAX_NESTING: usize = 16;

/// A parsed pattern, by which timestamps are written and read.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pattern(Vec<Part>);

/// One element of a [`Pattern`].
#[derive(Clone, Serialize, Deserialize)]
enum Part {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// A section in square brackets, which a text may lack.
    Optional(Pattern),
}

/// The fields that have been read from a text so far.
#[derive(Clone, Default)]
struct Fields {
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    hour: Option<u32>,
    minute: Option<u32>,
    second: Option<u32>,
    micros: Option<u32>,
    day_of_year: Option<u32>,
    hour_of_half_day: Option<u32>,
    is_afternoon: Option<bool>,
    zone: Option<Tz>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let invalid =
            |why: String| Error::Plan(format!("the date pattern '{text}' is invalid: {why}"));
        // For each bracket that is open, the parts that came before it.
        let mut open = Vec::new();
        let mut parts = Vec::new();
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '\'' => {
                    let quoted: String = characters
                        .by_ref()
                        .take_while(|&next| next != '\'')
                        .collect();
                    // Two quotes in a row stand for the quote itself.
                    let literal = if quoted.is_empty() {
                        "'".into()
                    } else {
                        quoted
                    };
                    parts.push(Part::Text(literal));
                }
                '[' if open.len() < MAX_NESTING => open.push(std::mem::take(&mut parts)),
                ']' if let Some(outer) = open.pop() => {
                    let inner = std::mem::replace(&mut parts, outer);
                    parts.push(Part::Optional(Self(inner)));
                }
                _ if FIELD_LETTERS.contains(character) => {
                    let mut count = 1;
                    while characters.next_if_eq(&character).is_some() {
                        count += 1;
                    }
                    let counts = allowed_counts(character);
                    if !counts.contains(&count) {
                        let (min, max) = counts.into_inner();
                        return Err(invalid(format!(
                            "{character} is written from {min} to {max} times in a row"
                        )));
                    }
                    if character == 'O' && matches!(count, 2 | 3) {
                        return Err(invalid("O is written once or 4 times in a row".into()));
                    }
                    parts.push(Part::Field(character, count));
                }
                _ if character.is_ascii_alphabetic() => {
                    return Err(invalid(format!(
                        "{character} is no field; a year is yyyy, a day dd, \
                         and text goes in single quotes"
                    )));
                }
                _ => parts.push(Part::Text(character.into())),
            }
        }
        if open.is_empty() {
            Ok(Self(parts))
        } else {
            Err(invalid("a bracket is not closed".into()))
        }
    }

    /// Whether no field tells of the time of day or of the zone.
    pub fn has_only_dates(&self) -> bool {
        self.0.iter().all(|part| match part {
            Part::Text(_) => true,
            Part::Field(letter, _) => "yMLdDEQq".contains(*letter),
            Part::Optional(inner) => inner.has_only_dates(),
        })
    }

    /// Whether no field tells of the date or of the zone.
    pub fn has_only_times(&self) -> bool {
        self.0.iter().all(|part| match part {
            Part::Text(_) => true,
            Part::Field(letter, _) => "aHhkKmsS".contains(*letter),
            Part::Optional(inner) => inner.has_only_times(),
        })
    }

    fn has_era(&self) -> bool {
        self.0
            .iter()
            .any(|part| matches!(part, Part::Field('G', _)))
    }

    /// Appends `at` to `text` by this pattern, with all its optional sections.
    pub fn write(&self, text: &mut String, at: &Moment) {
        let local = at.naive_local();
        for part in &self.0 {
            match part {
                Part::Text(literal) => match literal.as_bytes() {
                    &[ascii] => text.push(ascii.into()),
                    _ => text.push_str(literal),
                },
                Part::Optional(inner) => inner.write(text, at),
                Part::Field(letter @ ('X' | 'x' | 'Z' | 'z' | 'V' | 'O'), count) => {
                    // A `String` takes whatever is written to it.
                    let _ = write_zone(text, at, *letter, *count);
                }
                // Beside an era, a year before the first counts backwards.
                Part::Field('y', count) if local.year() < 1 && self.has_era() => {
                    push_padded(text, (1 - local.year()) as u64, *count);
                }
                Part::Field(letter, count) => write_field(text, &local, *letter, *count),
            }
        }
    }

    /// Reads the whole of `text` by this pattern. A field that the text lacks is that of 1970-01-01
    /// 00:00 in `zone`.
    pub fn parse(&self, text: &str, zone: &Tz) -> Option<Moment> {
        let mut fields = Fields::default();
        let rest = self.read(text, &mut fields)?;
        if !rest.is_empty() {
            return None;
        }
        let local = fields.date()?.and_hms_micro_opt(
            fields.hour_of_day()?,
            fields.minute.unwrap_or(0),
            fields.second.unwrap_or(0),
            fields.micros.unwrap_or(0),
        )?;
        at_local(&fields.zone.unwrap_or(*zone), local)
    }

    /// Reads the start of `text` into `fields`, and gives the rest. `None` if it does not match.
    fn read<'a>(&self, mut text: &'a str, fields: &mut Fields) -> Option<&'a str> {
        for part in &self.0 {
            text = match *part {
                Part::Text(ref literal)
                    if let &[ascii] = literal.as_bytes()
                        && text.as_bytes().first() == Some(&ascii) =>
                {
                    &text[1..]
                }
                Part::Text(ref literal) => {
                    let (start, rest) = text.split_at_checked(literal.len())?;
                    if !start.eq_ignore_ascii_case(literal) {
                        return None;
                    }
                    rest
                }
                Part::Optional(ref inner) => {
                    // A section that does not match must leave the fields as they were.
                    let mut attempt = fields.clone();
                    match inner.read(text, &mut attempt) {
                        Some(rest) => {
                            *fields = attempt;
                            rest
                        }
                        None => text,
                    }
                }
                Part::Field('X' | 'x' | 'Z' | 'z' | 'V' | 'O', _) => fields.read_zone(text)?,
                Part::Field(letter, count) => match strftime_item(letter, count) {
                    Some(item) => fields.read_name(text, item)?,
                    None => fields.read_number(text, letter, count)?,
                },
            };
        }
        Some(text)
    }
}

impl Fields {
    /// The date that was read. `None` if there is no such date, or the fields disagree.
    fn date(&self) -> Option<NaiveDate> {
        let year = self.year.unwrap_or(1970) as i32;
        let date = match self.day_of_year {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal)?,
            None => NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
        };
        let month_agrees = self.month.is_none_or(|month| month == date.month());
        let day_agrees = self.day.is_none_or(|day| day == date.day());
        (month_agrees && day_agrees).then_some(date)
    }

    /// The hour that was read, on the 24-hour clock. `None` if it disagrees with AM or PM.
    fn hour_of_day(&self) -> Option<u32> {
        let half_day_start = if self.is_afternoon == Some(true) {
            12
        } else {
            0
        };
        let hour = self
            .hour
            .unwrap_or(half_day_start + self.hour_of_half_day.unwrap_or(0));
        let agrees = self
            .is_afternoon
            .is_none_or(|is_afternoon| is_afternoon == (hour >= 12));
        agrees.then_some(hour)
    }

    /// Reads a zone's name or offset from the start of `text`, and gives the rest.
    fn read_zone<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let end = text.find([' ', ']', ')']).unwrap_or(text.len());
        let (name, rest) = text.split_at(end);
        self.zone = Some(name.parse().ok()?);
        Some(rest)
    }

    /// Reads the name of a month, a weekday or a half of the day by a `strftime` item, and gives
    /// the rest of `text`.
    fn read_name<'a>(&mut self, text: &'a str, item: &str) -> Option<&'a str> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(item)).ok()?;
        if let Some(month) = parsed.month() {
            set_once(&mut self.month, month)?;
        }
        if let Some(half) = parsed.hour_div_12() {
            set_once(&mut self.is_afternoon, half == 1)?;
        }
        Some(rest)
    }

    /// Reads a numeric field from the start of `text`, and gives the rest.
    fn read_number<'a>(&mut self, text: &'a str, letter: char, count: usize) -> Option<&'a str> {
        let widths = match (letter, count) {
            ('S', _) => 1..=count,
            (_, 1) => 1..=9,
            ('y', 3) => 3..=9,
            ('D', 2) => 2..=3,
            _ => count..=count,
        };
        let width = text
            .bytes()
            .take(*widths.end())
            .take_while(u8::is_ascii_digit)
            .count();
        if !widths.contains(&width) {
            return None;
        }

        let (digits, rest) = text.split_at(width);
        let mut value = digits
            .bytes()
            .fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        if letter == 'S' {
            // A fraction of a second is padded or cut to six digits, which are microseconds.
            value = value * 10_u32.pow(9 - width as u32) / 1000;
        }

        let (field, value) = match letter {
            'y' if count == 2 => (&mut self.year, 2000 + value),
            'y' => (&mut self.year, value),
            'M' | 'L' => (&mut self.month, value),
            'd' => (&mut self.day, value),
            'H' => (&mut self.hour, value),
            'k' if (1..=24).contains(&value) => (&mut self.hour, value % 24),
            'h' if (1..=12).contains(&value) => (&mut self.hour_of_half_day, value % 12),
            'K' if value < 12 => (&mut self.hour_of_half_day, value),
            'm' => (&mut self.minute, value),
            's' => (&mut self.second, value),
            'S' => (&mut self.micros, value),
            'D' => (&mut self.day_of_year, value),
            _ => return None,
        };
        set_once(field, value)?;
        Some(rest)
    }
}

/// How often a letter may be repeated.
fn allowed_counts(letter: char) -> RangeInclusive<usize> {
    match letter {
        'a' | 'F' => 1..=1,
        'V' => 2..=2,
        'D' | 'z' => 1..=3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' | 'O' => 1..=4,
        'X' | 'x' | 'Z' => 1..=5,
        'y' => 1..=6,
        'S' => 1..=9,
        _ => 1..=2,
    }
}

/// Sets `field` to `value`. `None` if the text has given the field another value before.
fn set_once<T: Copy + PartialEq>(field: &mut Option<T>, value: T) -> Option<()> {
    (*field.get_or_insert(value) == value).then_some(())
}

/// The `strftime` item of a field that is a name.
fn strftime_item(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4..) => "%B",
        ('E', ..4) => "%a",
        ('E', _) => "%A",
        ('a', _) => "%p",

        _ => return None,
    })
}

/// Appends the zone of `at`, as `count` copies of `letter` stand for it.
fn write_zone(text: &mut String, at: &Moment, letter: char, count: usize) -> fmt::Result {
    let offset = at.offset().fix().local_minus_utc();
    match (letter, count) {
        ('X', _) | ('Z', 5) if offset == 0 => return write!(text, "Z"),
        ('Z', 4) | ('O', _) if offset == 0 => return write!(text, "GMT"),
        ('Z' | 'O', 4) => text.push_str("GMT"),
        ('O', _) if offset % 3600 == 0 => return write!(text, "GMT{:+}", offset / 3600),
        ('O', _) => text.push_str("GMT"),
        ('z' | 'V', _) if at.timezone().to_string() == UTC => return write!(text, "UTC"),
        ('z', _) => return write!(text, "{}", at.timezone().abbreviation(&at.naive_utc())),
        ('V', _) => return write!(text, "{}", at.timezone()),
        _ => {}
    }

    let has_colons = matches!((letter, count), ('X' | 'x', 3 | 5) | ('Z', 4..) | ('O', _));
    let separator = if has_colons { ":" } else { "" };
    let sign = if offset < 0 { '-' } else { '+' };
    let length = offset.unsigned_abs();
    let (hours, minutes, seconds) = (length / 3600, length / 60 % 60, length % 60);
    let width = if (letter, count) == ('O', 1) { 1 } else { 2 };
    write!(text, "{sign}{hours:0width$}")?;
    if minutes > 0 || count > 1 || letter == 'Z' {
        write!(text, "{separator}{minutes:02}")?;
    }
    if seconds > 0 && (count >= 4 || letter == 'O') {
        write!(text, "{separator}{seconds:02}")?;
    }
    Ok(())
}

/// Appends the field of `at` that `count` copies of `letter` stand for.
#[inline]
fn write_field(text: &mut String, at: &NaiveDateTime, letter: char, count: usize) {
    let shortened = |name: &'static str| if count < 4 { &name[..3] } else { name };
    match (letter, count) {
        ('S', _) => push_padded(
            text,
            (at.nanosecond() / 10_u32.pow(9 - count as u32)).into(),
            count,
        ),
        ('M' | 'L', 3..) => text.push_str(shortened(MONTHS[at.month0() as usize])),
        ('E', _) => text.push_str(shortened(
            WEEKDAYS[at.weekday().num_days_from_monday() as usize],
        )),
        ('G', 4) => text.push_str(if at.year() > 0 {
            "Anno Domini"
        } else {
            "Before Christ"
        }),
        ('G', _) => text.push_str(if at.year() > 0 { "AD" } else { "BC" }),
        ('a', _) => text.push_str(if at.hour() < 12 { "AM" } else { "PM" }),
        ('Q' | 'q', 3) => text.push_str(["Q1", "Q2", "Q3", "Q4"][at.quarter() as usize - 1]),
        ('Q' | 'q', 4) => text.extend([
            ["1st", "2nd", "3rd", "4th"][at.quarter() as usize - 1],
            " quarter",
        ]),
        _ => {
            let value = numeric_field(at, letter, count);
            let mut width = count;
            if value < 0 {
                text.push('-');
                width -= 1;
            } else if letter == 'y' && count >= 4 && value >= 10_i64.pow(count as u32) {
                text.push('+');
            }
            push_padded(text, value.unsigned_abs(), width);
        }
    }
}

/// The value of a field that is written as a plain number.
#[inline]
fn numeric_field(at: &NaiveDateTime, letter: char, count: usize) -> i64 {
    match letter {
        'y' if count == 2 => at.year().rem_euclid(100).into(),
        'y' => at.year().into(),
        'M' | 'L' => at.month().into(),
        'd' => at.day().into(),
        'D' => at.ordinal().into(),
        'F' => (at.day0() % 7 + 1).into(),
        'H' => at.hour().into(),
        'k' => ((at.hour() + 23) % 24 + 1).into(),
        'h' => at.hour12().1.into(),
        'K' => (at.hour() % 12).into(),
        'm' => at.minute().into(),
        's' => at.second().into(),
        _ => at.quarter().into(),
    }
}
