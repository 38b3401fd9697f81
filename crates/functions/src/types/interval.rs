//! What an interval counts, and its range of fields.

use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit};

use super::{DAYS, MICROS, MONTHS, declared};

/// What an interval counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interval {
    /// Months, as `INTERVAL YEAR TO MONTH`.
    YearMonth,
    /// Whole days, as `INTERVAL DAY`.
    Day,
    /// Microseconds, as `INTERVAL DAY TO SECOND`.
    DayTime,
    /// Months, days and a time, each apart. Only a file gives it.
    Calendar,
    /// Any other range of fields, from its first to its last, such as `INTERVAL HOUR TO MINUTE`.
    Fields(IntervalField, IntervalField),
}

/// A field of an interval. The longer ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IntervalField {
    /// Twelve months.
    Year,
    /// A month.
    Month,
    /// A day.
    Day,
    /// An hour.
    Hour,
    /// A minute.
    Minute,
    /// A second, with its fraction.
    Second,
}

use IntervalField::*;

/// The fields of an interval's type. They decide how it is printed, and what it counts as a number.
#[derive(Clone, Copy, PartialEq)]
pub struct IntervalRange {
    pub first: IntervalField,
    pub last: IntervalField,
}

impl IntervalField {
    const ALL: [Self; 6] = [Year, Month, Day, Hour, Minute, Second];

    fn name(self) -> &'static str {
        match self {
            Year => "YEAR",
            Month => "MONTH",
            Day => "DAY",
            Hour => "HOUR",
            Minute => "MINUTE",
            Second => "SECOND",
        }
    }

    /// The field with this name, in any case.
    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|field| field.name().eq_ignore_ascii_case(name))
    }

    /// The field's length: in months for a year or a month, and otherwise in microseconds.
    #[doc(hidden)]
    pub fn length(self) -> i64 {
        match self {
            Year => 12,
            Month => 1,
            Day => 86_400_000_000,
            Hour => 3_600_000_000,
            Minute => 60_000_000,
            Second => 1_000_000,
        }
    }
}

impl IntervalRange {
    /// The range of a declared type, if that is an interval of months or of microseconds.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (first, last) = match *data_type {
            MONTHS => (Year, Month),
            DAYS => (Day, Day),
            MICROS => (Day, Second),
            _ => {
                let fields = declared::name(data_type)?.strip_prefix("INTERVAL ")?;
                let (first, last) = fields.split_once(" TO ").unwrap_or((fields, fields));
                (IntervalField::named(first)?, IntervalField::named(last)?)
            }
        };
        Some(Self { first, last })
    }

    /// The declared type of intervals with this range.
    pub fn data_type(self) -> DataType {
        match (self.first, self.last) {
            (Year, Month) => MONTHS,
            (Day, Day) => DAYS,
            (Day, Second) => MICROS,
            _ => declared::marker(&format!("INTERVAL {self}"), self.widest()),
        }
    }

    /// Whether such an interval counts months, and not microseconds.
    pub fn counts_months(self) -> bool {
        self.first <= Month
    }

    /// The interval type that counts the same unit, and has all the fields that it can.
    pub fn widest(self) -> DataType {
        if self.counts_months() { MONTHS } else { MICROS }
    }

    /// The narrowest range that holds both. Months and days do not mix.
    pub fn with(self, other: Self) -> Option<Self> {
        let both = Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        };
        (self.counts_months() == other.counts_months()).then_some(both)
    }

    /// Every field from the first to the last.
    pub fn fields(self) -> &'static [IntervalField] {
        IntervalField::ALL
            .get(self.first as usize..=self.last as usize)
            .unwrap_or_default()
    }
}

/// Prints the range as SQL spells it after the word `INTERVAL`.
impl fmt::Display for IntervalRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            f.write_str(self.first.name())
        } else {
            write!(f, "{} TO {}", self.first.name(), self.last.name())
        }
    }
}

impl Interval {
    #[doc(hidden)]
    pub fn of(range: IntervalRange) -> Self {
        match range.data_type() {
            MONTHS => Self::YearMonth,
            DAYS => Self::Day,
            MICROS => Self::DayTime,
            _ => Self::Fields(range.first, range.last),
        }
    }

    #[doc(hidden)]
    pub fn declared(self) -> DataType {
        match self {
            Self::YearMonth => MONTHS,
            Self::Day => DAYS,
            Self::DayTime => MICROS,
            Self::Calendar => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Fields(first, last) => IntervalRange { first, last }.data_type(),
        }
    }
}
