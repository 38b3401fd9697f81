//! One task's parts of an output folder: one for each partition folder in which it has rows.
//!
//! An open part costs memory, so only one is open at a time. The rows of other folders wait, and
//! when too many do, the folder with the most takes its turn.

use std::collections::BTreeMap;

use arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::{DataType, SchemaRef},
    error::ArrowError,
    row::{RowConverter, SortField},
};
use fatwood_core::{Result, internal::Task};
use fatwood_execution::logical_size;
use fatwood_formats::{
    internal::{AnyOutput, Part, PartWriter, folder_name},
    schema::{WRITTEN_TYPES, to_text},
};
use fatwood_functions::error::Translate;
use serde::{Deserialize, Serialize};

/// What a waiting batch costs beside its values, for each of its columns.
const ARRAY_BYTES: usize = 256;

/// Splits a task's rows by partition folder, and writes them as parts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Folders {
    parts: PartWriter,
    format: AnyOutput,
    /// The positions of the columns that become folders.
    keys: Vec<usize>,
    /// The positions of the columns that are stored in the files.
    stored: Vec<usize>,
    /// The schema of the files.
    schema: SchemaRef,
}

/// What one task has written.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskOutput {
    pub parts: Vec<Part>,
    pub rows: u64,
}

/// Rows that belong in one folder, with only their stored columns.
struct Piece {
    folder: String,
    rows: RecordBatch,
}

/// The batches that wait for their folder's turn.
#[derive(Default)]
struct Waiting {
    folders: BTreeMap<String, Backlog>,
    bytes: usize,
}

/// The batches that wait for one folder, and the memory that they take.
#[derive(Default)]
struct Backlog {
    bytes: usize,
    batches: Vec<RecordBatch>,
}

impl Folders {
    /// Prepares to write rows of `schema`, partitioned by the columns that `keys` names.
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

        let mut file_schema = schema.project(&stored).computed()?;
        if format.is_parquet() && !keys.is_empty() {
            let types = to_text(keys.iter().map(|&key| schema.field(key)));
            file_schema = file_schema.with_metadata([(WRITTEN_TYPES.to_owned(), types)]);
        }
        Ok(Self {
            parts,
            format,
            schema: file_schema.into(),
            keys,
            stored,
        })
    }

    /// The types of the columns that become folders. `schema` is the one that [`Self::new`] got.
    pub fn partition_types(&self, schema: &SchemaRef) -> Vec<DataType> {
        self.keys
            .iter()
            .map(|&key| schema.field(key).data_type().clone())
            .collect()
    }

    /// Writes one task's `batches`, and returns the parts that hold them.
    pub fn write(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        task: &Task,
    ) -> Result<TaskOutput> {
        let budget = &task.resources().budget;
        let max_waiting_bytes = (budget.query_task_share() / 4).clamp(1 << 20, 256 << 20);
        let mut reservation = budget.working_for_query();
        let mut pieces = batches
            .flat_map(|batch| match batch.and_then(|batch| self.split(&batch)) {
                Ok(pieces) => pieces.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
            .peekable();

        let mut waiting = Waiting::default();
        let mut parts = Vec::new();
        let mut rows = 0;
        if let Some(first) = pieces.next() {
            waiting.push(first?);
        }
        while let Some((open_folder, backlog)) = waiting.pop(pieces.peek().is_some()) {
            let sink = self.parts.open(task.partition(), &open_folder)?;
            let part = sink.fill(&self.format, self.schema.clone(), |writer| -> Result<()> {
                for batch in backlog {
                    rows += batch.num_rows() as u64;
                    writer.write(&batch)?;
                }
                // The part stays open until the input ends, or too much waits for other folders.
                while waiting.bytes < max_waiting_bytes
                    && let Some(piece) = pieces.next().transpose()?
                {
                    if piece.folder == open_folder {
                        rows += piece.rows.num_rows() as u64;
                        writer.write(&piece.rows)?;
                    } else {
                        waiting.push(piece);
                    }
                    reservation.grow(waiting.bytes.saturating_sub(reservation.bytes()));
                }
                task.check_cancelled()
            })?;
            parts.push(part);
        }
        Ok(TaskOutput { parts, rows })
    }

    /// Splits `batch` into one piece for each folder in which it has rows.
    fn split(&self, batch: &RecordBatch) -> Result<Vec<Piece>> {
        let stored = batch.project(&self.stored).computed()?;
        if self.keys.is_empty() {
            if batch.num_rows() == 0 {
                return Ok(Vec::new());
            }
            return Ok(vec![Piece {
                folder: String::new(),
                rows: stored,
            }]);
        }

        let keys: Vec<ArrayRef> = self
            .keys
            .iter()
            .map(|&key| batch.column(key).clone())
            .collect();
        let mut pieces = Vec::new();
        for positions in group_rows(&keys).computed()? {
            let folder = self.folder(batch, positions[0] as usize)?;
            let rows = if positions.len() == batch.num_rows() {
                stored.clone()
            } else {
                take_record_batch(&stored, &UInt32Array::from(positions)).computed()?
            };
            pieces.push(Piece { folder, rows });
        }
        Ok(pieces)
    }

    /// The partition folder of one row, such as `year=2024/month=1`.
    fn folder(&self, batch: &RecordBatch, row: usize) -> Result<String> {
        let mut names = Vec::new();
        for &key in &self.keys {
            let field = batch.schema_ref().field(key);
            names.push(folder_name(field.name(), batch.column(key), row)?);
        }
        Ok(names.join("/"))
    }
}

/// For each distinct value of `keys`, the positions of the rows that have it.
fn group_rows(keys: &[ArrayRef]) -> Result<Vec<Vec<u32>>, ArrowError> {
    let fields = keys
        .iter()
        .map(|key| SortField::new(key.data_type().clone()))
        .collect();
    let rows = RowConverter::new(fields)?.convert_columns(keys)?;
    let mut groups = BTreeMap::<_, Vec<u32>>::new();
    for (key, position) in rows.iter().zip(0..) {
        groups.entry(key).or_default().push(position);
    }
    Ok(groups.into_values().collect())
}

impl Waiting {
    fn push(&mut self, Piece { folder, rows }: Piece) {
        let bytes = logical_size(&rows) + ARRAY_BYTES * rows.num_columns();
        self.bytes += bytes;
        let backlog = self.folders.entry(folder).or_default();
        backlog.bytes += bytes;
        backlog.batches.push(rows);
    }

    /// Takes out one folder with its batches: the largest while more rows may come, and then any.
    fn pop(&mut self, expects_more: bool) -> Option<(String, Vec<RecordBatch>)> {
        let (folder, _) = if expects_more {
            self.folders
                .iter()
                .max_by_key(|(_, backlog)| backlog.bytes)?
        } else {
            self.folders.first_key_value()?
        };
        let folder = folder.clone();
        let backlog = self.folders.remove(&folder)?;
        self.bytes -= backlog.bytes;
        Some((folder, backlog.batches))
    }
}
