//! Reads the text that `CAST` takes for a value. The caller has trimmed it.

use std::{str::FromStr, time::SystemTime};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::Tz;

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    is_among(["false", "f", "no", "n", "0"]).then_some(false)
}

/// Reads a float, which may end in one of Java's suffixes, as `1.5d` does.
pub(super) fn double<F: FromStr>(text: &str) -> Option<F> {
    if let Ok(value) = text.parse() {
        return Some(value);
    }
    let number = text.strip_suffix(['d', 'D', 'f', 'F'])?;
    if number.ends_with(char::is_alphabetic) {
        return None;
    }
    number.parse().ok()
}

/// Reads `2024`, `2024-3` or `2024-03-05`. After a full date, anything may follow a space or a `T`.
pub(super) fn date(text: &str) -> Option<NaiveDate> {
    if let Some(day) = usual_date(text.as_bytes()) {
        return Some(day);
    }
    let (date, has_time) = match text.split_once([' ', 'T']) {
        Some((date, _)) => (date, true),
        None => (text, false),
    };
    let mut parts = date.strip_prefix(['-', '+']).unwrap_or(date).split('-');
    let year = number(parts.next()?, 4, 7)? as i32;
    let month = parts.next();
    let day = parts.next();
    if parts.next().is_some() || (has_time && day.is_none()) {
        return None;
    }

    let year = if date.starts_with('-') { -year } else { year };
    NaiveDate::from_ymd_opt(year, part_or(month, 1)?, part_or(day, 1)?)
}

/// Reads a date, then perhaps a time, and then perhaps a zone. Where there is a `session_zone`, a
/// time alone is today's.
pub(super) fn timestamp(
    text: &str,
    session_zone: Option<Tz>,
) -> Option<(NaiveDateTime, Option<Tz>)> {
    if let Some(local) = usual_timestamp(text.as_bytes()) {
        return Some((local, None));
    }
    let after_digits = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let has_date = !text.starts_with('T') && !after_digits.starts_with(':');
    let rest = if has_date {
        text.split_once([' ', 'T']).map_or("", |(_, rest)| rest)
    } else {
        text.trim_start_matches('T')
    };

    let clock_end = rest
        .find(|character: char| !character.is_ascii_digit() && !":.".contains(character))
        .unwrap_or(rest.len());
    let (clock, zone) = rest.split_at(clock_end);
    let zone = zone.trim();
    if clock.is_empty() && (!has_date || !zone.is_empty()) {
        return None;
    }
    let zone = if zone.is_empty() {
        None
    } else {
        Some(zone.parse().ok()?)
    };

    let day = if has_date {
        date(text)?
    } else {
        let session_zone = session_zone?;
        DateTime::<Utc>::from(SystemTime::now())
            .with_timezone(&zone.unwrap_or(session_zone))
            .date_naive()
    };
    let time = if clock.is_empty() {
        NaiveTime::MIN
    } else {
        time(clock)?
    };
    Some((day.and_time(time), zone))
}

/// Reads `9`, `9:30` or `09:30:05`, and perhaps a fraction of a second.
pub(super) fn time(text: &str) -> Option<NaiveTime> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = clock.split(':');
    let hour = part_or(parts.next(), 0)?;
    let minute = part_or(parts.next(), 0)?;
    let second = part_or(parts.next(), 0)?;
    if parts.next().is_some() {
        return None;
    }

    // The fraction is padded or cut to nine digits.
    let kept = fraction.get(..fraction.len().min(9))?;
    let nanos = if kept.is_empty() {
        0
    } else {
        number(kept, 1, 9)? * 10_u32.pow(9 - kept.len() as u32)
    };
    NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
}

/// Reads a time of day, which may end in AM or PM.
pub(super) fn time_on_any_clock(text: &str) -> Option<NaiveTime> {
    let (clock, start_of_half) = match text.split_at_checked(text.len().saturating_sub(2)) {
        Some((clock, half)) if half.eq_ignore_ascii_case("am") => (clock, 0),
        Some((clock, half)) if half.eq_ignore_ascii_case("pm") => (clock, 12),
        _ => return time(text),
    };
    let shown = time(clock.trim_end()).filter(|shown| (1..=12).contains(&shown.hour()))?;
    shown.with_hour(start_of_half + shown.hour() % 12)
}

/// Reads a part of one or two digits, or gives `default` if the part is left out.
fn part_or(part: Option<&str>, default: u32) -> Option<u32> {
    match part {
        Some(digits) => number(digits, 1, 2),
        None => Some(default),
    }
}

/// Reads a number without a sign.
fn number(digits: &str, min_digits: usize, max_digits: usize) -> Option<u32> {
    if !(min_digits..=max_digits).contains(&digits.len()) || digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}

/// Reads exactly `yyyy-MM-dd`, which needs no search for its parts.
#[inline]
fn usual_date(text: &[u8]) -> Option<NaiveDate> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else {
        return None;
    };
    NaiveDate::from_ymd_opt(
        digits([y1, y2, y3, y4])? as i32,
        digits([m1, m2])?,
        digits([d1, d2])?,
    )
}

/// Reads exactly `yyyy-MM-dd HH:mm:ss`, with a space or a `T`.
#[inline]
fn usual_timestamp(text: &[u8]) -> Option<NaiveDateTime> {
    let (date, &[b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2]) = text.split_at_checked(10)?
    else {
        return None;
    };
    usual_date(date)?.and_hms_opt(digits([h1, h2])?, digits([m1, m2])?, digits([s1, s2])?)
}

#[inline]
fn digits<const COUNT: usize>(bytes: [u8; COUNT]) -> Option<u32> {
    bytes.iter().try_fold(0, |number, &byte| {
        byte.is_ascii_digit()
            .then(|| number * 10 + u32::from(byte - b'0'))
    })
}
