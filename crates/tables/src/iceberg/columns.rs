//! Matching the columns of a Parquet file with the table's.

use std::collections::HashMap;

use arrow::{
    array::{ArrayRef, new_null_array},
    datatypes::{DataType, Fields, Schema},
};
use fatwood_formats::{Error, Result, Source, table::parquet};
use serde::{Deserialize, Serialize};

use super::{literal::Literal, metadata::NAME_MAPPING, types::check_distinct};
use crate::data_file::{self, Finder, Identity};

/// The value of the field `id` in all rows of a file, by an identity partition.
#[derive(Serialize, Deserialize)]
pub(super) struct PartitionValue {
    pub id: i32,
    pub value: Option<Literal>,
}

/// The values that `partition` has for the columns of `table` that `file` lacks, by their names. It fails if
/// there is no telling which columns the file has.
pub(super) fn constants(
    file: &Source,
    table: &Schema,
    partition: &[PartitionValue],
) -> Result<HashMap<String, ArrayRef>> {
    let identities = data_file::identities(table)?;
    let stored = parquet::schema(file)?;
    let is_mapped = |identity: &Identity| !identity.names.is_empty();
    if !identities.iter().any(is_mapped) && !has_ids(stored.fields()) {
        return Err(Error::refused(format!(
            "the file has no field ids, and the table has no property {NAME_MAPPING} to find its \
             columns by"
        )));
    }
    check_distinct(stored.fields().iter().map(|field| field.name()))?;

    let finder = Finder::new(stored.fields());
    let mut constants = HashMap::new();
    for (column, identity) in table.fields().iter().zip(&identities) {
        let Some(known) = partition.iter().find(|known| identity.id == Some(known.id)) else {
            continue;
        };
        // The partition takes precedence over a name mapping.
        let by_id = Identity {
            id: identity.id,
            ..Identity::default()
        };
        if finder.find(&by_id).is_some() {
            continue;
        }
        let name = column.name();
        let value = match &known.value {
            Some(value) => value.to_array(column.data_type()).ok_or_else(|| {
                Error::malformed(format!(
                    "its partition's value does not fit the column {name}"
                ))
            })?,
            None => new_null_array(column.data_type(), 1),
        };
        constants.insert(name.clone(), value);
    }
    Ok(constants)
}

/// Whether some of `fields` have ids, and so do some fields of each struct in those.
fn has_ids(fields: &Fields) -> bool {
    let mut with_ids = fields
        .iter()
        .filter(|field| field.metadata().contains_key(parquet::FIELD_ID))
        .peekable();
    with_ids.peek().is_some() && with_ids.all(|field| has_ids_inside(field.data_type()))
}

fn has_ids_inside(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => has_ids(fields),
        list if let Some(item) = data_file::item_of(list) => has_ids_inside(item.data_type()),
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            pair.iter().all(|side| has_ids_inside(side.data_type()))
        }
        _ => true,
    }
}
