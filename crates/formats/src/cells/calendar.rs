//! Dates and times as people spell them.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

/// Which of the two small numbers in `01/02/2024` is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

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
    let mut rest = Cursor(text);
    let date = rest.date(order)?;
    rest.0.is_empty().then(|| date.to_epoch_days())
}

/// A date, with an optional time to the microsecond and an optional offset.
pub(crate) fn moment(text: &[u8], order: DateOrder) -> Option<Moment> {
    let mut rest = Cursor(text);
    let date = rest.date(order)?;
    if rest.0.is_empty() {
        return Some(Moment {
            at: date.into(),
            has_time: false,
            has_offset: false,
        });
    }
    // The colon is a web server's.
    rest.one_of(b"T :")?;
    let mut at = date.and_time(rest.time()?);
    let has_offset = !rest.0.is_empty();
    if has_offset {
        at -= chrono::Duration::minutes(rest.offset_minutes()?);
    }
    rest.0.is_empty().then_some(Moment {
        at,
        has_time: true,
        has_offset,
    })
}

/// The text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn date(&mut self, order: DateOrder) -> Option<NaiveDate> {
        let (year, month, day);
        if self.0.get(..4)?.iter().all(u8::is_ascii_digit) {
            year = self.number(4, 4)?;
            let separator = self.one_of(b"-/.")?;
            month = self.number(if separator == b'.' { 2 } else { 1 }, 2)?;
            day = self.one_of(&[separator]).and_then(|_| self.number(1, 2))?;
        } else if let Some(named) = self.month_name() {
            (month, day) = (named, self.one_of(b" ").and_then(|_| self.number(1, 2))?);
            self.one_of(b",");
            year = self.one_of(b" ").and_then(|_| self.number(4, 4))?;
        } else {
            let first = self.number(1, 2)?;
            let separator = self.one_of(b"-/. ")?;
            (day, month) = match self.month_name() {
                Some(named) => (first, named),
                None if separator == b' ' => return None,
                // Nobody puts the month first between dots.
                None if order == DateOrder::DayFirst || separator == b'.' => {
                    (first, self.number(1, 2)?)
                }
                None => (self.number(1, 2)?, first),
            };
            year = self.one_of(&[separator]).and_then(|_| self.number(4, 4))?;
        }
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    fn time(&mut self) -> Option<NaiveTime> {
        let mut hour = self.number(1, 2)?;
        let minute = self.one_of(b":").and_then(|_| self.number(2, 2))?;
        let mut second = 0;
        let mut nanosecond = 0;
        if self.one_of(b":").is_some() {
            second = self.number(2, 2)?;
            if self.one_of(b".").is_some() {
                let before = self.0.len();
                nanosecond = self.number(1, 9)? * 10_u32.pow((9 + self.0.len() - before) as u32);
            }
        }
        for (half, hours) in [(" am", 0), (" pm", 12)] {
            if (1..=12).contains(&hour) && self.word(half) {
                hour = hour % 12 + hours;
            }
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)
            .filter(|_| nanosecond % 1000 == 0)
    }

    fn offset_minutes(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if self.word("z") || self.word("utc") {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        self.one_of(b":");
        let minutes = if self.0.is_empty() {
            0
        } else {
            self.number(2, 2)?
        };
        (hours < 24 && minutes < 60).then_some(sign * i64::from(hours * 60 + minutes))
    }

    fn month_name(&mut self) -> Option<u32> {
        self.0.first().filter(|first| first.is_ascii_alphabetic())?;
        MONTHS
            .iter()
            .position(|name| self.word(name) || self.word(&name[..3]))
            .map(|index| index as u32 + 1)
    }

    #[inline]
    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<u32> {
        let length = self
            .0
            .iter()
            .take(most_digits)
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let digits = self
            .0
            .split_off(..length)
            .filter(|_| length >= fewest_digits)?;
        Some(
            digits
                .iter()
                .fold(0, |number, digit| number * 10 + u32::from(digit - b'0')),
        )
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        self.0
            .first()
            .filter(|first| bytes.iter().any(|byte| byte == *first))?;
        self.0.split_off_first().copied()
    }

    fn word(&mut self, word: &str) -> bool {
        self.0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
            && self.0.split_off(..word.len()).is_some()
    }
}
