//! Date patterns as Spark takes them from Java, such as `yyyy-MM-dd HH:mm`.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate, Offset, Timelike, format::Parsed};
use datafusion::arrow::array::timezone::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    semantics::{Moment, at_local},
};

/// As in Java.
const WIDEST_FIELD: usize = 19;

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
    is_afternoon: bool,
    zone: Option<Tz>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let invalid = |why: String| Error::Plan(format!("the date pattern '{text}' is invalid: {why}"));
        let (mut open, mut parts, mut characters) = (Vec::new(), Vec::new(), text.chars().peekable());
        while let Some(character) = characters.next() {
            match character {
                '\'' => {
                    let quoted: String = characters.by_ref().take_while(|&next| next != '\'').collect();
                    parts.push(Part::Text(if quoted.is_empty() { "'".into() } else { quoted }));
                }
                '[' if open.len() < 16 => open.push(std::mem::take(&mut parts)),
                ']' if let Some(outer) = open.pop() => {
                    let inner = std::mem::replace(&mut parts, outer);
                    parts.push(Part::Optional(Self(inner)));
                }
                _ if "yMLdDEaHhkKmsSQqXxZzV".contains(character) => {
                    let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                    if count > WIDEST_FIELD {
                        return Err(invalid(format!("{character} is repeated over {WIDEST_FIELD} times")));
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
        if open.is_empty() { Ok(Self(parts)) } else { Err(invalid("a bracket is not closed".into())) }
    }

    pub fn format(&self, at: &Moment) -> String {
        let mut text = String::new();
        for part in &self.0 {
            let _ = match *part {
                Part::Text(ref literal) => write!(text, "{literal}"),
                Part::Optional(ref inner) => write!(text, "{}", inner.format(at)),
                Part::Field('X', _) if at.offset().fix().local_minus_utc() == 0 => write!(text, "Z"),
                Part::Field('z' | 'V', _) if at.timezone().to_string() == crate::types::canonical::UTC => {
                    write!(text, "UTC")
                }
                Part::Field('z' | 'V', _) => write!(text, "{}", at.timezone()),
                Part::Field('S', count) => write!(text, "{:.count$}", format!("{:09}", at.nanosecond())),
                Part::Field('Q' | 'q', 3..) => write!(text, "Q{}", at.quarter()),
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
        self.read(text, &mut fields).filter(|rest| rest.is_empty())?;
        let [year, month, day, hour, minute, second, micros] = fields.numbers;
        let year = year.unwrap_or(1970) as i32;
        let day = fields.day_of_year.map_or_else(
            || NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1)),
            |day| NaiveDate::from_yo_opt(year, day),
        );
        let hour = hour.unwrap_or(0) + if fields.is_afternoon && hour < Some(12) { 12 } else { 0 };
        at_local(
            &fields.zone.unwrap_or(*zone),
            day?.and_hms_micro_opt(hour, minute.unwrap_or(0), second.unwrap_or(0), micros.unwrap_or(0))?,
        )
    }

    /// Gives the rest of `text`.
    fn read<'a>(&self, mut text: &'a str, fields: &mut Fields) -> Option<&'a str> {
        for part in &self.0 {
            text = match *part {
                Part::Text(ref literal) => {
                    text.split_at_checked(literal.len()).filter(|(start, _)| start.eq_ignore_ascii_case(literal))?.1
                }
                Part::Optional(ref inner) => {
                    let mut tried = fields.clone();
                    inner.read(text, &mut tried).inspect(|_| *fields = tried).unwrap_or(text)
                }
                Part::Field('X' | 'x' | 'Z' | 'z' | 'V', _) => {
                    let (name, rest) = text.split_at(text.find([' ', ']', ')']).unwrap_or(text.len()));
                    fields.zone = Some(if name == "Z" { "+00:00" } else { name }.parse().ok()?);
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
                    (fields.numbers[1], fields.is_afternoon) =
                        (parsed.month().or(fields.numbers[1]), fields.is_afternoon || parsed.hour_div_12() == Some(1));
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
            _ => count..=count,
        };
        let width = Some(text.bytes().take(*widths.end()).take_while(u8::is_ascii_digit).count())
            .filter(|width| widths.contains(width))?;
        let (digits, rest) = text.split_at(width);
        let value: u32 = if letter == 'S' { format!("{digits:0<6.6}").parse() } else { digits.parse() }.ok()?;
        let (position, value) = match letter {
            'y' => (0, if count == 2 { 2000 + value } else { value }),
            'M' | 'L' => (1, value),
            'd' => (2, value),
            'H' => (3, value),
            'k' if (1..=24).contains(&value) => (3, value % 24),
            'h' if (1..=12).contains(&value) => (3, value % 12),
            'K' if value < 12 => (3, value),
            'm' => (4, value),
            's' => (5, value),
            'S' => (6, value),
            'D' => return Some(rest).inspect(|_| self.day_of_year = Some(value)),
            _ => return None,
        };
        self.numbers[position] = Some(value);
        Some(rest)
    }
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
        'y' => return (if count == 2 { at.year().rem_euclid(100) } else { at.year() }).into(),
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
