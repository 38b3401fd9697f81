//! Intervals as Spark stores them: months as 32-bit integers, and shorter spans as microseconds in
//! 64-bit ones.
//!
//! Only Spark's schema, which the footer holds as JSON, tells them from numbers. Other engines
//! write Parquet's own `INTERVAL`: months, days and milliseconds in 12 bytes.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DurationMicrosecondArray, IntervalMonthDayNanoArray, RecordBatch,
    RecordBatchOptions,
    cast::AsArray,
    make_array,
    types::{DurationMicrosecondType, IntervalDayTime, IntervalDayTimeType, IntervalMonthDayNano},
};
use arrow_schema::{
    ArrowError,
    DataType::{self, *},
    Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use serde_json::{Value, json};

use super::{super::leaves::uuids_as_text, variants};
use crate::{
    Error, Result,
    schema::{declared, parse_declared, sql_name, variant},
};

/// The key of Spark's schema in a file's metadata.
pub(super) const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";

const MONTHS: DataType = Interval(IntervalUnit::YearMonth);
const MICROS: DataType = Duration(TimeUnit::Microsecond);
const MICROS_IN_A_DAY: i64 = 86_400_000_000;

pub(super) fn is_interval(leaf: &DataType) -> bool {
    matches!(leaf, Interval(_) | Duration(_))
}

/// The type in which a leaf is handed to the encoder, which stores a duration as a plain number.
pub(super) fn stored_type(leaf: &DataType) -> DataType {
    match leaf {
        Interval(IntervalUnit::YearMonth) => Int32,
        Interval(IntervalUnit::DayTime) => MICROS,
        other => other.clone(),
    }
}

/// What the footer must hold under [`SPARK_SCHEMA`].
pub(super) fn spark_schema(schema: &Schema) -> Result<String> {
    let columns = schema
        .fields()
        .iter()
        .map(|column| Field::new(column.name(), declared::type_of(column), true));
    Ok(spark_type(&Struct(columns.collect()))?.to_string())
}

/// A type as Spark's schema spells it in JSON.
fn spark_type(data_type: &DataType) -> Result<Value> {
    let field = |field: &Arc<Field>| {
        Ok(json!({
            "name": field.name(),
            "type": spark_type(field.data_type())?,
            "nullable": true,
            "metadata": {},
        }))
    };
    Ok(match data_type {
        Struct(fields) if !variant::is(data_type) => {
            let fields = fields.iter().map(field).collect::<Result<Value>>()?;
            json!({"type": "struct", "fields": fields})
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let items = spark_type(item.data_type())?;
            json!({"type": "array", "elementType": items, "containsNull": true})
        }
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            let keys = spark_type(pair[0].data_type())?;
            let values = spark_type(pair[1].data_type())?;
            json!({"type": "map", "keyType": keys, "valueType": values, "valueContainsNull": true})
        }
        Dictionary(_, values) => spark_type(values)?,
        _ if declared::stored(data_type).is_string() => "string".into(),
        Int8 => "byte".into(),
        Int16 | UInt8 => "short".into(),
        Int32 | UInt16 => "integer".into(),
        Int64 | UInt32 => "long".into(),
        UInt64 => "decimal(20,0)".into(),
        Time64(_) => "time(6)".into(),
        Interval(IntervalUnit::MonthDayNano) => {
            let why =
                "Parquet cannot hold an interval with both months and days; write the format arrow";
            return Err(Error::refused(why));
        }
        other => sql_name(other).to_lowercase().into(),
    })
}

/// A file's schema, with the intervals that Spark's schema in its metadata names.
pub(super) fn restored(stored: &SchemaRef) -> SchemaRef {
    let json = stored
        .metadata()
        .get(SPARK_SCHEMA)
        .filter(|json| json.contains("\"interval "));
    let Some(spark) = json.and_then(|json| serde_json::from_str(json).ok()) else {
        return stored.clone();
    };
    let columns: Vec<Field> = restored_fields(stored.fields(), &spark)
        .iter()
        .map(|column| declared::retyped(column, column.data_type()))
        .collect();
    Arc::new(Schema::new_with_metadata(
        columns,
        stored.metadata().clone(),
    ))
}

/// `fields` with the intervals that `spark`, a struct type in Spark's JSON, names.
fn restored_fields(fields: &Fields, spark: &Value) -> Fields {
    let restored = |(position, field): (usize, &Arc<Field>)| {
        let spark_field = &spark["fields"][position];
        if spark_field["name"] == *field.name() {
            restored_field(field, &spark_field["type"])
        } else {
            field.clone()
        }
    };
    fields.iter().enumerate().map(restored).collect()
}

/// `field` with the [declared] type of each interval that `spark`, its type in Spark's JSON, names.
fn restored_field(field: &Field, spark: &Value) -> Arc<Field> {
    let interval = spark
        .as_str()
        .filter(|name| name.starts_with("interval "))
        .and_then(|name| parse_declared(name).ok());
    let counts_months = interval
        .as_ref()
        .is_some_and(|interval| declared::stored(interval) == MONTHS);
    let data_type = match field.data_type() {
        Struct(fields) => Struct(restored_fields(fields, spark)),
        List(item) => List(restored_field(item, &spark["elementType"])),
        Map(entries, is_sorted) if let Struct(pair) = entries.data_type() => {
            let pair = [
                restored_field(&pair[0], &spark["keyType"]),
                restored_field(&pair[1], &spark["valueType"]),
            ];
            Map(
                Arc::new(Field::clone(entries).with_data_type(Struct(pair.into()))),
                *is_sorted,
            )
        }
        Int32 if counts_months && let Some(interval) = &interval => interval.clone(),
        Int64 | Duration(TimeUnit::Microsecond)
            if !counts_months && let Some(interval) = &interval =>
        {
            interval.clone()
        }
        other => other.clone(),
    };
    Arc::new(field.clone().with_data_type(data_type))
}

/// Turns a batch's intervals into the numbers that are stored, or stored intervals, UUIDs and variants
/// into those of `schema`.
pub(super) fn retyped_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| retyped(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// One column of [`retyped_batch`], or a part of a nested one.
fn retyped(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let inner_types: Vec<&DataType> = match (values.data_type(), to) {
        (from, _) if from == to => return Ok(values.clone()),
        (FixedSizeBinary(_), Utf8View) => return Ok(uuids_as_text(values)),
        (FixedSizeBinary(_), _) => return from_twelve_bytes(values, to),
        (Interval(IntervalUnit::DayTime), _) => return day_time_to_micros(values),
        (_, Interval(IntervalUnit::DayTime)) => return micros_to_day_time(values),
        _ if variant::is(to) => return variants::whole(values, to),
        (_, Struct(fields)) => fields.iter().map(|field| field.data_type()).collect(),
        (_, List(inner) | LargeList(inner) | FixedSizeList(inner, _) | Map(inner, _)) => {
            vec![inner.data_type()]
        }
        // The numbers stay as they are.
        _ => Vec::new(),
    };

    let data = values.to_data();
    let mut children = Vec::new();
    for (child, to) in data.child_data().iter().zip(inner_types) {
        children.push(retyped(&make_array(child.clone()), to)?.to_data());
    }
    let builder = data
        .into_builder()
        .data_type(to.clone())
        .child_data(children);
    Ok(make_array(builder.build()?))
}

fn day_time_to_micros(values: &ArrayRef) -> Result<ArrayRef> {
    let micros = |span: IntervalDayTime| {
        total_micros(span.days, span.milliseconds)
            .ok_or_else(|| ArrowError::ComputeError("an interval is too long for Parquet".into()))
    };
    let spans = values.as_primitive::<IntervalDayTimeType>();
    Ok(Arc::new(
        spans.try_unary::<_, DurationMicrosecondType, _>(micros)?,
    ))
}

fn micros_to_day_time(values: &ArrayRef) -> Result<ArrayRef> {
    let day_time = |micros: i64| {
        let days = micros / MICROS_IN_A_DAY;
        let millis = micros % MICROS_IN_A_DAY / 1000;
        IntervalDayTime::new(days as i32, millis as i32)
    };
    let micros = retyped(values, &MICROS)?;
    let micros = micros.as_primitive::<DurationMicrosecondType>();
    Ok(Arc::new(micros.unary::<_, IntervalDayTimeType>(day_time)))
}

/// The microseconds in so many days and milliseconds. `None` if they overflow.
#[inline]
fn total_micros(days: i32, millis: i32) -> Option<i64> {
    i64::from(days)
        .checked_mul(MICROS_IN_A_DAY)?
        .checked_add(i64::from(millis) * 1000)
}

/// Decodes Parquet's own `INTERVAL`, as a duration if `to` is one and otherwise with its months.
fn from_twelve_bytes(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let parts = |bytes: &[u8]| [0, 1, 2].map(|part| i32::from_le_bytes(bytes.as_chunks().0[part]));
    let spans = values
        .as_fixed_size_binary()
        .iter()
        .map(|bytes| bytes.map(parts));
    if *to != MICROS {
        let whole = |[months, days, millis]: [i32; 3]| {
            IntervalMonthDayNano::new(months, days, i64::from(millis) * 1_000_000)
        };
        return Ok(Arc::new(IntervalMonthDayNanoArray::from_iter(
            spans.map(|span| span.map(whole)),
        )));
    }

    let micros = |[months, days, millis]: [i32; 3]| {
        if months != 0 {
            return Err(Error::refused(
                "an interval counts months, which have no length in days; give its column the type \
                 INTERVAL in the schema",
            ));
        }
        total_micros(days, millis).ok_or_else(|| Error::refused("an interval has too many days"))
    };
    let durations: DurationMicrosecondArray = spans
        .map(|span| span.map(micros).transpose())
        .collect::<Result<_>>()?;
    Ok(Arc::new(durations))
}
