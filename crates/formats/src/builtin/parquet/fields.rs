//! Reading only those fields of structs that a query uses.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray, cast::AsArray, make_array,
    new_null_array,
};
use arrow_schema::{ArrowError, DataType, Field, SchemaRef};
use parquet::arrow::{ProjectionMask, arrow_reader::ArrowReaderMetadata};

use crate::Usage;

/// Which parts of a column are read.
pub(super) enum Part {
    Whole,
    Skipped,
    /// Some of a struct's fields. At least one is not skipped.
    Fields(Vec<Part>),
}

impl Part {
    /// What `usage` needs of a column or a field of the type `stored`.
    pub fn needed(stored: &DataType, usage: &Usage) -> Self {
        let (DataType::Struct(fields), Usage::Fields(used)) = (stored, usage) else {
            return Self::Whole;
        };
        let of_field = |field: &Arc<Field>| {
            let mut uses = used
                .iter()
                .filter(|(name, _)| name.to_lowercase() == field.name().to_lowercase());
            match (uses.next(), uses.next()) {
                (None, _) if has_placeholder(field) => Self::Skipped,
                (Some((_, usage)), None) => Self::needed(field.data_type(), usage),
                _ => Self::Whole,
            }
        };
        let parts: Vec<Self> = fields.iter().map(of_field).collect();
        if parts.iter().all(|part| matches!(part, Self::Skipped)) {
            // Only a field can tell in which rows the struct is null.
            return Self::Whole;
        }
        Self::Fields(parts)
    }

    /// Appends to `is_read` a flag for each of the file's leaves that make up a value of the type `stored`.
    fn mark_leaves(&self, stored: &DataType, is_read: &mut Vec<bool>) {
        match stored {
            DataType::Struct(fields) => {
                for (position, field) in fields.iter().enumerate() {
                    let part = if let Self::Fields(parts) = self {
                        &parts[position]
                    } else {
                        self
                    };
                    part.mark_leaves(field.data_type(), is_read);
                }
            }
            DataType::List(inner)
            | DataType::LargeList(inner)
            | DataType::FixedSizeList(inner, _)
            | DataType::ListView(inner)
            | DataType::LargeListView(inner)
            | DataType::Map(inner, _) => self.mark_leaves(inner.data_type(), is_read),
            _ => is_read.push(!matches!(self, Self::Skipped)),
        }
    }

    /// `values`, which have only these parts, as an array of the whole type `stored`.
    fn filled(&self, values: &ArrayRef, stored: &DataType) -> Result<ArrayRef, ArrowError> {
        let (Self::Fields(parts), DataType::Struct(fields)) = (self, stored) else {
            return Ok(values.clone());
        };
        let mut read = values.as_struct().columns().iter();
        let mut children = Vec::new();
        for (part, field) in parts.iter().zip(fields) {
            children.push(match part {
                Self::Skipped => placeholders(field, values.len())?,
                _ => part.filled(
                    read.next().expect("the field has been read"),
                    field.data_type(),
                )?,
            });
        }
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            children,
            values.nulls().cloned(),
        )?))
    }
}

/// The leaves of the `parts` of the `needed` columns. `None` if the file's leaves are not those that its
/// columns' types suggest.
pub(super) fn projection(
    footer: &ArrowReaderMetadata,
    needed: &[usize],
    parts: &[Part],
) -> Option<ProjectionMask> {
    let mut is_read = Vec::new();
    for (column, field) in footer.schema().fields().iter().enumerate() {
        let part = needed
            .binary_search(&column)
            .map_or(&Part::Skipped, |position| &parts[position]);
        part.mark_leaves(field.data_type(), &mut is_read);
    }
    let leaves = (0..is_read.len()).filter(|&leaf| is_read[leaf]);
    (is_read.len() == footer.parquet_schema().num_columns())
        .then(|| ProjectionMask::leaves(footer.parquet_schema(), leaves))
}

/// A batch that has only the `parts` of its columns, with placeholders for the rest of `schema`.
pub(super) fn filled(
    batch: &RecordBatch,
    parts: &[Part],
    schema: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for ((values, part), field) in batch.columns().iter().zip(parts).zip(schema.fields()) {
        columns.push(part.filled(values, field.data_type())?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}

/// Whether a null or a value of zeros can stand in `field`.
fn has_placeholder(field: &Field) -> bool {
    let data_type = field.data_type();
    field.is_nullable()
        || data_type.is_primitive()
        || data_type.is_string()
        || *data_type == DataType::Boolean
}

fn placeholders(field: &Field, rows: usize) -> Result<ArrayRef, ArrowError> {
    let nulls = new_null_array(field.data_type(), rows);
    if field.is_nullable() {
        return Ok(nulls);
    }
    Ok(make_array(
        nulls.into_data().into_builder().nulls(None).build()?,
    ))
}
