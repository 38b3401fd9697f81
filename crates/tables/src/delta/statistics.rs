//! The statistics that the log has for each file. Only those of columns that are not nested are used and
//! written.

use std::collections::BTreeMap;

use arrow::{
    compute::kernels::cast_utils::{Parser, parse_decimal, string_to_datetime},
    datatypes::{DataType, Date32Type, Decimal128Type, DecimalType, Field, Schema},
};
use chrono::{DateTime, Datelike, NaiveDate, Utc};
use fatwood_formats::{Bounds, Error, Result, Source, Value, table::parquet};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Writers cut text off after so many characters.
const TEXT_PREFIX: usize = 32;
/// Some writers pass a decimal through a float, which keeps so many digits.
const FLOAT_DIGITS: u8 = 15;
const NANOSECONDS_PER_MILLISECOND: i128 = 1_000_000;

/// A JSON value for each column, by its stored name.
type ByColumn = BTreeMap<String, Box<RawValue>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Statistics {
    /// The rows of the file, with any that are deleted.
    pub num_records: Option<u64>,
    min_values: Option<ByColumn>,
    max_values: Option<ByColumn>,
    null_count: Option<ByColumn>,
}

/// The number of rows in the JSON of some statistics.
pub(super) fn rows(text: &str) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    Some(serde_json::from_str::<Count>(text).ok()?.num_records)
}

impl Statistics {
    /// Statistics are optional, so those that cannot be read say nothing.
    pub fn parse(text: Option<&str>) -> Self {
        let parsed = text.and_then(|text| serde_json::from_str(text).ok());
        parsed.unwrap_or_default()
    }

    /// The bounds of the column that is stored as `name`, widened by all that a writer may have cut off.
    pub fn bounds(&self, name: &str, data_type: &DataType) -> Bounds {
        let stated = |all: &'_ Option<ByColumn>| Some(all.as_ref()?.get(name)?.get().to_owned());
        let value = |all| parse_value(&stated(all)?, data_type);
        let min = value(&self.min_values).map(|min| match min {
            Value::Decimal(digits, scale) => Value::Decimal(digits - 1, scale),
            Value::Timestamp(time) => Value::Timestamp(time - NANOSECONDS_PER_MILLISECOND),
            other => other,
        });
        let max = value(&self.max_values).map(|max| match max {
            Value::Decimal(digits, scale) => Value::Decimal(digits + 1, scale),
            Value::Timestamp(time) => Value::Timestamp(time + NANOSECONDS_PER_MILLISECOND),
            Value::Text(text) if text.encode_utf16().count() >= TEXT_PREFIX => {
                let start = text.chars().take(text.chars().count().min(TEXT_PREFIX) - 1);
                Value::Text(start.chain([char::MAX; 2]).collect())
            }
            other => other,
        });

        let mut bounds = Bounds::between(min, max);
        bounds.rows = self.num_records;
        bounds.nulls = stated(&self.null_count).and_then(|count| count.parse().ok());
        bounds
    }

    /// The statistics of a file that has been written with the columns of `stored`, from its footer.
    pub fn of_file(file: &Source, stored: &Schema) -> Result<Self> {
        let (rows, columns) = parquet::statistics(file)?;
        let [mut min_values, mut max_values, mut null_count] = <[ByColumn; 3]>::default();
        for (name, bounds) in columns {
            let column = stored.field_with_name(&name)?;
            let min = bounds.min.and_then(|min| spell_value(min, column, false));
            let max = bounds.max.and_then(|max| spell_value(max, column, true));
            let nulls = bounds.nulls.map(|nulls| nulls.to_string());
            for (all, json) in [
                (&mut min_values, min),
                (&mut max_values, max),
                (&mut null_count, nulls),
            ] {
                if let Some(json) = json {
                    all.insert(
                        name.clone(),
                        RawValue::from_string(json).map_err(Error::refused)?,
                    );
                }
            }
        }
        Ok(Self {
            num_records: Some(rows),
            min_values: Some(min_values),
            max_values: Some(max_values),
            null_count: Some(null_count),
        })
    }
}

/// The value that some `json` stands for, if it can be relied on.
fn parse_value(json: &str, data_type: &DataType) -> Option<Value> {
    let text = || serde_json::from_str::<String>(json).ok();
    Some(match data_type {
        integer if integer.is_integer() => Value::Integer(json.parse().ok()?),
        DataType::Float32 => Value::Float(json.parse::<f32>().ok()?.into()),
        DataType::Float64 => Value::Float(json.parse().ok()?),
        DataType::Decimal128(precision, scale) => {
            let digits = parse_decimal::<Decimal128Type>(json, *precision, *scale).ok()?;
            (digits.abs() < 10_i128.pow(FLOAT_DIGITS.into()))
                .then_some(Value::Decimal(digits, *scale))?
        }
        DataType::Utf8View => Value::Text(text()?),
        DataType::Date32 => Value::Date(Date32Type::parse(&text()?)?),
        DataType::Timestamp(..) => {
            let time = string_to_datetime(&Utc, &text()?).ok()?;
            Value::Timestamp(i128::from(time.timestamp_micros()) * 1000)
        }
        _ => return None,
    })
}

/// A bound as JSON, if all readers understand it. A time is rounded outwards to milliseconds.
fn spell_value(value: Value, column: &Field, is_max: bool) -> Option<String> {
    let quoted = |text: String| serde_json::to_string(&text).ok();
    let is_plain_year = |year: i32| (1..=9999).contains(&year);
    match value {
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => number.is_finite().then(|| format!("{number:?}")),
        Value::Decimal(digits, scale) => Some(Decimal128Type::format_decimal(
            digits,
            Decimal128Type::MAX_PRECISION,
            scale,
        )),
        Value::Text(text) => quoted(text),
        Value::Date(days) => {
            let date = NaiveDate::from_epoch_days(days)?;
            quoted(date.to_string()).filter(|_| is_plain_year(date.year()))
        }
        Value::Timestamp(nanoseconds) => {
            let margin = if is_max {
                NANOSECONDS_PER_MILLISECOND - 1
            } else {
                0
            };
            let milliseconds = (nanoseconds + margin).div_euclid(NANOSECONDS_PER_MILLISECOND);
            let time = DateTime::from_timestamp_millis(milliseconds.try_into().ok()?)?;
            let has_zone = matches!(column.data_type(), DataType::Timestamp(_, Some(_)));
            let text = time.format(if has_zone { "%FT%T%.3fZ" } else { "%FT%T%.3f" });
            quoted(text.to_string()).filter(|_| is_plain_year(time.year()))
        }
        _ => None,
    }
}
