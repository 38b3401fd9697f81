//! The text that `CAST` takes for a value. It has been trimmed.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::array::timezone::Tz;

pub(super) fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn double(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| {
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|rest| !rest.ends_with(char::is_alphabetic))?.parse().ok()
    })
}

/// `2024`, `2024-3` or `2024-03-05`, and anything after a space or a `T`.
pub(super) fn date(text: &str) -> Option<NaiveDate> {
    let (day, time) = text.split_once([' ', 'T']).map_or((text, None), |(day, time)| (day, Some(time)));
    let mut parts = day.strip_prefix(['-', '+']).unwrap_or(day).split('-');
    let year = number(parts.next()?, 4, 7)? as i32;
    let [month, of_month] = [parts.next(), parts.next()];
    let or_first = |part: Option<&str>| part.map_or(Some(1), |part| number(part, 1, 2));
    let is_whole = parts.next().is_none() && (time.is_none() || of_month.is_some());
    NaiveDate::from_ymd_opt(if day.starts_with('-') { -year } else { year }, or_first(month)?, or_first(of_month)?)
        .filter(|_| is_whole)
}

/// A date, then perhaps a time, and then perhaps a zone.
pub(super) fn timestamp(text: &str) -> Option<(NaiveDateTime, Option<Tz>)> {
    let rest = text.split_once([' ', 'T']).map_or("", |(_, rest)| rest);
    let (clock, zone) = rest.split_at(
        rest.find(|character: char| !character.is_ascii_digit() && !":.".contains(character)).unwrap_or(rest.len()),
    );
    let zone = match zone.trim() {
        "" => None,
        _ if clock.is_empty() => return None,
        "Z" => Some("+00:00".parse().ok()?),
        named => {
            Some(named.parse().or_else(|_| named.trim_start_matches("UTC").trim_start_matches("GMT").parse()).ok()?)
        }
    };
    Some((date(text)?.and_time(if clock.is_empty() { NaiveTime::MIN } else { time(clock)? }), zone))
}

pub(super) fn time(text: &str) -> Option<NaiveTime> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = clock.split(':');
    let [hour, minute, second] = [(); 3].map(|()| parts.next().map_or(Some(0), |part| number(part, 1, 2)));
    let nanos = number(&format!("{fraction:0<9.9}"), 9, 9)?;
    NaiveTime::from_hms_nano_opt(hour?, minute?, second?, nanos).filter(|_| parts.next().is_none())
}

fn number(digits: &str, fewest: usize, most: usize) -> Option<u32> {
    digits.parse().ok().filter(|_| (fewest..=most).contains(&digits.len()) && !digits.starts_with('+'))
}
