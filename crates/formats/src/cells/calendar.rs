//! Parsing dates and times as people spell them.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

/// A year of two digits is in the 2000s if it is below this, and otherwise in the 1900s. The `%y` of
/// the option `date_format` has the same pivot.
const PIVOT: u32 = 70;

/// What the first number in `01/02/2024` or `01/02/03` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "the names read as phrases")]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
    /// A date that ends in a year of four digits is then read day first.
    YearFirst,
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

const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// The three numbers of a date such as `01/02/03`, each of which has two digits.
pub(crate) fn three_pairs(text: &[u8]) -> Option<[u8; 3]> {
    let [
        a,
        b,
        b'-' | b'/' | b'.',
        c,
        d,
        b'-' | b'/' | b'.',
        e,
        f,
        ref rest @ ..,
    ] = *text
    else {
        return None;
    };
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| (tens - b'0') * 10 + (ones - b'0'))
    };
    if rest.first().is_some_and(u8::is_ascii_digit) {
        return None;
    }
    Some([pair(a, b)?, pair(c, d)?, pair(e, f)?])
}

/// Whether `text` is a date if it starts with a year of two digits.
pub(crate) fn may_start_with_year(text: &[u8]) -> bool {
    three_pairs(text).is_some() && moment(text, DateOrder::YearFirst).is_some()
}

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
    if !cursor.word(", ") && !cursor.word(" at ") {
        cursor.one_of(b"T :,")?;
    }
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

fn full_year(two_digits: u32) -> u32 {
    two_digits + if two_digits < PIVOT { 2000 } else { 1900 }
}

/// A parser's place in a text. Each method consumes what it has parsed.
struct Cursor<'a> {
    /// The text that is still to be read.
    rest: &'a [u8],
}

impl Cursor<'_> {
    #[inline]
    fn date(&mut self, order: DateOrder) -> Option<NaiveDate> {
        self.weekday();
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
            if separator == b'.' {
                // Hungarians end a date with a dot too.
                self.one_of(b".");
            }
        } else if let Some(named) = self.month_name() {
            // February 1, 2024
            month = named;
            self.one_of(b".");
            self.one_of(b" ")?;
            day = self.number(1, 2)?;
            self.one_of(b",");
            self.one_of(b" ")?;
            year = self.year(true)?;
        } else if order == DateOrder::YearFirst
            && let Some(numbers) = three_pairs(self.rest)
        {
            // 24/02/01
            year = full_year(numbers[0].into());
            month = numbers[1].into();
            day = numbers[2].into();
            self.rest = &self.rest[8..];
        } else {
            // 1 Feb 2024, or 01/02/2024
            let has_pairs = three_pairs(self.rest).is_some();
            let first = self.number(1, 2)?;
            let separator = self.one_of(b"-/. ")?;
            let named = self.month_name();
            if let Some(named) = named {
                day = first;
                month = named;
            } else if separator == b' ' {
                return None;
            } else if order != DateOrder::MonthFirst || separator == b'.' {
                // Nobody puts the month first between dots.
                day = first;
                month = self.number(1, 2)?;
            } else {
                month = first;
                day = self.number(1, 2)?;
            }
            self.one_of(&[separator])?;
            // `1.2.10` is more likely a version, and `3-2-10` a score.
            year = self.year(has_pairs || named.is_some() || separator == b'/')?;
        }
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    /// Parses a year of four digits, or of two if it `may_be_short`.
    fn year(&mut self, may_be_short: bool) -> Option<u32> {
        let length_before = self.rest.len();
        let year = self.number(2, 4)?;
        match length_before - self.rest.len() {
            4 => Some(year),
            2 if may_be_short => Some(full_year(year)),
            _ => None,
        }
    }

    /// Consumes the name of a weekday and the space after it, if they come next.
    #[inline]
    fn weekday(&mut self) {
        if !self.rest.first().is_some_and(u8::is_ascii_alphabetic) {
            return;
        }
        if WEEKDAYS
            .iter()
            .any(|name| self.word(name) || self.word(&name[..3]))
        {
            self.one_of(b",");
            self.one_of(b" ");
        }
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
        if !self.rest.is_empty()
            && (1..=12).contains(&hour)
            && let Some(hours) = self.half_of_day()
        {
            hour = hour % 12 + hours;
        }

        if nanosecond % 1000 != 0 {
            return None;
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)
    }

    /// Parses `am` or `pm` to the hour at which that half of the day starts.
    fn half_of_day(&mut self) -> Option<u32> {
        let mut ahead = Cursor { rest: self.rest };
        // Browsers and phones put a narrow space here.
        if !ahead.word("\u{202f}") {
            ahead.one_of(b" ");
        }
        let hours = if ahead.word("am") || ahead.word("a.m.") {
            0
        } else if ahead.word("pm") || ahead.word("p.m.") {
            12
        } else {
            return None;
        };
        self.rest = ahead.rest;
        Some(hours)
    }

    /// Parses an offset from UTC, such as `Z` or `+01:00`.
    fn offset_minutes(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if self.word("z") || self.word("utc") || self.word("gmt") {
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
            if self.word(name)
                || (*name == "september" && self.word("sept"))
                || self.word(&name[..3])
            {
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
