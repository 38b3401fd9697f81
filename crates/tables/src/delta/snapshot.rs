//! One version of a table: its columns and its files.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema, SchemaRef},
};
use delta_kernel::{SnapshotRef, actions::deletion_vector::DeletionVectorDescriptor};
use fatwood_formats::{
    Bounds, Description, Error, FileInfo, Predicate, Result, Value,
    table::{self, Snapshot, Version, store},
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    actions::{Add, DeletionVector, Metadata, PartitionValues, Protocol, recast},
    engine::{Stores, from_kernel, path_of},
    features, history,
    log::{Log, parse_rows},
    schema::{self, Column, Mapping},
    statistics::{self, Statistics},
    values,
};
use crate::data_file::{self, DataFile};

/// The bounds of the whole table, which serve only estimates, come from at most so many files.
const FILES_FOR_ESTIMATES: usize = 256;

pub(super) struct DeltaSnapshot {
    pub log: Log,
    pub state: SnapshotRef,
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub columns: Vec<Column>,
    pub mapping: Mapping,
    /// The `columns` as a query has them.
    schema: SchemaRef,
    /// The position of each column, by its name in lower case.
    positions: HashMap<String, usize>,
    /// Whether no older version was asked for.
    is_latest: bool,
    /// An append needs none of these, so they are listed when they are first asked for.
    files: OnceLock<Result<Files>>,
}

/// The files of a snapshot, with the oldest first.
struct Files {
    all: Vec<File>,
    /// The position of each in `all`.
    positions: HashMap<FileInfo, usize>,
}

pub(super) struct File {
    pub add: Add,
    pub part: FileInfo,
    /// The rows that are not deleted, if the statistics tell.
    rows: Option<u64>,
}

/// What a task must know of a file.
#[derive(Serialize, Deserialize)]
pub(super) struct PartNotes {
    /// The name in the table and the value of each partition column.
    partition: Vec<(String, Option<String>)>,
    /// The table's folder, and the file's deletion vector.
    deleted: Option<(Url, DeletionVector)>,
}

/// A file as the kernel's scan gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanRow {
    path: String,
    size: u64,
    modification_time: Option<i64>,
    stats: Option<String>,
    deletion_vector: Option<DeletionVector>,
    file_constant_values: Constants,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constants {
    partition_values: Option<PartitionValues>,
}

impl DeltaSnapshot {
    /// The table at `version`, or else at its latest. `None` if there is no table.
    pub fn load(log: &Log, version: Option<u64>) -> Result<Option<Self>> {
        let Some(state) = log.state(version)? else {
            return Ok(None);
        };
        let protocol: Protocol = recast(state.table_configuration().protocol())?;
        let metadata: Metadata = recast(state.table_configuration().metadata())?;
        features::check_readable(&protocol)?;

        let columns = schema::parse(&metadata.schema_string)?;
        let mapping = features::mapping(&protocol, &metadata)?;
        let fields = columns
            .iter()
            .map(|column| Ok(column.declared_field()?.with_nullable(true)));
        let fields = fields.collect::<Result<_>>()?;
        let identities = Vec::from_iter(columns.iter().map(|column| column.identity(mapping)));
        Ok(Some(Self {
            log: log.clone(),
            state,
            protocol,
            metadata,
            schema: data_file::schema(fields, &identities)?,
            positions: columns
                .iter()
                .map(|column| column.name.to_lowercase())
                .zip(0..)
                .collect(),
            columns,
            mapping,
            is_latest: version.is_none(),
            files: OnceLock::new(),
        }))
    }

    pub fn files(&self) -> Result<&[File]> {
        Ok(&self.listed()?.all)
    }

    /// The file that is this part.
    pub fn file(&self, part: &FileInfo) -> Result<&File> {
        let Files { all, positions } = self.listed()?;
        let position = positions.get(part);
        Ok(&all[*position.ok_or_else(|| Error::refused("the file is not in this version"))?])
    }

    fn listed(&self) -> Result<&Files> {
        let files = self.files.get_or_init(|| self.list());
        files.as_ref().map_err(Clone::clone)
    }

    fn list(&self) -> Result<Files> {
        let scan = self.state.clone().scan_builder().without_row_transforms();
        let scan = scan.build().map_err(from_kernel)?;
        let mut all = Vec::new();
        for batch in scan.scan_metadata(&Stores).map_err(from_kernel)? {
            for row in parse_rows(batch.map_err(from_kernel)?.scan_files)? {
                all.push(self.file_of(row)?);
            }
        }
        all.sort_by(|File { add: a, .. }, File { add: b, .. }| {
            (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path))
        });
        let positions = all.iter().map(|file| file.part.clone()).zip(0..).collect();
        Ok(Files { all, positions })
    }

    fn file_of(&self, row: ScanRow) -> Result<File> {
        let add = Add {
            path: row.path,
            partition_values: row
                .file_constant_values
                .partition_values
                .unwrap_or_default(),
            size: row.size,
            modification_time: row.modification_time.unwrap_or_default(),
            data_change: true,
            stats: row.stats,
            deletion_vector: row.deletion_vector,
        };
        let value = |(column, _): (&Column, &Field)| {
            let text = self.partition_text(&add, column);
            (column.name.clone(), text.map(str::to_owned))
        };
        let vector = add.deletion_vector.clone();
        let deleted_rows = vector.as_ref().map_or(0, |vector| vector.cardinality);
        let notes = PartNotes {
            partition: self.keys().map(value).collect(),
            deleted: vector.map(|vector| (self.log.root.clone(), vector)),
        };
        let rows = add.stats.as_deref().and_then(statistics::rows);
        Ok(File {
            part: table::file(&self.log.resolve(&add.path)?, add.size, &notes)?,
            rows: rows.map(|rows| rows.saturating_sub(deleted_rows)),
            add,
        })
    }

    /// The column that has this name in any case, with its field.
    fn column(&self, name: &str) -> Option<(&Column, &Field)> {
        let position = *self.positions.get(&name.to_lowercase())?;
        Some((&self.columns[position], self.schema.field(position)))
    }

    /// The partition columns.
    fn keys(&self) -> impl Iterator<Item = (&Column, &Field)> {
        let names = self.metadata.partition_columns.iter();
        names.filter_map(|name| self.column(name))
    }

    fn partition_text<'a>(&self, add: &'a Add, column: &Column) -> Option<&'a str> {
        let name = column.stored_name(self.mapping);
        let mut values = add.partition_values.iter();
        let (_, text) = values.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        text.as_deref()
    }

    /// A file's partition values, in one fixed spelling.
    pub fn partition_of(&self, add: &Add) -> Result<Vec<Option<String>>> {
        let spelled = |(column, field)| {
            values::spell(&values::parse(field, self.partition_text(add, column))?)
        };
        self.keys().map(spelled).collect()
    }

    /// False only if no row of a file can pass `predicate`.
    pub fn may_match(&self, add: &Add, predicate: Option<&Predicate>) -> bool {
        let statistics = OnceLock::new();
        predicate.is_none_or(|predicate| {
            predicate.may_match(&|column| self.bounds(add, &statistics, column))
        })
    }

    /// What the log says of one column in one file. `statistics` keeps the file's, once they are parsed.
    fn bounds(&self, add: &Add, statistics: &OnceLock<Statistics>, name: &str) -> Bounds {
        if let Some((column, field)) = self.keys().find(|(column, _)| column.name == name) {
            let Ok(value) = values::parse(field, self.partition_text(add, column)) else {
                return Bounds::default();
            };
            let only = Value::from_array(&value, 0);
            let mut bounds = Bounds::between(only.clone(), only);
            bounds.nulls = Some(value.null_count() as u64);
            bounds.rows = Some(1);
            return bounds;
        }

        match self.column(name) {
            // The bounds of an older file are rounded as its own type was.
            Some((column, field))
                if field.data_type().is_integer() || !features::is_widened(column) =>
            {
                statistics
                    .get_or_init(|| Statistics::parse(add.stats.as_deref()))
                    .bounds(column.stored_name(self.mapping), field.data_type())
            }
            _ => Bounds::default(),
        }
    }

    /// The least and the greatest value of each column, in files from all over the table.
    fn estimated_bounds(&self) -> Result<Vec<Bounds>> {
        let files = self.files()?;
        let step = files.len().div_ceil(FILES_FOR_ESTIMATES).max(1);
        let mut all = vec![Bounds::default(); self.columns.len()];
        for File { add, .. } in files.iter().step_by(step).chain(files.last()) {
            let statistics = OnceLock::new();
            for (column, whole) in self.columns.iter().zip(&mut all) {
                let Bounds { min, max, .. } = self.bounds(add, &statistics, &column.name);
                if min.is_some() && (whole.min.is_none() || min < whole.min) {
                    whole.min = min;
                }
                if max > whole.max {
                    whole.max = max;
                }
            }
        }
        Ok(all)
    }
}

impl Snapshot for DeltaSnapshot {
    fn description(&self) -> Result<Description> {
        let mut description = Description::new(self.schema.clone());
        description.bounds = self.estimated_bounds()?;
        description.details = vec![("version".into(), self.state.version().to_string())];
        Ok(description)
    }

    fn parts(&self, predicate: Option<&Predicate>) -> Result<Vec<FileInfo>> {
        let files = self.files()?.iter();
        let wanted = files.filter(|file| self.may_match(&file.add, predicate));
        Ok(wanted.map(|file| file.part.clone()).collect())
    }

    fn rows_in(&self, parts: &[FileInfo]) -> Option<u64> {
        parts.iter().map(|part| self.file(part).ok()?.rows).sum()
    }

    fn partition_columns(&self) -> Vec<String> {
        self.keys().map(|(column, _)| column.name.clone()).collect()
    }

    fn latest_version(&self) -> Option<Version> {
        self.is_latest.then(|| Version {
            table: self.log.folder(),
            number: self.state.version(),
        })
    }

    fn history(&self) -> Result<RecordBatch> {
        history::of(&self.log, self.state.version())
    }
}

impl PartNotes {
    /// The file's constants and its deleted rows, in a table with these columns.
    pub fn data_file(&self, table: &Schema) -> Result<DataFile> {
        let mut file = DataFile::default();
        for (name, text) in &self.partition {
            let value = values::parse(table.field_with_name(name)?, text.as_deref())?;
            file.constants.insert(name.clone(), value);
        }

        if let Some((root, vector)) = &self.deleted {
            let descriptor: DeletionVectorDescriptor = recast(vector)?;
            if let Some(url) = descriptor.absolute_path(root).map_err(from_kernel)? {
                store::check_reach(&path_of(root), &path_of(&url))?;
            }
            let deleted = descriptor
                .read(Arc::new(Stores), root)
                .map_err(from_kernel)?;
            if deleted.len() != vector.cardinality {
                return Err(Error::malformed(
                    "its deletion vector has another number of rows than the log says",
                ));
            }
            file.deleted = Some(Arc::new(deleted));
        }
        Ok(file)
    }
}
