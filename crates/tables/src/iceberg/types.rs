//! Iceberg's types, and the Arrow types that they are read in.

use std::collections::HashMap;

use arrow::datatypes::{self as arrow_types, DataType, SchemaRef, TimeUnit};
use fatwood_formats::{Error, Result, schema::map_of};
use serde::{Deserialize, Serialize};

use crate::data_file::{self, Identity};

/// A column, or a field of a struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Field {
    pub id: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub field_type: Type,
    /// The value in files that lack the field, which is a feature of version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_default: Option<serde_json::Value>,
}

/// A type as the metadata spells it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "a type is invalid")]
pub(super) enum Type {
    /// It is parsed only when it is needed, so an unknown type in an old schema does no harm.
    Primitive(String),
    Nested(Box<Nested>),
}

/// A type that holds other values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[serde(rename_all_fields = "kebab-case")]
pub(super) enum Nested {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Type,
    },
    Map {
        key_id: i32,
        key: Type,
        value_id: i32,
        value: Type,
    },
}

/// A type that holds one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Date,
    Time,
    Timestamp,
    Timestamptz,
    String,
    Uuid,
    /// Bytes of any length, or of a fixed one.
    Binary,
}

/// An entry of a name mapping: the names that a field has in files without field ids.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MappedField {
    field_id: Option<i32>,
    #[serde(default)]
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

/// The schema in which [`data_file`] reads `columns`.
pub(super) fn arrow_schema(columns: &[Field], mapping: &[MappedField]) -> Result<SchemaRef> {
    let identities = identities(columns, mapping);
    data_file::schema(arrow_fields(columns)?, &identities)
}

/// How each of `fields` is found in a file.
pub(super) fn identities(fields: &[Field], mapping: &[MappedField]) -> Vec<Identity> {
    let of_field = |field: &Field| field.field_type.identity(field.id, mapping);
    fields.iter().map(of_field).collect()
}

pub(super) fn arrow_fields(fields: &[Field]) -> Result<arrow_types::Fields> {
    check_distinct(fields.iter().map(|field| &field.name))?;
    fields.iter().map(Field::to_arrow).collect()
}

/// Fails if two names differ only in case, since a query could not tell them apart.
pub(super) fn check_distinct<'a>(names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(other) = seen.insert(name.to_lowercase(), name) {
            return Err(Error::refused(format!(
                "the columns {other} and {name} differ only in case, which is not supported"
            )));
        }
    }
    Ok(())
}

impl Field {
    fn to_arrow(&self) -> Result<arrow_types::Field> {
        let name = &self.name;
        if self.initial_default.is_some() {
            return Err(Error::refused(format!(
                "the column {name} has a default value; default values are a feature of Iceberg's \
                 format version 3, which is not supported"
            )));
        }
        let data_type = self.field_type.to_arrow(name)?;
        Ok(arrow_types::Field::new(name, data_type, true))
    }

    /// The field's type, if that is a known one and not nested.
    pub fn primitive(&self) -> Option<Primitive> {
        match &self.field_type {
            Type::Primitive(name) => Primitive::parse(name),
            Type::Nested(_) => None,
        }
    }

    /// This field with only the structs that lead to the field `id`, if it is or holds that one.
    pub fn narrowed_to(&self, id: i32) -> Option<Self> {
        if self.id == id {
            return Some(self.clone());
        }
        let mut children = self.struct_fields().iter();
        let fields = vec![children.find_map(|child| child.narrowed_to(id))?];
        Some(Self {
            id: self.id,
            name: self.name.clone(),
            field_type: Type::Nested(Box::new(Nested::Struct { fields })),
            initial_default: None,
        })
    }

    /// The type of the field that this one has been [narrowed to](Self::narrowed_to).
    pub fn innermost_primitive(&self) -> Option<Primitive> {
        match self.struct_fields() {
            [child] => child.innermost_primitive(),
            _ => self.primitive(),
        }
    }

    /// The fields of a struct. Any other type has none.
    fn struct_fields(&self) -> &[Self] {
        match &self.field_type {
            Type::Nested(nested) if let Nested::Struct { fields } = &**nested => fields,
            _ => &[],
        }
    }
}

impl Type {
    /// The Arrow type. An error speaks of the `column`.
    fn to_arrow(&self, column: &str) -> Result<DataType> {
        match self {
            Self::Primitive(name) => match Primitive::parse(name) {
                Some(primitive) => Ok(primitive.to_arrow()),
                None => Err(Error::refused(format!(
                    "the column {column} has the Iceberg type {name}, which is not supported"
                ))),
            },
            Self::Nested(nested) => Ok(match &**nested {
                Nested::Struct { fields } => DataType::Struct(arrow_fields(fields)?),
                Nested::List { element, .. } => DataType::new_list(element.to_arrow(column)?, true),
                Nested::Map { key, value, .. } => {
                    map_of(key.to_arrow(column)?, value.to_arrow(column)?)
                }
            }),
        }
    }

    /// The identity of the field `id`, which has this type. `mapping` is that of the field and its siblings.
    fn identity(&self, id: i32, mapping: &[MappedField]) -> Identity {
        let mapped = mapping.iter().find(|mapped| mapped.field_id == Some(id));
        let inner = mapped.and_then(|mapped| mapped.fields.as_deref());
        let inner = inner.unwrap_or_default();
        let children = match self {
            Self::Primitive(_) => Vec::new(),
            Self::Nested(nested) => match &**nested {
                Nested::Struct { fields } => identities(fields, inner),
                Nested::List {
                    element_id,
                    element,
                } => vec![element.identity(*element_id, inner)],
                Nested::Map {
                    key_id,
                    key,
                    value_id,
                    value,
                } => vec![
                    key.identity(*key_id, inner),
                    value.identity(*value_id, inner),
                ],
            },
        };
        Identity {
            id: Some(id),
            names: mapped.map_or_else(Vec::new, |mapped| mapped.names.clone()),
            ignores_case: false,
            children,
        }
    }
}

impl Primitive {
    fn parse(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp,
            "timestamptz" => Self::Timestamptz,
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            fixed if fixed.starts_with("fixed[") => Self::Binary,
            other => {
                let digits = other.strip_prefix("decimal(")?.strip_suffix(')')?;
                let (precision, scale) = digits.split_once(',')?;
                let precision: u8 = precision.trim().parse().ok()?;
                let scale: i8 = scale.trim().parse().ok()?;
                if !(1..=38).contains(&precision) || !(0..=precision as i8).contains(&scale) {
                    return None;
                }
                Self::Decimal { precision, scale }
            }
        })
    }

    fn to_arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::String | Self::Uuid => DataType::Utf8View,
            Self::Binary => DataType::Binary,
        }
    }
}
