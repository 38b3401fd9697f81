//! Data types in text: the JSON in which Spark writes them, or else SQL.

use serde_json::Value;

use super::types::{parse_ddl, wire_struct, wire_type};
use crate::{
    error::{Result, invalid, unsupported},
    protocol::types::{ArrayType, DataType, MapType, StructField, TypeKind},
};

/// Reads a type or a schema in either spelling.
pub fn parse(text: &str) -> Result<DataType> {
    match serde_json::from_str(text) {
        Ok(json) => of_json(&json),
        Err(_) => Ok(wire_type(&parse_ddl(text)?)),
    }
}

/// Reads a schema in either spelling. A type that is no struct is the one column `value`.
pub fn parse_columns(text: &str) -> Result<Vec<StructField>> {
    Ok(match parse(text)? {
        DataType {
            kind: Some(TypeKind::Struct(columns)),
        } => columns.fields,
        other => vec![StructField {
            name: "value".into(),
            data_type: Some(Box::new(other)),
            nullable: true,
            metadata: None,
        }],
    })
}

fn of_json(json: &Value) -> Result<DataType> {
    if let Value::String(name) = json {
        return Ok(wire_type(&parse_ddl(name)?));
    }
    let inner = |key: &str| of_json(&json[key]).map(|inner| Some(Box::new(inner)));
    let kind = match json["type"].as_str() {
        Some("array") => TypeKind::Array(ArrayType {
            element_type: inner("elementType")?,
            contains_null: json["containsNull"] != false,
        }),
        Some("map") => TypeKind::Map(MapType {
            key_type: inner("keyType")?,
            value_type: inner("valueType")?,
            value_contains_null: json["valueContainsNull"] != false,
        }),
        Some("struct") if let Value::Array(fields) = &json["fields"] => {
            return Ok(wire_struct(
                fields.iter().map(field).collect::<Result<_>>()?,
            ));
        }
        Some("udt") => return unsupported(format!("the user-defined type {}", json["pyClass"])),
        _ => return Err(invalid(format!("{json} is no data type"))),
    };
    Ok(DataType { kind: Some(kind) })
}

fn field(json: &Value) -> Result<StructField> {
    let name = json["name"]
        .as_str()
        .ok_or_else(|| invalid("a field has no name"))?;
    let metadata = json["metadata"]
        .as_object()
        .filter(|notes| !notes.is_empty());
    if metadata.is_some_and(|notes| notes.contains_key("__COLLATIONS")) {
        return unsupported(format!("the collation of {name}"));
    }
    Ok(StructField {
        name: name.to_owned(),
        data_type: Some(Box::new(of_json(&json["type"])?)),
        nullable: json["nullable"] != false,
        metadata: metadata.map(|_| json["metadata"].to_string()),
    })
}
