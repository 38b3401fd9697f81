//! Footers, and the one schema that fits all of them.

use std::{
    io::{self, BufReader, Read},
    sync::Arc,
};

use arrow_schema::{Field, Schema, SchemaRef};
use bytes::{Buf, Bytes};
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    file::{
        metadata::{PageIndexPolicy, ParquetMetaDataReader, RowGroupMetaData},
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
const TAIL: u64 = 512 << 10;
const LOCAL_TAIL: u64 = 8 << 10;

pub(super) fn of(file: &Source) -> Result<Arc<ArrowReaderMetadata>> {
    file.memo(|| load(file, PageIndexPolicy::Skip))
}

/// The footer with the statistics of each page, which only a filter needs.
pub(super) fn with_page_index(file: &Source) -> Result<ArrowReaderMetadata> {
    struct WithPageIndex(ArrowReaderMetadata);
    Ok(file
        .memo(|| load(file, PageIndexPolicy::Optional).map(WithPageIndex))?
        .0
        .clone())
}

fn load(file: &Source, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let size = file.info().size;
    let start = size.saturating_sub(if file.is_remote() { TAIL } else { LOCAL_TAIL });
    let tail = file.fetch(start..size)()?;
    let last = Bytes::copy_from_slice(&tail[tail.len().saturating_sub(LOCAL_TAIL as usize)..]);
    recent::or_load(
        (
            file.info().clone(),
            last,
            page_index != PageIndexPolicy::Skip,
        ),
        || parse(file, (start, tail), page_index),
    )
}

fn parse(
    file: &Source,
    tail: (u64, Bytes),
    page_index: PageIndexPolicy,
) -> Result<ArrowReaderMetadata> {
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
    let found = ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())
        .map_err(from_parquet)?;
    let options = ArrowReaderOptions::new().with_schema(Arc::new(types::decoded(&found)));
    ArrowReaderMetadata::try_new(found.metadata().clone(), options).map_err(from_parquet)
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
    stored.fetched.push((start, footer.into()));
    Some(stored)
}

pub(super) fn first_byte(group: &RowGroupMetaData) -> u64 {
    group
        .columns()
        .first()
        .map_or(0, |chunk| chunk.data_page_offset().max(0) as u64)
}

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
    let bounds = |field: &Arc<Field>| {
        if intervals::is_interval(field.data_type()) {
            return Bounds::default();
        }
        let groups: Vec<Bounds> = footers
            .iter()
            .flat_map(|footer| prune::row_group_bounds(footer, field.name()))
            .collect();
        let min = groups
            .iter()
            .filter_map(|group| group.min.clone())
            .reduce(|a, b| if b < a { b } else { a });
        let max = groups
            .into_iter()
            .filter_map(|group| group.max)
            .reduce(|a, b| if b > a { b } else { a });
        Bounds::between(min, max)
    };
    let mut found = Description::new(schema.clone());
    (found.rows, found.bounds) = (Some(rows), schema.fields().iter().map(bounds).collect());
    Ok(found)
}

/// A file as the `parquet` crate reads it.
#[derive(Clone)]
pub(super) struct Stored {
    pub file: Source,
    /// The parts that are at hand, each after its offset.
    pub fetched: Vec<(u64, Bytes)>,
}

impl Stored {
    /// What is at hand from `start` on.
    fn at_hand(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) = self.fetched.iter().rfind(|(offset, _)| *offset <= start)?;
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
        Ok(match self.at_hand(start) {
            Some(bytes) => Box::new(bytes.reader()),
            None => Box::new(BufReader::with_capacity(
                1 << 10,
                self.file.stored(start, start).map_err(io::Error::from)?,
            )),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.at_hand(start).filter(|bytes| bytes.len() >= length) {
            Some(bytes) => Ok(bytes.slice(..length)),
            None => Ok(
                self.file.fetch(start..start.saturating_add(length as u64))()
                    .map_err(io::Error::from)?,
            ),
        }
    }
}
