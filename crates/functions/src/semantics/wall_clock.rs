//! Timestamps as a zone's clocks show them. As plain numbers they are much quicker to take apart than
//! as [moments](super::Moment).

use arrow::{
    array::{Array, ArrayRef},
    buffer::ScalarBuffer,
    datatypes::{DataType, TimeUnit},
};
use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::{
    Tz, at_local,
    calendar::{DAY, SECOND},
    rows::{CALENDAR, clock, raw_values, zone_of},
};

/// A date and a time of day, as the microseconds from 1970-01-01 00:00 if every day had 24 hours.
#[derive(Clone, Copy)]
pub struct WallClock(pub i64);

impl WallClock {
    /// What the clocks of a column's zone show for each of its timestamps.
    pub(super) fn of_each(timestamps: &ArrayRef) -> ScalarBuffer<i64> {
        let counts = raw_values::<i64>(timestamps);
        let data_type = timestamps.data_type();
        let is_in_micros = matches!(data_type, DataType::Timestamp(TimeUnit::Microsecond, _));
        match zone_of(data_type).fixed_micros() {
            Some(0) if is_in_micros => counts,
            Some(offset) if is_in_micros => counts
                .iter()
                .map(|micros| micros.wrapping_add(offset))
                .collect(),
            Some(offset) => counts
                .iter()
                .map(|nanos| nanos.div_euclid(1000) + offset)
                .collect(),
            None => {
                let to_moment = clock(data_type);
                let shown = |&count: &i64| Self::from(to_moment(count).naive_local()).0;
                counts.iter().map(shown).collect()
            }
        }
    }

    #[inline]
    pub fn midnight(day: NaiveDate) -> Self {
        Self(i64::from(day.to_epoch_days()) * DAY)
    }

    /// The start of the day that is so many `days` before this one.
    #[inline]
    pub fn midnight_before(self, days: u32) -> Self {
        Self(self.0 - self.micros_of_day() - i64::from(days) * DAY)
    }

    /// The days from 1970-01-01.
    #[inline]
    pub fn days(self) -> i32 {
        self.0.div_euclid(DAY) as i32
    }

    #[inline]
    pub fn date(self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.days()).unwrap_or(NaiveDate::MAX)
    }

    #[inline]
    pub fn micros_of_day(self) -> i64 {
        self.0.rem_euclid(DAY)
    }

    #[inline]
    pub fn hour(self) -> u32 {
        self.second_of_day() / 3600
    }

    #[inline]
    pub fn minute(self) -> u32 {
        self.second_of_day() / 60 % 60
    }

    #[inline]
    pub fn second(self) -> u32 {
        self.second_of_day() % 60
    }

    /// The instant at which the clocks of `zone` show this, in microseconds, as [`at_local`] finds it.
    #[inline]
    pub fn instant_in(self, zone: &Tz) -> Option<i64> {
        if let Some(offset) = zone.fixed_micros()
            && CALENDAR.contains(&self.0)
        {
            return Some(self.0 - offset);
        }
        let local = DateTime::from_timestamp_micros(self.0)?.naive_utc();
        Some(at_local(zone, local)?.timestamp_micros())
    }

    #[inline]
    fn second_of_day(self) -> u32 {
        (self.micros_of_day() / SECOND) as u32
    }
}

impl From<NaiveDateTime> for WallClock {
    #[inline]
    fn from(local: NaiveDateTime) -> Self {
        Self(local.and_utc().timestamp_micros())
    }
}
