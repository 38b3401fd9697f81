//! Footers, and the one schema that fits all of them.

use std::{
    io::{self, BufReader, Read},
    sync::Arc,
};

use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use indexmap::IndexMap;
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    file::{
        metadata::{PageIndexPolicy, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};

use super::{from_parquet, prune};
use crate::{
    Bounds, Description, Error, Result, Source,
    schema::{sql_name, unique_names, widen},
};

pub(super) fn of(file: &Source) -> Result<Arc<ArrowReaderMetadata>> {
    file.memo(|| load(file, PageIndexPolicy::Skip))
}

/// The footer with the statistics of each page, which only a filter needs.
pub(super) fn with_page_index(file: &Source) -> Result<ArrowReaderMetadata> {
    struct WithPageIndex(ArrowReaderMetadata);
    Ok(file.memo(|| load(file, PageIndexPolicy::Optional).map(WithPageIndex))?.0.clone())
}

fn load(file: &Source, page_index: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    if file.is_compressed() {
        return Err(Error::refused("Parquet cannot be read from inside a compressed file; decompress it first"));
    }
    let options = ArrowReaderOptions::new().with_page_index_policy(page_index);
    let stored = ArrowReaderMetadata::load(&Stored(file.clone()), options.clone()).map_err(from_parquet)?;
    // Views decode without copying each string.
    let as_view = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
        DataType::Dictionary(_, values) if values.is_string() => {
            field.as_ref().clone().with_data_type(DataType::Utf8View)
        }
        _ => field.as_ref().clone(),
    };
    let schema = Schema::new(stored.schema().fields().iter().map(as_view).collect::<Vec<_>>());
    ArrowReaderMetadata::try_new(stored.metadata().clone(), options.with_schema(Arc::new(schema))).map_err(from_parquet)
}

/// The names of a file's columns in the table.
pub(super) fn column_names(footer: &ArrowReaderMetadata) -> Vec<String> {
    unique_names(footer.schema().fields().iter().map(|field| field.name().clone()))
}

pub(super) fn first_byte(group: &RowGroupMetaData) -> u64 {
    group.columns().first().map_or(0, |chunk| chunk.data_page_offset().max(0) as u64)
}

pub(super) fn describe(files: &[Source]) -> Result<Description> {
    let mut columns: IndexMap<String, (Field, Bounds)> = IndexMap::new();
    let mut rows = 0;
    for file in files {
        let path = &file.info().path;
        let footer = of(file).map_err(|error| error.in_file(path))?;
        rows += footer.metadata().file_metadata().num_rows().max(0) as u64;
        for (field, name) in footer.schema().fields().iter().zip(column_names(&footer)) {
            let unknown = || (Field::new(&name, DataType::Null, true), Bounds::default());
            let (column, bounds) = columns.entry(name.to_lowercase()).or_insert_with(unknown);
            let widened = widen(column.data_type(), field.data_type()).ok_or_else(|| {
                let (here, before) = (sql_name(field.data_type()), sql_name(column.data_type()));
                Error::refused(format!("column {name} is {here} here and {before} in the files before")).in_file(path)
            })?;
            column.set_data_type(widened);
            for group in prune::row_group_bounds(&footer, field.name()) {
                if bounds.min.is_none() || (group.min.is_some() && group.min < bounds.min) {
                    bounds.min = group.min;
                }
                if group.max > bounds.max {
                    bounds.max = group.max;
                }
            }
        }
    }
    let (fields, bounds): (Vec<_>, Vec<_>) = columns.into_values().unzip();
    Ok(Description { rows: Some(rows), bounds, ..Description::new(Arc::new(Schema::new(fields))) })
}

/// A file as the `parquet` crate reads it.
pub(super) struct Stored(pub Source);

impl Length for Stored {
    fn len(&self) -> u64 {
        self.0.info().size
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Box<dyn Read + Send>>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1 << 10, self.0.stream(start).map_err(io::Error::from)?))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.0.read_range(start..start.saturating_add(length as u64)).map_err(io::Error::from)?.into())
    }
}
