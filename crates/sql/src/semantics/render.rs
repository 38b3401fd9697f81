//! Values as `CAST(… AS STRING)` spells them.

use std::fmt::LowerExp;

use datafusion::arrow::{
    array::{Array, AsArray},
    datatypes::*,
    util::display::array_value_to_string,
};

use super::{
    calendar::{DAY, SECOND},
    rows::clock,
};
use crate::types::canonical::{DAYS, MICROS, MONTHS};

/// `None` for a null.
pub(crate) fn render(values: &dyn Array, row: usize) -> Option<String> {
    if values.data_type().is_null() || values.is_null(row) {
        return None;
    }
    let inner = |values: &dyn Array, row| render(values, row).unwrap_or_else(|| "null".into());
    let joined = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(", ");
    Some(match values.data_type() {
        DataType::Float32 => spell_double(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => spell_double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Binary => String::from_utf8_lossy(values.as_binary::<i32>().value(row)).into(),
        timestamps @ DataType::Timestamp(..) => {
            let moment = clock(timestamps)(values.to_data().buffer::<i64>(0)[row]);
            moment.format("%Y-%m-%d %H:%M:%S%.9f").to_string().trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        &MONTHS => {
            let months = values.as_primitive::<IntervalYearMonthType>().value(row);
            format!(
                "INTERVAL '{}{}-{}' YEAR TO MONTH",
                sign(months.into()),
                months.unsigned_abs() / 12,
                months.unsigned_abs() % 12
            )
        }
        &DAYS => format!("INTERVAL '{}' DAY", values.as_primitive::<IntervalDayTimeType>().value(row).days),
        &MICROS => {
            let micros = values.as_primitive::<DurationMicrosecondType>().value(row);
            let (days, seconds, fraction) =
                ((micros / DAY).abs(), (micros % DAY / SECOND).abs(), format!(".{:06}", (micros % SECOND).abs()));
            let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            format!(
                "INTERVAL '{}{days} {time}{}' DAY TO SECOND",
                sign(micros),
                fraction.trim_end_matches('0').trim_end_matches('.')
            )
        }
        DataType::List(_) => {
            let items = values.as_list::<i32>().value(row);
            format!("[{}]", joined(&mut (0..items.len()).map(|item| inner(&items, item))))
        }
        DataType::Struct(_) => {
            format!("{{{}}}", joined(&mut values.as_struct().columns().iter().map(|field| inner(field, row))))
        }
        DataType::Map(..) => {
            let entries = values.as_map().value(row);
            let entry = |entry| format!("{} -> {}", inner(entries.column(0), entry), inner(entries.column(1), entry));
            format!("{{{}}}", joined(&mut (0..entries.len()).map(entry)))
        }
        _ => array_value_to_string(values, row).unwrap_or_else(|error| error.to_string()),
    })
}

fn sign(count: i64) -> &'static str {
    if count < 0 { "-" } else { "" }
}

/// As Java does: `1.0`, `1.0E7`, `Infinity`.
fn spell_double<F: Copy + Into<f64> + LowerExp + ToString>(value: F) -> String {
    let (wide, with_point) =
        (value.into(), |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") });
    match format!("{value:e}").split_once('e') {
        None if wide.is_nan() => "NaN".into(),
        None => format!("{}Infinity", if wide < 0.0 { "-" } else { "" }),
        Some(_) if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) => with_point(&value.to_string()),
        Some((digits, exponent)) => format!("{}E{exponent}", with_point(digits)),
    }
}
