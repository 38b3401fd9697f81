//! One task's parts of an output folder: one for each partition folder in which it has rows.
//!
//! An open part costs memory, so only one is open at a time. The rows of other folders wait, and
//! when too many do, the folder with the most takes its turn.

use std::collections::BTreeMap;

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::{DataType, SchemaRef},
    error::ArrowError,
    row::{RowConverter, SortField},
};
use fatwood_core::{Result, internal::Task};
use fatwood_formats::{
    internal::{AnyOutput, Part, PartWriter, folder_name},
    schema::{WRITTEN_TYPES, to_text},
};
use serde::{Deserialize, Serialize};

use crate::{error::Translate, run::logical_size};

/// What a waiting batch costs beside its values, for each of its columns.
const ARRAY_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Folders {
    parts: PartWriter,
    format: AnyOutput,
    /// The positions of the columns that become folders, and of the others.
    keys: Vec<usize>,
    stored: Vec<usize>,
    schema: SchemaRef,
}

/// Batches by their folder.
#[derive(Default)]
struct Waiting {
    folders: BTreeMap<String, (usize, Vec<RecordBatch>)>,
    bytes: usize,
}

impl Folders {
    pub fn new(
        parts: PartWriter,
        format: AnyOutput,
        schema: &SchemaRef,
        keys: &[String],
    ) -> Result<Self> {
        let position = |key: &String| {
            schema
                .fields()
                .iter()
                .position(|field| field.name().to_lowercase() == key.to_lowercase())
        };
        let keys: Vec<usize> = keys.iter().filter_map(position).collect();
        let stored: Vec<usize> = (0..schema.fields().len())
            .filter(|column| !keys.contains(column))
            .collect();
        let mut in_files = schema.project(&stored).computed()?;
        if format.is_parquet() && !keys.is_empty() {
            let types = to_text(keys.iter().map(|&key| schema.field(key)));
            in_files = in_files.with_metadata([(WRITTEN_TYPES.to_owned(), types)]);
        }
        Ok(Self {
            parts,
            format,
            schema: in_files.into(),
            keys,
            stored,
        })
    }

    /// The types of the columns that become folders. `schema` is the one that it was made with.
    pub fn partition_types(&self, schema: &SchemaRef) -> Vec<DataType> {
        self.keys
            .iter()
            .map(|&key| schema.field(key).data_type().clone())
            .collect()
    }

    pub fn write(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        task: &Task,
    ) -> Result<Vec<Part>> {
        let budget = &task.resources().budget;
        let most_bytes = (budget.task_share() / 4).clamp(1 << 20, 256 << 20);
        let mut reservation = budget.working();
        let mut pieces = batches
            .flat_map(|batch| match batch.and_then(|batch| self.split(&batch)) {
                Ok(pieces) => pieces.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
            .peekable();
        let mut waiting = Waiting::default();
        let mut parts = Vec::new();
        pieces
            .next()
            .transpose()?
            .into_iter()
            .for_each(|first| waiting.push(first));
        while let Some((open, earlier)) = waiting.pop(pieces.peek().is_some()) {
            let sink = self.parts.open(task.partition(), &open)?;
            parts.push(
                sink.fill(&self.format, self.schema.clone(), |writer| -> Result<()> {
                    earlier
                        .into_iter()
                        .try_for_each(|batch| writer.write(&batch))?;
                    while waiting.bytes < most_bytes
                        && let Some((folder, batch)) = pieces.next().transpose()?
                    {
                        if folder == open {
                            writer.write(&batch)?
                        } else {
                            waiting.push((folder, batch))
                        }
                        reservation.grow(waiting.bytes.saturating_sub(reservation.bytes()));
                    }
                    task.check_cancelled()
                })?,
            );
        }
        Ok(parts)
    }

    /// The stored columns of the rows of each folder.
    fn split(&self, batch: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        let stored = batch.project(&self.stored).computed()?;
        if self.keys.is_empty() {
            return Ok(Vec::from_iter(
                (batch.num_rows() > 0).then(|| (String::new(), stored)),
            ));
        }
        let keys: Vec<ArrayRef> = self
            .keys
            .iter()
            .map(|&key| batch.column(key).clone())
            .collect();
        let piece = |rows: Vec<u32>| {
            let folder = self.folder(batch, rows[0] as usize)?;
            let is_all = rows.len() == batch.num_rows();
            Ok((
                folder,
                if is_all {
                    stored.clone()
                } else {
                    take_record_batch(&stored, &UInt32Array::from(rows)).computed()?
                },
            ))
        };
        groups(&keys).computed()?.into_iter().map(piece).collect()
    }

    fn folder(&self, batch: &RecordBatch, row: usize) -> Result<String> {
        let name = |&key: &usize| {
            Ok(folder_name(
                batch.schema_ref().field(key).name(),
                batch.column(key),
                row,
            )?)
        };
        Ok(self
            .keys
            .iter()
            .map(name)
            .collect::<Result<Vec<_>>>()?
            .join("/"))
    }
}

/// The positions of the rows that agree on `keys`.
fn groups(keys: &[ArrayRef]) -> Result<Vec<Vec<u32>>, ArrowError> {
    let converter = RowConverter::new(
        keys.iter()
            .map(|key| SortField::new(key.data_type().clone()))
            .collect(),
    )?;
    let (rows, mut groups) = (
        converter.convert_columns(keys)?,
        BTreeMap::<_, Vec<u32>>::new(),
    );
    rows.iter()
        .zip(0..)
        .for_each(|(key, row)| groups.entry(key).or_default().push(row));
    Ok(groups.into_values().collect())
}

impl Waiting {
    fn push(&mut self, (folder, batch): (String, RecordBatch)) {
        let bytes = logical_size(&batch) + ARRAY_BYTES * batch.num_columns();
        let (own_bytes, batches) = self.folders.entry(folder).or_default();
        (self.bytes, *own_bytes) = (self.bytes + bytes, *own_bytes + bytes);
        batches.push(batch);
    }

    /// The largest while more may come, and then any.
    fn pop(&mut self, expects_more: bool) -> Option<(String, Vec<RecordBatch>)> {
        let mut folders = self.folders.iter();
        let folder = if expects_more {
            folders.max_by_key(|(_, (bytes, _))| *bytes)
        } else {
            folders.next()
        }?
        .0
        .clone();
        let (bytes, batches) = self.folders.remove(&folder)?;
        self.bytes -= bytes;
        Some((folder, batches))
    }
}
