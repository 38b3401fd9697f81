//! Naming columns and types, and fitting files with different schemas into one.

#[doc(hidden)]
pub mod declared;
pub mod stored;
mod text;

use std::{collections::HashSet, sync::Arc};

use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray,
    cast::AsArray,
    make_array, new_null_array,
    types::{DurationMillisecondType, IntervalDayTime, IntervalDayTimeType},
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, Schema, TimeUnit};

#[doc(hidden)]
pub use text::parse_declared;
pub use text::{parse, parse_type, to_text};

use crate::{Error, Result};

/// A key in the metadata of a column that is text only because no record has a value in it.
#[doc(hidden)]
pub const BLANK: &str = "blank";

/// A key in the metadata of a part's schema, which Parquet keeps. Its value lists the partition
/// columns as they were written, as the option `schema` takes them, since a folder's name does not
/// tell the text `1.10` from a number.
#[doc(hidden)]
pub const WRITTEN_TYPES: &str = "fatwood.partition_columns";

/// Makes names usable as columns: an empty one becomes `_c` and its position, and a repeat gets
/// `_2`, `_3` and so on.
///
/// Names that differ only by case count as repeats.
pub fn unique_names(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let names: Vec<String> = names.into_iter().collect();
    let given: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let mut taken = HashSet::new();
    let mut unique = |position: usize, name: String| {
        let base = if name.is_empty() {
            format!("_c{position}")
        } else {
            name
        };
        let mut name = base.clone();
        let mut repeat = 1;
        while (repeat > 1 && given.contains(&name.to_lowercase()))
            || !taken.insert(name.to_lowercase())
        {
            repeat += 1;
            name = format!("{base}_{repeat}");
        }
        name
    };
    names
        .into_iter()
        .enumerate()
        .map(|(position, name)| unique(position, name))
        .collect()
}

/// Whether a column has this name. Case is ignored.
#[doc(hidden)]
pub fn is_named(field: &Field, name: &str) -> bool {
    field.name().to_lowercase() == name.to_lowercase()
}

/// Fails unless `found` has the names and types of `wanted`.
pub(crate) fn check(found: &Schema, wanted: &Schema) -> Result<()> {
    let columns = |schema: &Schema| {
        let columns = schema
            .fields()
            .iter()
            .map(|field| format!("{}: {}", field.name(), field.data_type()));
        columns.collect::<Vec<_>>().join(", ")
    };
    let ours = found.fields();
    let theirs = wanted.fields();
    let is_same =
        |(a, b): (&Arc<Field>, &Arc<Field>)| a.name() == b.name() && a.data_type() == b.data_type();
    if ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same) {
        return Ok(());
    }
    Err(Error::refused(format!(
        "a batch has the columns ({}), and must have ({})",
        columns(found),
        columns(wanted)
    )))
}

pub(crate) fn checked(batch: RecordBatch, wanted: &Schema) -> Result<RecordBatch> {
    check(batch.schema_ref(), wanted).map(|()| batch)
}

/// A type as SQL spells it, such as `BIGINT` or `ARRAY<STRING>`.
pub fn sql_name(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Null => "VOID".into(),
        Boolean => "BOOLEAN".into(),
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INT".into(),
        Int64 => "BIGINT".into(),
        UInt8 => "TINYINT UNSIGNED".into(),
        UInt16 => "SMALLINT UNSIGNED".into(),
        UInt32 => "INT UNSIGNED".into(),
        UInt64 => "BIGINT UNSIGNED".into(),
        Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => format!("DECIMAL({precision},{scale})"),
        Utf8 | LargeUtf8 | Utf8View => "STRING".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BINARY".into(),
        Date32 | Date64 => "DATE".into(),
        Time32(_) | Time64(_) => "TIME".into(),
        Timestamp(_, None) => "TIMESTAMP_NTZ".into(),
        Timestamp(_, Some(_)) => "TIMESTAMP".into(),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            format!("ARRAY<{}>", sql_name(item.data_type()))
        }
        Struct(fields) => {
            let fields = fields.iter().map(|field| {
                format!(
                    "{}: {}",
                    text::quoted(field.name()),
                    sql_name(field.data_type())
                )
            });
            format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            format!(
                "MAP<{}>",
                pair.iter()
                    .map(|side| sql_name(side.data_type()))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Interval(IntervalUnit::YearMonth) => "INTERVAL YEAR TO MONTH".into(),
        Interval(IntervalUnit::DayTime) => "INTERVAL DAY".into(),
        Interval(_) => "INTERVAL".into(),
        Duration(_) => "INTERVAL DAY TO SECOND".into(),
        Dictionary(_, values) => sql_name(values),
        _ if let Some(name) = declared::name(data_type) => name.to_owned(),
        other => other.to_string(),
    }
}

/// The type of a map, with Arrow's usual names for its parts.
#[doc(hidden)]
pub fn map_of(keys: DataType, values: DataType) -> DataType {
    let pair = vec![
        Field::new("key", keys, false),
        Field::new("value", values, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// A type that holds the values of both, or `None` if there is none. Use [`convert`] to get there.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let digits = |data_type: &DataType| match data_type {
        Decimal128(precision, scale) => Some((*precision as i8 - scale, *scale)),
        integer if integer.is_integer() => Some((20, 0)),
        _ => None,
    };
    let is_narrow_integer = |data_type: &DataType| data_type.is_integer() && *data_type != UInt64;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if let Some(a) = in_usual_layout(a) => return widen(&a, b),
        _ if let Some(b) = in_usual_layout(b) => return widen(a, &b),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        _ if is_narrow_integer(a) && is_narrow_integer(b) => Int64,
        _ if [a, b]
            .iter()
            .all(|side| side.is_integer() || side.is_floating())
            && digits(a).and(digits(b)).is_none() =>
        {
            Float64
        }
        // A longer decimal is there because no double holds its values.
        (Decimal128(..=18, _), Float32 | Float64) | (Float32 | Float64, Decimal128(..=18, _)) => {
            Float64
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Date32, Timestamp(unit, None)) | (Timestamp(unit, None), Date32) => Timestamp(*unit, None),
        (List(a), List(b)) => DataType::new_list(widen(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) => {
            let mut fields: Vec<Field> = Vec::new();
            for field in a.iter().chain(b) {
                match fields.iter_mut().find(|known| known.name() == field.name()) {
                    Some(known) => {
                        known.set_data_type(widen(known.data_type(), field.data_type())?)
                    }
                    None => fields.push(Field::new(field.name(), field.data_type().clone(), true)),
                }
            }
            Struct(Fields::from(fields))
        }
        (Map(a, _), Map(b, _)) if let (Struct(a), Struct(b)) = (a.data_type(), b.data_type()) => {
            map_of(
                widen(a[0].data_type(), b[0].data_type())?,
                widen(a[1].data_type(), b[1].data_type())?,
            )
        }
        _ if a.is_nested() || b.is_nested() => return None,
        _ => match digits(a)
            .zip(digits(b))
            .map(|(a, b)| (a.0.max(b.0), a.1.max(b.1)))
        {
            Some((whole, scale)) if whole + scale <= 38 => Decimal128((whole + scale) as u8, scale),
            _ => Utf8View,
        },
    })
}

/// The type that holds the same values as `data_type`, if Arrow has several for them and this is
/// not the usual one.
fn in_usual_layout(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal256(precision @ ..=38, scale) => Decimal128(*precision, *scale),
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            List(item.clone())
        }
        Dictionary(_, values) => (**values).clone(),
        Date64 => Date32,
        Time32(_) | Time64(TimeUnit::Microsecond) => Time64(TimeUnit::Nanosecond),
        Interval(IntervalUnit::DayTime) => Duration(TimeUnit::Microsecond),
        _ => return None,
    })
}

/// Converts values to a type that [`widen`] or the user gave. A value that would change is an
/// error.
pub fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => values.clone(),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let values = values.as_struct();
            let in_any_case = |name: &str| {
                Some(
                    values.column(
                        values
                            .fields()
                            .iter()
                            .position(|known| known.name().eq_ignore_ascii_case(name))?,
                    ),
                )
            };
            let child = |field: &Arc<Field>| match values
                .column_by_name(field.name())
                .or_else(|| in_any_case(field.name()))
            {
                Some(child) => convert(child, field.data_type()),
                None => Ok(new_null_array(field.data_type(), values.len())),
            };
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                values.nulls().cloned(),
                values.len(),
            )?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = values.as_list::<i32>();
            let items = convert(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                lists.offsets().clone(),
                items,
                lists.nulls().cloned(),
            )?)
        }
        (DataType::Map(..), DataType::Map(entries, _))
            if let DataType::Struct(pair) = entries.data_type() =>
        {
            let maps = values.as_map();
            let sides = vec![
                convert(maps.keys(), pair[0].data_type())?,
                convert(maps.values(), pair[1].data_type())?,
            ];
            let pairs = StructArray::try_new(pair.clone(), sides, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                maps.offsets().clone(),
                pairs,
                maps.nulls().cloned(),
                false,
            )?)
        }
        (DataType::Interval(IntervalUnit::DayTime), DataType::Duration(_)) => {
            let millis = |span: IntervalDayTime| {
                i64::from(span.days) * 86_400_000 + i64::from(span.milliseconds)
            };
            let spans = values
                .as_primitive::<IntervalDayTimeType>()
                .unary::<_, DurationMillisecondType>(millis);
            convert(&(Arc::new(spans) as ArrayRef), to)?
        }
        // Fields are matched by name only in the usual layout.
        (from, DataType::List(_))
            if let Some(usual @ DataType::List(_)) = in_usual_layout(from) =>
        {
            convert(&cast_with_options(values, &usual, &strict)?, to)?
        }
        // A zone is only a label, and a plugin knows none by its name.
        (DataType::Timestamp(from, Some(_)), DataType::Timestamp(unit, Some(_))) => {
            let relabelled = |values: ArrayRef, as_type: DataType| -> Result<ArrayRef> {
                Ok(make_array(
                    values.to_data().into_builder().data_type(as_type).build()?,
                ))
            };
            let plain = relabelled(values.clone(), DataType::Timestamp(*from, None))?;
            relabelled(
                convert(&plain, &DataType::Timestamp(*unit, None))?,
                to.clone(),
            )?
        }
        (from, to) if may_round(from, to) => {
            let converted = cast_with_options(values, to, &strict)?;
            if arrow_cast::cast(&converted, from)?.as_ref() != values.as_ref() {
                return Err(Error::refused(format!(
                    "it holds a {} that {} would change",
                    sql_name(from),
                    sql_name(to)
                )));
            }
            converted
        }
        _ => cast_with_options(values, to, &strict)?,
    })
}

/// A cast between numbers, or between times, rounds without a word. One to a shorter float is meant
/// to.
fn may_round(from: &DataType, to: &DataType) -> bool {
    let are_numbers = from.is_numeric() && (to.is_numeric() || *to == DataType::Boolean);
    (are_numbers && !(from.is_floating() && to.is_floating()))
        || (from.is_temporal() && to.is_temporal())
}
