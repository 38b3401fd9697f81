//! Parsing dates and times as people spell them.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

/// Which of the two small numbers in `01/02/2024` is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A parsed date and time, and which of its parts the text had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    /// In UTC, if an offset was given.
    pub at: NaiveDateTime,
    pub has_time: bool,
    pub has_offset: bool,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Days since 1970, for a date with no time.
#[inline]
pub(crate) fn days(text: &[u8], order: DateOrder) -> Option<i32> {
    // The fast path, for ISO 8601.
    if let [a, b, c, d, b'-', e, f, b'-', g, h] = *text
        && let digits = [a, b, c, d, e, f, g, h].map(|byte| u32::from(byte.wrapping_sub(b'0')))
        && digits.iter().fold(true, |all, &digit| all & (digit < 10))
    {
        let number = |digits: &[u32]| digits.iter().fold(0, |sum, digit| sum * 10 + digit);
        let date = NaiveDate::from_ymd_opt(
            number(&digits[..4]) as i32,
            number(&digits[4..6]),
            number(&digits[6..]),
        );
        return date.map(|date| date.to_epoch_days());
    }

    let mut cursor = Cursor { rest: text };
    let date = cursor.date(order)?;
    cursor.rest.is_empty().then(|| date.to_epoch_days())
}

/// Parses a date, with an optional time to the microsecond and an optional offset.
pub(crate) fn moment(text: &[u8], order: DateOrder) -> Option<Moment> {
    let mut cursor = Cursor { rest: text };
    let date = cursor.date(order)?;
    if cursor.rest.is_empty() {
        return Some(Moment {
            at: date.into(),
            has_time: false,
            has_offset: false,
        });
    }

    // The colon is a web server's.
    cursor.one_of(b"T :")?;
    let mut at = date.and_time(cursor.time()?);
    let has_offset = !cursor.rest.is_empty();
    if has_offset {
        at -= chrono::Duration::minutes(cursor.offset_minutes()?);
    }
    cursor.rest.is_empty().then_some(Moment {
        at,
        has_time: true,
        has_offset,
    })
}

/// A parser's place in a text. Each method consumes what it has parsed.
struct Cursor<'a> {
    /// The text that is still to be read.
    rest: &'a [u8],
}

impl Cursor<'_> {
    #[inline]
    fn date(&mut self, order: DateOrder) -> Option<NaiveDate> {
        let year;
        let month;
        let day;
        if self.rest.get(..4)?.iter().all(u8::is_ascii_digit) {
            // 2024-02-01
            year = self.number(4, 4)?;
            let separator = self.one_of(b"-/.")?;
            let min_digits = if separator == b'.' { 2 } else { 1 };
            month = self.number(min_digits, 2)?;
            self.one_of(&[separator])?;
            day = self.number(1, 2)?;
        } else if let Some(named) = self.month_name() {
            // February 1, 2024
            month = named;
            self.one_of(b" ")?;
            day = self.number(1, 2)?;
            self.one_of(b",");
            self.one_of(b" ")?;
            year = self.number(4, 4)?;
        } else {
            // 1 Feb 2024, or 01/02/2024
            let first = self.number(1, 2)?;
            let separator = self.one_of(b"-/. ")?;
            if let Some(named) = self.month_name() {
                day = first;
                month = named;
            } else if separator == b' ' {
                return None;
            } else if order == DateOrder::DayFirst || separator == b'.' {
                // Nobody puts the month first between dots.
                day = first;
                month = self.number(1, 2)?;
            } else {
                month = first;
                day = self.number(1, 2)?;
            }
            self.one_of(&[separator])?;
            year = self.number(4, 4)?;
        }
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    /// Parses a time of day. One that is finer than a microsecond is declined.
    fn time(&mut self) -> Option<NaiveTime> {
        let mut hour = self.number(1, 2)?;
        self.one_of(b":")?;
        let minute = self.number(2, 2)?;

        let mut second = 0;
        let mut nanosecond = 0;
        if self.one_of(b":").is_some() {
            second = self.number(2, 2)?;
            if self.one_of(b".").is_some() {
                let length_before = self.rest.len();
                let fraction = self.number(1, 9)?;
                let digits = length_before - self.rest.len();
                nanosecond = fraction * 10_u32.pow((9 - digits) as u32);
            }
        }
        for (suffix, hours) in [(" am", 0), (" pm", 12)] {
            if (1..=12).contains(&hour) && self.word(suffix) {
                hour = hour % 12 + hours;
            }
        }

        if nanosecond % 1000 != 0 {
            return None;
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)
    }

    /// Parses an offset from UTC, such as `Z` or `+01:00`.
    fn offset_minutes(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if self.word("z") || self.word("utc") {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        self.one_of(b":");
        let minutes = if self.rest.is_empty() {
            0
        } else {
            self.number(2, 2)?
        };
        (hours < 24 && minutes < 60).then_some(sign * i64::from(hours * 60 + minutes))
    }

    /// Parses a month's name, or its first three letters, to its number from 1.
    fn month_name(&mut self) -> Option<u32> {
        if !self.rest.first()?.is_ascii_alphabetic() {
            return None;
        }
        for (index, name) in MONTHS.iter().enumerate() {
            if self.word(name) || self.word(&name[..3]) {
                return Some(index as u32 + 1);
            }
        }
        None
    }

    #[inline]
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<u32> {
        let length = self
            .rest
            .iter()
            .take(max_digits)
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let digits = self.rest.split_off(..length)?;
        if length < min_digits {
            return None;
        }
        let append = |number: u32, digit: &u8| number * 10 + u32::from(digit - b'0');
        Some(digits.iter().fold(0, append))
    }

    /// Consumes the next byte, if it is one of `bytes`.
    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.rest.split_first()?;
        if !bytes.iter().any(|byte| byte == first) {
            return None;
        }
        self.rest = rest;
        Some(*first)
    }

    /// Consumes `word`, in any case, if it comes next.
    fn word(&mut self, word: &str) -> bool {
        match self.rest.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word.as_bytes()) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }
}
