//! ORC's timestamps, which count from the start of 2015 in the zone of their writer.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, Offset, TimeZone};

use super::runs::IntegerRuns;
use crate::{
    Error, Result,
    builtin::legacy_calendar::{LegacyCalendar, rebased_day},
};

/// The start of 2015 in UTC, in seconds from 1970.
const START_OF_2015: i64 = 1_420_070_400;
/// The start of 1900. Before it, Java's old zones have their standard time of today.
const START_OF_1900: i64 = -2_208_988_800;
const DAY: i64 = 86_400;

pub(super) struct Timestamps {
    seconds: IntegerRuns,
    nanoseconds: IntegerRuns,
    zone: Zone,
    /// How to rebase the values, if the file has the legacy calendar.
    legacy: Option<LegacyCalendar>,
}

enum Zone {
    /// So many seconds ahead of UTC.
    Fixed(i64),
    Named(chrono_tz::Tz),
}

impl Zone {
    fn parse(name: &str) -> Result<Self> {
        let offset = name.trim_start_matches("GMT").trim_start_matches("UTC");
        if offset.is_empty() {
            Ok(Self::Fixed(0))
        } else if let Ok(offset) = offset.parse::<FixedOffset>() {
            Ok(Self::Fixed(offset.local_minus_utc().into()))
        } else {
            let unknown = |_| Error::refused(format!("it was written in the unknown zone {name}"));
            name.parse().map(Self::Named).map_err(unknown)
        }
    }

    /// How many seconds the zone is ahead of UTC at an `instant`.
    fn offset_at(&self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => {
                let utc = DateTime::from_timestamp(instant, 0)
                    .unwrap_or_default()
                    .naive_utc();
                zone.offset_from_utc_datetime(&in_known_year(utc))
                    .fix()
                    .local_minus_utc()
                    .into()
            }
        }
    }
}

/// The zones' tables end with 2099, and their last rules hold for ever. So a later time is looked up in a
/// year before that whose dates fall on the same weekdays.
fn in_known_year(time: NaiveDateTime) -> NaiveDateTime {
    if time.year() <= 2099 {
        return time;
    }
    let mut earlier = (2072..=2099).filter_map(|year| time.with_year(year));
    earlier
        .find(|earlier| earlier.weekday() == time.weekday())
        .unwrap_or(time)
}

impl Timestamps {
    pub fn new(
        seconds: IntegerRuns,
        nanoseconds: IntegerRuns,
        zone: &str,
        is_legacy: bool,
    ) -> Result<Self> {
        let parsed = Zone::parse(zone)?;
        let name = match parsed {
            Zone::Fixed(offset) => {
                FixedOffset::east_opt(offset as i32).map(|zone| zone.to_string())
            }
            Zone::Named(_) => None,
        };
        Ok(Self {
            seconds,
            nanoseconds,
            zone: parsed,
            legacy: is_legacy.then(|| LegacyCalendar::throughout(name.as_deref().unwrap_or(zone))),
        })
    }

    /// Reads `count` values of `data_type`: instants if it has a zone, and otherwise what the writer's
    /// clock showed.
    pub fn read(&mut self, count: usize, data_type: &DataType) -> Result<Vec<i64>> {
        let is_instant = matches!(data_type, DataType::Timestamp(_, Some(_)));
        let per_second = match data_type {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
            _ => 1_000_000,
        };
        let epoch = START_OF_2015 - self.zone.offset_at(START_OF_2015);

        let mut values = self.seconds.read(count)?;
        for (value, stored) in values.iter_mut().zip(self.nanoseconds.read(count)?) {
            // The lowest three bits say how many zeros are left out, less one.
            let zeros = match stored & 7 {
                0 => 0,
                count => count as u32 + 1,
            };
            let nanoseconds = (stored >> 3).saturating_mul(10_i64.pow(zeros));
            let mut seconds = value.saturating_add(epoch);
            // Writers round milliseconds to seconds toward zero.
            if seconds < 0 && nanoseconds > 999_999 {
                seconds = seconds.saturating_sub(1);
            }
            if !is_instant {
                seconds = self.on_the_clock(seconds);
            }
            let fraction = if per_second == 1_000_000 {
                nanoseconds / 1000
            } else {
                nanoseconds
            };
            let total = seconds
                .checked_mul(per_second)
                .and_then(|whole| whole.checked_add(fraction));
            *value = total.ok_or_else(|| Error::refused("a timestamp is out of range"))?;
        }
        Ok(values)
    }

    /// What the writer's clock showed at an `instant`, in seconds from 1970.
    fn on_the_clock(&self, instant: i64) -> i64 {
        if self.legacy.is_none() || instant >= START_OF_1900 {
            return instant.saturating_add(self.zone.offset_at(instant));
        }
        let [winter, summer] = [0, 182].map(|days| self.zone.offset_at(START_OF_2015 + days * DAY));
        let local = instant.saturating_add(winter.min(summer));
        i64::from(rebased_day(local.div_euclid(DAY) as i32)) * DAY + local.rem_euclid(DAY)
    }

    /// Rebases the instants of a file in the legacy calendar. Times without a zone are left
    /// alone, since [`Self::read`] has rebased them.
    pub fn rebased(&self, values: ArrayRef) -> Result<ArrayRef> {
        match (&self.legacy, values.data_type()) {
            (Some(legacy), DataType::Timestamp(TimeUnit::Microsecond, Some(_))) => {
                legacy.rebase(&values)
            }
            _ => Ok(values),
        }
    }
}
