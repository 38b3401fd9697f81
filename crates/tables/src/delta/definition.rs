//! A table's metadata as a [`Definition`], and the metadata that a new definition makes.

use std::{collections::BTreeMap, time::SystemTime};

use arrow::datatypes::DataType;
use fatwood_formats::{
    Error, Result,
    schema::{is_named, sql_name},
    table::Definition,
};
use serde_json::{Value, json};

use super::{
    actions::Metadata,
    engine::milliseconds,
    features::{self, CONSTRAINT, INVARIANT, LAST_COLUMN_ID, MAPPING_MODE},
    retention,
    schema::{self, COMMENT, Column, Mapping, in_backticks},
};

/// The definition that `metadata` holds.
pub(super) fn of(metadata: &Metadata) -> Result<Definition> {
    let mut definition = Definition::default();
    for column in schema::parse(&metadata.schema_string)? {
        definition.columns.push(column.declared_field()?);
        if let Some(comment) = column.metadata.get(COMMENT).and_then(Value::as_str) {
            definition
                .column_comments
                .insert(column.name.clone(), comment.to_owned());
        }
    }
    for (key, value) in metadata.configuration.clone() {
        match key.strip_prefix(CONSTRAINT) {
            Some(name) => definition.constraints.insert(name.to_owned(), value),
            None => definition.properties.insert(key, value),
        };
    }
    definition.partition_by = metadata.partition_columns.clone();
    definition.comment = metadata.description.clone();
    Ok(definition)
}

/// The conditions that each row must make true, each with its name.
pub(super) fn checks(metadata: &Metadata) -> Result<Vec<(String, String)>> {
    let mut checks = Vec::from_iter(of(metadata)?.constraints);
    let mut columns = schema::parse(&metadata.schema_string)?;
    for column in &columns {
        let check = column.data_type.check_of_nulls(&in_backticks(&column.name));
        checks.extend(check.map(|check| (format!("NOT NULL inside {}", column.name), check)));
    }

    let mut invariants = Vec::new();
    schema::visit_all(&mut columns, &mut |column| {
        let invariant = column.metadata.get(INVARIANT);
        invariants.extend(invariant.map(|invariant| (column.name.clone(), invariant.clone())));
    });
    for (name, invariant) in invariants {
        let invariant: Value =
            serde_json::from_str(invariant.as_str().unwrap_or_default()).unwrap_or_default();
        let Some(condition) = invariant["expression"]["expression"].as_str() else {
            return Err(Error::malformed(format!(
                "the invariant of {name} cannot be read"
            )));
        };
        checks.push((format!("of {name}"), condition.to_owned()));
    }
    Ok(checks)
}

/// The metadata of a table that has no columns yet.
pub(super) fn blank_metadata() -> Result<Metadata> {
    Ok(Metadata {
        id: uuid::Uuid::new_v4().to_string(),
        name: None,
        description: None,
        format: json!({"provider": "parquet", "options": {}}),
        schema_string: schema::to_text(&[])?,
        partition_columns: Vec::new(),
        configuration: BTreeMap::new(),
        created_time: Some(milliseconds(SystemTime::now())),
    })
}

/// The `old` metadata, changed to hold `new`. If that `replaces` the table, no old file stays.
pub(super) fn applied(old: &Metadata, new: &Definition, replaces: bool) -> Result<Metadata> {
    let mut metadata = Metadata {
        description: new.comment.clone(),
        configuration: configuration(old, new, replaces)?,
        ..old.clone()
    };
    let old_mapping = features::wanted_mapping(old)?;
    let mapping = features::wanted_mapping(&metadata)?;
    if !replaces
        && mapping != old_mapping
        && (old_mapping, mapping) != (Mapping::None, Mapping::Name)
    {
        return Err(Error::refused(format!(
            "{MAPPING_MODE} can only change from none to name"
        )));
    }

    let mut columns = if replaces {
        Vec::new()
    } else {
        schema::parse(&old.schema_string)?
    };
    let is_dropped = |column: &Column| new.position(&column.name).is_none();
    if columns.iter().any(is_dropped) {
        features::check_names_may_change(&columns)?;
    }
    let mut last_id = (old.configuration.get(LAST_COLUMN_ID))
        .and_then(|id| id.parse().ok())
        .unwrap_or(0);
    if mapping != Mapping::None {
        schema::map_new_fields(&mut columns, &mut last_id, true);
    }
    columns = schema::evolved(&columns, &new.columns, mapping != Mapping::None)?;
    if mapping != Mapping::None {
        schema::map_new_fields(&mut columns, &mut last_id, false);
        metadata
            .configuration
            .insert(LAST_COLUMN_ID.into(), last_id.to_string());
    }
    for (column, field) in columns.iter_mut().zip(&new.columns) {
        column.nullable = field.is_nullable();
        match new.column_comments.get(&column.name) {
            Some(comment) => column
                .metadata
                .insert(COMMENT.into(), comment.clone().into()),
            None => column.metadata.remove(COMMENT),
        };
    }

    metadata.schema_string = schema::to_text(&columns)?;
    metadata.partition_columns = partition_columns(new, &columns)?;
    let is_same = |(a, b): (&String, &String)| a.eq_ignore_ascii_case(b);
    let keeps_partitions = metadata.partition_columns.len() == old.partition_columns.len()
        && metadata
            .partition_columns
            .iter()
            .zip(&old.partition_columns)
            .all(is_same);
    if !replaces && !keeps_partitions {
        return Err(Error::refused(
            "the partition columns can change only when the table is overwritten with the option \
             overwriteSchema",
        ));
    }
    Ok(metadata)
}

/// The properties and the constraints of `new`, as the log has them.
fn configuration(
    old: &Metadata,
    new: &Definition,
    replaces: bool,
) -> Result<BTreeMap<String, String>> {
    let mut configuration = BTreeMap::new();
    for (key, value) in &new.properties {
        // A retention that the kernel misreads is spelled anew.
        let is_misread = key == retention::DELETED_FILES && !retention::is_known_to_kernel(old);
        if old.configuration.get(key) == Some(value) && !is_misread {
            configuration.insert(key.clone(), value.clone());
            continue;
        }
        let key = features::settable_property(key)?;
        if let Some(value) = features::stored_value(&key, value)? {
            configuration.insert(key, value);
        }
    }
    for (name, condition) in &new.constraints {
        configuration.insert(format!("{CONSTRAINT}{name}"), condition.clone());
    }

    for (key, value) in &old.configuration {
        // What turns on a feature outlasts a replacement, since the protocol does.
        let is_lasting = key == MAPPING_MODE || features::settable_property(key).is_err();
        if is_lasting && !configuration.contains_key(key) {
            if !replaces {
                return Err(Error::refused(format!(
                    "the property {key} cannot be unset"
                )));
            }
            configuration.insert(key.clone(), value.clone());
        }
    }
    Ok(configuration)
}

/// The partition columns of `new`, as its `columns` spell them.
fn partition_columns(new: &Definition, columns: &[Column]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for key in &new.partition_by {
        let Some(position) = new.columns.iter().position(|field| is_named(field, key)) else {
            return Err(Error::refused(format!(
                "there is no column {key} to partition by"
            )));
        };
        let data_type = new.columns[position].data_type();
        let name = &columns[position].name;
        if data_type.is_nested() || *data_type == DataType::Binary || names.contains(name) {
            let data_type = sql_name(data_type);
            return Err(Error::refused(format!(
                "the table cannot be partitioned by {key}, which is a {data_type} or is named twice"
            )));
        }
        names.push(name.clone());
    }
    if names.len() == columns.len() {
        return Err(Error::refused(
            "a table needs a column that it is not partitioned by",
        ));
    }
    Ok(names)
}

/// The metadata with another name for one column.
pub(super) fn renamed(metadata: &Metadata, old: &str, new: &str) -> Result<Metadata> {
    if features::wanted_mapping(metadata)? == Mapping::None {
        return Err(schema::needs_mapping(&format!("rename {old}")));
    }
    let mut metadata = metadata.clone();
    let mut columns = schema::parse(&metadata.schema_string)?;
    features::check_names_may_change(&columns)?;
    let names = columns.iter_mut().map(|column| &mut column.name);
    for name in names.chain(&mut metadata.partition_columns) {
        if name == old {
            *name = new.to_owned();
        }
    }
    metadata.schema_string = schema::to_text(&columns)?;
    Ok(metadata)
}
