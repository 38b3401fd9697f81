//! Equality delete files, whose rows are *keys*: a row that has the same values in some columns is deleted.
//! Null equals null.
//!
//! A task holds a bounded number of keys at a time. For each such *round*, it reads the key columns of its
//! range, and notes the positions of the rows that match.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{Arc, LazyLock},
};

use arrow::{
    datatypes::{DataType, Fields, SchemaRef},
    row::{RowConverter, SortField},
};
use fatwood_formats::{Error, ReadRequest, Result, Source, table::parquet};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{DeleteFile, cache::Cache};
use crate::{
    data_file::{self, DataFile, Finder, Identity},
    iceberg::{
        columns::{self, PartitionValue},
        types::{self, Field},
    },
};

/// A round starts once its keys take this much memory.
const ROUND_BYTES: usize = 64 << 20;
/// A delete file with more rows or bytes is not cached, but read a round at a time.
const MAX_CACHED_ROWS: u64 = 1_000_000;
const MAX_CACHED_FILE_BYTES: u64 = 16 << 20;
/// Sets with fewer keys are merged for a round, so that a row is looked up in few sets.
const MAX_MERGED_KEYS: usize = 50_000;
/// About what a key takes in a set, besides its own bytes.
const KEY_OVERHEAD: usize = 40;

static CACHE: LazyLock<Cache<Keys>> = LazyLock::new(Cache::new);

/// Delete files that compare the same columns.
#[derive(Serialize, Deserialize)]
pub(super) struct EqualityDeletes {
    /// A column for each field of the key. The table may have dropped it since.
    pub columns: Vec<Field>,
    pub identities: Vec<Identity>,
    pub files: Vec<DeleteFile>,
}

/// Keys, in Arrow's row format.
#[derive(Default)]
struct Keys {
    set: HashSet<Box<[u8]>>,
    bytes: usize,
}

/// Finds the rows of one range that have deleted keys.
struct Matcher<'a> {
    file: &'a Source,
    data_file: DataFile,
    /// The request for the key columns of the range.
    request: ReadRequest,
    converter: &'a RowConverter,
    /// The keys of the next round.
    waiting: Vec<Arc<Keys>>,
    waiting_bytes: usize,
    deleted: RoaringTreemap,
}

impl EqualityDeletes {
    /// The positions of the rows that these files delete from a `range` of `file`.
    pub fn rows_of(
        &self,
        file: &Source,
        range: &Range<u64>,
        partition: &[PartitionValue],
        snapshot_id: i64,
    ) -> Result<RoaringTreemap> {
        let schema = data_file::schema(types::arrow_fields(&self.columns)?, &self.identities)?;
        let key_types = schema.fields().iter().map(|field| field.data_type());
        let key_types = Vec::from_iter(key_types.cloned());
        let converter = RowConverter::new(key_types.iter().cloned().map(SortField::new).collect())?;

        let mut request = parquet::request(schema.clone());
        request.range = range.clone();
        let mut matcher = Matcher {
            file,
            data_file: DataFile {
                constants: columns::constants(file, &schema, partition)?,
                deleted: None,
            },
            request,
            converter: &converter,
            waiting: Vec::new(),
            waiting_bytes: 0,
            deleted: RoaringTreemap::new(),
        };

        for deletes in &self.files {
            let mut batches = KeyReader::new(deletes, &schema, &converter);
            if deletes.rows > MAX_CACHED_ROWS || deletes.size > MAX_CACHED_FILE_BYTES {
                while let Some(keys) = batches.next_keys(ROUND_BYTES)? {
                    matcher.add(Arc::new(keys))?;
                }
                continue;
            }
            let key = format!("{snapshot_id} {key_types:?} {}", deletes.path);
            let read_all = || Ok(batches.next_keys(usize::MAX)?.unwrap_or_default());
            matcher.add(CACHE.get(&key, read_all, |keys| keys.bytes)?)?;
        }
        matcher.run_round()?;
        Ok(matcher.deleted)
    }
}

impl Matcher<'_> {
    fn add(&mut self, keys: Arc<Keys>) -> Result<()> {
        self.waiting_bytes += keys.bytes;
        self.waiting.push(keys);
        if self.waiting_bytes >= ROUND_BYTES {
            self.run_round()?;
        }
        Ok(())
    }

    /// Notes the rows that have any of the waiting keys, and drops those.
    fn run_round(&mut self) -> Result<()> {
        let round = std::mem::take(&mut self.waiting);
        if std::mem::take(&mut self.waiting_bytes) == 0 {
            return Ok(());
        }
        let sets = round.iter().map(|keys| &keys.set);
        let (small, large): (Vec<_>, Vec<_>) = sets.partition(|set| set.len() < MAX_MERGED_KEYS);
        let merged: HashSet<&[u8]> = small.into_iter().flatten().map(|key| &**key).collect();

        // Without a predicate, the positions depend only on the range. No batch is read for them.
        let mut no_columns = self.request.clone();
        no_columns.schema = Arc::new(self.request.schema.project(&[])?);
        let (ranges, _) = parquet::read_with_positions(self.file, &no_columns)?;
        let mut positions = ranges.into_iter().flatten();

        for batch in self.data_file.read(self.file, &self.request)? {
            let rows = self.converter.convert_columns(batch?.columns())?;
            for (row, position) in rows.iter().zip(&mut positions) {
                let key = row.data();
                if merged.contains(key) || large.iter().any(|set| set.contains(key)) {
                    self.deleted.insert(position);
                }
            }
        }
        Ok(())
    }
}

/// Reads the keys of a delete file, which it opens when the first are asked for.
struct KeyReader<'a> {
    file: &'a DeleteFile,
    schema: &'a SchemaRef,
    converter: &'a RowConverter,
    batches: Option<fatwood_formats::Batches>,
}

impl<'a> KeyReader<'a> {
    fn new(file: &'a DeleteFile, schema: &'a SchemaRef, converter: &'a RowConverter) -> Self {
        Self {
            file,
            schema,
            converter,
            batches: None,
        }
    }

    /// The next keys, which take little more than `max_bytes`. `None` at the end of the file.
    fn next_keys(&mut self, max_bytes: usize) -> Result<Option<Keys>> {
        let keys = self.fill(max_bytes);
        let keys = keys.map_err(|error| error.in_file(&self.file.path))?;
        Ok((!keys.set.is_empty()).then_some(keys))
    }

    fn fill(&mut self, max_bytes: usize) -> Result<Keys> {
        let batches = match &mut self.batches {
            Some(batches) => batches,
            None => {
                let file = self.file.open()?;
                let identities = data_file::identities(self.schema)?;
                check_has_all(parquet::schema(&file)?.fields(), &identities)?;
                let request = parquet::request(self.schema.clone());
                self.batches
                    .insert(DataFile::default().read(&file, &request)?)
            }
        };

        let mut keys = Keys::default();
        while keys.bytes < max_bytes
            && let Some(batch) = batches.next()
        {
            for row in &self.converter.convert_columns(batch?.columns())? {
                if keys.set.insert(row.data().into()) {
                    keys.bytes += row.data().len() + KEY_OVERHEAD;
                }
            }
        }
        Ok(keys)
    }
}

/// Fails unless a delete file has each field of the key. One that it lacks would be read as null.
fn check_has_all(stored: &Fields, identities: &[Identity]) -> Result<()> {
    let finder = Finder::new(stored);
    for identity in identities {
        let Some(field) = finder.find(identity) else {
            let id = identity.id.unwrap_or_default();
            return Err(Error::malformed(format!(
                "the equality delete file lacks its column with the field id {id}"
            )));
        };
        if let DataType::Struct(inner) = field.data_type() {
            check_has_all(inner, &identity.children)?;
        }
    }
    Ok(())
}
