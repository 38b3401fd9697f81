//! The types that a file's columns are decoded in, and those that they have in the table.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};
use parquet::{
    arrow::{ARROW_SCHEMA_META_KEY, arrow_reader::ArrowReaderMetadata},
    basic::{ConvertedType, LogicalType, Type},
    schema::types::{ColumnDescPtr, ColumnDescriptor},
};

use super::{
    super::legacy_calendar::{LegacyCalendar, SPARK_KEYS},
    intervals, variants,
};
use crate::schema::{WRITTEN_TYPES, stored};

/// The schema that a file's columns are decoded in. `inferred` is what the library makes of the
/// footer by itself.
pub(super) fn decoded(inferred: &ArrowReaderMetadata) -> Schema {
    let is_from_arrow = metadata_value(inferred, ARROW_SCHEMA_META_KEY).is_some();
    let retype = |leaf: &DataType, column: &ColumnDescriptor| match leaf {
        // An INT96 is an instant in microseconds, as Spark wrote it. In nanoseconds, the year 9999
        // would wrap around.
        DataType::Timestamp(_, zone) if column.physical_type() == Type::INT96 => {
            let zone = if is_from_arrow {
                zone.clone()
            } else {
                Some("UTC".into())
            };
            DataType::Timestamp(TimeUnit::Microsecond, zone)
        }
        // Views decode without copying each string.
        text if stored::table_type(text) == DataType::Utf8View => DataType::Utf8View,
        other => other.clone(),
    };
    let columns = inferred.parquet_schema().columns();
    let fields = with_leaves(inferred.schema().fields(), columns, &retype);

    let mut metadata = inferred.schema().metadata().clone();
    metadata.retain(|key, _| key == WRITTEN_TYPES || key == intervals::SPARK_SCHEMA);
    Schema::new_with_metadata(fields, metadata)
}

/// The file's columns as the table has them. `given` are those that the user has named.
pub(super) fn in_table(footer: &ArrowReaderMetadata, given: Option<&Schema>) -> SchemaRef {
    variants::in_table(&with_uuids_and_intervals(footer, given))
}

/// The file's columns with their UUIDs as text, and their intervals.
fn with_uuids_and_intervals(footer: &ArrowReaderMetadata, given: Option<&Schema>) -> SchemaRef {
    const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
    let schema = intervals::restored(footer.schema());
    // Only the row groups still say which columns are intervals.
    let columns = footer
        .metadata()
        .row_groups()
        .first()
        .map_or(footer.parquet_schema(), |group| group.schema_descr());
    // Some writers leave out the annotation of a UUID, and only the table's schema says that it is text.
    let is_uuid = |column: &ColumnDescriptor| {
        let is_its_text = |field: &&Field| {
            field.name() == column.name() && *field.data_type() == DataType::Utf8View
        };
        column.logical_type_ref() == Some(&LogicalType::Uuid)
            || (column.type_length() == 16
                && given.is_some_and(|given| given.flattened_fields().iter().any(is_its_text)))
    };
    let is_special = |column: &ColumnDescPtr| {
        is_uuid(column) || column.converted_type() == ConvertedType::INTERVAL
    };
    if !columns.columns().iter().any(is_special) {
        return schema;
    }

    let wants_months = given.is_some_and(|given| {
        given
            .flattened_fields()
            .iter()
            .any(|field| *field.data_type() == CALENDAR)
    });
    let retype = |leaf: &DataType, column: &ColumnDescriptor| match (leaf, column.converted_type())
    {
        (DataType::FixedSizeBinary(16), _) if is_uuid(column) => DataType::Utf8View,
        (DataType::FixedSizeBinary(12), ConvertedType::INTERVAL) if wants_months => CALENDAR,
        (DataType::FixedSizeBinary(12), ConvertedType::INTERVAL) => {
            DataType::Duration(TimeUnit::Microsecond)
        }
        (other, _) => other.clone(),
    };
    let fields = with_leaves(schema.fields(), columns.columns(), &retype);
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// How to rebase the file's dates and times, if Spark wrote them in its legacy calendar.
pub(super) fn legacy_calendar(footer: &ArrowReaderMetadata) -> Option<LegacyCalendar> {
    let has_int96 = footer
        .parquet_schema()
        .columns()
        .iter()
        .any(|column| column.physical_type() == Type::INT96);
    LegacyCalendar::of(
        |key| metadata_value(footer, &format!("{SPARK_KEYS}{key}")),
        has_int96,
    )
}

/// The value of a key of the file's metadata.
fn metadata_value(footer: &ArrowReaderMetadata, key: &str) -> Option<String> {
    let entry = footer
        .metadata()
        .file_metadata()
        .key_value_metadata()?
        .iter()
        .find(|pair| pair.key == key)?;
    Some(entry.value.clone().unwrap_or_default())
}

/// Gives the new type of a leaf, from its Arrow type and its Parquet column.
type Retype<'a> = &'a dyn Fn(&DataType, &ColumnDescriptor) -> DataType;

/// `fields` with what `change` makes of each type that is not nested. Those have one of the
/// `columns` each, in order.
fn with_leaves(fields: &Fields, columns: &[ColumnDescPtr], change: Retype) -> Fields {
    fn changed(
        field: &FieldRef,
        columns: &mut std::slice::Iter<ColumnDescPtr>,
        change: Retype,
    ) -> FieldRef {
        let mut inner = |field: &FieldRef| changed(field, columns, change);
        let data_type = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
            DataType::List(item) => DataType::List(inner(item)),
            DataType::LargeList(item) => DataType::LargeList(inner(item)),
            DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
            DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
            leaf => columns
                .next()
                .map_or_else(|| leaf.clone(), |column| change(leaf, column)),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }

    let mut columns = columns.iter();
    fields
        .iter()
        .map(|field| changed(field, &mut columns, change))
        .collect()
}
