//! A table's schema, as the log has it in JSON, and as Arrow types.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use fatwood_formats::{
    Error, Result,
    schema::{declared, is_named, map_of, parse_declared, parse_type, sql_name, variant},
    table::parquet::FIELD_ID,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::data_file::Identity;

const COLUMN_ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
/// The key under which Spark notes that a column's text has a length.
const CHAR_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
pub(super) const COMMENT: &str = "comment";

/// How columns are found in data files.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mapping {
    /// By their names in the table.
    None,
    /// By names that never change.
    Name,
    /// By field ids.
    Id,
}

/// A column, or a field of a struct.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: Type,
    pub nullable: bool,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Type {
    Plain(String),
    Nested(Box<Nested>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub(super) enum Nested {
    Struct {
        fields: Vec<Column>,
    },
    Array {
        element_type: Type,
        contains_null: bool,
    },
    Map {
        key_type: Type,
        value_type: Type,
        #[serde(default = "yes")]
        value_contains_null: bool,
    },
}

fn yes() -> bool {
    true
}

/// The columns in a table's `schemaString`.
pub(super) fn parse(text: &str) -> Result<Vec<Column>> {
    match serde_json::from_str(text) {
        Ok(Nested::Struct { fields }) => Ok(fields),
        _ => Err(Error::malformed("the table's schema cannot be read")),
    }
}

/// The `schemaString` of these columns.
pub(super) fn to_text(columns: &[Column]) -> Result<String> {
    let fields = columns.to_vec();
    serde_json::to_string(&Nested::Struct { fields }).map_err(Error::refused)
}

/// Calls `visit` for each of `columns`, and for each field inside them.
pub(super) fn visit_all(columns: &mut [Column], visit: &mut dyn FnMut(&mut Column)) {
    fn inside(data_type: &mut Type, visit: &mut dyn FnMut(&mut Column)) {
        let Type::Nested(nested) = data_type else {
            return;
        };
        match &mut **nested {
            Nested::Struct { fields } => visit_all(fields, visit),
            Nested::Array { element_type, .. } => inside(element_type, visit),
            Nested::Map {
                key_type,
                value_type,
                ..
            } => {
                inside(key_type, visit);
                inside(value_type, visit);
            }
        }
    }

    for column in columns {
        visit(column);
        inside(&mut column.data_type, visit);
    }
}

/// Gives a field id and a physical name to each field that has none. `last_id` is the greatest id that the
/// table has ever had. A field that `is_in_files` already keeps its name there.
pub(super) fn map_new_fields(columns: &mut [Column], last_id: &mut i64, is_in_files: bool) {
    visit_all(columns, &mut |column| {
        if column.metadata.contains_key(COLUMN_ID) {
            return;
        }
        *last_id += 1;
        let name = if is_in_files {
            column.name.clone()
        } else {
            format!("col-{}", uuid::Uuid::new_v4())
        };
        column.metadata.insert(COLUMN_ID.into(), (*last_id).into());
        column.metadata.insert(PHYSICAL_NAME.into(), name.into());
    });
}

/// The `old` columns, changed to be the `new` ones. Fields are matched by name, and keep what the log says of
/// them. One may be left out only if it `may_drop`.
pub(super) fn evolved(old: &[Column], new: &[Field], may_drop: bool) -> Result<Vec<Column>> {
    let mut names = HashSet::new();
    if let Some(twice) = new
        .iter()
        .find(|field| !names.insert(field.name().to_lowercase()))
    {
        let name = twice.name();
        return Err(Error::refused(format!(
            "two columns are named {name}, in any case"
        )));
    }
    let is_dropped = |column: &&Column| !names.contains(&column.name.to_lowercase());
    if let Some(Column { name, .. }) = old.iter().find(is_dropped).filter(|_| !may_drop) {
        return Err(needs_mapping(&format!("drop {name}")));
    }

    let mut columns = Vec::new();
    for field in new {
        let before = old.iter().find(|column| is_named(field, &column.name));
        let in_field = |cause: Error| Error::refused(format!("column {}: {cause}", field.name()));
        let data_type = Type::evolved(
            before.map(|old| &old.data_type),
            field.data_type(),
            may_drop,
        )
        .map_err(in_field)?;
        columns.push(match before {
            Some(before) => Column {
                data_type,
                ..before.clone()
            },
            None => {
                let mut metadata = Map::new();
                let declared = declared::type_of(field);
                if declared != *field.data_type() {
                    metadata.insert(CHAR_TYPE.into(), sql_name(&declared).into());
                }
                Column {
                    name: field.name().clone(),
                    data_type,
                    nullable: true,
                    metadata,
                }
            }
        });
    }
    Ok(columns)
}

/// The error for a `change` that the files of a table without column mapping would not follow.
pub(super) fn needs_mapping(change: &str) -> Error {
    Error::refused(format!(
        "to {change}, the table needs column mapping; first SET TBLPROPERTIES \
         ('delta.columnMapping.mode' = 'name')"
    ))
}

impl Column {
    /// The column's name in files, in statistics and in partition values.
    pub fn stored_name(&self, mapping: Mapping) -> &str {
        let physical = self.metadata.get(PHYSICAL_NAME).and_then(Value::as_str);
        physical
            .filter(|_| mapping != Mapping::None)
            .unwrap_or(&self.name)
    }

    fn id(&self) -> Option<i32> {
        self.metadata.get(COLUMN_ID)?.as_i64()?.try_into().ok()
    }

    /// The column as the table has it, with `NOT NULL` and with the length of its text.
    pub fn declared_field(&self) -> Result<Field> {
        let field = self.field_with(Mapping::None)?.with_nullable(self.nullable);
        let Some(text) = self.metadata.get(CHAR_TYPE).and_then(Value::as_str) else {
            return Ok(field);
        };
        let marked = declared::with_markers_of(&parse_declared(text)?, field.data_type());
        Ok(declared::retyped(&field, &marked))
    }

    /// The column with the names and the ids that files have for it under `mapping`.
    pub fn field_with(&self, mapping: Mapping) -> Result<Field> {
        let field = Field::new(
            self.stored_name(mapping),
            self.data_type.arrow(mapping)?,
            true,
        );
        Ok(match self.id() {
            Some(id) if mapping != Mapping::None => {
                field.with_metadata([(FIELD_ID.to_owned(), id.to_string())])
            }
            _ => field,
        })
    }

    pub fn identity(&self, mapping: Mapping) -> Identity {
        Identity {
            id: self.id().filter(|_| mapping == Mapping::Id),
            names: vec![self.stored_name(mapping).to_owned()],
            ignores_case: true,
            ..self.data_type.identity(mapping)
        }
    }
}

impl Type {
    fn arrow(&self, mapping: Mapping) -> Result<DataType> {
        let nested = match self {
            Self::Plain(name) => return plain_arrow_type(name),
            Self::Nested(nested) => nested,
        };
        Ok(match &**nested {
            Nested::Struct { fields } => {
                let fields = fields.iter().map(|field| field.field_with(mapping));
                DataType::Struct(fields.collect::<Result<Fields>>()?)
            }
            Nested::Array { element_type, .. } => DataType::List(Arc::new(Field::new_list_field(
                element_type.arrow(mapping)?,
                true,
            ))),
            Nested::Map {
                key_type,
                value_type,
                ..
            } => map_of(key_type.arrow(mapping)?, value_type.arrow(mapping)?),
        })
    }

    fn nested(&self) -> Option<&Nested> {
        match self {
            Self::Plain(_) => None,
            Self::Nested(nested) => Some(nested),
        }
    }

    /// An identity that has only the children of this type.
    fn identity(&self, mapping: Mapping) -> Identity {
        let children = match self.nested() {
            None => Vec::new(),
            Some(Nested::Struct { fields }) => {
                fields.iter().map(|field| field.identity(mapping)).collect()
            }
            Some(Nested::Array { element_type, .. }) => vec![element_type.identity(mapping)],
            Some(Nested::Map {
                key_type,
                value_type,
                ..
            }) => {
                vec![key_type.identity(mapping), value_type.identity(mapping)]
            }
        };
        Identity {
            children,
            ..Identity::default()
        }
    }

    /// The type `new`. If it replaces an `old` one, only the fields of its structs may differ.
    fn evolved(old: Option<&Self>, new: &DataType, may_drop: bool) -> Result<Self> {
        let changed = || {
            Error::refused(format!(
                "its type cannot become {}; overwrite the table with the option overwriteSchema",
                sql_name(new)
            ))
        };
        if !new.is_nested() || variant::is(new) {
            let name = plain_name(new)?;
            return match old {
                Some(old) if old.arrow(Mapping::None)? != plain_arrow_type(&name)? => {
                    Err(changed())
                }
                _ => Ok(old.cloned().unwrap_or(Self::Plain(name))),
            };
        }

        let old = old
            .map(|old| old.nested().ok_or_else(changed))
            .transpose()?;
        let inner = |old: Option<&Self>, new: &Field| Self::evolved(old, new.data_type(), may_drop);
        let sides = match new {
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                Some((&pair[0], &pair[1]))
            }
            _ => None,
        };
        let nested = match (old, new, sides) {
            (None | Some(Nested::Struct { .. }), DataType::Struct(new), _) => {
                let old = match old {
                    Some(Nested::Struct { fields }) => &fields[..],
                    _ => &[],
                };
                let new = Vec::from_iter(new.iter().map(|field| Field::clone(field)));
                Nested::Struct {
                    fields: evolved(old, &new, may_drop)?,
                }
            }
            (None, DataType::List(item), _) => Nested::Array {
                element_type: inner(None, item)?,
                contains_null: true,
            },
            (
                Some(Nested::Array {
                    element_type,
                    contains_null,
                }),
                DataType::List(item),
                _,
            ) => Nested::Array {
                element_type: inner(Some(element_type), item)?,
                contains_null: *contains_null,
            },
            (None, _, Some((key, value))) => Nested::Map {
                key_type: inner(None, key)?,
                value_type: inner(None, value)?,
                value_contains_null: true,
            },
            (
                Some(Nested::Map {
                    key_type,
                    value_type,
                    value_contains_null,
                }),
                _,
                Some((key, value)),
            ) => Nested::Map {
                key_type: inner(Some(key_type), key)?,
                value_type: inner(Some(value_type), value)?,
                value_contains_null: *value_contains_null,
            },
            _ => return Err(changed()),
        };
        Ok(Self::Nested(Box::new(nested)))
    }

    /// A condition in SQL that `value`, of this type, has no null inside where the type allows none. `None` if
    /// it allows them everywhere.
    pub fn check_of_nulls(&self, value: &str) -> Option<String> {
        let part = |value: &str, data_type: &Self, is_nullable: bool| {
            let own = (!is_nullable).then(|| format!("{value} IS NOT NULL"));
            all_of(own.into_iter().chain(data_type.check_of_nulls(value)))
        };
        let each = |items: &str, data_type: &Self, is_nullable: bool| {
            let check = part("item", data_type, is_nullable)?;
            Some(format!("forall({items}, item -> {check})"))
        };
        let check = match self.nested()? {
            Nested::Struct { fields } => all_of(fields.iter().filter_map(|field| {
                let inner = format!("{value}.{}", in_backticks(&field.name));
                part(&inner, &field.data_type, field.nullable)
            })),
            Nested::Array {
                element_type,
                contains_null,
            } => each(value, element_type, *contains_null),
            Nested::Map {
                value_type,
                value_contains_null,
                ..
            } => each(
                &format!("map_values({value})"),
                value_type,
                *value_contains_null,
            ),
        }?;
        Some(format!("({value} IS NULL OR {check})"))
    }
}

fn all_of(conditions: impl Iterator<Item = String>) -> Option<String> {
    conditions.reduce(|all, next| format!("{all} AND {next}"))
}

pub(super) fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The types that have no parameters, by Delta's names.
fn plain_types() -> [(&'static str, DataType); 13] {
    [
        ("string", DataType::Utf8View),
        ("long", DataType::Int64),
        ("integer", DataType::Int32),
        ("short", DataType::Int16),
        ("byte", DataType::Int8),
        ("float", DataType::Float32),
        ("double", DataType::Float64),
        ("boolean", DataType::Boolean),
        ("binary", DataType::Binary),
        ("date", DataType::Date32),
        (
            "timestamp",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ),
        (
            "timestamp_ntz",
            DataType::Timestamp(TimeUnit::Microsecond, None),
        ),
        ("variant", variant::data_type(None)),
    ]
}

fn plain_arrow_type(name: &str) -> Result<DataType> {
    match plain_types().into_iter().find(|(known, _)| *known == name) {
        Some((_, data_type)) => Ok(data_type),
        None if name.starts_with("decimal") => parse_type(name),
        None if name == "void" => Ok(DataType::Null),
        None => Err(Error::refused(format!(
            "the Delta type {name} is not supported"
        ))),
    }
}

fn plain_name(data_type: &DataType) -> Result<String> {
    let name = match data_type {
        DataType::Decimal128(digits, scale) => return Ok(format!("decimal({digits},{scale})")),
        DataType::Timestamp(_, Some(_)) => Some("timestamp"),
        DataType::Timestamp(_, None) => Some("timestamp_ntz"),
        DataType::Utf8 => Some("string"),
        other if variant::is(other) => Some("variant"),
        other => plain_types()
            .into_iter()
            .find_map(|(name, known)| (known == *other).then_some(name)),
    };
    name.map(str::to_owned).ok_or_else(|| {
        let name = sql_name(data_type);
        Error::refused(format!(
            "a Delta table has no type {name}; CAST it to another"
        ))
    })
}
