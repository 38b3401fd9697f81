//! Checking that a DataFrame's columns fit a Rust type.

use std::any::type_name;

use arrow::datatypes::DataType::Struct;
use fatwood_formats::internal::typed::{Shape, row_type};
use fatwood_functions::types::check_fit;
use serde::de::DeserializeOwned;

use crate::{
    Error, Result,
    resolve::{Attribute, Relation, Resolver},
};

/// Selects the columns that `T` reads, in its order and with its names, and checks their types.
pub(super) fn select<T: DeserializeOwned>(
    resolver: &mut Resolver,
    rows: Relation,
) -> Result<Relation> {
    let shape = Shape::of::<T>();
    let declared = row_type::declared::<T>();
    let names: Option<Vec<String>> = match (&declared, shape) {
        (Some(Struct(fields)), Shape::Struct(_)) => {
            Some(fields.iter().map(|field| field.name().clone()).collect())
        }
        (_, Shape::Struct(names)) => Some(names.iter().map(|name| name.to_string()).collect()),
        _ => None,
    };

    let unfit =
        |cause: Error| Error::Plan(format!("the rows do not fit {}: {cause}", type_name::<T>()));
    let columns: Vec<Attribute> = match names {
        Some(names) => names
            .iter()
            .map(|name| Ok(rows.find(name)?.renamed(name)))
            .collect::<Result<_>>()
            .map_err(unfit)?,
        None => rows.shown().cloned().collect(),
    };
    shape
        .check_width(columns.len())
        .map_err(|cause| unfit(cause.into()))?;

    let wanted_types = match (declared, shape) {
        (Some(Struct(fields)), _) => fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect(),
        (declared, Shape::Value | Shape::List) => Vec::from_iter(declared),
        _ => Vec::new(),
    };
    for (column, wanted) in columns.iter().zip(&wanted_types) {
        let what = format!("column {}", column.name);
        check_fit(&column.data_type, wanted, &what).map_err(unfit)?;
    }
    resolver.finish(Relation { columns, ..rows })
}
