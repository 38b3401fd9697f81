//! Date patterns as Spark takes them from Java, such as `yyyy-MM-dd HH:mm`.

use std::{fmt::Write, ops::RangeInclusive};

use chrono::{Datelike, NaiveDate, Offset, Timelike, format::Parsed};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    semantics::{Moment, Tz, at_local},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pattern(Vec<Part>);

#[derive(Clone, Serialize, Deserialize)]
enum Part {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    Optional(Pattern),
}

/// What has been read so far.
#[derive(Clone, Default)]
struct Fields {
    /// Year, month, day, hour, minute, second and microsecond.
    numbers: [Option<u32>; 7],
    day_of_year: Option<u32>,
    hour_of_half_day: Option<u32>,
    is_afternoon: Option<bool>,
    zone: Option<Tz>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let invalid =
            |why: String| Error::Plan(format!("the date pattern '{text}' is invalid: {why}"));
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
                    parts.push(Part::Text(if quoted.is_empty() {
                        "'".into()
                    } else {
                        quoted
                    }));
                }
                '[' if open.len() < 16 => open.push(std::mem::take(&mut parts)),
                ']' if let Some(outer) = open.pop() => {
                    let inner = std::mem::replace(&mut parts, outer);
                    parts.push(Part::Optional(Self(inner)));
                }
                _ if "yMLdDEaHhkKmsSQqXxZzV".contains(character) => {
                    let count =
                        1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                    let counts = allowed_counts(character);
                    if !counts.contains(&count) {
                        let (fewest, most) = counts.into_inner();
                        return Err(invalid(format!(
                            "{character} is written from {fewest} to {most} times in a row"
                        )));
                    }
                    parts.push(Part::Field(character, count));
                }
                _ if character.is_ascii_alphabetic() => {
                    return Err(invalid(format!(
                        "{character} is no field; a year is yyyy, a day dd, and text goes in single quotes"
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

    pub fn format(&self, at: &Moment) -> String {
        let mut text = String::new();
        for part in &self.0 {
            let _ = match *part {
                Part::Text(ref literal) => write!(text, "{literal}"),
                Part::Optional(ref inner) => write!(text, "{}", inner.format(at)),
                Part::Field('X', _) if at.offset().fix().local_minus_utc() == 0 => {
                    write!(text, "Z")
                }
                Part::Field('z' | 'V', _)
                    if at.timezone().to_string() == crate::types::canonical::UTC =>
                {
                    write!(text, "UTC")
                }
                Part::Field('z', _) => {
                    write!(text, "{}", at.timezone().abbreviation(&at.naive_utc()))
                }
                Part::Field('V', _) => write!(text, "{}", at.timezone()),
                Part::Field('S', count) => {
                    write!(text, "{:.count$}", format!("{:09}", at.nanosecond()))
                }
                Part::Field('Q' | 'q', 3) => write!(text, "Q{}", at.quarter()),
                Part::Field('Q' | 'q', 4) => {
                    write!(
                        text,
                        "{} quarter",
                        ["1st", "2nd", "3rd", "4th"][at.quarter() as usize - 1]
                    )
                }
                Part::Field('y', count @ 4..) if at.year() >= 10_i32.pow(count as u32) => {
                    write!(text, "+{}", at.year())
                }
                Part::Field(letter, count) if let Some(item) = named(letter, count) => {
                    write!(text, "{}", at.format(item))
                }
                Part::Field(letter, count) => write!(text, "{:0count$}", number(at, letter, count)),
            };
        }
        text
    }

    /// A field that it lacks is that of 1970-01-01 00:00 in `zone`.
    pub fn parse(&self, text: &str, zone: &Tz) -> Option<Moment> {
        let mut fields = Fields::default();
        self.read(text, &mut fields)
            .filter(|rest| rest.is_empty())?;
        let [year, month, day, hour, minute, second, micros] = fields.numbers;
        let year = year.unwrap_or(1970) as i32;
        let date = match fields.day_of_year {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal)?,
            None => NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1))?,
        };
        if month.is_some_and(|month| month != date.month())
            || day.is_some_and(|day| day != date.day())
        {
            return None;
        }
        let of_half_day = fields.hour_of_half_day.map(|hour| {
            hour + if fields.is_afternoon == Some(true) {
                12
            } else {
                0
            }
        });
        let hour = hour
            .or(of_half_day)
            .unwrap_or(if fields.is_afternoon == Some(true) {
                12
            } else {
                0
            });
        if fields
            .is_afternoon
            .is_some_and(|is_afternoon| is_afternoon != (hour >= 12))
        {
            return None;
        }
        at_local(
            &fields.zone.unwrap_or(*zone),
            date.and_hms_micro_opt(
                hour,
                minute.unwrap_or(0),
                second.unwrap_or(0),
                micros.unwrap_or(0),
            )?,
        )
    }

    /// Gives the rest of `text`.
    fn read<'a>(&self, mut text: &'a str, fields: &mut Fields) -> Option<&'a str> {
        for part in &self.0 {
            text = match *part {
                Part::Text(ref literal) => {
                    text.split_at_checked(literal.len())
                        .filter(|(start, _)| start.eq_ignore_ascii_case(literal))?
                        .1
                }
                Part::Optional(ref inner) => {
                    let mut tried = fields.clone();
                    inner
                        .read(text, &mut tried)
                        .inspect(|_| *fields = tried)
                        .unwrap_or(text)
                }
                Part::Field('X' | 'x' | 'Z' | 'z' | 'V', _) => {
                    let (name, rest) =
                        text.split_at(text.find([' ', ']', ')']).unwrap_or(text.len()));
                    fields.zone = Some(name.parse().ok()?);
                    rest
                }
                Part::Field(letter, count) if let Some(item) = named(letter, count) => {
                    let mut parsed = Parsed::new();
                    let rest = chrono::format::parse_and_remainder(
                        &mut parsed,
                        text,
                        chrono::format::StrftimeItems::new(item),
                    )
                    .ok()?;
                    if let Some(month) = parsed.month() {
                        set_once(&mut fields.numbers[1], month)?;
                    }
                    if let Some(half) = parsed.hour_div_12() {
                        set_once(&mut fields.is_afternoon, half == 1)?;
                    }
                    rest
                }
                Part::Field(letter, count) => fields.read_number(text, letter, count)?,
            };
        }
        Some(text)
    }
}

impl Fields {
    fn read_number<'a>(&mut self, text: &'a str, letter: char, count: usize) -> Option<&'a str> {
        let widths = match (letter, count) {
            ('S', _) => 1..=count,
            (_, 1) => 1..=9,
            ('y', 3) => 3..=9,
            ('D', 2) => 2..=3,
            _ => count..=count,
        };
        let width = Some(
            text.bytes()
                .take(*widths.end())
                .take_while(u8::is_ascii_digit)
                .count(),
        )
        .filter(|width| widths.contains(width))?;
        let (digits, rest) = text.split_at(width);
        let value: u32 = if letter == 'S' {
            format!("{digits:0<6.6}").parse()
        } else {
            digits.parse()
        }
        .ok()?;
        let (field, value) = match letter {
            'y' => (
                &mut self.numbers[0],
                if count == 2 { 2000 + value } else { value },
            ),
            'M' | 'L' => (&mut self.numbers[1], value),
            'd' => (&mut self.numbers[2], value),
            'H' => (&mut self.numbers[3], value),
            'k' if (1..=24).contains(&value) => (&mut self.numbers[3], value % 24),
            'h' if (1..=12).contains(&value) => (&mut self.hour_of_half_day, value % 12),
            'K' if value < 12 => (&mut self.hour_of_half_day, value),
            'm' => (&mut self.numbers[4], value),
            's' => (&mut self.numbers[5], value),
            'S' => (&mut self.numbers[6], value),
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
        'a' => 1..=1,
        'V' => 2..=2,
        'D' | 'z' => 1..=3,
        'M' | 'L' | 'E' | 'Q' | 'q' => 1..=4,
        'X' | 'x' | 'Z' => 1..=5,
        'y' => 1..=6,
        'S' => 1..=9,
        _ => 1..=2,
    }
}

/// `None` if the text has given the field another value before.
fn set_once<T: Copy + PartialEq>(field: &mut Option<T>, value: T) -> Option<()> {
    (*field.get_or_insert(value) == value).then_some(())
}

/// The `strftime` item of a field that is not a plain number.
fn named(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4..) => "%B",
        ('E', ..4) => "%a",
        ('E', _) => "%A",
        ('a', _) => "%p",
        ('X' | 'x', 1) => "%:::z",
        ('X' | 'x', 3 | 5) | ('Z', 5) => "%:z",
        ('X' | 'x' | 'Z', _) => "%z",
        _ => return None,
    })
}

fn number(at: &Moment, letter: char, count: usize) -> i64 {
    i64::from(match letter {
        'y' => {
            return (if count == 2 {
                at.year().rem_euclid(100)
            } else {
                at.year()
            })
            .into();
        }
        'M' | 'L' => at.month(),
        'd' => at.day(),
        'D' => at.ordinal(),
        'H' => at.hour(),
        'k' => (at.hour() + 23) % 24 + 1,
        'h' => at.hour12().1,
        'K' => at.hour() % 12,
        'm' => at.minute(),
        's' => at.second(),
        _ => at.quarter(),
    })
}
