//! Serde values as Arrow arrays of a stated type. A value that the type would change is an error.
//!
//! `serde_arrow` rounds decimals and lets floats overflow, so it builds those as text and as
//! doubles, which are then checked.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Decimal128Array, Float32Array, ListArray, MapArray, StructArray,
    cast::AsArray, types::Float64Type,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde::Serialize;
use serde_arrow::{ArrayBuilder, utils::Item};

use super::{cause, trace::ANY_DECIMAL};
use crate::{
    Error, Result,
    cells::given,
    schema::{convert, sql_name},
};

/// Makes columns of structs, maps or tuples.
pub struct Builder {
    /// The builder of each field's [`carrier`].
    carriers: ArrayBuilder,
    fields: Fields,
}

impl Builder {
    /// An empty builder of these columns.
    pub fn new(fields: &Fields) -> Result<Self> {
        let carriers: Vec<FieldRef> = fields.iter().map(carrier).collect();
        Ok(Self {
            carriers: ArrayBuilder::from_arrow(&carriers).map_err(cause)?,
            fields: fields.clone(),
        })
    }

    /// Adds a row.
    pub fn push(&mut self, record: impl Serialize) -> Result<()> {
        self.carriers.push(record).map_err(cause)
    }

    /// The columns of all the rows that have been added.
    pub fn finish(mut self) -> Result<Vec<ArrayRef>> {
        let built = self.carriers.to_arrow().map_err(cause)?;
        built
            .iter()
            .zip(&self.fields)
            .map(|(built, field)| checked(built, field))
            .collect()
    }
}

/// `values` as an array of the type `data_type`.
pub fn array<T: Serialize>(values: &[T], data_type: &DataType) -> Result<ArrayRef> {
    let mut builder = Builder::new(&vec![Field::new("item", data_type.clone(), true)].into())?;
    builder.carriers.reserve(values.len());
    for value in values {
        builder.push(Item(value))?;
    }
    Ok(builder.finish()?.remove(0))
}

/// The field that `serde_arrow` builds in the place of `field`, so that no value changes unseen.
fn carrier(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Decimal128(..) => DataType::Utf8,
        DataType::Float32 => DataType::Float64,
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("UTC".into())),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(carrier).collect()),
        DataType::List(item) => DataType::List(carrier(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(carrier(entries), *is_sorted),
        _ => return field.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

/// Converts an array that was built as the [`carrier`] of `field` to that field's own type.
fn checked(built: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let wanted = field.data_type();
    if built.data_type() == wanted {
        return Ok(built.clone());
    }

    let nulls = built.nulls().cloned();
    let misfit = |value: String| {
        Error::refused(format!(
            "{value} is not a {}, at {}",
            sql_name(wanted),
            field.name()
        ))
    };
    Ok(match wanted {
        // A quotient in Rust has more places than any one column can keep, so this type alone
        // rounds.
        &ANY_DECIMAL => {
            let strict = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            cast_with_options(built, wanted, &strict)
                .map_err(|cause| Error::refused(format!("{cause}, at {}", field.name())))?
        }
        &DataType::Decimal128(precision, scale) => {
            let parse = |text: &str| {
                given::decimal(text.as_bytes(), precision, scale)
                    .ok_or_else(|| misfit(format!("'{text}'")))
            };
            let decimals: Decimal128Array = built
                .as_string::<i32>()
                .iter()
                .map(|text| text.map(parse).transpose())
                .collect::<Result<_>>()?;
            Arc::new(decimals.with_data_type(wanted.clone()))
        }
        DataType::Float32 => {
            let narrow = |wide: f64| {
                if (wide as f32).is_finite() == wide.is_finite() {
                    Ok(wide as f32)
                } else {
                    Err(misfit(format!("{wide:e}")))
                }
            };
            let floats: Float32Array = built.as_primitive::<Float64Type>().try_unary(narrow)?;
            Arc::new(floats)
        }
        DataType::Struct(fields) => Arc::new(checked_struct(built.as_struct(), fields)?),
        DataType::List(item) => {
            let lists = built.as_list::<i32>();
            let items = checked(lists.values(), item)?;
            Arc::new(ListArray::try_new(
                item.clone(),
                lists.offsets().clone(),
                items,
                nulls,
            )?)
        }
        DataType::Map(entries, is_sorted) if let DataType::Struct(pair) = entries.data_type() => {
            let maps = built.as_map();
            let pairs = checked_struct(maps.entries(), pair)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                maps.offsets().clone(),
                pairs,
                nulls,
                *is_sorted,
            )?)
        }
        _ => convert(built, wanted)?,
    })
}

/// Applies [`checked`] to each field of a struct.
fn checked_struct(built: &StructArray, fields: &Fields) -> Result<StructArray> {
    let children = built
        .columns()
        .iter()
        .zip(fields)
        .map(|(child, field)| checked(child, field))
        .collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(
        fields.clone(),
        children,
        built.nulls().cloned(),
        built.len(),
    )?)
}
