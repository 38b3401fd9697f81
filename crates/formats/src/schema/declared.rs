//! SQL types that say more than their Arrow type does, such as `INTERVAL HOUR` and `CHAR(3)`.
//!
//! While a query is planned, a *declared type* is an Arrow type in which a marker stands for each
//! of those. No array has such a type. Values have its *stored type*, and a column carries the
//! declared one in its metadata.

use std::sync::Arc;

use arrow_schema::{
    DataType::{self, *},
    Field, FieldRef,
};

use super::{sql_name, text::parse_declared};

/// A key in the metadata of a column. Its value is the declared type, as SQL spells it.
const KEY: &str = "fatwood.type";

/// The type that SQL calls `name`, and whose values are `stored`.
pub fn marker(name: &str, stored: DataType) -> DataType {
    // No real array has run ends of this type.
    RunEndEncoded(
        Arc::new(Field::new(name, Null, false)),
        Arc::new(Field::new("values", stored, true)),
    )
}

/// The SQL name of a marker.
pub fn name(data_type: &DataType) -> Option<&str> {
    match data_type {
        RunEndEncoded(name, _) if name.data_type().is_null() => Some(name.name()),
        _ => None,
    }
}

/// The type that the values of a declared type have.
pub fn stored(declared: &DataType) -> DataType {
    let inner =
        |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(stored(field.data_type())));
    match declared {
        RunEndEncoded(_, values) if name(declared).is_some() => values.data_type().clone(),
        List(item) => List(inner(item)),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        other => other.clone(),
    }
}

/// A column of a declared type.
pub fn column(name: impl Into<String>, declared: &DataType) -> Field {
    retyped(&Field::new(name, Null, true), declared)
}

/// `column` with a declared type in the place of its own.
pub fn retyped(column: &Field, declared: &DataType) -> Field {
    let mut column = column.clone().with_data_type(stored(declared));
    if column.data_type() == declared {
        column.metadata_mut().remove(KEY);
    } else {
        column
            .metadata_mut()
            .insert(KEY.to_owned(), sql_name(declared));
    }
    column
}

/// The declared type of a column.
pub fn type_of(column: &Field) -> DataType {
    match column.metadata().get(KEY).map(|text| parse_declared(text)) {
        Some(Ok(declared)) => with_markers_of(&declared, column.data_type()),
        _ => column.data_type().clone(),
    }
}

/// `actual`, with each marker of `declared` that fits the type in its place.
pub fn with_markers_of(declared: &DataType, actual: &DataType) -> DataType {
    let inner = |declared: &FieldRef, actual: &FieldRef| {
        let marked = with_markers_of(declared.data_type(), actual.data_type());
        Arc::new(Field::clone(actual).with_data_type(marked))
    };
    match (declared, actual) {
        (RunEndEncoded(_, values), _)
            if name(declared).is_some() && values.data_type() == actual =>
        {
            declared.clone()
        }
        (List(declared), List(actual)) => List(inner(declared, actual)),
        (Struct(declared), Struct(actual)) if declared.len() == actual.len() => {
            let pairs = declared.iter().zip(actual);
            Struct(
                pairs
                    .map(|(declared, actual)| inner(declared, actual))
                    .collect(),
            )
        }
        (Map(declared, _), Map(actual, is_sorted)) => Map(inner(declared, actual), *is_sorted),
        _ => actual.clone(),
    }
}
