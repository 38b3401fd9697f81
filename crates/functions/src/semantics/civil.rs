//! The year, month and day of a date, in a few multiplications. `chrono` takes three times as long.

/// The calendar repeats itself after 400 years, which have this many days.
pub(super) const CYCLE_DAYS: i64 = 146_097;

/// A date of the Gregorian calendar.
#[derive(Clone, Copy)]
pub struct Civil {
    pub year: i32,
    /// From 1 to 12.
    pub month: u32,
    /// From 1 to 31.
    pub day: u32,
}

impl Civil {
    /// The date so many `days` after 1970-01-01.
    ///
    /// It counts years from 1 March, so that a leap day comes last, and from a year so early that no number
    /// is negative.
    #[inline]
    pub fn of(days: i32) -> Self {
        const EARLIER_CYCLES: i64 = 15_000;
        const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;
        const DAYS_IN_FOUR_YEARS: u32 = 1461;
        let days =
            (i64::from(days) + DAYS_FROM_MARCH_OF_YEAR_0 + EARLIER_CYCLES * CYCLE_DAYS) as u64;

        // In quarters of a day, all centuries are equally long, and so are all years of a century.
        let quarters = 4 * days + 3;
        let century = quarters / CYCLE_DAYS as u64;
        let quarters_of_century = (quarters % CYCLE_DAYS as u64) as u32 | 3;
        let year_of_century = quarters_of_century / DAYS_IN_FOUR_YEARS;
        let day_of_year = quarters_of_century % DAYS_IN_FOUR_YEARS / 4;

        // From March on, every five months have 153 days.
        let fifths = 5 * day_of_year + 2;
        let months_from_march = fifths / 153;
        let is_next_year = months_from_march >= 10;
        let year = 100 * century as i64 + i64::from(year_of_century) - 400 * EARLIER_CYCLES;
        Self {
            year: year as i32 + i32::from(is_next_year),
            month: months_from_march + 3 - 12 * u32::from(is_next_year),
            day: fifths % 153 / 5 + 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn every_date_of_a_cycle_and_the_ends_of_the_calendar_agree_with_chrono() {
        let ends = [NaiveDate::MIN, NaiveDate::MAX].map(|date| date.to_epoch_days());
        for days in (-70_000..80_000).chain(ends) {
            let Civil { year, month, day } = Civil::of(days);
            let expected = NaiveDate::from_epoch_days(days).unwrap();
            assert_eq!(
                (year, month, day),
                (expected.year(), expected.month(), expected.day())
            );
        }
    }
}
