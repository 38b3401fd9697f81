//! A snapshot's manifest list, and the manifests in it, which name its data files and delete files.

mod records;
mod statistics;

use std::sync::Arc;

use fatwood_formats::{Bounds, Error, Result, table::store};

use self::{records::Records, statistics::Statistics};
use super::{
    literal::Literal,
    locations::Locations,
    metadata::{Metadata, PartitionSpec, Snapshot, encrypted},
    types::Primitive,
};

/// The status of an entry that only records the removal of its file.
const DELETED: i64 = 2;

/// A file that is part of a snapshot.
pub(super) struct Entry {
    pub content: Content,
    /// The path as it was written, by which position deletes name a data file.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// The data sequence number, which orders the file among the table's changes.
    pub sequence_number: i64,
    pub partition: Partition,
    statistics: Arc<Statistics>,
    /// The file's row in `statistics`.
    row: usize,
}

/// What a file holds.
pub(super) enum Content {
    Data,
    /// The positions of deleted rows, in the one data file that is named or else in several.
    PositionDeletes {
        data_file: Option<String>,
    },
    /// The values that deleted rows have in the fields with these ids, which are in ascending order.
    EqualityDeletes {
        ids: Vec<i32>,
    },
}

/// The partition that a file belongs to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Partition {
    pub spec_id: i32,
    /// A value for each field of the spec.
    pub values: Vec<Option<Literal>>,
}

/// An entry of a manifest list.
struct Manifest {
    path: String,
    /// How many entries it has at least.
    min_entries: usize,
    spec_id: i32,
    /// The sequence number of the entries that have none of their own.
    sequence_number: i64,
}

impl Entry {
    /// What the manifest says of the values of the field `id`, which is in no list or map.
    pub fn bounds(&self, id: i32, field_type: Primitive) -> Bounds {
        let mut bounds = self.statistics.bounds(self.row, id, field_type);
        bounds.rows = Some(self.rows);
        bounds
    }
}

/// The files of `snapshot`.
pub(super) fn entries(
    metadata: &Metadata,
    snapshot: &Snapshot,
    locations: &Locations,
) -> Result<Vec<Entry>> {
    let manifests = manifests(metadata, snapshot, locations)?;
    let Some(first) = manifests.first() else {
        return Ok(Vec::new());
    };
    let entries = store::in_parallel(&manifests, &first.path, |manifest| {
        read_manifest(metadata, manifest).map_err(|error| error.in_file(&manifest.path))
    })?;
    Ok(entries.into_iter().flatten().collect())
}

fn manifests(
    metadata: &Metadata,
    snapshot: &Snapshot,
    locations: &Locations,
) -> Result<Vec<Manifest>> {
    if let Some(list) = &snapshot.manifest_list {
        let path = locations.resolve(list)?;
        return read_list(&path, locations).map_err(|error| error.in_file(path));
    }
    let Some(paths) = &snapshot.manifests else {
        return Err(Error::malformed("the snapshot has no manifest list"));
    };
    let [spec] = metadata.partition_specs() else {
        return Err(Error::refused(
            "a snapshot without a manifest list is not supported in a table with several partition specs",
        ));
    };
    let manifest = |path: &String| {
        Ok(Manifest {
            path: locations.resolve(path)?,
            min_entries: 0,
            spec_id: spec.spec_id,
            sequence_number: 0,
        })
    };
    paths.iter().map(manifest).collect()
}

fn read_list(path: &str, locations: &Locations) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for records in Records::read(path)? {
        for row in 0..records.len() {
            check_not_encrypted(&records, row)?;
            manifests.push(Manifest {
                path: locations.resolve(&records.required_text("manifest_path", row)?)?,
                min_entries: stated_entries(&records, row)?,
                spec_id: records.required_integer("partition_spec_id", row)?,
                sequence_number: records.integer("sequence_number", row)?.unwrap_or(0),
            });
        }
    }
    Ok(manifests)
}

/// How many live files a manifest list counts in one of its manifests. Version 1 need not count them.
fn stated_entries(list: &Records, row: usize) -> Result<usize> {
    let mut total = 0_usize;
    for status in ["added", "existing"] {
        let count: Option<usize> = list.integer(&format!("{status}_files_count"), row)?;
        let by_old_name = list.integer(&format!("{status}_data_files_count"), row)?;
        total = total.saturating_add(count.or(by_old_name).unwrap_or(0));
    }
    Ok(total)
}

fn read_manifest(metadata: &Metadata, manifest: &Manifest) -> Result<Vec<Entry>> {
    let spec = metadata.partition_spec(manifest.spec_id)?;
    let value_types = partition_types(metadata, spec);
    let batches = Records::read(&manifest.path)?;
    // An Avro file that has lost its last blocks is still valid.
    if batches.iter().map(Records::len).sum::<usize>() < manifest.min_entries {
        return Err(Error::malformed(
            "the manifest has fewer entries than its manifest list says",
        ));
    }

    let mut entries = Vec::new();
    for records in batches {
        let files = records.nested("data_file")?;
        let statistics = Arc::new(Statistics::new(&files));
        for row in 0..records.len() {
            if records.required_integer::<i64>("status", row)? == DELETED {
                continue;
            }
            let path = files.required_text("file_path", row)?;
            check_readable(&files, row).map_err(|error| error.in_file(&path))?;
            let sequence_number = records.integer("sequence_number", row)?;
            entries.push(Entry {
                content: content(&files, row)?,
                path,
                size: files.required_integer("file_size_in_bytes", row)?,
                rows: files.required_integer("record_count", row)?,
                sequence_number: sequence_number.unwrap_or(manifest.sequence_number),
                partition: Partition {
                    spec_id: spec.spec_id,
                    values: partition_values(&files, row, &value_types)?,
                },
                statistics: statistics.clone(),
                row,
            });
        }
    }
    Ok(entries)
}

/// The type of each value of a partition, where that is known.
fn partition_types(metadata: &Metadata, spec: &PartitionSpec) -> Vec<Option<Primitive>> {
    let mut types = Vec::new();
    for field in &spec.fields {
        let column = metadata.column_with(field.source_id);
        let source = column.and_then(|column| column.innermost_primitive());
        types.push(source.map(|source| field.transform.result_type(source)));
    }
    types
}

/// The values of a file's partition. They are taken by position, since their names may have changed.
fn partition_values(
    files: &Records,
    row: usize,
    types: &[Option<Primitive>],
) -> Result<Vec<Option<Literal>>> {
    if types.is_empty() {
        return Ok(Vec::new());
    }
    let stored = files.nested("partition")?.values(row)?;
    if stored.len() != types.len() {
        return Err(Error::malformed(
            "its partitions do not have the fields of their partition spec",
        ));
    }
    let normalized = |(value, of_type): (Option<Literal>, &Option<Primitive>)| match of_type {
        Some(of_type) => value.map(|value| value.normalized(*of_type)),
        None => value,
    };
    Ok(stored.into_iter().zip(types).map(normalized).collect())
}

fn content(files: &Records, row: usize) -> Result<Content> {
    match files.integer::<i64>("content", row)?.unwrap_or(0) {
        0 => Ok(Content::Data),
        1 => Ok(Content::PositionDeletes {
            data_file: files.text("referenced_data_file", row)?,
        }),
        2 => {
            let mut ids = files.integers("equality_ids", row)?;
            ids.sort_unstable();
            ids.dedup();
            if ids.is_empty() {
                return Err(Error::malformed("an equality delete file names no column"));
            }
            Ok(Content::EqualityDeletes { ids })
        }
        other => Err(Error::refused(format!(
            "it names a file with content of the kind {other}, which is not supported"
        ))),
    }
}

fn check_readable(files: &Records, row: usize) -> Result<()> {
    check_not_encrypted(files, row)?;
    let format = files.required_text("file_format", row)?.to_uppercase();
    match format.as_str() {
        "PARQUET" => Ok(()),
        "PUFFIN" => Err(Error::refused(
            "Iceberg's deletion vectors are not supported",
        )),
        _ => Err(Error::refused(format!(
            "{format} files in an Iceberg table are not supported; Parquet files are"
        ))),
    }
}

fn check_not_encrypted(records: &Records, row: usize) -> Result<()> {
    match records.value("key_metadata", row)? {
        Some(Literal::Bytes(key)) if !key.is_empty() => Err(encrypted()),
        _ => Ok(()),
    }
}
