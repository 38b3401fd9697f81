//! Loading a file's footer, describing files by their footers, and giving the `parquet` crate a
//! file's bytes.

use std::{
    collections::HashMap,
    io::{self, BufReader, Read},
    sync::Arc,
};

use arrow_schema::{Field, Schema, SchemaRef};
use bytes::{Buf, Bytes};
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    file::{
        metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};

use super::{dremio, from_parquet, intervals, prune, recent, repair::repaired, types};
use crate::{
    Bounds, DescribeRequest, Description, Error, Result, Source,
    schema::{WRITTEN_TYPES, stored},
};

/// So much of the end of an object is fetched at once, in the hope that it holds the footer and the
/// page index.
const REMOTE_TAIL: u64 = 512 << 10;
/// So much of the end of a local file is read at once. As much of any file is in its cache key.
const LOCAL_TAIL: u64 = 8 << 10;

/// A file's footer, without the page index.
pub(super) fn of(file: &Source) -> Result<Arc<ArrowReaderMetadata>> {
    file.memo(|| load(file, PageIndexPolicy::Skip))
}

/// The footer with the statistics of each page, which only a filter needs.
pub(super) fn with_page_index(file: &Source) -> Result<ArrowReaderMetadata> {
    // A memo is found by its type, so this footer needs a type of its own.
    struct WithPageIndex(ArrowReaderMetadata);

    let memo = file.memo(|| load(file, PageIndexPolicy::Optional).map(WithPageIndex))?;
    Ok(memo.0.clone())
}

/// A footer that has only these `groups` of the `whole` one, with the statistics of their pages. Each
/// task so parses its own part of a large page index, and none waits for another.
pub(super) fn of_groups_with_page_index(
    file: &Source,
    whole: &ArrowReaderMetadata,
    groups: &[usize],
) -> Result<ArrowReaderMetadata> {
    let metadata = whole.metadata();
    let chosen = groups
        .iter()
        .map(|&group| metadata.row_group(group).clone());
    let part = ParquetMetaData::new(metadata.file_metadata().clone(), chosen.collect());

    let stored = Stored {
        file: file.clone(),
        fetched: Vec::new(),
    };
    let mut reader = ParquetMetaDataReader::new_with_metadata(part)
        .with_page_index_policy(PageIndexPolicy::Optional);
    reader.read_page_indexes(&stored).map_err(from_parquet)?;
    let part = reader.finish().map_err(from_parquet)?;
    let options = ArrowReaderOptions::new().with_schema(whole.schema().clone());
    ArrowReaderMetadata::try_new(Arc::new(part), options).map_err(from_parquet)
}

/// Fetches the end of a file, and parses the footer unless the cache of recent ones has it.
fn load(file: &Source, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let size = file.info().size;
    let offset = size.saturating_sub(if file.is_remote() {
        REMOTE_TAIL
    } else {
        LOCAL_TAIL
    });
    let bytes = file.fetch(offset..size)()?;

    let last_bytes = &bytes[bytes.len().saturating_sub(LOCAL_TAIL as usize)..];
    let key = recent::Key {
        file: file.info().clone(),
        last_bytes: Bytes::copy_from_slice(last_bytes),
        has_page_index: page_index != PageIndexPolicy::Skip,
    };
    recent::or_load(key, || parse(file, Fetched { offset, bytes }, page_index))
}

/// Parses and repairs a footer, and sets the types that its columns are decoded in.
fn parse(file: &Source, tail: Fetched, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let stored = Stored {
        file: file.clone(),
        fetched: vec![tail],
    };
    let read = |stored: &Stored| {
        ParquetMetaDataReader::new()
            .with_page_index_policy(page_index)
            .parse_and_finish(stored)
    };
    let mut footer = read(&stored);
    if footer.is_err()
        && let Some(stored) = without_dremios_fields(stored)
    {
        footer = read(&stored);
    }
    let footer = footer
        .and_then(repaired)
        .map_err(|error| match file.is_compressed() {
            Ok(true) => Error::refused(
                "Parquet cannot be read from inside a compressed file; decompress it first",
            ),
            _ => from_parquet(error),
        })?;

    let inferred = ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())
        .map_err(from_parquet)?;
    let options = ArrowReaderOptions::new().with_schema(Arc::new(types::decoded(&inferred)));
    ArrowReaderMetadata::try_new(inferred.metadata().clone(), options).map_err(from_parquet)
}

/// The file with Dremio's own fields hidden in its footer. `None` if the footer has no such field.
fn without_dremios_fields(mut stored: Stored) -> Option<Stored> {
    // The footer is followed by its length and the bytes `PAR1`.
    let end = stored.len().checked_sub(8)?;
    let trailer = stored
        .get_bytes(end, 8)
        .ok()
        .filter(|trailer| trailer.ends_with(b"PAR1"))?;
    let length = u32::from_le_bytes(*trailer.first_chunk()?);
    let start = end.checked_sub(length.into())?;
    let mut footer = dremio::without_own_fields(&stored.get_bytes(start, length as usize).ok()?)?;
    footer.extend(trailer);
    stored.fetched.push(Fetched {
        offset: start,
        bytes: footer.into(),
    });
    Some(stored)
}

/// The offset that decides which range a row group belongs to: that of its first data page.
pub(super) fn first_byte(group: &RowGroupMetaData) -> u64 {
    group
        .columns()
        .first()
        .map_or(0, |chunk| chunk.data_page_offset().max(0) as u64)
}

/// The one schema that fits all the files, with their number of rows and their columns' bounds.
pub(super) fn describe(request: &DescribeRequest) -> Result<Description> {
    let footers = request.each_file(of)?;
    let schemas: Vec<SchemaRef> = footers
        .iter()
        .map(|footer| types::in_table(footer, request.given.as_deref()))
        .collect();
    let mut schema = stored::merge(&request.files, &schemas)?;
    if let Some(types) = schemas
        .iter()
        .find_map(|schema| schema.metadata().get(WRITTEN_TYPES))
    {
        schema = Arc::new(Schema::new_with_metadata(
            schema.fields().clone(),
            [(WRITTEN_TYPES.to_owned(), types.clone())],
        ));
    }

    let rows = footers
        .iter()
        .map(|footer| footer.metadata().file_metadata().num_rows().max(0) as u64)
        .fold(0, u64::saturating_add);
    let mut description = Description::new(schema.clone());
    description.rows = Some(rows);
    let mut stated: HashMap<&str, Vec<Bounds>> = HashMap::new();
    for footer in &footers {
        for (column, bounds) in prune::bounds_of_all_columns(footer) {
            stated.entry(column).or_default().extend(bounds);
        }
    }
    description.bounds = schema
        .fields()
        .iter()
        .map(|field| column_bounds(stated.remove(&**field.name()).unwrap_or_default(), field))
        .collect();
    Ok(description)
}

/// The columns of one file.
pub(crate) fn schema(file: &Source) -> Result<SchemaRef> {
    Ok(types::in_table(&*of(file)?, None))
}

/// The rows of one file, and the bounds that hold for all of each column that is not nested.
pub(crate) fn statistics(file: &Source) -> Result<(u64, Vec<(String, Bounds)>)> {
    let footer = of(file)?;
    let rows = footer.metadata().file_metadata().num_rows().max(0) as u64;
    let mut columns = Vec::new();
    for (name, groups) in prune::bounds_of_all_columns(&footer) {
        let with_values = || {
            groups
                .iter()
                .filter(|group| group.rows.is_none() || group.nulls != group.rows)
        };
        let mins: Option<Vec<_>> = with_values().map(|group| group.min.clone()).collect();
        let maxes: Option<Vec<_>> = with_values().map(|group| group.max.clone()).collect();
        let min = mins.and_then(|all| all.into_iter().reduce(|a, b| if b < a { b } else { a }));
        let max = maxes.and_then(|all| all.into_iter().reduce(|a, b| if b > a { b } else { a }));

        let mut bounds = Bounds::between(min, max);
        if !groups.is_empty() {
            bounds.nulls = groups.iter().map(|group| group.nulls).sum();
        }
        bounds.rows = Some(rows);
        columns.push((name.to_owned(), bounds));
    }
    Ok((rows, columns))
}

/// The least and the greatest value that any of the row `groups` states for a column.
fn column_bounds(groups: Vec<Bounds>, field: &Field) -> Bounds {
    if intervals::is_interval(field.data_type()) {
        return Bounds::default();
    }
    let min = groups
        .iter()
        .filter_map(|group| group.min.clone())
        .reduce(|a, b| if b < a { b } else { a });
    let max = groups
        .into_iter()
        .filter_map(|group| group.max)
        .reduce(|a, b| if b > a { b } else { a });
    Bounds::between(min, max)
}

/// A file as the `parquet` crate reads it.
#[derive(Clone)]
pub(super) struct Stored {
    pub file: Source,
    /// The parts of the file that are in memory. Where two overlap, the later one counts.
    pub fetched: Vec<Fetched>,
}

/// A part of a file that is in memory.
#[derive(Clone)]
pub(super) struct Fetched {
    pub offset: u64,
    pub bytes: Bytes,
}

impl Stored {
    /// The fetched bytes from `start` to the end of their part, if there are any.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let Fetched { offset, bytes } = self.fetched.iter().rfind(|part| part.offset <= start)?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.file.info().size
    }
}

impl ChunkReader for Stored {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        if let Some(bytes) = self.fetched_from(start) {
            return Ok(Box::new(bytes.reader()));
        }
        let stream = self.file.stored(start, start).map_err(io::Error::from)?;
        Ok(Box::new(BufReader::with_capacity(1 << 10, stream)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if let Some(bytes) = self.fetched_from(start)
            && bytes.len() >= length
        {
            return Ok(bytes.slice(..length));
        }
        let wait = self.file.fetch(start..start.saturating_add(length as u64));
        Ok(wait().map_err(io::Error::from)?)
    }
}
