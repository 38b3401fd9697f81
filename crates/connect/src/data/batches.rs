//! Arrow batches as they travel to and from clients and workers: each is a whole IPC stream, in the
//! layouts that Spark uses.

use std::{collections::HashMap, io::Cursor, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions,
        StructArray, new_null_array,
    },
    compute::cast,
    datatypes::{
        DataType, DurationMicrosecondType, Field, Fields, IntervalDayTime, IntervalDayTimeType,
        Schema, SchemaRef, TimeUnit,
    },
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use fatwood_formats::schema::convert;
use fatwood_functions::{
    error::Translate,
    semantics::{compacted, rows_with_one_nan},
    types::{DAYS, MICROS, variant},
};

use super::MICROS_PER_DAY;
use crate::error::{Result, invalid};

/// The metadata by which Spark tells a variant from a struct.
const VARIANT_MARK: (&str, &str) = ("variant", "true");

/// Encodes `rows` as a stream whose columns have these `names`.
pub fn encode(rows: &RecordBatch, names: impl IntoIterator<Item: Into<String>>) -> Result<Vec<u8>> {
    let fields = names.into_iter().zip(rows.columns());
    let fields = fields.map(|(name, column)| Field::new(name, sent_type(column.data_type()), true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let rows = with_layouts(rows, &schema)?;

    let mut writer = StreamWriter::try_new(Vec::new(), &schema).computed()?;
    writer.write(&rows).computed()?;
    writer.into_inner().computed()
}

/// Encodes `rows` with the names of `schema`.
pub fn encode_as(rows: &RecordBatch, schema: &Schema) -> Result<Vec<u8>> {
    encode(rows, schema.fields().iter().map(|field| field.name()))
}

/// The schema and the batches of a stream, as they were sent.
pub fn decode(stream: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let reader = StreamReader::try_new(Cursor::new(stream), None).planned()?;
    Ok((reader.schema(), reader.collect::<Result<_, _>>().planned()?))
}

/// The batches of a stream, whose columns take the types of `schema` by their positions.
pub fn decode_as(stream: &[u8], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let (_, batches) = decode(stream)?;
    let fitted = |batch: &RecordBatch| with_layouts(batch, schema).map(rows_with_one_nan);
    batches.iter().map(fitted).collect()
}

/// The engine's spelling of a type that has been received, for data that comes without a schema.
pub fn received_type(data_type: &DataType) -> DataType {
    let field = |field: &Field| Field::new(field.name(), received_type(field.data_type()), true);
    match data_type {
        DataType::Struct(_) if is_variant(data_type) => variant::data_type(None),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|inner| field(inner)).collect())
        }
        DataType::List(item) | DataType::LargeList(item) => DataType::List(field(item).into()),
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        other => other.clone(),
    }
}

/// Whether this is a variant, as the engine has it or as Spark has it.
fn is_variant(data_type: &DataType) -> bool {
    let is_marked = |field: &Field| field.metadata().get(VARIANT_MARK.0).is_some();
    variant::is(data_type)
        || matches!(data_type, DataType::Struct(parts) if parts.iter().any(|part| is_marked(part)))
}

/// The layout in which Spark has values of the engine's type.
fn sent_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        &DAYS => MICROS,
        DataType::Timestamp(_, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into()))
        }
        DataType::Struct(_) if variant::is(data_type) => {
            let mark = HashMap::from([(VARIANT_MARK.0.to_owned(), VARIANT_MARK.1.to_owned())]);
            DataType::Struct(Fields::from(vec![
                Field::new("value", DataType::Binary, false),
                Field::new("metadata", DataType::Binary, false).with_metadata(mark),
            ]))
        }
        DataType::Struct(fields) => {
            let sent = |(position, field): (usize, &Arc<Field>)| {
                Field::new(
                    distinct_name(fields, position),
                    sent_type(field.data_type()),
                    true,
                )
            };
            DataType::Struct(fields.iter().enumerate().map(sent).collect())
        }
        DataType::List(item) => {
            DataType::List(Field::new("element", sent_type(item.data_type()), true).into())
        }
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            let pair = vec![
                Field::new("key", sent_type(pair[0].data_type()), false),
                Field::new("value", sent_type(pair[1].data_type()), true),
            ];
            DataType::Map(Field::new_struct("entries", pair, false).into(), false)
        }
        other => other.clone(),
    }
}

/// The name of a struct's field. As in Spark, fields that share one are numbered from 0.
fn distinct_name(fields: &Fields, position: usize) -> String {
    let name = fields[position].name();
    let count = |fields: &[Arc<Field>]| fields.iter().filter(|field| field.name() == name).count();
    if count(fields) > 1 {
        format!("{name}_{}", count(&fields[..position]))
    } else {
        name.clone()
    }
}

fn with_layouts(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = each_with_layout(rows.columns(), schema.fields())?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).computed()
}

fn each_with_layout(columns: &[ArrayRef], fields: &Fields) -> Result<Vec<ArrayRef>> {
    if columns.len() != fields.len() {
        return Err(invalid(format!(
            "the data has {} columns or fields, where its schema has {}",
            columns.len(),
            fields.len()
        )));
    }
    let pairs = columns.iter().zip(fields);
    pairs
        .map(|(column, field)| with_layout(column, field.data_type()))
        .collect()
}

/// The same values in the layout `to`. The fields of a struct are matched by position.
pub fn with_layout(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    Ok(match (from, to) {
        _ if from == to => values.clone(),
        (DataType::Null, _) => new_null_array(to, values.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let structs = values.as_struct();
            let mut parts = structs.columns().to_vec();
            if is_variant(to) && structs.column_names().first() != Some(&&**fields[0].name()) {
                parts.reverse();
            }
            let parts = each_with_layout(&parts, fields)?;
            let nulls = structs.nulls().cloned();
            Arc::new(
                StructArray::try_new_with_length(fields.clone(), parts, nulls, structs.len())
                    .computed()?,
            )
        }
        (DataType::LargeList(item), DataType::List(_)) => {
            with_layout(&convert(values, &DataType::List(item.clone()))?, to)?
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = compacted(values).computed()?;
            let items = with_layout(lists.values(), item.data_type())?;
            let nulls = lists.nulls().cloned();
            Arc::new(
                ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)
                    .computed()?,
            )
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let maps = values.as_map();
            let entries: ArrayRef = Arc::new(maps.entries().clone());
            let entries = with_layout(&entries, entry.data_type())?
                .as_struct()
                .clone();
            let nulls = maps.nulls().cloned();
            Arc::new(
                MapArray::try_new(entry.clone(), maps.offsets().clone(), entries, nulls, false)
                    .computed()?,
            )
        }
        // Spark keeps no nanoseconds.
        (DataType::Timestamp(TimeUnit::Nanosecond, zone), DataType::Timestamp(..)) => {
            let micros = cast(
                values,
                &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
            );
            convert(&micros.computed()?, to)?
        }
        (&MICROS, &DAYS) => {
            let days = |micros: i64| IntervalDayTime::new((micros / MICROS_PER_DAY) as i32, 0);
            Arc::new(
                values
                    .as_primitive::<DurationMicrosecondType>()
                    .unary::<_, IntervalDayTimeType>(days),
            )
        }
        _ => convert(values, to)?,
    })
}
