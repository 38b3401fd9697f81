//! Changing the *leaves* of a batch: the arrays that are not nested, however deep they lie.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, RecordBatchOptions, StringViewArray,
    StructArray, cast::AsArray,
};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::Result;

/// A function from a leaf and its field to the leaf's new values, which may have another type.
pub(super) type Change<'a> = &'a dyn Fn(&ArrayRef, &Field) -> Result<ArrayRef>;

/// Applies `change` to every leaf of `batch`.
pub(super) fn map_batch(batch: &RecordBatch, change: Change) -> Result<RecordBatch> {
    let (fields, columns) = map_all(batch.columns(), batch.schema_ref().fields(), change)?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let schema = Arc::new(Schema::new(fields));
    Ok(RecordBatch::try_new_with_options(
        schema, columns, &options,
    )?)
}

/// Applies `change` to every leaf of `columns`, and returns the new fields and the new columns.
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

/// Applies `change` to every leaf of `values`, and returns the new field and the new values.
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
            let entries: ArrayRef = Arc::new(maps.entries().clone());
            let (entry, entries) = map(&entries, entry, change)?;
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
    let field = field
        .clone()
        .with_data_type(changed.data_type().clone())
        .with_nullable(is_nullable);
    Ok((Arc::new(field), changed))
}

/// UUIDs of 16 bytes as the text that people know them by.
pub(super) fn uuids_as_text(uuids: &ArrayRef) -> ArrayRef {
    let spell = |bytes: &[u8]| {
        [0..4, 4..6, 6..8, 8..10, 10..16]
            .map(|part| hex::encode(&bytes[part]))
            .join("-")
    };
    let texts = uuids
        .as_fixed_size_binary()
        .iter()
        .map(|bytes| bytes.map(spell));
    Arc::new(StringViewArray::from_iter(texts))
}
