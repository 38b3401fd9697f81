//! Writing Parquet that other engines read, in row groups that are cheap to hold.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::{
    arrow::{
        ARROW_SCHEMA_META_KEY, ArrowSchemaConverter,
        arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
        encode_arrow_schema,
    },
    basic::Compression,
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Parquet,
    checksums::PageCatcher,
    file_writer::{FileWriter, with_portable_statistics},
    intervals, variants,
};
use crate::{
    BatchWriter, Error, InputFormat, OutputFormat, Result, Sink,
    schema::{WRITTEN_TYPES, convert},
};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ParquetOutput {
    /// snappy, zstd, gzip, lz4 or none
    compression: Codec,
    /// micros, or nanos, which Spark cannot read
    timestamps: Unit,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Codec {
    #[default]
    Snappy,
    Zstd,
    Gzip,
    Lz4,
    None,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    #[default]
    Micros,
    Nanos,
}

/// A row group stays in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The footer stays in memory too, with an entry for each leaf of each row group. So the row groups of a
/// very wide table are larger, and have this much for each leaf.
const MIN_CHUNK_BYTES: usize = 12 << 10;
/// With more leaves than this, a file has no dictionaries and no statistics of pages. Each dictionary
/// would take more memory than the values of its chunk.
const MAX_LEAVES_WITH_DICTIONARIES: usize = 1000;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// A larger dictionary leaves the processor's cache, and saves little.
const DICTIONARY_BYTES: usize = 256 << 10;

/// The writer of one file. It encodes a row group in memory, and then copies it to the sink.
struct ParquetWriter<'a> {
    file: FileWriter<Sink<'a>>,
    /// The columns in units that Parquet has.
    storable: SchemaRef,
    /// The `storable` columns, with intervals as the numbers that are stored.
    stored: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
    pages: Arc<PageCatcher>,
    /// The writers of the leaves of the row group in progress. It is empty between row groups.
    leaves: Vec<ArrowColumnWriter>,
    rows_in_group: usize,
    /// The memory of the `leaves` at which the row group in progress is full.
    max_bytes: usize,
}

impl OutputFormat for ParquetOutput {
    const NAME: &str = Parquet::NAME;
    const EXTENSIONS: &[&str] = Parquet::EXTENSIONS;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let compression = match self.compression {
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::None => Compression::UNCOMPRESSED,
        };
        let keeps_nanos = self.timestamps == Unit::Nanos;
        let storable = with_leaves(&schema, &|leaf| storable(leaf, keeps_nanos));
        let stored = variants::annotated(&with_leaves(&storable, &intervals::stored_type));

        let metadata = footer_metadata(&schema, &storable, &stored)?;
        let leaves = ArrowSchemaConverter::new()
            .convert(&stored)
            .map_err(unwritable)?;
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_key_value_metadata(Some(metadata).filter(|metadata| !metadata.is_empty()));
        if leaves.num_columns() > MAX_LEAVES_WITH_DICTIONARIES {
            // A page is compressed as soon as it is full, so small ones let a row group hold more rows.
            properties = properties
                .set_dictionary_enabled(false)
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .set_data_page_size_limit(MIN_CHUNK_BYTES / 4);
        }

        let file = FileWriter::new(sink, leaves.root_schema_ptr(), Arc::new(properties.build()))
            .map_err(unwritable)?;
        let pages = Arc::new(PageCatcher::default());
        let factory =
            ArrowRowGroupWriterFactory::try_new(&file.inner, stored.clone()).map_err(unwritable)?;
        let factory = factory.with_page_store_factory(pages.clone());
        Ok(Box::new(ParquetWriter {
            file,
            storable,
            stored,
            factory,
            pages,
            leaves: Vec::new(),
            rows_in_group: 0,
            max_bytes: 0,
        }))
    }
}

/// The keys and values that the footer gets. `storable` and `stored` are as in [`ParquetWriter`].
fn footer_metadata(schema: &Schema, storable: &Schema, stored: &Schema) -> Result<Vec<KeyValue>> {
    let mut metadata = Vec::new();
    if let Some(types) = schema.metadata().get(WRITTEN_TYPES) {
        metadata.push(KeyValue::new(WRITTEN_TYPES.into(), types.clone()));
    }

    // Only these two schemas tell an interval from a number, and only Arrow's keeps a column's unit.
    // Other files need neither.
    let has_intervals = storable
        .flattened_fields()
        .iter()
        .any(|field| intervals::is_interval(field.data_type()));
    if has_intervals {
        let spark_schema = intervals::spark_schema(storable)?;
        metadata.push(KeyValue::new(intervals::SPARK_SCHEMA.into(), spark_schema));
    }
    let has_units = schema
        .fields()
        .iter()
        .any(|field| crate::schema::Unit::of(field).is_some());
    if has_intervals || has_units {
        let arrow_schema = encode_arrow_schema(&with_leaves(stored, &plain_layout));
        metadata.push(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), arrow_schema));
    }
    Ok(metadata)
}

/// `schema` with each type that is not nested replaced by what `change` makes of it.
fn with_leaves(schema: &Schema, change: &dyn Fn(&DataType) -> DataType) -> SchemaRef {
    fn changed(field: &Arc<Field>, change: &dyn Fn(&DataType) -> DataType) -> Arc<Field> {
        let inner = |field: &Arc<Field>| changed(field, change);
        Arc::new(Field::clone(field).with_data_type(match field.data_type() {
            DataType::List(item) => DataType::List(inner(item)),
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
            DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
            leaf => change(leaf),
        }))
    }

    let fields: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| changed(field, change))
        .collect();
    Arc::new(Schema::new(fields))
}

/// The type of a leaf in a unit that Parquet has. It has no type for seconds or for dates in
/// milliseconds, which would come back as plain numbers.
fn storable(leaf: &DataType, keeps_nanos: bool) -> DataType {
    match leaf {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond)
            if keeps_nanos =>
        {
            leaf.clone()
        }
        DataType::Timestamp(TimeUnit::Second | TimeUnit::Nanosecond, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        DataType::Duration(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::Date64 => DataType::Date32,
        other => other.clone(),
    }
}

/// The type of a leaf without views. Our layout of strings in memory is of no concern to a reader.
fn plain_layout(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

impl ParquetWriter<'_> {
    /// Adds rows to the row group in progress, and ends it whenever it is full.
    fn encode(&mut self, mut batch: RecordBatch) -> Result<(), ParquetError> {
        while batch.num_rows() > 0 {
            if self.rows_in_group == 0 {
                let group = self.file.inner.flushed_row_groups().len();
                self.leaves = self.factory.create_column_writers(group)?;
                // Writers take some memory before they have any value.
                let for_values = ROW_GROUP_BYTES.max(self.leaves.len() * MIN_CHUNK_BYTES);
                self.max_bytes = self.bytes() + for_values;
            }

            let rows = batch.num_rows().min(ROW_GROUP_ROWS - self.rows_in_group);
            let mut writers = self.leaves.iter_mut();
            for (field, column) in self.stored.fields().iter().zip(batch.columns()) {
                let leaves = compute_leaves(field, &column.slice(0, rows))?;
                for (leaf, writer) in leaves.iter().zip(&mut writers) {
                    writer.write(leaf)?;
                }
            }
            self.rows_in_group += rows;
            batch = batch.slice(rows, batch.num_rows() - rows);

            if self.rows_in_group == ROW_GROUP_ROWS || self.bytes() > self.max_bytes {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    /// The memory that the row group in progress takes.
    fn bytes(&self) -> usize {
        self.leaves.iter().map(ArrowColumnWriter::memory_size).sum()
    }

    /// Copies the row group in progress to the file, if it has rows.
    fn end_row_group(&mut self) -> Result<(), ParquetError> {
        if self.rows_in_group == 0 {
            return Ok(());
        }
        self.rows_in_group = 0;

        let mut group = self.file.inner.next_row_group()?;
        for (position, writer) in self.leaves.drain(..).enumerate() {
            let encoded = writer.close()?;
            let (pages, metadata) = self.pages.take_with_checksums(position, encoded.close())?;
            group.append_column(&pages, with_portable_statistics(metadata)?)?;
        }
        group.close()?;
        Ok(())
    }
}

impl BatchWriter for ParquetWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = Vec::with_capacity(batch.num_columns());
        for (column, field) in batch.columns().iter().zip(self.storable.fields()) {
            let Ok(converted) = convert(column, field.data_type()) else {
                return Err(Error::refused(format!(
                    "column {} has times finer than a microsecond; set the output option \
                     timestamps=nanos, which a table takes in its OPTIONS",
                    field.name()
                )));
            };
            columns.push(converted);
        }

        let batch = RecordBatch::try_new(self.storable.clone(), columns)?;
        self.encode(intervals::retyped_batch(&batch, &self.stored)?)
            .map_err(unwritable)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.end_row_group().map_err(unwritable)?;
        self.file.finish().map_err(unwritable)
    }
}

/// Our error for one that the `parquet` crate met while writing.
pub(super) fn unwritable(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<std::io::Error>() => {
            super::from_parquet(ParquetError::External(cause))
        }
        other => Error::refused(format!("cannot write this as Parquet: {other}")),
    }
}
