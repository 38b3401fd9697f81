//! Reads the text that `CAST` takes for a value. The caller has trimmed it.

use std::{str::FromStr, time::SystemTime};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};

use super::Tz;

pub(super) fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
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
    let nanos = number(&format!("{fraction:0<9.9}"), 9, 9)?;
    NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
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
