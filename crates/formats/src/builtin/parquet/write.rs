//! Writing Parquet that other engines read, in row groups that are cheap to hold.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    errors::ParquetError,
    file::properties::WriterProperties,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Parquet;
use crate::{BatchWriter, Error, InputFormat, OutputFormat, Result, Sink, schema::convert};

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
/// A larger one leaves the processor's cache, and saves little.
const DICTIONARY_BYTES: usize = 256 << 10;

struct ParquetWriter<'a> {
    writer: ArrowWriter<Sink<'a>>,
    schema: SchemaRef,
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
        let schema =
            Arc::new(Schema::new(schema.fields().iter().map(|field| storable(field, keeps_nanos)).collect::<Vec<_>>()));
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .build();
        // Arrow's own schema would hand our in-memory string layout to every reader. But only that tells intervals apart.
        let has_interval = schema
            .flattened_fields()
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Interval(_) | DataType::Duration(_)));
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(!has_interval);
        Ok(Box::new(ParquetWriter {
            writer: ArrowWriter::try_new_with_options(sink, schema.clone(), options).map_err(unwritable)?,
            schema,
        }))
    }
}

/// Parquet has no type for seconds or for dates in milliseconds, which would come back as plain numbers.
fn storable(field: &Field, keeps_nanos: bool) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) if !keeps_nanos => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::List(item) => DataType::List(Arc::new(storable(item, keeps_nanos))),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| storable(field, keeps_nanos)).collect()),
        other => other.clone(),
    })
}

impl BatchWriter for ParquetWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(self.schema.fields()).map(|(column, field)| {
            let finer = |_| {
                format!(
                    "column {} has times finer than a microsecond; set the output option timestamps=nanos",
                    field.name()
                )
            };
            convert(column, field.data_type()).map_err(finer).map_err(Error::refused)
        });
        self.writer
            .write(&RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
            .map_err(unwritable)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES {
            self.writer.flush().map_err(unwritable)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.close().map(drop).map_err(unwritable)
    }
}

pub(crate) fn unwritable(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<std::io::Error>() => {
            super::from_parquet(ParquetError::External(cause))
        }
        other => Error::refused(format!("cannot write this as Parquet: {other}")),
    }
}
