//! The calendar that Spark wrote before version 3, and still writes on request. It is Julian before
//! 15 October 1582.
//!
//! A date in such a file must be *rebased*: it keeps its year, month and day, and so gets another
//! number.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch,
    cast::AsArray,
    timezone::Tz,
    types::{Date32Type, TimestampMicrosecondType},
};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use chrono::{DateTime, Days, NaiveDate, Offset, TimeZone};

use super::leaves;
use crate::{Result, schema::convert};

/// The prefix of the keys that Spark adds to a file's metadata.
pub(super) const SPARK_KEYS: &str = "org.apache.spark.";

/// 15 October 1582, in days from 1970.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// The instant from which nothing is rebased: a day into 1900, in microseconds from 1970. Before
/// that year, Java's old zones also lack local mean time.
const FIRST_SHARED_INSTANT: i64 = -25_566 * DAY;
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// Which values of one file are in the legacy calendar, and what it takes to rebase them.
#[derive(Clone)]
pub(super) struct LegacyCalendar {
    has_dates: bool,
    has_instants: bool,
    /// The zone of the session that wrote the file.
    zone: String,
}

impl LegacyCalendar {
    /// Reads a file's calendar from Spark's metadata. `None` for a file in the usual calendar.
    ///
    /// `note` gives the value of a key of the metadata, which it gets without the prefix
    /// [`SPARK_KEYS`].
    pub fn of(note: impl Fn(&str) -> Option<String>, has_int96: bool) -> Option<Self> {
        let version = note("version")?;
        let has_dates = *version < *"3.0.0" || note("legacyDateTime").is_some();
        let has_instants = if has_int96 {
            *version < *"3.1.0" || note("legacyINT96").is_some()
        } else {
            has_dates
        };
        let zone = note("timeZone")
            .filter(|zone| zone != "UTC")
            .unwrap_or_else(|| "+00:00".into());
        (has_dates || has_instants).then_some(Self {
            has_dates,
            has_instants,
            zone,
        })
    }

    /// The calendar of a file that says that all its values are in the legacy one, as ORC can.
    pub fn throughout(zone: &str) -> Self {
        Self {
            has_dates: true,
            has_instants: true,
            zone: if zone == "UTC" { "+00:00" } else { zone }.to_owned(),
        }
    }

    pub fn rebase_batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        leaves::map_batch(batch, &|values, _| self.rebase(values))
    }

    /// Rebases an array that is not nested. That keeps the order of its values.
    pub fn rebase(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match values.data_type() {
            DataType::Date32 if self.has_dates => {
                let days = values.as_primitive::<Date32Type>();
                Ok(Arc::new(days.unary::<_, Date32Type>(rebased_day)))
            }
            DataType::Timestamp(_, Some(zone)) if self.has_instants => {
                let micros_type = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone()));
                let rebased = convert(values, &micros_type)?
                    .as_primitive::<TimestampMicrosecondType>()
                    .try_unary::<_, TimestampMicrosecondType, _>(|micros| {
                        if micros < FIRST_SHARED_INSTANT {
                            self.rebased_instant(micros)
                        } else {
                            Ok(micros)
                        }
                    })?;
                let rebased: ArrayRef = Arc::new(rebased.with_data_type(micros_type));
                // Local mean time counts whole seconds, so milliseconds hold the result too.
                convert(&rebased, values.data_type())
            }
            _ => Ok(values.clone()),
        }
    }

    /// The instant at which the writer's clocks showed the same day and time.
    fn rebased_instant(&self, micros: i64) -> Result<i64, ArrowError> {
        let zone: Tz = self.zone.parse()?;
        let offset_at = |micros: i64| {
            let utc = DateTime::from_timestamp_micros(micros)
                .unwrap_or_default()
                .naive_utc();
            i64::from(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc()) * SECOND
        };

        // Before 1900 the old zones give today's standard time, which is the lesser of winter's and
        // summer's.
        const JANUARY_2024: i64 = 19_737 * DAY;
        let standard = offset_at(JANUARY_2024).min(offset_at(JANUARY_2024 + 182 * DAY));

        let old_local = micros.saturating_add(standard);
        let day = rebased_day(old_local.div_euclid(DAY) as i32);
        let time_of_day = old_local.rem_euclid(DAY);
        let new_local = i64::from(day)
            .saturating_mul(DAY)
            .saturating_add(time_of_day);
        let new_offset = offset_at(new_local.saturating_sub(standard));
        Ok(new_local.saturating_sub(new_offset))
    }
}

/// The Gregorian day with the same year, month and day as `days` has in the legacy calendar. A leap
/// day that only the Julian calendar has becomes the first of March.
pub(super) fn rebased_day(days: i32) -> i32 {
    /// The first of March of the Julian year 0, from which each fourth year ends in a leap day.
    const START: i64 = -719_470;
    if days >= FIRST_GREGORIAN_DAY {
        return days;
    }

    // A Julian year has 1461 quarters of a day.
    let quarter_days = 4 * (i64::from(days) - START) + 3;
    let year = quarter_days.div_euclid(1461);
    let since_march = quarter_days.rem_euclid(1461) / 4;
    let march = NaiveDate::from_ymd_opt(year as i32, 3, 1);
    march
        .and_then(|march| march.checked_add_days(Days::new(since_march as u64)))
        .map_or(days, |day| day.to_epoch_days())
}
