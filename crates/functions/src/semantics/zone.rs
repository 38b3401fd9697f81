//! Time zones, by the names that Java knows them by.

use std::{fmt, str::FromStr};

use chrono::{Datelike, FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetName, Tz as Region};

/// Java's `ZoneId.SHORT_IDS`.
const SHORT_NAMES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The tables of the zones end before this year, although their rules go on.
const END_OF_TABLES: i32 = 2100;

/// A time zone: a fixed offset, or a region with its rules. It prints as Arrow names it.
#[derive(Clone, Copy, Debug)]
pub enum Tz {
    Fixed(FixedOffset),
    Region(Region),
}

/// A zone's distance from UTC at some instant.
#[derive(Clone, Copy, Debug)]
pub struct ZoneOffset {
    zone: Tz,
    offset: FixedOffset,
}

impl Tz {
    /// The zone's distance from UTC in microseconds, if that never changes.
    #[inline]
    pub(super) fn fixed_micros(&self) -> Option<i64> {
        match self {
            Self::Fixed(offset) => Some(i64::from(offset.local_minus_utc()) * 1_000_000),
            Self::Region(_) => None,
        }
    }

    /// The zone's short name at an instant, such as `PDT`, or its offset if it has none then.
    pub fn abbreviation(&self, utc: &NaiveDateTime) -> String {
        let Self::Region(region) = self else {
            return self.to_string();
        };
        let offset = region.offset_from_utc_datetime(&within_tables(*utc));
        offset
            .abbreviation()
            .map_or_else(|| offset.fix().to_string(), str::to_owned)
    }
}

impl FromStr for Tz {
    type Err = String;

    /// Reads `Europe/Oslo`, `PST`, `Z`, `+01:00` or `GMT+8`.
    fn from_str(name: &str) -> Result<Self, String> {
        let full = SHORT_NAMES
            .iter()
            .find(|(short, _)| *short == name)
            .map_or(name, |(_, full)| full);
        let after_prefix = ["UTC", "GMT", "UT"]
            .iter()
            .find_map(|prefix| full.strip_prefix(prefix));
        let offset = after_prefix.unwrap_or(full);
        let zone = if offset.starts_with(['+', '-']) {
            fixed_offset(offset).map(Self::Fixed)
        } else if full == "Z" || after_prefix == Some("") {
            FixedOffset::east_opt(0).map(Self::Fixed)
        } else {
            full.parse().ok().map(Self::Region)
        };
        zone.ok_or_else(|| format!("'{name}' is not a time zone, such as Europe/Oslo or +01:00"))
    }
}

/// Reads a sign, and then `h`, `hh`, `hhmm`, `hhmmss`, `h:m` or `hh:mm:ss`.
fn fixed_offset(text: &str) -> Option<FixedOffset> {
    const MAX_OFFSET_SECONDS: i32 = 18 * 3600;

    let (sign, digits) = text.split_at(1);
    let parts: Vec<&[u8]> = if digits.contains(':') || digits.len() % 2 == 1 {
        digits.split(':').map(str::as_bytes).collect()
    } else {
        digits.as_bytes().chunks(2).collect()
    };
    if !(1..=3).contains(&parts.len()) {
        return None;
    }

    let mut seconds = 0;
    for (part, unit) in parts.into_iter().zip([3600, 60, 1]) {
        let count = match *part {
            [ones @ b'0'..=b'9'] => ones - b'0',
            [tens @ b'0'..=b'5', ones @ b'0'..=b'9'] => (tens - b'0') * 10 + (ones - b'0'),
            _ => return None,
        };
        seconds += i32::from(count) * unit;
    }
    if seconds > MAX_OFFSET_SECONDS {
        return None;
    }
    FixedOffset::east_opt(if sign == "-" { -seconds } else { seconds })
}

/// `at`, or the same day and time of a year in the tables that has the same calendar.
fn within_tables(at: NaiveDateTime) -> NaiveDateTime {
    if at.year() < END_OF_TABLES {
        return at;
    }
    let is_alike = |other: &NaiveDateTime| {
        other.weekday() == at.weekday() && other.date().leap_year() == at.date().leap_year()
    };
    // Every calendar comes up in these 28 years, and no zone has a single change announced for
    // them.
    (END_OF_TABLES - 28..END_OF_TABLES)
        .rev()
        .filter_map(|year| at.with_year(year))
        .find(is_alike)
        .unwrap_or(at)
}

impl TimeZone for Tz {
    type Offset = ZoneOffset;

    fn from_offset(offset: &ZoneOffset) -> Self {
        offset.zone
    }

    fn offset_from_local_date(&self, local: &NaiveDate) -> MappedLocalTime<ZoneOffset> {
        self.offset_from_local_datetime(&(*local).into())
    }

    fn offset_from_local_datetime(&self, local: &NaiveDateTime) -> MappedLocalTime<ZoneOffset> {
        let offsets = match self {
            Self::Fixed(offset) => MappedLocalTime::Single(*offset),
            Self::Region(region) => region
                .offset_from_local_datetime(&within_tables(*local))
                .map(|offset| offset.fix()),
        };
        offsets.map(|offset| ZoneOffset {
            zone: *self,
            offset,
        })
    }

    fn offset_from_utc_date(&self, utc: &NaiveDate) -> ZoneOffset {
        self.offset_from_utc_datetime(&(*utc).into())
    }

    fn offset_from_utc_datetime(&self, utc: &NaiveDateTime) -> ZoneOffset {
        let offset = match self {
            Self::Fixed(offset) => *offset,
            Self::Region(region) => region.offset_from_utc_datetime(&within_tables(*utc)).fix(),
        };
        ZoneOffset {
            zone: *self,
            offset,
        }
    }
}

impl Offset for ZoneOffset {
    fn fix(&self) -> FixedOffset {
        self.offset
    }
}

impl fmt::Display for ZoneOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offset.fmt(f)
    }
}

impl fmt::Display for Tz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(offset) => offset.fmt(f),
            Self::Region(region) => region.fmt(f),
        }
    }
}
