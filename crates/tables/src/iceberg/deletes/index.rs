//! Which delete files apply to which data files.

use std::collections::{BTreeMap, HashMap};

use fatwood_formats::{Bounds, Error, Result, Value};

use super::{DeleteFile, Deletes, equality::EqualityDeletes};
use crate::{
    data_file::Identity,
    iceberg::{
        locations::Locations,
        manifests::{Content, Entry, Partition},
        metadata::Metadata,
        types::{self, Field, Primitive},
    },
};

/// The field id of the column `file_path` of position delete files.
const FILE_PATH_ID: i32 = 2_147_483_546;

/// The delete files of a snapshot, by the data files that they may apply to.
pub(in crate::iceberg) struct DeleteIndex<'a> {
    snapshot_id: i64,
    by_scope: HashMap<Scope<'a>, Vec<Indexed<'a>>>,
    /// The keys of the equality deletes, by their field ids.
    keys: HashMap<&'a [i32], Key>,
}

/// The data files that a delete file may apply to.
#[derive(PartialEq, Eq, Hash)]
enum Scope<'a> {
    File(String),
    Partition(&'a Partition),
    Table,
}

/// A delete file.
struct Indexed<'a> {
    entry: &'a Entry,
    file: DeleteFile,
    /// The bounds of the paths in a position delete file, or of each field of an equality delete's key.
    bounds: Vec<Bounds>,
}

/// The fields that some equality deletes compare.
struct Key {
    ids: Vec<i32>,
    columns: Vec<Field>,
    identities: Vec<Identity>,
}

impl<'a> DeleteIndex<'a> {
    pub fn new(
        metadata: &Metadata,
        snapshot_id: i64,
        entries: &'a [Entry],
        locations: &Locations,
    ) -> Result<Self> {
        let mut by_scope: HashMap<_, Vec<_>> = HashMap::new();
        let mut keys = HashMap::new();
        for entry in entries {
            let mut scope = Scope::Partition(&entry.partition);
            let bounds = match &entry.content {
                Content::Data => continue,
                Content::PositionDeletes { data_file } => {
                    let paths = entry.bounds(FILE_PATH_ID, Primitive::String);
                    if let Some(path) = data_file.as_ref().or(only_text(&paths)) {
                        scope = Scope::File(path.clone());
                    }
                    vec![paths]
                }
                Content::EqualityDeletes { ids } => {
                    let spec = metadata.partition_spec(entry.partition.spec_id)?;
                    if spec.is_unpartitioned() {
                        scope = Scope::Table;
                    }
                    if !keys.contains_key(&**ids) {
                        keys.insert(&**ids, Key::new(metadata, ids)?);
                    }
                    keys[&**ids].bounds_in(entry)
                }
            };
            let file = DeleteFile {
                path: locations.resolve(&entry.path)?,
                size: entry.size,
                rows: entry.rows,
            };
            by_scope.entry(scope).or_default().push(Indexed {
                entry,
                file,
                bounds,
            });
        }
        Ok(Self {
            snapshot_id,
            by_scope,
            keys,
        })
    }

    /// The deletes that may remove rows from the file `data`, if there are any.
    pub fn applying_to(&self, data: &Entry) -> Option<Deletes> {
        let scopes = [
            Scope::File(data.path.clone()),
            Scope::Partition(&data.partition),
            Scope::Table,
        ];
        let path = Some(Value::Text(data.path.clone()));
        let path = Bounds::between(path.clone(), path);

        let mut by_position = Vec::new();
        let mut by_key: BTreeMap<&[i32], Vec<&Indexed>> = BTreeMap::new();
        for deletes in scopes
            .iter()
            .filter_map(|scope| self.by_scope.get(scope))
            .flatten()
        {
            let sequence_number = deletes.entry.sequence_number;
            match &deletes.entry.content {
                // A commit may delete by position from a file that it adds.
                Content::PositionDeletes { .. }
                    if data.sequence_number <= sequence_number
                        && !are_apart(&path, &deletes.bounds[0]) =>
                {
                    by_position.push(deletes.file.clone());
                }
                // An upsert deletes a key and adds its new row in one commit.
                Content::EqualityDeletes { ids } if data.sequence_number < sequence_number => {
                    by_key.entry(ids).or_default().push(deletes);
                }
                _ => {}
            }
        }

        let by_equality: Vec<_> = by_key
            .into_iter()
            .filter_map(|(ids, candidates)| self.keys[ids].deletes_from(data, &candidates))
            .collect();
        if by_position.is_empty() && by_equality.is_empty() {
            return None;
        }
        Some(Deletes {
            snapshot_id: self.snapshot_id,
            data_file: data.path.clone(),
            by_position,
            by_equality,
        })
    }
}

impl Key {
    fn new(metadata: &Metadata, ids: &[i32]) -> Result<Self> {
        let mut columns = Vec::new();
        for &id in ids {
            let mut column = metadata.column_with(id).ok_or_else(|| {
                Error::malformed(format!(
                    "an equality delete compares the field {id}, which no schema of the table has"
                ))
            })?;
            // Two fields may be in one struct, and a dropped column's name may have been given to another.
            column.name = format!("field {id}");
            columns.push(column);
        }
        Ok(Self {
            ids: ids.to_vec(),
            identities: types::identities(&columns, &metadata.name_mapping()?),
            columns,
        })
    }

    /// The bounds of each of the key's fields in `file`.
    fn bounds_in(&self, file: &Entry) -> Vec<Bounds> {
        let bounds = |(&id, column): (&i32, &Field)| match column.primitive() {
            // Bounds leave NaN out, and writers disagree on how to count the nulls in a struct.
            Some(Primitive::Float | Primitive::Double) | None => Bounds::default(),
            Some(field_type) => file.bounds(id, field_type),
        };
        self.ids.iter().zip(&self.columns).map(bounds).collect()
    }

    /// Those of `candidates` whose keys may occur in the file `data`.
    fn deletes_from(&self, data: &Entry, candidates: &[&Indexed]) -> Option<EqualityDeletes> {
        let in_data = self.bounds_in(data);
        let may_share_value = |(a, b): (&Bounds, &Bounds)| {
            let may_share_null = a.nulls != Some(0) && b.nulls != Some(0);
            may_share_null || !are_apart(a, b)
        };
        let files: Vec<DeleteFile> = candidates
            .iter()
            .filter(|deletes| in_data.iter().zip(&deletes.bounds).all(may_share_value))
            .map(|deletes| deletes.file.clone())
            .collect();
        (!files.is_empty()).then(|| EqualityDeletes {
            columns: self.columns.clone(),
            identities: self.identities.clone(),
            files,
        })
    }
}

/// The text that is both the least and the greatest value.
fn only_text(bounds: &Bounds) -> Option<&String> {
    match &bounds.min {
        Some(Value::Text(text)) if bounds.min == bounds.max => Some(text),
        _ => None,
    }
}

/// Whether it is known that no value lies within both bounds.
fn are_apart(a: &Bounds, b: &Bounds) -> bool {
    let is_below = |low: &Bounds, high: &Bounds| match (&low.max, &high.min) {
        (Some(max), Some(min)) => max < min,
        _ => false,
    };
    is_below(a, b) || is_below(b, a)
}
