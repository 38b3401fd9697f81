//! The functions that make a partition's values from a row's.

use chrono::{Datelike, NaiveDate};
use murmur3::murmur3_32_of_slice;
use serde::Deserialize;
use uuid::Uuid;

use super::{literal::Literal, types::Primitive};

const MICROS_PER_HOUR: i128 = 3_600_000_000;
const MICROS_PER_DAY: i128 = 24 * MICROS_PER_HOUR;

/// A partition transform. Years, months, days and hours are counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(super) enum Transform {
    Identity,
    /// A hash, modulo this number.
    Bucket(u32),
    /// A number rounded down to a multiple of this width, or so many characters of text.
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    /// Always null.
    Void,
    /// A reader must ignore a transform that it does not know.
    Unknown,
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let name = name.to_lowercase();
        let parameter = |start: &str| {
            let number = name.strip_prefix(start)?.strip_suffix(']')?;
            number.parse().ok().filter(|&number: &u32| number > 0)
        };
        match name.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ if let Some(count) = parameter("bucket[") => Self::Bucket(count),
            _ if let Some(width) = parameter("truncate[") => Self::Truncate(width),
            _ => Self::Unknown,
        }
    }
}

impl Transform {
    /// The partition value of `value`, which has the type `source`. `None` if that is not known.
    pub fn apply(self, value: &Literal, source: Primitive) -> Option<Literal> {
        Some(match (self, value) {
            (Self::Identity, _) => value.clone(),
            (Self::Bucket(count), _) => {
                let hash = murmur3_32_of_slice(&hashed_bytes(value, source)?, 0);
                Literal::Integer(((hash & 0x7fff_ffff) % count).into())
            }
            (Self::Truncate(width), Literal::Integer(number)) => {
                Literal::Integer(number.checked_sub(number.rem_euclid(width.into()))?)
            }
            (Self::Truncate(width), Literal::Text(text)) => {
                Literal::Text(text.chars().take(width as usize).collect())
            }
            (_, Literal::Integer(time)) => Literal::Integer(self.period_of(*time, source)?),
            _ => return None,
        })
    }

    /// The year, month, day or hour that a date or a timestamp lies in.
    fn period_of(self, time: i128, source: Primitive) -> Option<i128> {
        let micros = match source {
            Primitive::Date => time.checked_mul(MICROS_PER_DAY)?,
            Primitive::Timestamp | Primitive::Timestamptz => time,
            _ => return None,
        };
        let days = micros.div_euclid(MICROS_PER_DAY);
        let months = || {
            let date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
            Some(i128::from(date.year() - 1970) * 12 + i128::from(date.month0()))
        };
        match self {
            Self::Year => Some(months()?.div_euclid(12)),
            Self::Month => months(),
            Self::Day => Some(days),
            Self::Hour => Some(micros.div_euclid(MICROS_PER_HOUR)),
            _ => None,
        }
    }

    /// Whether the transform gives a year, a month, a day or an hour.
    pub fn is_period(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    /// The type of what the transform makes of the type `source`.
    pub fn result_type(self, source: Primitive) -> Primitive {
        match self {
            Self::Identity | Self::Truncate(_) => source,
            _ => Primitive::Int,
        }
    }
}

/// The bytes of a value that its bucket is the hash of.
fn hashed_bytes(value: &Literal, source: Primitive) -> Option<Vec<u8>> {
    Some(match (value, source) {
        (Literal::Integer(digits), Primitive::Decimal { .. }) => {
            // The fewest bytes that hold the digits and their sign.
            let sign_bits = digits.leading_zeros().max(digits.leading_ones());
            digits.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
        }
        (Literal::Integer(number), _) => i64::try_from(*number).ok()?.to_le_bytes().to_vec(),
        (Literal::Text(text), Primitive::Uuid) => Uuid::try_parse(text).ok()?.as_bytes().to_vec(),
        (Literal::Text(text), _) => text.as_bytes().to_vec(),
        _ => return None,
    })
}
