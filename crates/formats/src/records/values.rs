//! Reading Arrow arrays as serde values.

use std::{any::type_name, sync::Arc};

use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, cast::AsArray};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_arrow::utils::{Item, Items};

use super::{Shape, cause, flat, row_type};
use crate::{
    Error, Result,
    schema::{convert, is_named},
};

/// Reads the batches of a query as one type, whose columns they have, in its order.
#[derive(Serialize, Deserialize)]
pub struct Decoder {
    /// The record's Arrow type, if its Rust type tells it.
    declared: Option<DataType>,
    /// Whether the record is the value of the only column, and not a struct of all columns.
    is_one_value: bool,
    /// A struct's own spelling of its fields.
    names: Option<Vec<String>>,
}

impl Decoder {
    /// The decoder for records of the type `T`.
    pub fn of<T: DeserializeOwned>() -> Self {
        let shape = Shape::of::<T>();
        let declared = row_type::declared::<T>();
        let names = match (&declared, shape) {
            (Some(DataType::Struct(fields)), _) => {
                Some(fields.iter().map(|field| field.name().clone()).collect())
            }
            (_, Shape::Struct(names)) => Some(names.iter().map(|name| name.to_string()).collect()),
            _ => None,
        };
        Self {
            is_one_value: matches!(shape, Shape::Value | Shape::List),
            declared,
            names,
        }
    }

    /// A record for each row.
    pub fn records<T: DeserializeOwned>(&self, batch: RecordBatch) -> Result<Vec<T>> {
        let (schema, mut columns, length) = batch.into_parts();
        let name = |position: usize| {
            self.names
                .as_ref()
                .map_or(schema.field(position).name(), |names| &names[position])
        };
        let rows: ArrayRef = if self.is_one_value {
            columns.swap_remove(0)
        } else {
            let fields = columns.iter().enumerate().map(|(position, column)| {
                Field::new(name(position), column.data_type().clone(), true)
            });
            Arc::new(StructArray::try_new_with_length(
                fields.collect(),
                columns,
                None,
                length,
            )?)
        };

        self.decode(&rows).map_err(|cause| {
            Error::refused(format!("a row does not fit {}: {cause}", type_name::<T>()))
        })
    }

    /// A record for each element of `rows`, by the quick way if the records are flat.
    fn decode<T: DeserializeOwned>(&self, rows: &ArrayRef) -> Result<Vec<T>> {
        let Some(declared) = &self.declared else {
            return values(rows);
        };
        let rows = fitted(rows, declared)?;
        match flat::records(&rows) {
            Some(records) => Ok(records),
            None => values(&rows),
        }
    }
}

/// The fields by which `serde_arrow` reads a lone array as [`Item`]s.
fn field(data_type: &DataType) -> [FieldRef; 1] {
    [Arc::new(Field::new("item", data_type.clone(), true))]
}

/// Reads all the values of an array.
pub fn values<T: DeserializeOwned>(array: &ArrayRef) -> Result<Vec<T>> {
    serde_arrow::from_arrow(&field(array.data_type()), &[array])
        .map(|Items(values)| values)
        .map_err(cause)
}

/// Reads the value at one row of an array.
pub fn value<T: DeserializeOwned>(array: &ArrayRef, row: usize) -> Result<T> {
    let read = |array: &ArrayRef, row| {
        let arrays = [array];
        let all = serde_arrow::Deserializer::from_arrow(&field(array.data_type()), &arrays)?;
        Item::deserialize(all.get(row).expect("the row is there")).map(|Item(value)| value)
    };

    // Most types are read as they are, and finding what another wants takes longer.
    let error = match read(array, row) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let declared = row_type::declared::<T>().ok_or_else(|| cause(error))?;
    let converted = fitted(&array.slice(row, 1), &declared)?;
    read(&converted, 0).map_err(cause)
}

/// `array` as a Rust type whose Arrow type is `declared` can read it: with that type's kinds of
/// numbers and its names for fields.
pub fn fitted(array: &ArrayRef, declared: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), declared) {
        (DataType::Struct(_), DataType::Struct(wanted)) => {
            Arc::new(fitted_struct(array.as_struct(), wanted)?)
        }
        (DataType::List(_), DataType::List(wanted)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = fitted(&items, wanted.data_type())?;
            Arc::new(ListArray::try_new(
                Field::new_list_field(items.data_type().clone(), true).into(),
                offsets,
                items,
                nulls,
            )?)
        }
        (DataType::Map(..), DataType::Map(wanted, _)) => {
            Arc::new(fitted_map(array.as_map(), wanted.data_type())?)
        }
        (DataType::Timestamp(unit, Some(_)), _) => {
            convert(array, &DataType::Timestamp(*unit, Some("UTC".into())))?
        }
        (DataType::Date32, DataType::Timestamp(_, None)) => convert(array, declared)?,
        (actual, _) if actual.is_numeric() && declared.is_floating() => {
            arrow_cast::cast(array, declared)?
        }
        (actual, _) if actual.is_decimal() && declared.is_integer() => convert(array, declared)?,
        _ => array.clone(),
    })
}

/// Gives structs the `wanted` fields. Each is found by its name, or else by its position.
fn fitted_struct(structs: &StructArray, wanted: &Fields) -> Result<StructArray> {
    let mut fields = Vec::with_capacity(wanted.len());
    let mut children = Vec::with_capacity(wanted.len());
    for (position, field) in wanted.iter().enumerate() {
        let by_name = structs
            .fields()
            .iter()
            .position(|actual| is_named(actual, field.name()));
        let Some(child) = structs.columns().get(by_name.unwrap_or(position)) else {
            return Err(Error::refused(format!(
                "there is no field {}",
                field.name()
            )));
        };
        let child = fitted(child, field.data_type())?;
        fields.push(Field::new(field.name(), child.data_type().clone(), true));
        children.push(child);
    }
    Ok(StructArray::try_new_with_length(
        fields.into(),
        children,
        structs.nulls().cloned(),
        structs.len(),
    )?)
}

/// Fits the keys and the values of maps to `wanted`, which is a struct of the two.
fn fitted_map(maps: &MapArray, wanted: &DataType) -> Result<MapArray> {
    let (_, offsets, pairs, nulls, _) = maps.clone().into_parts();
    let pairs = fitted(&(Arc::new(pairs) as ArrayRef), wanted)?;

    // Fitting makes every field nullable, which a map's keys must not be.
    let (sides, values, _) = pairs.as_struct().clone().into_parts();
    let sides = vec![
        (*sides[0]).clone().with_nullable(false),
        (*sides[1]).clone(),
    ];
    let pairs = StructArray::try_new(sides.into(), values, None)?;

    let entries = Field::new("entries", pairs.data_type().clone(), false);
    Ok(MapArray::try_new(
        entries.into(),
        offsets,
        pairs,
        nulls,
        false,
    )?)
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;

    use super::*;

    #[test]
    fn a_field_that_the_value_lacks_is_an_error() {
        let a = Field::new("a", DataType::Int64, true);
        let b = Field::new("b", DataType::Int64, true);
        let values = StructArray::new(
            vec![a.clone()].into(),
            vec![Arc::new(Int64Array::from(vec![1]))],
            None,
        );
        let outcome = fitted(
            &(Arc::new(values) as ArrayRef),
            &DataType::Struct(vec![a, b].into()),
        );
        assert_eq!(outcome.unwrap_err().to_string(), "there is no field b");
    }
}
