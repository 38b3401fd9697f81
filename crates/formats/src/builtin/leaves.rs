//! Changing the *leaves* of a batch: the arrays that are not nested, however deep they lie.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, RecordBatchOptions, StringViewArray,
    StructArray, cast::AsArray,
};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::Result;

/// It is given a leaf and its field, and may give another type.
pub(super) type Change<'a> = &'a dyn Fn(&ArrayRef, &Field) -> Result<ArrayRef>;

pub(super) fn map_batch(batch: &RecordBatch, change: Change) -> Result<RecordBatch> {
    let (fields, columns) = map_all(batch.columns(), batch.schema_ref().fields(), change)?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns,
        &options,
    )?)
}

fn map_all(
    columns: &[ArrayRef],
    fields: &[FieldRef],
    change: Change,
) -> Result<(Vec<FieldRef>, Vec<ArrayRef>)> {
    columns
        .iter()
        .zip(fields)
        .map(|(values, field)| map(values, field, change))
        .collect()
}

/// The changed values, and their field.
pub(super) fn map(
    values: &ArrayRef,
    field: &Field,
    change: Change,
) -> Result<(FieldRef, ArrayRef)> {
    let nulls = values.nulls().cloned();
    let changed: ArrayRef = match values.data_type() {
        DataType::Struct(fields) => {
            let (fields, children) = map_all(values.as_struct().columns(), fields, change)?;
            Arc::new(StructArray::try_new_with_length(
                fields.into(),
                children,
                nulls,
                values.len(),
            )?)
        }
        DataType::List(item) => {
            let lists = values.as_list::<i32>();
            let (item, items) = map(lists.values(), item, change)?;
            Arc::new(ListArray::try_new(
                item,
                lists.offsets().clone(),
                items,
                nulls,
            )?)
        }
        DataType::Map(entry, is_sorted) => {
            let maps = values.as_map();
            let (entry, entries) = map(
                &(Arc::new(maps.entries().clone()) as ArrayRef),
                entry,
                change,
            )?;
            Arc::new(MapArray::try_new(
                entry,
                maps.offsets().clone(),
                entries.as_struct().clone(),
                nulls,
                *is_sorted,
            )?)
        }
        _ => change(values, field)?,
    };
    let is_nullable = field.is_nullable() || matches!(values.data_type(), DataType::Union(..));
    Ok((
        Arc::new(
            field
                .clone()
                .with_data_type(changed.data_type().clone())
                .with_nullable(is_nullable),
        ),
        changed,
    ))
}

/// UUIDs of 16 bytes as the text that people know them by.
pub(super) fn uuids_as_text(uuids: &ArrayRef) -> ArrayRef {
    let spell = |bytes: &[u8]| {
        [0..4, 4..6, 6..8, 8..10, 10..16]
            .map(|part| hex::encode(&bytes[part]))
            .join("-")
    };
    Arc::new(StringViewArray::from_iter(
        uuids
            .as_fixed_size_binary()
            .iter()
            .map(|bytes| bytes.map(spell)),
    ))
}
