//! Arrow arrays as serde values, and back.

use std::{any::type_name, sync::Arc};

use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, cast::AsArray};
use arrow_schema::{DataType, Field, FieldRef};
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
    declared: Option<DataType>,
    is_one_value: bool,
    /// A struct's own spelling of its fields.
    names: Option<Vec<String>>,
}

impl Decoder {
    /// For `T`.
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
        let read = self
            .declared
            .as_ref()
            .map_or(Ok(rows.clone()), |declared| fitted(&rows, declared))
            .and_then(|rows| {
                self.declared
                    .as_ref()
                    .and_then(|_| flat::records(&rows))
                    .map_or_else(|| values(&rows), Ok)
            });
        read.map_err(|cause| {
            Error::refused(format!("a row does not fit {}: {cause}", type_name::<T>()))
        })
    }
}

fn field(data_type: &DataType) -> [FieldRef; 1] {
    [Arc::new(Field::new("item", data_type.clone(), true))]
}

/// All of an array.
pub fn values<T: DeserializeOwned>(array: &ArrayRef) -> Result<Vec<T>> {
    serde_arrow::from_arrow(&field(array.data_type()), &[array])
        .map(|Items(values)| values)
        .map_err(cause)
}

/// One of its values.
pub fn value<T: DeserializeOwned>(array: &ArrayRef, row: usize) -> Result<T> {
    let read = |array: &ArrayRef, row| {
        let arrays = [array];
        let all = serde_arrow::Deserializer::from_arrow(&field(array.data_type()), &arrays)?;
        Item::deserialize(all.get(row).expect("the row is there")).map(|Item(value)| value)
    };
    // Most types are read as they are, and finding what another wants takes longer.
    let converted = |error| {
        read(
            &fitted(
                &array.slice(row, 1),
                &row_type::declared::<T>().ok_or(cause(error))?,
            )?,
            0,
        )
        .map_err(cause)
    };
    read(array, row).or_else(converted)
}

/// `array` as a Rust type reads it whose Arrow type is `declared`: with its numbers, its bytes and
/// its names for fields.
pub fn fitted(array: &ArrayRef, declared: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), declared) {
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let find = |(position, wanted): (usize, &FieldRef)| {
                let found = own
                    .iter()
                    .position(|own| is_named(own, wanted.name()))
                    .unwrap_or(position);
                let missing = || Error::refused(format!("there is no field {}", wanted.name()));
                let child = fitted(
                    array.as_struct().columns().get(found).ok_or_else(missing)?,
                    wanted.data_type(),
                )?;
                Ok((
                    Field::new(wanted.name(), child.data_type().clone(), true),
                    child,
                ))
            };
            let (fields, children): (Vec<_>, Vec<_>) =
                wanted.iter().enumerate().map(find).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.into(),
                children,
                array.nulls().cloned(),
                array.len(),
            )?)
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
            let (_, offsets, pairs, nulls, _) = array.as_map().clone().into_parts();
            let pairs = fitted(&(Arc::new(pairs) as ArrayRef), wanted.data_type())?;
            let (sides, values, _) = pairs.as_struct().clone().into_parts();
            let sides = vec![
                (*sides[0]).clone().with_nullable(false),
                (*sides[1]).clone(),
            ];
            let pairs = StructArray::try_new(sides.into(), values, None)?;
            let entries = Field::new("entries", pairs.data_type().clone(), false);
            Arc::new(MapArray::try_new(
                entries.into(),
                offsets,
                pairs,
                nulls,
                false,
            )?)
        }
        (DataType::Timestamp(unit, Some(_)), _) => {
            convert(array, &DataType::Timestamp(*unit, Some("UTC".into())))?
        }
        (DataType::Date32, DataType::Timestamp(_, None)) => convert(array, declared)?,
        (own, _) if own.is_numeric() && declared.is_floating() => {
            arrow_cast::cast(array, declared)?
        }
        (own, _) if own.is_decimal() && declared.is_integer() => convert(array, declared)?,
        _ => array.clone(),
    })
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;

    use super::*;

    #[test]
    fn a_field_that_the_value_lacks_is_an_error() {
        let [a, b] = ["a", "b"].map(|name| Field::new(name, DataType::Int64, true));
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
