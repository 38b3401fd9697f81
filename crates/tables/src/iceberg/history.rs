//! A table's snapshots: choosing one by id, name or time, and listing them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::{
    array::{
        ArrayRef, BooleanArray, Int64Array, MapBuilder, RecordBatch, StringViewArray,
        StringViewBuilder, TimestampMicrosecondArray,
    },
    compute::kernels::cast_utils::string_to_datetime,
    datatypes::DataType,
};
use chrono::{DateTime, Utc};
use fatwood_formats::{
    Error, Result,
    schema::{convert, map_of},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metadata::{Metadata, Snapshot};

/// The options that choose a snapshot.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct TimeTravel {
    /// Read the snapshot with this id, or the branch or tag of this name
    #[serde(rename = "versionAsOf")]
    version_as_of: Option<String>,
    /// Read the table as it was at this time, which is in UTC unless it has an offset
    #[serde(rename = "timestampAsOf")]
    timestamp_as_of: Option<String>,
    /// Read the snapshot with this id
    #[serde(rename = "snapshot-id")]
    snapshot_id: Option<i64>,
    /// Read the table as it was so many milliseconds after 1970
    #[serde(rename = "as-of-timestamp")]
    as_of_timestamp: Option<i64>,
    /// Read this branch
    branch: Option<String>,
    /// Read this tag
    tag: Option<String>,
}

/// What is read of a table.
pub(super) struct Chosen<'a> {
    /// `None` for a table that has never had rows.
    pub snapshot: Option<&'a Snapshot>,
    /// `None` stands for the current schema.
    pub schema_id: Option<i32>,
}

impl TimeTravel {
    /// The snapshot that the options ask for, or else the current one.
    pub fn choose<'a>(&self, metadata: &'a Metadata) -> Result<Chosen<'a>> {
        let mut choices = Vec::new();
        if let Some(version) = &self.version_as_of {
            choices.push(match version.trim().parse() {
                Ok(id) => {
                    by_id(metadata, id).or_else(|error| by_name(metadata, version).or(Err(error)))
                }
                Err(_) => by_name(metadata, version),
            });
        }
        if let Some(text) = &self.timestamp_as_of {
            choices.push(by_time(metadata, parse_time(text)?));
        }
        choices.extend(self.snapshot_id.map(|id| by_id(metadata, id)));
        choices.extend(self.as_of_timestamp.map(|millis| by_time(metadata, millis)));
        for name in self.branch.iter().chain(&self.tag) {
            choices.push(by_name(metadata, name));
        }

        if choices.len() > 1 {
            return Err(Error::refused(
                "give only one of a snapshot's id, a time, a branch and a tag",
            ));
        }
        choices.pop().unwrap_or_else(|| current(metadata))
    }
}

fn current(metadata: &Metadata) -> Result<Chosen<'_>> {
    let snapshot = match metadata.current_snapshot_id() {
        Some(id) => by_id(metadata, id)?.snapshot,
        None => None,
    };
    Ok(Chosen {
        snapshot,
        schema_id: None,
    })
}

fn by_id(metadata: &Metadata, id: i64) -> Result<Chosen<'_>> {
    let mut snapshots = metadata.snapshots.iter();
    let Some(snapshot) = snapshots.find(|snapshot| snapshot.snapshot_id == id) else {
        return Err(Error::refused(format!(
            "the table has no snapshot {id}, or it has expired; DESCRIBE HISTORY lists the snapshots"
        )));
    };
    Ok(Chosen {
        snapshot: Some(snapshot),
        schema_id: snapshot.schema_id,
    })
}

/// The snapshot of a branch or a tag. All branches share the table's current schema.
fn by_name<'a>(metadata: &'a Metadata, name: &str) -> Result<Chosen<'a>> {
    if name == "main" {
        return current(metadata);
    }
    let Some(reference) = metadata.refs.get(name) else {
        let others = metadata.refs.keys().filter(|name| *name != "main");
        let known = String::from_iter(others.map(|name| format!(", {name}")));
        return Err(Error::refused(format!(
            "the table has no branch or tag '{name}'; it has main{known}"
        )));
    };
    let mut chosen = by_id(metadata, reference.snapshot_id)?;
    if reference.kind == "branch" {
        chosen.schema_id = None;
    }
    Ok(chosen)
}

/// The snapshot that was current at a time. After a rollback, that is not the newest one before it.
fn by_time(metadata: &Metadata, millis: i64) -> Result<Chosen<'_>> {
    let log = &metadata.snapshot_log;
    if let Some(entry) = log.iter().rfind(|entry| entry.timestamp_ms <= millis) {
        return by_id(metadata, entry.snapshot_id);
    }
    let start = match log.first() {
        Some(first) => format!("its history starts at {}", shown_time(first.timestamp_ms)),
        None => "it has no history".to_owned(),
    };
    let time = shown_time(millis);
    Err(Error::refused(format!(
        "the table has no snapshot as of {time}; {start}"
    )))
}

/// The milliseconds since 1970 of a date or a timestamp.
fn parse_time(text: &str) -> Result<i64> {
    let time = string_to_datetime(&Utc, text.trim()).map_err(|_| {
        Error::refused(format!(
            "option timestampAsOf={text} is invalid: give a time such as 2024-05-01 12:30:00"
        ))
    })?;
    Ok(time.timestamp_millis())
}

fn shown_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis).map_or(millis.to_string(), |time| time.to_string())
}

/// A row for each snapshot, with the newest first.
pub(super) fn describe(metadata: &Metadata) -> Result<RecordBatch> {
    let mut snapshots = Vec::from_iter(&metadata.snapshots);
    snapshots.sort_by_key(|snapshot| snapshot.timestamp_ms);
    snapshots.reverse();
    let each = || snapshots.iter();

    let ancestors = current_ancestors(metadata);
    let ids = Int64Array::from_iter_values(each().map(|snapshot| snapshot.snapshot_id));
    let micros = each().map(|snapshot| snapshot.timestamp_ms.saturating_mul(1000));
    let times = TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC");
    let operations = each().map(|snapshot| snapshot.summary.get("operation")?.as_str());
    let operations = StringViewArray::from_iter(operations);
    let parents = Int64Array::from_iter(each().map(|snapshot| snapshot.parent_snapshot_id));
    let is_ancestor = each().map(|snapshot| Some(ancestors.contains(&snapshot.snapshot_id)));
    let is_ancestor = BooleanArray::from_iter(is_ancestor);

    let columns: [(&str, ArrayRef); 6] = [
        ("version", Arc::new(ids)),
        ("timestamp", Arc::new(times)),
        ("operation", Arc::new(operations)),
        ("parent_version", Arc::new(parents)),
        ("is_current_ancestor", Arc::new(is_ancestor)),
        ("summary", summaries(&snapshots)?),
    ];
    let nullable = columns.map(|(name, values)| (name, values, true));
    Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
}

/// The ids of the current snapshot and of those that it was made from.
fn current_ancestors(metadata: &Metadata) -> HashSet<i64> {
    let with_parent = |snapshot: &Snapshot| (snapshot.snapshot_id, snapshot.parent_snapshot_id);
    let parents: HashMap<_, _> = metadata.snapshots.iter().map(with_parent).collect();
    let mut ancestors = HashSet::new();
    let mut next = metadata.current_snapshot_id();
    while let Some(id) = next
        && ancestors.insert(id)
    {
        next = parents.get(&id).copied().flatten();
    }
    ancestors
}

/// A map for each snapshot, of what its writer has noted.
fn summaries(snapshots: &[&Snapshot]) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringViewBuilder::new(), StringViewBuilder::new());
    for snapshot in snapshots {
        for (key, value) in &snapshot.summary {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            maps.keys().append_value(key);
            maps.values().append_value(text);
        }
        maps.append(true)?;
    }
    let maps: ArrayRef = Arc::new(maps.finish());
    convert(&maps, &map_of(DataType::Utf8View, DataType::Utf8View))
}
