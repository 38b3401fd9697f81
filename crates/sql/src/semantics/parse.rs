//! The text that `CAST` takes for a value. It has been trimmed.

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

pub(super) fn double<F: FromStr>(text: &str) -> Option<F> {
    text.parse().ok().or_else(|| {
        text.strip_suffix(['d', 'D', 'f', 'F'])
            .filter(|rest| !rest.ends_with(char::is_alphabetic))?
            .parse()
            .ok()
    })
}

/// `2024`, `2024-3` or `2024-03-05`, and anything after a space or a `T`.
pub(super) fn date(text: &str) -> Option<NaiveDate> {
    let (day, time) = text
        .split_once([' ', 'T'])
        .map_or((text, None), |(day, time)| (day, Some(time)));
    let mut parts = day.strip_prefix(['-', '+']).unwrap_or(day).split('-');
    let year = number(parts.next()?, 4, 7)? as i32;
    let [month, of_month] = [parts.next(), parts.next()];
    let or_first = |part: Option<&str>| part.map_or(Some(1), |part| number(part, 1, 2));
    let is_whole = parts.next().is_none() && (time.is_none() || of_month.is_some());
    NaiveDate::from_ymd_opt(
        if day.starts_with('-') { -year } else { year },
        or_first(month)?,
        or_first(of_month)?,
    )
    .filter(|_| is_whole)
}

/// A date, then perhaps a time, and then perhaps a zone. Where there is a `session_zone`, a time
/// alone is today's.
pub(super) fn timestamp(
    text: &str,
    session_zone: Option<Tz>,
) -> Option<(NaiveDateTime, Option<Tz>)> {
    let has_date = !text.starts_with('T')
        && !text
            .trim_start_matches(|own: char| own.is_ascii_digit())
            .starts_with(':');
    let rest = if has_date {
        text.split_once([' ', 'T']).map_or("", |(_, rest)| rest)
    } else {
        text.trim_start_matches('T')
    };
    let (clock, zone) = rest.split_at(
        rest.find(|character: char| !character.is_ascii_digit() && !":.".contains(character))
            .unwrap_or(rest.len()),
    );
    let zone = match zone.trim() {
        "" => None,
        _ if clock.is_empty() => return None,
        named => Some(named.parse().ok()?),
    };
    let day = if has_date {
        date(text)?
    } else {
        let session_zone = session_zone.filter(|_| !clock.is_empty())?;
        DateTime::<Utc>::from(SystemTime::now())
            .with_timezone(&zone.unwrap_or(session_zone))
            .date_naive()
    };
    Some((
        day.and_time(if clock.is_empty() {
            NaiveTime::MIN
        } else {
            time(clock)?
        }),
        zone,
    ))
}

pub(super) fn time(text: &str) -> Option<NaiveTime> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = clock.split(':');
    let [hour, minute, second] =
        [(); 3].map(|()| parts.next().map_or(Some(0), |part| number(part, 1, 2)));
    let nanos = number(&format!("{fraction:0<9.9}"), 9, 9)?;
    NaiveTime::from_hms_nano_opt(hour?, minute?, second?, nanos).filter(|_| parts.next().is_none())
}

fn number(digits: &str, fewest: usize, most: usize) -> Option<u32> {
    digits
        .parse()
        .ok()
        .filter(|_| (fewest..=most).contains(&digits.len()) && !digits.starts_with('+'))
}
