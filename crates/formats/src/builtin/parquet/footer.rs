//! Footers, and the one schema that fits all of them.

use std::{
    io::{self, BufReader, Read},
    sync::Arc,
};

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::{Buf, Bytes};
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    basic::Type,
    file::{
        metadata::{PageIndexPolicy, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};

use super::{from_parquet, intervals, prune, recent};
use crate::{
    Bounds, DescribeRequest, Description, Error, Result, Source,
    schema::{WRITTEN_TYPES, stored},
};

/// So much of the end of an object is fetched at once, in the hope that it holds the footer and the page index.
const TAIL: u64 = 512 << 10;
const LOCAL_TAIL: u64 = 8 << 10;

pub(super) fn of(file: &Source) -> Result<Arc<ArrowReaderMetadata>> {
    file.memo(|| load(file, PageIndexPolicy::Skip))
}

/// The footer with the statistics of each page, which only a filter needs.
pub(super) fn with_page_index(file: &Source) -> Result<ArrowReaderMetadata> {
    struct WithPageIndex(ArrowReaderMetadata);
    Ok(file.memo(|| load(file, PageIndexPolicy::Optional).map(WithPageIndex))?.0.clone())
}

fn load(file: &Source, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let size = file.info().size;
    let start = size.saturating_sub(if file.is_remote() { TAIL } else { LOCAL_TAIL });
    let tail = file.fetch(start..size)()?;
    let last = Bytes::copy_from_slice(&tail[tail.len().saturating_sub(LOCAL_TAIL as usize)..]);
    recent::or_load((file.info().clone(), last, page_index != PageIndexPolicy::Skip), || {
        parse(file, (start, tail), page_index)
    })
}

fn parse(file: &Source, tail: (u64, Bytes), page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_page_index_policy(page_index);
    let stored = Stored { file: file.clone(), fetched: vec![tail] };
    let stored = ArrowReaderMetadata::load(&stored, options.clone()).map_err(|error| match file.is_compressed() {
        Ok(true) => Error::refused("Parquet cannot be read from inside a compressed file; decompress it first"),
        _ => from_parquet(error),
    })?;
    let mut leaves = stored.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    // Views decode without copying each string.
    let as_read = |field: &Arc<Field>| match (with_micros(field, &mut leaves), stored::table_type(field.data_type())) {
        (field, DataType::Utf8View) => field.with_data_type(DataType::Utf8View),
        (field, _) => field,
    };
    let fields: Vec<Field> = stored.schema().fields().iter().map(as_read).collect();
    let mut metadata = stored.schema().metadata().clone();
    metadata.retain(|key, _| key == WRITTEN_TYPES || key == intervals::SPARK_SCHEMA);
    let schema = Schema::new_with_metadata(fields, metadata);
    ArrowReaderMetadata::try_new(stored.metadata().clone(), options.with_schema(Arc::new(schema))).map_err(from_parquet)
}

/// INT96 times are read in microseconds, as Spark wrote them. In nanoseconds, the year 9999 would wrap around.
fn with_micros(field: &Field, leaves: &mut dyn Iterator<Item = Type>) -> Field {
    let mut inner = |field: &Arc<Field>| Arc::new(with_micros(field, leaves));
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(Type::INT96), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    })
}

pub(super) fn first_byte(group: &RowGroupMetaData) -> u64 {
    group.columns().first().map_or(0, |chunk| chunk.data_page_offset().max(0) as u64)
}

pub(super) fn describe(request: &DescribeRequest) -> Result<Description> {
    let footers = request.each_file(of)?;
    let schemas: Vec<SchemaRef> = footers.iter().map(|footer| intervals::restored(footer.schema())).collect();
    let mut schema = stored::merge(&request.files, &schemas)?;
    if let Some(types) = schemas.iter().find_map(|schema| schema.metadata().get(WRITTEN_TYPES)) {
        schema =
            Arc::new(Schema::new_with_metadata(schema.fields().clone(), [(WRITTEN_TYPES.to_owned(), types.clone())]));
    }
    let rows = footers
        .iter()
        .map(|footer| footer.metadata().file_metadata().num_rows().max(0) as u64)
        .fold(0, u64::saturating_add);
    let bounds = |field: &Arc<Field>| {
        if intervals::is_interval(field.data_type()) {
            return Bounds::default();
        }
        let groups: Vec<Bounds> =
            footers.iter().flat_map(|footer| prune::row_group_bounds(footer, field.name())).collect();
        let min = groups.iter().filter_map(|group| group.min.clone()).reduce(|a, b| if b < a { b } else { a });
        let max = groups.into_iter().filter_map(|group| group.max).reduce(|a, b| if b > a { b } else { a });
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
            None => {
                Box::new(BufReader::with_capacity(1 << 10, self.file.stored(start, start).map_err(io::Error::from)?))
            }
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.at_hand(start).filter(|bytes| bytes.len() >= length) {
            Some(bytes) => Ok(bytes.slice(..length)),
            None => Ok(self.file.fetch(start..start.saturating_add(length as u64))().map_err(io::Error::from)?),
        }
    }
}
