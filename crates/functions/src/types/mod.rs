//! The one Arrow type that a plan uses for each SQL type. Inputs are converted as they are read.
//!
//! An instant's type carries the session's zone, so every task knows it. A file's nanoseconds are
//! kept.
//!
//! The resolver works with [declared] types, which keep an interval's range of fields. DataFusion
//! sees only [`stored`] ones.

mod fit;
mod interval;

use std::sync::Arc;

use arrow::datatypes::{
    DataType::{self, *},
    Field, Fields, IntervalUnit, TimeUnit,
};
pub use fatwood_formats::schema::{
    declared::{self, stored},
    map_of, sql_name, variant,
};
pub use fit::check_fit;
pub use interval::{Interval, IntervalField, IntervalRange};

/// The name of a time zone, as Arrow's timestamp types hold it.
pub type Zone = Arc<str>;

pub const UTC: &str = "+00:00";
pub const STRING: DataType = Utf8View;
/// `TIMESTAMP_NTZ`: a day and a time, in no zone.
pub const NTZ: DataType = Timestamp(TimeUnit::Microsecond, None);
/// `TIME`: a time of day, which counts nanoseconds.
pub const TIME: DataType = Time64(TimeUnit::Nanosecond);
/// `INTERVAL` without fields, which counts months, days and nanoseconds apart.
pub const CALENDAR_INTERVAL: DataType = Interval(IntervalUnit::MonthDayNano);
/// `INTERVAL YEAR TO MONTH`, which counts months.
pub const MONTHS: DataType = Interval(IntervalUnit::YearMonth);
/// `INTERVAL DAY`, which counts whole days.
pub const DAYS: DataType = Interval(IntervalUnit::DayTime);
/// `INTERVAL DAY TO SECOND`, which counts microseconds.
pub const MICROS: DataType = Duration(TimeUnit::Microsecond);

/// `TIMESTAMP`: an instant, which is shown in `zone`.
pub fn timestamp(zone: &Zone) -> DataType {
    Timestamp(TimeUnit::Microsecond, Some(zone.clone()))
}

pub fn array_of(items: DataType) -> DataType {
    DataType::new_list(items, true)
}

pub fn struct_of(fields: impl IntoIterator<Item = (impl Into<String>, DataType)>) -> DataType {
    let fields = fields
        .into_iter()
        .map(|(name, data_type)| Field::new(name, data_type, true));
    Struct(fields.collect())
}

/// The type of an array's items.
pub fn items(array: &DataType) -> Option<&DataType> {
    if let List(items) = array {
        Some(items.data_type())
    } else {
        None
    }
}

/// The types of a map's keys and values.
pub fn map_parts(map: &DataType) -> Option<(&DataType, &DataType)> {
    match map {
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            Some((pair[0].data_type(), pair[1].data_type()))
        }
        _ => None,
    }
}

/// The canonical type that holds every value of `data_type`. What SQL has no type for is text.
pub fn of(data_type: &DataType, zone: &Zone) -> DataType {
    match data_type {
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32
        | Interval(_) => data_type.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits @ ..=38, scale) => {
            // A negative scale becomes that many more whole digits.
            let trailing_zeros = (*scale).min(0).unsigned_abs();
            Decimal128(
                digits.saturating_add(trailing_zeros).min(38),
                (*scale).max(0),
            )
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Nanosecond),
        Timestamp(unit, file_zone) => Timestamp(
            (*unit).max(TimeUnit::Microsecond),
            file_zone.as_ref().map(|_| zone.clone()),
        ),
        Duration(_) => MICROS,
        List(items)
        | LargeList(items)
        | FixedSizeList(items, _)
        | ListView(items)
        | LargeListView(items) => array_of(of(items.data_type(), zone)),
        Struct(_) if variant::is(data_type) => variant::data_type(Some(zone)),
        Struct(inner) => struct_of(
            inner
                .iter()
                .map(|field| (field.name(), of_column(field, zone))),
        ),
        Dictionary(_, values) => of(values, zone),
        // This is the marker that declares an interval's range of fields.
        RunEndEncoded(..) if IntervalRange::of(data_type).is_some() => data_type.clone(),
        RunEndEncoded(_, values) => of(values.data_type(), zone),
        _ if let Some((keys, values)) = map_parts(data_type) => {
            map_of(of(keys, zone), of(values, zone))
        }
        _ => STRING,
    }
}

/// The declared type that holds every value of a column.
pub fn of_column(field: &Field, zone: &Zone) -> DataType {
    of(&declared::type_of(field), zone)
}

/// The columns in their canonical types. Each keeps what it declares, such as `CHAR(3)`.
pub fn columns(fields: &Fields, zone: &Zone) -> Fields {
    let column = |field: &Arc<Field>| {
        let canonical = stored(&of(field.data_type(), zone));
        let marked = declared::with_markers_of(&declared::type_of(field), &canonical);
        declared::column(field.name(), &marked)
    };
    fields.iter().map(column).collect()
}
