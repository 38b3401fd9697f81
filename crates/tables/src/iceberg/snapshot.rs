//! A table at one snapshot, as the driver holds it.

use std::collections::HashMap;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_formats::{
    Bounds, Description, FileInfo, Predicate, Result,
    table::{self, Snapshot},
};

use super::{
    columns::PartitionValue,
    deletes::DeleteIndex,
    history::{self, TimeTravel},
    locations::Locations,
    manifests::{self, Content, Entry},
    metadata::Metadata,
    part::Notes,
    pruning::Pruner,
    transform::Transform,
    types::{self, Field},
};

/// A snapshot whose manifests have been read.
pub(super) struct IcebergSnapshot {
    metadata: Metadata,
    id: Option<i64>,
    columns: Vec<Field>,
    schema: SchemaRef,
    files: Vec<LiveFile>,
    /// The number of rows in each data file, deleted ones included, by the path of its part.
    rows_by_path: HashMap<String, u64>,
}

/// A data file of the snapshot.
struct LiveFile {
    entry: Entry,
    part: FileInfo,
}

/// Where a table's metadata has come from. That limits the places in which it may name files.
pub(super) enum Origin<'a> {
    File(&'a str),
    /// A REST catalog on another machine, with its URL.
    RemoteCatalog(&'a str),
    LocalCatalog,
}

impl IcebergSnapshot {
    /// Reads the manifests of the snapshot that `time_travel` chooses.
    pub fn load(metadata: Metadata, origin: Origin, time_travel: &TimeTravel) -> Result<Self> {
        let chosen = time_travel.choose(&metadata)?;
        let columns = metadata.schema(chosen.schema_id)?.fields.clone();
        let schema = types::arrow_schema(&columns, &metadata.name_mapping()?)?;

        let mut files = Vec::new();
        if let Some(snapshot) = chosen.snapshot {
            let inline = snapshot.manifests.iter().flatten();
            let first_path = snapshot.manifest_list.iter().chain(inline).next();
            let locations = match (origin, first_path) {
                (Origin::File(path), Some(first)) => {
                    Locations::new(&metadata.location, path, first)?
                }
                (Origin::File(place) | Origin::RemoteCatalog(place), _) => {
                    Locations::as_they_are(place)
                }
                (Origin::LocalCatalog, _) => Locations::default(),
            };
            let entries = manifests::entries(&metadata, snapshot, &locations)?;
            files = live_files(&metadata, snapshot.snapshot_id, entries, &locations)?;
        }

        let rows = |file: &LiveFile| (file.part.path.clone(), file.entry.rows);
        Ok(Self {
            id: chosen.snapshot.map(|snapshot| snapshot.snapshot_id),
            rows_by_path: files.iter().map(rows).collect(),
            metadata,
            columns,
            schema,
            files,
        })
    }

    /// The least and the greatest value of a column, among the files that state them.
    fn bounds_of(&self, column: &Field) -> Bounds {
        let mut all = Bounds::default();
        let Some(column_type) = column.primitive() else {
            return all;
        };
        for file in &self.files {
            let Bounds { min, max, .. } = file.entry.bounds(column.id, column_type);
            if min.is_some() && (all.min.is_none() || min < all.min) {
                all.min = min;
            }
            if max > all.max {
                all.max = max;
            }
        }
        all
    }
}

/// The data files among `entries`, each with all that a task needs to read it.
fn live_files(
    metadata: &Metadata,
    snapshot_id: i64,
    entries: Vec<Entry>,
    locations: &Locations,
) -> Result<Vec<LiveFile>> {
    let (data, deletes): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| matches!(entry.content, Content::Data));
    let deletes = DeleteIndex::new(metadata, snapshot_id, &deletes, locations)?;

    let mut files = Vec::with_capacity(data.len());
    for entry in data {
        let notes = Notes {
            partition: identity_values(metadata, &entry)?,
            deletes: deletes.applying_to(&entry),
        };
        let part = table::file(&locations.resolve(&entry.path)?, entry.size, &notes)?;
        files.push(LiveFile { entry, part });
    }
    // Rows come in the order in which they were added, where the table tells it.
    files.sort_by_key(|file| file.entry.sequence_number);
    Ok(files)
}

/// The values that a file's partition gives to whole columns.
fn identity_values(metadata: &Metadata, file: &Entry) -> Result<Vec<PartitionValue>> {
    let spec = metadata.partition_spec(file.partition.spec_id)?;
    let mut values = Vec::new();
    for (field, value) in spec.fields.iter().zip(&file.partition.values) {
        if field.transform == Transform::Identity {
            values.push(PartitionValue {
                id: field.source_id,
                value: value.clone(),
            });
        }
    }
    Ok(values)
}

impl Snapshot for IcebergSnapshot {
    fn description(&self) -> Result<Description> {
        let mut description = Description::new(self.schema.clone());
        let bounds = self.columns.iter().map(|column| self.bounds_of(column));
        description.bounds = bounds.collect();

        let version = self.metadata.format_version.to_string();
        description.details.push(("format version".into(), version));
        if let Some(id) = self.id {
            description
                .details
                .push(("snapshot".into(), id.to_string()));
        }
        Ok(description)
    }

    fn parts(&self, predicate: Option<&Predicate>) -> Result<Vec<FileInfo>> {
        let mut pruners = HashMap::new();
        if let Some(predicate) = predicate {
            for spec in self.metadata.partition_specs() {
                let pruner = || Pruner::new(predicate, &self.columns, spec);
                pruners.entry(spec.spec_id).or_insert_with(pruner);
            }
        }
        let may_match = |file: &&LiveFile| {
            let pruner = pruners.get(&file.entry.partition.spec_id);
            pruner.is_none_or(|pruner| pruner.may_match(&file.entry))
        };
        let files = self.files.iter().filter(may_match);
        Ok(files.map(|file| file.part.clone()).collect())
    }

    fn rows_in(&self, parts: &[FileInfo]) -> Option<u64> {
        parts.iter().try_fold(0_u64, |total, part| {
            total.checked_add(*self.rows_by_path.get(&part.path)?)
        })
    }

    fn partition_columns(&self) -> Vec<String> {
        let is_in_all_specs = |column: &&Field| {
            self.metadata.partition_specs().iter().all(|spec| {
                spec.fields.iter().any(|field| {
                    field.source_id == column.id && field.transform == Transform::Identity
                })
            })
        };
        let columns = self.columns.iter().filter(is_in_all_specs);
        columns.map(|column| column.name.clone()).collect()
    }

    fn history(&self) -> Result<RecordBatch> {
        history::describe(&self.metadata)
    }
}
