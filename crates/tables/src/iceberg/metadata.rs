//! A table's metadata file: its schemas, partition specs and snapshots.

use std::{collections::BTreeMap, io::Read};

use fatwood_formats::{Error, Result, table::store};
use serde::Deserialize;

use super::{
    transform::Transform,
    types::{Field, MappedField},
};

/// The limit on a table's metadata, after it has been decompressed.
const MAX_BYTES: u64 = 512 << 20;
/// The property that gives field ids to the columns of files that have none.
pub(super) const NAME_MAPPING: &str = "schema.name-mapping.default";

/// What a reader needs of a table's metadata.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub format_version: u32,
    /// Where the table was when this was written.
    pub location: String,
    #[serde(default)]
    schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    /// The only schema, in early tables of version 1.
    schema: Option<Schema>,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    /// The only partition spec, in early tables of version 1.
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    properties: BTreeMap<String, serde_json::Value>,
    /// Absent or -1 in a table that has never had rows.
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    /// When each snapshot became the current one, from the oldest on.
    #[serde(default)]
    pub snapshot_log: Vec<LogEntry>,
    /// The branches and tags, by name.
    #[serde(default)]
    pub refs: BTreeMap<String, Reference>,
}

/// The table's columns at some time.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Schema {
    #[serde(default)]
    schema_id: i32,
    pub fields: Vec<Field>,
}

/// How the files that were written at some time are partitioned.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

/// One value of a partition, which is computed from one field of its rows.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionField {
    pub source_id: i32,
    pub transform: Transform,
}

/// The table's files after one commit.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub timestamp_ms: i64,
    pub schema_id: Option<i32>,
    pub manifest_list: Option<String>,
    /// What early tables of version 1 have in place of a manifest list.
    pub manifests: Option<Vec<String>>,
    #[serde(default)]
    pub summary: BTreeMap<String, serde_json::Value>,
}

/// A change of the current snapshot.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

/// A branch or a tag.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
}

/// All that `stream` gives, unless that is more than metadata may be.
pub(super) fn read_within_limit(stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Error::refused(format!(
            "the table's metadata is larger than {limit} MiB"
        )));
    }
    Ok(bytes)
}

impl Metadata {
    /// Reads the file at `path`, which may be compressed.
    pub fn read(path: &str) -> Result<Self> {
        let file = store::find(path)?.ok_or_else(|| Error::refused("there is no such file"))?;
        Self::parse(&read_within_limit(store::open(file).stream(0)?)?)
    }

    /// Parses metadata, and refuses a table that cannot be read.
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Versioned {
            format_version: u32,
        }
        let invalid = |cause| Error::malformed(format!("this is not Iceberg metadata ({cause})"));

        // A later version may spell the rest in another way.
        let Versioned { format_version } = serde_json::from_slice(json).map_err(invalid)?;
        if !matches!(format_version, 1 | 2) {
            return Err(Error::refused(format!(
                "Iceberg's format version {format_version} is not supported; versions 1 and 2 are"
            )));
        }

        let mut metadata: Self = serde_json::from_slice(json).map_err(invalid)?;
        if metadata.properties.contains_key("encryption.key-id") {
            return Err(encrypted());
        }
        if metadata.current_schema_id.is_none() || metadata.schemas.is_empty() {
            let schema = metadata.schema.take();
            metadata.current_schema_id = schema.as_ref().map(|schema| schema.schema_id);
            metadata.schemas.extend(schema);
        }
        metadata.schemas.sort_by_key(|schema| schema.schema_id);
        if metadata.partition_specs.is_empty() {
            let fields = metadata.partition_spec.take().unwrap_or_default();
            metadata.partition_specs = vec![PartitionSpec { spec_id: 0, fields }];
        }
        Ok(metadata)
    }

    /// The schema with this id, or else the current one.
    pub fn schema(&self, id: Option<i32>) -> Result<&Schema> {
        let id = id
            .or(self.current_schema_id)
            .ok_or_else(|| Error::malformed("the metadata names no current schema"))?;
        let schema = self.schemas.iter().find(|schema| schema.schema_id == id);
        schema.ok_or_else(|| Error::malformed(format!("the metadata lacks the schema {id}")))
    }

    /// The column that is or holds the field `id`, with no other field in it. It comes from the newest
    /// schema that has the field, so it has the widest type, and may have been dropped since.
    pub fn column_with(&self, id: i32) -> Option<Field> {
        let mut columns = self.schemas.iter().rev().flat_map(|schema| &schema.fields);
        columns.find_map(|column| column.narrowed_to(id))
    }

    pub fn partition_specs(&self) -> &[PartitionSpec] {
        &self.partition_specs
    }

    pub fn partition_spec(&self, id: i32) -> Result<&PartitionSpec> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        spec.ok_or_else(|| Error::malformed(format!("the metadata lacks the partition spec {id}")))
    }

    pub fn current_snapshot_id(&self) -> Option<i64> {
        self.current_snapshot_id.filter(|&id| id != -1)
    }

    /// The table's name mapping, which is empty if it has none.
    pub fn name_mapping(&self) -> Result<Vec<MappedField>> {
        let Some(json) = self.properties.get(NAME_MAPPING) else {
            return Ok(Vec::new());
        };
        serde_json::from_str(json.as_str().unwrap_or_default()).map_err(|cause| {
            Error::malformed(format!("the property {NAME_MAPPING} is invalid ({cause})"))
        })
    }
}

impl PartitionSpec {
    /// Whether all rows are in one partition. Version 1 keeps a dropped field, as a void one.
    pub fn is_unpartitioned(&self) -> bool {
        let mut transforms = self.fields.iter().map(|field| field.transform);
        transforms.all(|transform| transform == Transform::Void)
    }
}

/// The error for a table or a file that is encrypted.
pub(super) fn encrypted() -> Error {
    Error::refused("Iceberg's encryption is not supported")
}
