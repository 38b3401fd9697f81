//! `VARIANT` values: reading them from a column, making them, and casting to and from them.
//!
//! A variant can hold JSON's null, which is not SQL's. Every variant in a query is validly encoded: those of
//! a file are checked as they are read.

mod decode;
mod encode;
mod json;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BinaryBuilder, StructArray},
    buffer::NullBuffer,
    datatypes::DataType::{self, *},
};
pub use decode::{cast, cast_all, scalar_type};
pub use encode::encode_all;
pub use fatwood_formats::internal::variants::too_deep;
pub use json::write_json;
use parquet_variant::{Variant, VariantBuilder};

use super::{Outcome, Tz, outcomes::Value};
use crate::types::{STRING, UTC, map_parts, variant};

/// The variant in a row, unless that is SQL's null.
pub fn at(variants: &StructArray, row: usize) -> Option<Variant<'_, '_>> {
    let (metadata, value) = variant::parts(variants, row)?;
    Some(Variant::new(metadata, value))
}

/// The zone in which variants of this type show their instants.
pub fn zone_of(data_type: &DataType) -> Tz {
    let name = variant::zone(data_type).unwrap_or(UTC);
    name.parse().expect("a zone is checked when it is set")
}

/// Whether a variant can hold a value of this type. Structs, and maps whose keys are text, are objects.
pub fn can_hold(data_type: &DataType) -> bool {
    match data_type {
        Null | Boolean | &STRING | Binary | Date32 | Timestamp(..) | Time64(_) => true,
        List(item) => can_hold(item.data_type()),
        Struct(fields) => fields.iter().all(|field| can_hold(field.data_type())),
        _ if let Some((keys, values)) = map_parts(data_type) => *keys == STRING && can_hold(values),
        _ => data_type.is_numeric(),
    }
}

/// Whether `CAST` makes a variant of this type. It makes no object, which would lose the order of the
/// fields.
pub fn can_be_cast(data_type: &DataType) -> bool {
    match data_type {
        List(item) => can_be_cast(item.data_type()),
        _ => variant::is(data_type) || (!data_type.is_nested() && can_hold(data_type)),
    }
}

/// The bytes of one variant, which a function of one row may give.
pub struct Encoded {
    metadata: Vec<u8>,
    value: Vec<u8>,
}

impl Encoded {
    /// The variant that `append` adds to an empty builder.
    pub fn build(
        append: impl FnOnce(&mut VariantBuilder) -> Result<(), String>,
    ) -> Result<Self, String> {
        let mut builder = VariantBuilder::new();
        append(&mut builder)?;
        let (metadata, value) = builder.finish();
        Ok(Self { metadata, value })
    }

    /// A copy of a variant, or of a part of one.
    pub fn of(value: Variant) -> Self {
        let (metadata, value) = VariantBuilder::new().with_value(value).finish();
        Self { metadata, value }
    }

    /// Fails if the variant, which has been put together from others, nests too deeply.
    pub fn checked(self) -> Result<Self, String> {
        Variant::try_new(&self.metadata, &self.value).map_err(|_| too_deep())?;
        Ok(self)
    }
}

impl Outcome for Encoded {
    type Value = Self;

    fn get(self) -> Result<Option<Self>, String> {
        Ok(Some(self))
    }
}

impl Value for Encoded {
    type Builder = [BinaryBuilder; 2];

    fn builder(rows: usize) -> Self::Builder {
        [(); 2].map(|_| BinaryBuilder::with_capacity(rows, 0))
    }

    fn push([metadata, values]: &mut Self::Builder, value: Option<Self>) {
        metadata.append_value(value.as_ref().map_or(&[][..], |value| &value.metadata));
        values.append_value(value.as_ref().map_or(&[][..], |value| &value.value));
    }

    fn finish(builders: Self::Builder, nulls: Option<NullBuffer>) -> ArrayRef {
        let Struct(fields) = variant::data_type(None) else {
            unreachable!("a variant is stored as a struct")
        };
        let parts = builders.map(|mut part| Arc::new(part.finish()) as ArrayRef);
        Arc::new(StructArray::new(fields, parts.into(), nulls))
    }
}
