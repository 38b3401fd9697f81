//! Columns of Parquet's `VARIANT` type. A writer may have *shredded* one: stored the fields that most
//! values share as typed columns of their own.

use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::variant::{VariantArray, VariantType, unshred_variant};

use crate::{
    Result,
    schema::{convert, variant},
};

/// A file's schema, with the one type of variants for each of the ways to store them.
pub(super) fn in_table(stored: &Schema) -> SchemaRef {
    with_fields(stored, &|field| {
        is_stored_variant(field).then(|| Field::new(field.name(), variant::data_type(None), true))
    })
}

/// A schema to write, with Parquet's annotation on each of its variants.
pub(super) fn annotated(schema: &Schema) -> SchemaRef {
    with_fields(schema, &|field| {
        variant::is(field.data_type()).then(|| field.clone().with_extension_type(VariantType))
    })
}

/// Decoded `values` as the type `to` of variants, with their shredded parts put back.
pub(super) fn whole(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let variants = unshred_variant(&VariantArray::try_new(values)?)?;
    convert(&(Arc::new(StructArray::from(variants)) as ArrayRef), to)
}

/// Whether a field has the annotation, or the two parts that Spark 4.0 wrote without one.
fn is_stored_variant(field: &Field) -> bool {
    let is_unannotated = match field.data_type() {
        DataType::Struct(parts) => {
            variant::is(&DataType::Struct(parts.iter().rev().cloned().collect()))
        }
        _ => false,
    };
    is_unannotated || field.has_valid_extension_type::<VariantType>()
}

/// `schema` with each field, at any depth, replaced by what `change` gives for it, if anything.
fn with_fields(schema: &Schema, change: &dyn Fn(&Field) -> Option<Field>) -> SchemaRef {
    fn changed(field: &FieldRef, change: &dyn Fn(&Field) -> Option<Field>) -> FieldRef {
        if let Some(replacement) = change(field) {
            return Arc::new(replacement);
        }
        let inner = |field: &FieldRef| changed(field, change);
        let data_type = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
            DataType::List(item) => DataType::List(inner(item)),
            DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
            _ => return field.clone(),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }

    let fields = schema.fields().iter().map(|field| changed(field, change));
    Arc::new(Schema::new_with_metadata(
        Vec::from_iter(fields),
        schema.metadata().clone(),
    ))
}
