//! Naming columns and types, and fitting files with different schemas into one.

#[doc(hidden)]
pub mod declared;
mod names;
pub mod stored;
mod text;
mod unit;
#[doc(hidden)]
pub mod variant;

use std::{collections::HashSet, sync::Arc};

use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray,
    cast::AsArray,
    make_array, new_null_array,
    types::{DurationMillisecondType, IntervalDayTime, IntervalDayTimeType},
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, Schema, TimeUnit};

pub use names::match_names;
#[doc(hidden)]
pub use text::parse_declared;
pub use text::{parse, parse_type, to_text};
pub use unit::Unit;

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
    let originals: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();

    let mut taken = HashSet::new();
    let mut unique = Vec::with_capacity(names.len());
    for (position, name) in names.into_iter().enumerate() {
        let base = if name.is_empty() {
            format!("_c{position}")
        } else {
            name
        };
        let mut name = base.clone();
        let mut repeat = 1;
        // A numbered name must not be one that another column has as its own.
        while taken.contains(&name.to_lowercase())
            || (repeat > 1 && originals.contains(&name.to_lowercase()))
        {
            repeat += 1;
            name = format!("{base}_{repeat}");
        }
        taken.insert(name.to_lowercase());
        unique.push(name);
    }
    unique
}

/// Whether a column has this name. Case is ignored.
#[doc(hidden)]
pub fn is_named(field: &Field, name: &str) -> bool {
    field.name().to_lowercase() == name.to_lowercase()
}

/// Fails unless `actual` has the names and types of `wanted`.
pub(crate) fn check(actual: &Schema, wanted: &Schema) -> Result<()> {
    let columns = |schema: &Schema| {
        let columns = schema
            .fields()
            .iter()
            .map(|field| format!("{}: {}", field.name(), field.data_type()));
        columns.collect::<Vec<_>>().join(", ")
    };
    let is_same =
        |(a, b): (&Arc<Field>, &Arc<Field>)| a.name() == b.name() && a.data_type() == b.data_type();
    if actual.fields().len() == wanted.fields().len()
        && actual.fields().iter().zip(wanted.fields()).all(is_same)
    {
        return Ok(());
    }
    Err(Error::refused(format!(
        "a batch has the columns ({}), and must have ({})",
        columns(actual),
        columns(wanted)
    )))
}

/// `batch`, if it has the names and types of `wanted`.
pub(crate) fn checked(batch: RecordBatch, wanted: &Schema) -> Result<RecordBatch> {
    check(batch.schema_ref(), wanted)?;
    Ok(batch)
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
        Struct(_) if variant::is(data_type) => "VARIANT".into(),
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
            let sides: Vec<String> = pair.iter().map(|side| sql_name(side.data_type())).collect();
            format!("MAP<{}>", sides.join(", "))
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
    if a == b {
        return Some(a.clone());
    }
    if let (Null, other) | (other, Null) = (a, b) {
        return Some(other.clone());
    }
    if variant::is(a) || variant::is(b) {
        return (variant::is(a) && variant::is(b)).then(|| a.clone());
    }
    if let Some(a) = in_usual_layout(a) {
        return widen(&a, b);
    }
    if let Some(b) = in_usual_layout(b) {
        return widen(a, &b);
    }

    let fits_int64 = |data_type: &DataType| data_type.is_integer() && *data_type != UInt64;
    if fits_int64(a) && fits_int64(b) {
        return Some(Int64);
    }
    let is_integer_or_float =
        |data_type: &DataType| data_type.is_integer() || data_type.is_floating();
    if is_integer_or_float(a) && is_integer_or_float(b) && (a.is_floating() || b.is_floating()) {
        return Some(Float64);
    }

    Some(match (a, b) {
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        // A longer decimal is there because no double holds its values.
        (Decimal128(..=18, _), Float32 | Float64) | (Float32 | Float64, Decimal128(..=18, _)) => {
            Float64
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Date32, Timestamp(unit, None)) | (Timestamp(unit, None), Date32) => Timestamp(*unit, None),
        (List(a), List(b)) => DataType::new_list(widen(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) => Struct(widen_fields(a, b)?),
        (Map(a, _), Map(b, _)) if let (Struct(a), Struct(b)) = (a.data_type(), b.data_type()) => {
            map_of(
                widen(a[0].data_type(), b[0].data_type())?,
                widen(a[1].data_type(), b[1].data_type())?,
            )
        }
        _ if a.is_nested() || b.is_nested() => return None,
        _ => common_decimal(a, b).unwrap_or(Utf8View),
    })
}

/// The fields of two structs, matched by name. `None` if a pair has no common type.
fn widen_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let mut fields: Vec<Field> = Vec::new();
    for field in a.iter().chain(b) {
        match fields.iter_mut().find(|known| known.name() == field.name()) {
            Some(known) => known.set_data_type(widen(known.data_type(), field.data_type())?),
            None => fields.push(Field::new(field.name(), field.data_type().clone(), true)),
        }
    }
    Some(fields.into())
}

/// A decimal that holds both types. `None` unless they are decimals or integers, and 38 digits do.
fn common_decimal(a: &DataType, b: &DataType) -> Option<DataType> {
    // The digits before the point, and those after it.
    let digits = |data_type: &DataType| match data_type {
        DataType::Decimal128(precision, scale) => Some((*precision as i8 - scale, *scale)),
        integer if integer.is_integer() => Some((20, 0)),
        _ => None,
    };
    let (a_whole, a_scale) = digits(a)?;
    let (b_whole, b_scale) = digits(b)?;
    let scale = a_scale.max(b_scale);
    let precision = a_whole.max(b_whole) + scale;
    (precision <= 38).then_some(DataType::Decimal128(precision as u8, scale))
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
        (DataType::Utf8, DataType::Utf8View) if values.null_count() == values.len() => {
            new_null_array(to, values.len())
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let structs = convert_struct(values.as_struct(), fields)?;
            // Only a query's type has a zone, so these variants come from a file.
            #[cfg(feature = "json")]
            if variant::zone(to).is_some() && variant::zone(values.data_type()).is_none() {
                variant::check(&structs)?;
            }
            Arc::new(structs)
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
            let plain = relabelled(values, DataType::Timestamp(*from, None))?;
            let converted = convert(&plain, &DataType::Timestamp(*unit, None))?;
            relabelled(&converted, to.clone())?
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

/// Converts structs field by field. A field is found by its exact name, or else in any case, and is
/// null if they lack it.
fn convert_struct(structs: &StructArray, fields: &Fields) -> Result<StructArray> {
    let in_any_case = |name: &str| {
        let position = structs
            .fields()
            .iter()
            .position(|known| known.name().eq_ignore_ascii_case(name))?;
        Some(structs.column(position))
    };
    let mut children = Vec::with_capacity(fields.len());
    for field in fields {
        let child = structs
            .column_by_name(field.name())
            .or_else(|| in_any_case(field.name()));
        children.push(match child {
            Some(child) => convert(child, field.data_type())?,
            None => new_null_array(field.data_type(), structs.len()),
        });
    }
    Ok(StructArray::try_new_with_length(
        fields.clone(),
        children,
        structs.nulls().cloned(),
        structs.len(),
    )?)
}

/// The buffers of `values`, as an array of another type that has the same layout.
fn relabelled(values: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    let data = values
        .to_data()
        .into_builder()
        .data_type(data_type)
        .build()?;
    Ok(make_array(data))
}

/// Whether a cast must be checked for rounding. One between numbers, or between times, rounds
/// without a word. One to a shorter float is meant to.
fn may_round(from: &DataType, to: &DataType) -> bool {
    let are_numbers = from.is_numeric() && (to.is_numeric() || *to == DataType::Boolean);
    (are_numbers && !(from.is_floating() && to.is_floating()))
        || (from.is_temporal() && to.is_temporal())
}
